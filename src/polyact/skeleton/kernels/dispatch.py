"""The choice of how the encoder's blocks run: as Triton kernels, folded, or as they are written."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from polyact.devices import retain_freed_memory, runs_triton
from polyact.skeleton.kernels.folded import FoldedBlocks
from polyact.skeleton.layers.block import Blocks
from polyact.skeleton.layers.mixing import CPU_PIECE, DEVICE_PIECE

FEW_BODIES, LARGE_BODY = 2, 100_000  # the latter in values of the first graph unit

_folds: WeakKeyDictionary[Blocks, tuple[list[tuple[int, int]], FoldedBlocks]] = WeakKeyDictionary()
_fits_gpu: WeakKeyDictionary[Blocks, dict[tuple[object, ...], bool]] = WeakKeyDictionary()


def pool_over_time(blocks: Blocks, x: Tensor, dtype: torch.dtype, *, kernels: bool) -> Tensor:
    """`blocks(x).mean(2, dtype=dtype)` for x (N, J, T, S, C), by the fastest path. `kernels` allows other forms."""
    if torch.compiler.is_exporting():
        return blocks(x).mean(2, dtype=dtype)
    if torch.is_grad_enabled() or blocks.training:  # fused optimisers and batch norm write without a new version
        _folds.pop(blocks, None)
    if kernels and _suits_kernels(blocks, x) and (pooled := _run_kernels(blocks, x)) is not None:
        return pooled
    if x.is_cpu:
        retain_freed_memory()
        if kernels and _suits_folding(blocks, x):
            folded = _folded(blocks)
            return torch.stack([folded(blocks, body) for body in x])
    return torch.cat([blocks(piece).mean(2, dtype=dtype) for piece in _pieces(blocks, x)])


def _suits_kernels(blocks: Blocks, x: Tensor) -> bool:
    if not runs_triton(x.device) or blocks[0].graph.value.dtype != torch.float32 or any(b.graph.shared for b in blocks):
        return False
    if blocks.training:
        return x.shape[1] > 1 and all(part.training for part in blocks.modules())
    # Float32 prediction is not worth a compilation, and the kernels' gradients assume batch statistics.
    return x.element_size() == 2 and not torch.is_grad_enabled()


def _run_kernels(blocks: Blocks, x: Tensor) -> Tensor | None:
    from polyact.skeleton.kernels.block import compile_blocks, run_blocks

    fits = _fits_gpu.setdefault(blocks, {})
    with torch.cuda.device(x.device):
        if (variant := (x.device, x.dtype, x.shape[1:], torch.is_grad_enabled())) not in fits:
            fits[variant] = compile_blocks(blocks, x)
        return run_blocks(blocks, x) if fits[variant] else None


def _suits_folding(blocks: Blocks, x: Tensor) -> bool:
    """It takes one body at a time, which only few or large ones repay. It calls no layer, and so no hook."""
    if x.dtype != torch.float32 or torch.is_grad_enabled() or torch.compiler.is_compiling():
        return False
    large = x.shape[1] * x.shape[2] * blocks[0].graph.value.shape[1] >= LARGE_BODY
    as_built = not any(part.training or part._forward_hooks or part._forward_pre_hooks for part in blocks.modules())
    return (large or 0 < len(x) <= FEW_BODIES) and as_built and not blocks[0].graph.value.is_inference()


def _folded(blocks: Blocks) -> FoldedBlocks:
    """Folded once, and again after the weights have been changed or trained."""
    state = [(tensor.data_ptr(), tensor._version) for tensor in (*blocks.parameters(), *blocks.buffers())]
    if blocks not in _folds or _folds[blocks][0] != state:
        _folds[blocks] = state, FoldedBlocks(blocks)
    return _folds[blocks][1]


def _pieces(blocks: Blocks, x: Tensor) -> Sequence[Tensor]:
    """Prediction treats each body alone, so it can take as few at a time as suit the device."""
    if blocks[0].graph.norm.training:
        return [x]
    per_body = x.shape[1] * x.shape[2] * len(blocks[0].graph.value_bias)
    return x.split(max(1, (CPU_PIECE if x.is_cpu else DEVICE_PIECE) // per_body))
