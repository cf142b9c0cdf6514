"""Launching kernels, running some beside the rest, and compiling those of a whole network together."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
import triton
from torch import Tensor

from polyact.devices import KERNEL_OPTIONS

_rehearsal = threading.local()


def launch(kernel: triton.JITFunction, grid: tuple[int, ...], *args: Any, **options: Any) -> None:
    options |= KERNEL_OPTIONS
    pending = getattr(_rehearsal, "pending", None)
    if pending is None:
        kernel[grid](*args, **options)
    else:
        pending.add(kernel.warmup(*args, grid=grid, **options))


@contextmanager
def compiling_together() -> Iterator[None]:
    """Compile in parallel, and do not run, the kernels that this thread launches inside the block."""
    _rehearsal.pending = pending = set[Any]()
    try:
        with ThreadPoolExecutor(os.process_cpu_count()) as pool:
            with triton.AsyncCompileMode(pool):
                yield
            # Binding a kernel to a grid builds its launcher, which may be a run of the C compiler.
            compiled = {kernel.result() for kernel in pending if isinstance(kernel, triton.FutureKernel)}
            list(pool.map(lambda kernel: kernel[1, 1, 1], compiled))
    finally:
        _rehearsal.pending = None


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def on_side_stream(device: torch.device) -> Iterator[None]:
    """Queue work after all that is queued so far. What it reads must stay alive until `wait_for_side_stream`."""
    side = _side_stream(device) if device.type == "cuda" else None
    if side is not None:
        side.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.stream(side):
        yield


def wait_for_side_stream(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.current_stream(device).wait_stream(_side_stream(device))


def new_planes(like: Tensor, *columns: int, positions: int) -> Tensor:
    planes = like.new_empty(*columns, triton.cdiv(positions, 16) * 16)
    planes[..., positions:].zero_()
    return planes
