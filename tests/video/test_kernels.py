import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.skipif(find_spec("triton") is None, reason="needs Triton")


def test_kernels_equal_their_plain_counterparts_in_the_interpreter():
    # The interpreter must be chosen before Triton is first imported.
    command = [sys.executable, "-m", "tests.video.kernel_checks"]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, cwd=Path(__file__).parents[2], check=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_kernels_equal_their_plain_counterparts_on_a_gpu(dtype):
    from tests.video.kernel_checks import check_all

    check_all("cuda", dtype)
