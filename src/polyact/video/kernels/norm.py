"""Training-mode batch norm, residual and ReLU in Triton, with two passes over the activations in each direction.

The plain counterpart is `BasicBlock.forward`. Tensors are rows of C channels, and each program takes ROWS at a time.
"""

# The arguments of a Triton kernel have no Python types.
# ruff: noqa: ANN001, ANN202
# mypy: disable-error-code="no-untyped-def"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from polyact.devices import KERNEL_OPTIONS

_TILE = 4096  # elements
_SUMMING_PROGRAMS = 1024


@triton.jit
def _tile(block, rows, C: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr, PITCH: tl.constexpr):
    """A tile's offsets, those inside the tensor, and those outside the margin of pictures PITCH pixels wide."""
    row, channel = block * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, WIDTH)[None, :]
    inside = (row < rows) & (channel < C)
    real = inside
    if PITCH > 0:
        real = inside & ((row + 1) % PITCH > 1)
    return row.to(tl.int64) * C + channel, inside, real


@triton.jit
def _per_channel(values, index, C: tl.constexpr, WIDTH: tl.constexpr):
    channel = tl.arange(0, WIDTH)[None, :]
    return tl.load(values + index * C + channel, channel < C, other=0).to(tl.float32)


@triton.jit
def _store_sums(sums, first, second, C: tl.constexpr, WIDTH: tl.constexpr):
    channel = tl.arange(0, WIDTH)
    tl.store(sums + tl.program_id(0) * 2 * C + channel, tl.sum(first, 0), channel < C)
    tl.store(sums + (tl.program_id(0) * 2 + 1) * C + channel, tl.sum(second, 0), channel < C)


@triton.jit
def _moments(X, origin, sums, rows, C: tl.constexpr, ROWS: tl.constexpr, WIDTH: tl.constexpr, PITCH: tl.constexpr):
    centre = _per_channel(origin, 0, C, WIDTH)
    first, second = tl.zeros((ROWS, WIDTH), tl.float32), tl.zeros((ROWS, WIDTH), tl.float32)
    for block in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        at, _, real = _tile(block, rows, C, ROWS, WIDTH, PITCH)
        x = tl.where(real, tl.load(X + at, real).to(tl.float32) - centre, 0.0)
        first += x
        second += x * x
    _store_sums(sums, first, second, C, WIDTH)


@triton.jit
def _normalise(
    X,
    R,
    Y,
    affine,
    rows,
    RELU: tl.constexpr,
    C: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    PITCH: tl.constexpr,
):
    at, inside, real = _tile(tl.program_id(0), rows, C, ROWS, WIDTH, PITCH)
    y = tl.load(X + at, inside).to(tl.float32) * _per_channel(affine, 0, C, WIDTH) + _per_channel(affine, 1, C, WIDTH)
    if R is not None:
        y += tl.load(R + at, inside).to(tl.float32)
    if RELU:
        y = tl.where(y < 0, 0.0, y)
    tl.store(Y + at, tl.where(real, y, 0.0), inside)


@triton.jit
def _gradient_sums(
    G,
    G2,
    X,
    Y,
    gated,
    affine,
    sums,
    rows,
    RELU: tl.constexpr,
    C: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    PITCH: tl.constexpr,
):
    scale, shift = _per_channel(affine, 0, C, WIDTH), _per_channel(affine, 1, C, WIDTH)
    mean = _per_channel(affine, 2, C, WIDTH)
    first, second = tl.zeros((ROWS, WIDTH), tl.float32), tl.zeros((ROWS, WIDTH), tl.float32)
    for block in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        at, inside, real = _tile(block, rows, C, ROWS, WIDTH, PITCH)
        g, x = tl.load(G + at, real, other=0).to(tl.float32), tl.load(X + at, inside, other=0).to(tl.float32)
        if G2 is not None:
            g += tl.load(G2 + at, real, other=0).to(tl.float32)
        if Y is not None:
            g = tl.where(tl.load(Y + at, inside, other=0) > 0, g, 0.0)
        elif RELU:
            g = tl.where(x * scale + shift > 0, g, 0.0)
        if gated is not None:
            tl.store(gated + at, g, inside)
        first += g
        second += g * (x - mean)
    _store_sums(sums, first, second, C, WIDTH)


