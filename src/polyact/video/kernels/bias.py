"""The position bias in Triton, read straight from the small tables. The plain counterpart is `bias_maps`.

One program serves one key and head. Its queries read a window of H + 1 rows and W + 1 columns in two frames of a table.
"""

# The arguments of a Triton kernel have no Python types.
# ruff: noqa: ANN001, ANN202
# mypy: disable-error-code="no-untyped-def"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from polyact.devices import KERNEL_OPTIONS


@triton.jit
def _locate(at, cells: tl.constexpr):
    position = tl.load(at)
    low = tl.minimum(tl.maximum(position.to(tl.int32), 0), cells - 2)
    return low, position - low


@triton.jit
def _key(positions, HEADS: tl.constexpr, GROUPS: tl.constexpr, KEYS: tl.constexpr):
    """This program's row of the maps, its head, and its key's position."""
    row = tl.program_id(0).to(tl.int64)
    clip, head = row // (HEADS * KEYS), tl.program_id(0) // KEYS % HEADS
    return row, head, positions + ((clip * GROUPS + head // (HEADS // GROUPS)) * KEYS + row % KEYS) * 3


@triton.jit
def _bilinear(at, inside, down, across, COLUMNS: tl.constexpr):
    upper = tl.load(at, inside) * across + tl.load(at + 1, inside) * (1 - across)
    lower = tl.load(at + COLUMNS, inside) * across + tl.load(at + COLUMNS + 1, inside) * (1 - across)
    return upper * down + lower * (1 - down)


@triton.jit
def _interpolate(
    tables, positions, maps,
    TABLES: tl.constexpr, HEADS: tl.constexpr, GROUPS: tl.constexpr, KEYS: tl.constexpr,
    T: tl.constexpr, QT: tl.constexpr, H: tl.constexpr, W: tl.constexpr, BH: tl.constexpr, BW: tl.constexpr,
):  # fmt: skip
    row, head, position = _key(positions, HEADS, GROUPS, KEYS)
    t, later = _locate(position, T)
    top, down = _locate(position + 1, H)
    left, across = _locate(position + 2, W)
    y, x = tl.arange(0, BH)[:, None], tl.arange(0, BW)[None, :]
    inside, plane = (y < H) & (x < W), (2 * H - 1) * (2 * W - 1)
    window = (y - top + H - 2) * (2 * W - 1) + x - left + W - 2
    for table in tl.static_range(TABLES):
        for frame in range(QT):
            at = tables + (((table * HEADS + head) * T + t) * QT + frame) * plane + window
            bias = _bilinear(at, inside, down, across, 2 * W - 1) * (1 - later)
            bias += _bilinear(at + QT * plane, inside, down, across, 2 * W - 1) * later
            tl.store(maps + (((table * tl.num_programs(0) + row) * QT + frame) * H + y) * W + x, bias, inside)


@triton.jit
def _shifted(gradient, y, x, H: tl.constexpr, W: tl.constexpr):
    return tl.load(gradient + y * W + x, (y >= 0) & (y < H) & (x >= 0) & (x < W), other=0).to(tl.float32)


@triton.jit
def _spread(
    tables, positions, gradient, table_gradient, position_gradient,
    TABLES: tl.constexpr, HEADS: tl.constexpr, GROUPS: tl.constexpr, KEYS: tl.constexpr,
    T: tl.constexpr, QT: tl.constexpr, H: tl.constexpr, W: tl.constexpr, BH: tl.constexpr, BW: tl.constexpr,
):  # fmt: skip
    row, head, position = _key(positions, HEADS, GROUPS, KEYS)
    t, later = _locate(position, T)
    top, down = _locate(position + 1, H)
    left, across = _locate(position + 2, W)
    y, x = tl.arange(0, BH)[:, None], tl.arange(0, BW)[None, :]
    inside, plane = (y <= H) & (x <= W), (2 * H - 1) * (2 * W - 1)
    window = (y - top + H - 2) * (2 * W - 1) + x - left + W - 2
    dt, dy, dx = tl.zeros((BH, BW), tl.float32), tl.zeros((BH, BW), tl.float32), tl.zeros((BH, BW), tl.float32)
    for table in tl.static_range(TABLES):
        for frame in range(QT):
            # The four queries that read each cell of the window.
            g = gradient + ((table * tl.num_programs(0) + row) * QT + frame) * H * W
            g00, g01 = _shifted(g, y - 1, x - 1, H, W), _shifted(g, y - 1, x, H, W)
            g10, g11 = _shifted(g, y, x - 1, H, W), _shifted(g, y, x, H, W)
            upper, lower = g00 + across * (g01 - g00), g10 + across * (g11 - g10)
            share = upper + down * (lower - upper)

            at = (((table * HEADS + head) * T + t) * QT + frame) * plane + window
            before, after = tl.load(tables + at, inside, other=0), tl.load(tables + at + QT * plane, inside, other=0)
            value = before + later * (after - before)
            dt += share * (after - before)
            dy += value * (lower - upper)
            dx += value * ((1 - down) * (g01 - g00) + down * (g11 - g10))
            tl.atomic_add(table_gradient + at, share * (1 - later), inside, sem="relaxed")
            tl.atomic_add(table_gradient + at + QT * plane, share * later, inside, sem="relaxed")
    tl.store(position_gradient + row * 3, tl.sum(dt))
    tl.store(position_gradient + row * 3 + 1, tl.sum(dy))
    tl.store(position_gradient + row * 3 + 2, tl.sum(dx))


def _sizes(tables: Tensor, positions: Tensor) -> dict[str, int]:
    count, heads, frames, query_frames, rows, columns = tables.shape
    height, width = (rows + 1) // 2, (columns + 1) // 2
    tall, wide = triton.next_power_of_2(height + 1), triton.next_power_of_2(width + 1)
    sizes = {"TABLES": count, "HEADS": heads, "GROUPS": positions.shape[1], "KEYS": positions.shape[2]}
    sizes |= {"T": frames, "QT": query_frames, "H": height, "W": width, "BH": tall, "BW": wide}
    return sizes | {"num_warps": min(max(tall * wide // 256, 1), 16)} | KERNEL_OPTIONS


class _BiasMaps(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tables: Tensor, positions: Tensor, dtype: torch.dtype) -> Tensor:
        sizes = _sizes(tables, positions)
        queries = sizes["QT"] * sizes["H"] * sizes["W"]
        maps = tables.new_empty(len(tables), len(positions), sizes["HEADS"], sizes["KEYS"], queries, dtype=dtype)
        _interpolate[(maps.shape[1:4].numel(),)](tables, positions, maps, **sizes)
        ctx.save_for_backward(tables, positions)
        return maps

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        tables, positions = ctx.saved_tensors
        table_gradient, by_head = torch.zeros_like(tables), positions.new_empty(*gradient.shape[1:4], 3)
        _spread[(gradient.shape[1:4].numel(),)](
            tables, positions, gradient.contiguous(), table_gradient, by_head, **_sizes(tables, positions)
        )
        return table_gradient, by_head.unflatten(1, (positions.shape[1], -1)).sum(2), None


def fused_bias_maps(tables: Tensor, positions: Tensor, dtype: torch.dtype) -> Tensor:
    """`bias_maps` for feature maps of at least two cells on every axis."""
    return _BiasMaps.apply(tables.contiguous(), positions.contiguous(), dtype)
