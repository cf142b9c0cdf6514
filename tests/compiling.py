"""Compile every kernel for an H100 and run none, which needs no GPU. It prints their names."""

import warnings
from contextlib import suppress
from types import SimpleNamespace

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from polyact.devices import _launch_empty_kernel
from polyact.skeleton.kernels.block import run_blocks
from polyact.skeleton.layers.encoder import EncoderSettings, StreamEncoder
from tests.video import kernel_checks

H100 = SimpleNamespace(
    get_current_device=lambda: 0, get_current_stream=lambda _: 0, get_current_target=lambda: GPUTarget("cuda", 90, 32)
)


def compile_only(kernel, *arguments, warmup, run=JITFunction.run, **options):
    assert run(kernel, *arguments, warmup=True, **options).asm["cubin"]
    print(kernel.__name__)


if __name__ == "__main__":
    warnings.simplefilter("error")
    driver.set_active(H100)
    JITFunction.run = compile_only
    _launch_empty_kernel(torch.device("cpu"))
    encoder = StreamEncoder(EncoderSettings(widths=(64,)), parents=[j // 2 for j in range(20)], streams=2, channels=3)
    run_blocks(encoder.blocks, torch.randn(2, 20, 32, 2, 3).bfloat16().requires_grad_()).sum().backward()
    for check, options in [
        (kernel_checks.check_norm, {"residual": True, "relu": True, "forks": 2}),
        (kernel_checks.check_bias, {}),
        (kernel_checks.check_attention, {}),
    ]:
        with suppress(AssertionError):  # nothing ran, so the values that it compares are arbitrary
            check("cpu", torch.bfloat16, **options)