@triton.jit
def _input_gradient(
    G,
    X,
    DX,
    affine,
    means,
    rows,
    RELU: tl.constexpr,
    C: tl.constexpr,
    ROWS: tl.constexpr,
    WIDTH: tl.constexpr,
    PITCH: tl.constexpr,
):
    at, inside, real = _tile(tl.program_id(0), rows, C, ROWS, WIDTH, PITCH)
    g, x = tl.load(G + at, inside).to(tl.float32), tl.load(X + at, inside).to(tl.float32)
    scale = _per_channel(affine, 0, C, WIDTH)
    if RELU:
        g = tl.where(x * scale + _per_channel(affine, 1, C, WIDTH) > 0, g, 0.0)
    centred = x - _per_channel(affine, 2, C, WIDTH)
    dx = scale * (g - _per_channel(means, 0, C, WIDTH) - centred * _per_channel(means, 1, C, WIDTH))
    tl.store(DX + at, tl.where(real, dx, 0.0), inside)


def _plan(x: Tensor, margin: bool) -> tuple[int, int, Tensor, dict[str, int]]:
    """The values in a channel's statistics, the tiles, room for the summing programs' sums, and the sizes."""
    channels, pitch = x.shape[1], x.shape[4]
    rows, width = x.numel() // channels, triton.next_power_of_2(channels)
    tiles = triton.cdiv(rows, _TILE // width)
    sums = x.new_empty(min(tiles, _SUMMING_PROGRAMS), 2, channels, dtype=torch.float32)
    sizes = {"rows": rows, "C": channels, "ROWS": _TILE // width, "WIDTH": width, "PITCH": pitch * margin}
    return rows // pitch * (pitch - 2 * margin), tiles, sums, sizes | {"num_warps": 8} | KERNEL_OPTIONS


def _rows(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last_3d)


class _FusedNorm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        residual: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        norm: nn.BatchNorm3d,
        relu: bool,
        margin: bool,
    ) -> tuple[Tensor, Tensor]:
        assert norm.running_mean is not None and norm.running_var is not None and norm.momentum is not None
        count, tiles, sums, sizes = _plan(x, margin)
        # Moments about one of the values, so that a large mean does not cancel the variance's digits.
        origin = x[0, :, x.shape[2] // 2, x.shape[3] // 2, x.shape[4] // 2]
        _moments[(len(sums),)](x, origin, sums, **sizes)
        first, second = sums.sum(0) / count
        mean, variance = origin + first, (second - first * first).clamp_(min=0)
        norm.running_mean.lerp_(mean, norm.momentum)
        norm.running_var.lerp_(variance * (count / (count - 1)), norm.momentum)

        precision = (variance + norm.eps).rsqrt()
        scale = weight * precision
        affine, y = torch.stack([scale, bias - mean * scale, mean, precision]), torch.empty_like(x)
        _normalise[(tiles,)](x, residual, y, affine, RELU=relu, **sizes)
        ctx.save_for_backward(x, y if relu and residual is not None else None, affine)
        ctx.relu, ctx.margin, ctx.has_residual = relu, margin, residual is not None
        ctx.set_materialize_grads(False)
        return y, y.view_as(y)

    @staticmethod
    def backward(ctx: Any, *fork: Tensor | None) -> tuple[Tensor | None, ...]:
        x, y, affine = ctx.saved_tensors
        gradient, other, *_ = *(_rows(g) for g in fork if g is not None), None
        count, tiles, sums, sizes = _plan(x, ctx.margin)
        # A lone gradient is cheaper to gate a second time than to store.
        gated = torch.empty_like(x) if ctx.has_residual or other is not None else None
        _gradient_sums[(len(sums),)](gradient, other, x, y, gated, affine, sums, RELU=ctx.relu, **sizes)
        bias_gradient, centred = sums.sum(0)
        weight_gradient = centred * affine[3]
        means, dx = torch.stack([bias_gradient, weight_gradient * affine[3]]) / count, torch.empty_like(x)
        source, relu = (gradient, ctx.relu) if gated is None else (gated, False)
        _input_gradient[(tiles,)](source, x, dx, affine, means, RELU=relu, **sizes)
        return dx, gated if ctx.has_residual else None, weight_gradient, bias_gradient, None, None, None


def fused_norm(
    x: Tensor, residual: Tensor | None, norm: nn.BatchNorm3d, *, relu: bool, margin: bool = False
) -> tuple[Tensor, Tensor]:
    """`relu(norm(x) + residual)` for (N, C, T, H, W), as two views whose gradients the backward pass adds.

    With `margin`, the first and last columns are left out of the statistics and set to zero.
    """
    assert norm.num_batches_tracked is not None
    norm.num_batches_tracked += 1
    return _FusedNorm.apply(
        _rows(x), None if residual is None else _rows(residual), norm.weight, norm.bias, norm, relu, margin
    )
