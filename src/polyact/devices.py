"""Choosing a device, and finding out what it computes well."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch

from polyact import terminal
from polyact.errors import PolyactError

# For every launch. Triton 3.10 will no longer fuse multiplications and additions unasked, and 3.9 warns of that.
KERNEL_OPTIONS: dict[str, Any] = {"enable_fp_fusion": True}


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or by default a CUDA GPU that torch supports. Apple's `mps` is used only when named."""
    if name is None or name == "auto":
        return _default_device()
    try:
        device = torch.device(name)
    except RuntimeError:
        raise PolyactError(f"'{name}' is no device. Use cpu, cuda, cuda:N or mps.") from None
    counts = {"cpu": lambda: 1, "cuda": torch.cuda.device_count, "mps": torch.mps.device_count}
    if device.type not in counts or (device.index or 0) >= counts[device.type]():
        raise PolyactError(f"The device '{name}' is not available here. Use --device cpu, or leave the choice out.")
    if device.type == "cuda" and not _is_built_for(device.index):
        raise PolyactError(f"{_unsupported(device.index)} Install a build that does, or use --device cpu.")
    return device


def _default_device() -> torch.device:
    if not torch.cuda.is_available():
        return torch.device("cpu")
    if _is_built_for(None):
        return torch.device("cuda")
    for index in range(torch.cuda.device_count()):
        if _is_built_for(index):
            return torch.device("cuda", index)
    terminal.say(f"{_unsupported(None)} Using the CPU.")
    return torch.device("cpu")


def _is_built_for(index: int | None) -> bool:
    """Machine code (sm) runs on later GPUs of its own major version, and PTX (compute) on every later GPU."""
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    gpu = torch.cuda.get_device_capability(index)
    return not builds or any(
        (int(major), int(minor)) <= gpu and (form == "compute" or int(major) == gpu[0]) for form, major, minor in builds
    )


def _unsupported(index: int | None) -> str:
    return f"This build of torch ({torch.__version__}) does not support the {torch.cuda.get_device_name(index)}."


def runs_triton(device: torch.device) -> bool:
    """Whether to use Triton kernels on `device`. POLYACT_KERNELS=0 in the environment turns them off.

    So does `torch.use_deterministic_algorithms`, because they add atomically, in no fixed order.
    """
    wanted = os.environ.get("POLYACT_KERNELS") != "0" and not torch.are_deterministic_algorithms_enabled()
    return wanted and device.type == "cuda" and _starts_triton(device)


@cache
def _starts_triton(device: torch.device) -> bool:
    """The kernels are written for NVIDIA GPUs from Ampere on. Only a launch shows whether Triton has all it needs."""
    if torch.version.hip or find_spec("triton") is None or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    try:
        with current(device):
            _launch_empty_kernel(device)
    except Exception as error:  # a missing C compiler, Python.h or libcuda: the failures share no narrower class
        report_fallback("Triton cannot start (it needs a C compiler and Python's headers)", error)
        return False
    return True


def _launch_empty_kernel(device: torch.device) -> None:
    import triton

    @triton.jit
    def empty(values):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        pass

    empty[(1,)](torch.empty(1, device=device), **KERNEL_OPTIONS)


def report_fallback(what: str, error: Exception) -> None:
    cause = str(error).strip().partition("\n")[0][:200]
    terminal.say(f"{what}, so the slower plain PyTorch form is used. {type(error).__name__}: {cause}")


def has_native_bf16(device: torch.device) -> bool:
    """Emulated bf16 is slower than fp32, and fp16 would need loss scaling, so other hardware trains in fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


@contextmanager
def current(device: torch.device) -> Iterator[None]:
    """Make a GPU the current one, since streams, graphs and Triton kernels all launch there."""
    with torch.cuda.device(device if device.type == "cuda" else -1):
        yield


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Keep a GPU's convolutions from rounding fp32 to TF32, and leave the program's own settings as they were.

    `torch.backends.cudnn.flags` would reset every other flag, and raises once `fp32_precision` has been set.
    """
    backends: Any = torch.backends  # its stubs lack the precision flags
    cudnn = backends.cudnn
    with ExitStack() as undo:
        if device.type == "cuda" and cudnn.conv.fp32_precision == "tf32":
            # A level that is "none" reads as the level above it, and must go on following that.
            own = "none" if cudnn.fp32_precision == backends.fp32_precision else cudnn.fp32_precision
            undo.callback(setattr, cudnn, "fp32_precision", own)
            cudnn.fp32_precision = "ieee"
            if cudnn.conv.fp32_precision == "tf32":  # it was set for convolutions themselves
                undo.callback(setattr, cudnn.conv, "fp32_precision", "tf32")
                cudnn.conv.fp32_precision = "ieee"
        yield


@contextmanager
def tuned_convolutions(device: torch.device) -> Iterator[None]:
    """Let cuDNN time its algorithms for each new shape, unless the program has asked for repeatable results."""
    cudnn = torch.backends.cudnn
    with ExitStack() as undo:
        if device.type == "cuda" and not (cudnn.deterministic or torch.are_deterministic_algorithms_enabled()):
            undo.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
            cudnn.benchmark = True
        yield


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"the CPU ({torch.get_num_threads()} threads)" if device.type == "cpu" else "Apple's GPU"


def to_device[Tensors: tuple](batch: Tensors, device: torch.device) -> Tensors:
    """Move a NamedTuple of tensors."""
    return type(batch)(*(tensor.to(device) for tensor in batch))


@cache
def retain_freed_memory() -> None:
    """glibc keeps freed memory only up to the size of the largest block that it has seen freed.

    Showing it one spares every prediction thousands of page faults, a third of its time.
    """
    torch.empty(30 * 2**20, dtype=torch.uint8, device="cpu")
