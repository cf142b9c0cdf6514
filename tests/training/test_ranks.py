import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import polyact
from tests.clips import TINY, flags
from tests.training.ranks_probe import SETTINGS, gradients


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, "-m", *launch, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    return done


def test_two_ranks_match_one_process_and_resume(synthetic, tmp_path):
    log = torchrun("tests.training.ranks_probe", synthetic, tmp_path).stderr
    assert log.count("Resuming from step 2") == len(SETTINGS)
    for kind in SETTINGS:
        expected = gradients(synthetic, kind)
        for rank in (0, 1):
            torch.testing.assert_close(torch.load(tmp_path / f"{kind}-{rank}.pt"), expected, atol=2e-5, rtol=1e-3)
        shared = json.loads((tmp_path / kind / "scores.json").read_text())
        alone = polyact.load(tmp_path / kind, device="cpu").evaluate(synthetic / kind).to_dict()
        assert (shared["clips"], shared["takes"], shared["per_class"]) == (18, 6, alone["per_class"])
        assert shared["calibration_error"] == pytest.approx(alone["calibration_error"], abs=1e-4)
        unbroken, resumed = (tmp_path / name / "model.safetensors" for name in (kind, f"{kind}-resumed"))
        assert unbroken.read_bytes() == resumed.read_bytes()


def test_the_command_under_torchrun_prints_once(synthetic, tmp_path):
    options = ["--out", tmp_path, "--recipe", "quick", "--device", "cpu", "--json", *flags(TINY)]
    done = torchrun("polyact", "train", synthetic / "skeletons", *options)
    assert json.loads(done.stdout)["clips"] == 18
    assert done.stderr.count("recipe quick") == 1
