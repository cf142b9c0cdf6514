"""The trunk's attention in Triton, which stores neither the scores nor their bias. The plain counterpart is `attend`.

A program serves one take and head, and a block of the queries (forward) or of the keys (backward) of one view.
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

_BLOCK = 64


@triton.jit
def _tokens(clip, token, TOKENS: tl.constexpr, HEADS: tl.constexpr, D: tl.constexpr, BD: tl.constexpr):
    """Where this program's head keeps some tokens of a clip, in a tensor (clips, TOKENS, HEADS, D)."""
    d = tl.arange(0, BD)[None, :]
    start = (clip.to(tl.int64) * TOKENS * HEADS + tl.program_id(1)) * D
    return start + (token[:, None] * HEADS * D + d), (token[:, None] < TOKENS) & (d < D)


@triton.jit
def _map_start(table, clip, Q: tl.constexpr, K: tl.constexpr, HEADS: tl.constexpr):
    return ((table * tl.num_programs(2) + clip).to(tl.int64) * HEADS + tl.program_id(1)) * K * Q


@triton.jit
def _dot(a, b):
    return tl.dot(a.to(b.dtype), b, input_precision="ieee")


@triton.jit
def _attend(
    queries, keys, values, maps, pairs, mask, outputs, log_totals, scale,
    TABLES: tl.constexpr, V: tl.constexpr, Q: tl.constexpr, K: tl.constexpr,
    HEADS: tl.constexpr, D: tl.constexpr, BD: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    clip, query = tl.program_id(2), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    query_at, query_inside = _tokens(clip, query, Q, HEADS, D, BD)
    q = tl.load(queries + query_at, query_inside, other=0)
    peak, total = tl.full((BLOCK,), float("-inf"), tl.float32), tl.zeros((BLOCK,), tl.float32)
    output = tl.zeros((BLOCK, BD), tl.float32)
    for view in range(V):
        other = clip // V * V + view
        if tl.load(mask + other) != 0:
            weight = tl.where(other == clip, 1.0, tl.load(pairs + clip * V + view))
            biases = maps + _map_start(tl.where(other == clip, 0, TABLES - 1), other, Q, K, HEADS)
            for first in range(0, K, BLOCK):
                key = first + tl.arange(0, BLOCK)
                at, inside = _tokens(other, key, K, HEADS, D, BD)
                bias = tl.load(biases + key[None, :] * Q + query[:, None], (key[None, :] < K) & (query[:, None] < Q), 0)
                scores = _dot(q, tl.trans(tl.load(keys + at, inside, other=0))) * scale + weight * bias.to(tl.float32)
                scores = tl.where(key[None, :] < K, scores, float("-inf"))
                new_peak = tl.maximum(peak, tl.max(scores, 1))
                shares, fade = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
                total = total * fade + tl.sum(shares, 1)
                output = output * fade[:, None] + _dot(shares, tl.load(values + at, inside, other=0))
                peak = new_peak
    tl.store(outputs + query_at, output / total[:, None], query_inside)
    tl.store(log_totals + (clip * HEADS + tl.program_id(1)) * Q + query, peak + tl.log(total), query < Q)


@triton.jit
def _score_gradient(
    queries, gradient, log_totals, deltas, query_gradient, clip, query, k, v, dk, dv, bias, live, scale,
    Q: tl.constexpr, HEADS: tl.constexpr, D: tl.constexpr, BD: tl.constexpr,
):  # fmt: skip
    """The gradient of a block of scores (keys, queries), with its terms added to those of the queries, k and v."""
    at, inside = _tokens(clip, query, Q, HEADS, D, BD)
    q, g = tl.load(queries + at, inside, other=0), tl.load(gradient + at, inside, other=0)
    row = (clip * HEADS + tl.program_id(1)) * Q + query
    log_total, delta = tl.load(log_totals + row, query < Q, other=0), tl.load(deltas + row, query < Q, other=0)
    shares = tl.where(live, tl.exp(_dot(k, tl.trans(q)) * scale + bias - log_total[None, :]), 0.0)
    ds = shares * (_dot(v, tl.trans(g)) - delta[None, :])
    tl.atomic_add(query_gradient + at, _dot(tl.trans(ds.to(k.dtype)), k) * scale, inside, sem="relaxed")
    return ds, dk + _dot(ds, q), dv + _dot(shares, g)


@triton.jit
def _attend_backward(
    queries, keys, values, maps, pairs, mask, gradient, log_totals, deltas,
    query_gradient, key_gradient, value_gradient, map_gradient, pair_gradient, scale,
    TABLES: tl.constexpr, V: tl.constexpr, Q: tl.constexpr, K: tl.constexpr,
    HEADS: tl.constexpr, D: tl.constexpr, BD: tl.constexpr, BLOCK: tl.constexpr, BV: tl.constexpr,
):  # fmt: skip
    clip, key = tl.program_id(2), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    key_at, key_inside = _tokens(clip, key, K, HEADS, D, BD)
    k, v = tl.load(keys + key_at, key_inside, other=0), tl.load(values + key_at, key_inside, other=0)
    dk, dv = tl.zeros((BLOCK, BD), tl.float32), tl.zeros((BLOCK, BD), tl.float32)
    views, pair_sums = tl.arange(0, BV), tl.zeros((BLOCK, BV), tl.float32)
    within, across = _map_start(0, clip, Q, K, HEADS), _map_start(TABLES - 1, clip, Q, K, HEADS)
    present = tl.load(mask + clip) != 0
    for first in range(0, Q, BLOCK):
        query = first + tl.arange(0, BLOCK)
        at, inside = key[:, None] * Q + query[None, :], (key[:, None] < K) & (query[None, :] < Q)
        bias = tl.load(maps + within + at, inside, other=0)
        total, dk, dv = _score_gradient(
            queries, gradient, log_totals, deltas, query_gradient, clip, query, k, v, dk, dv,
            bias.to(tl.float32), inside & present, scale, Q, HEADS, D, BD,
        )  # fmt: skip
        if TABLES > 1:
            tl.store(map_gradient + within + at, total, inside)
            total, bias = tl.zeros_like(total), tl.load(maps + across + at, inside, other=0)
        for step in range(1, V):
            view = (clip + step) % V
            other = clip // V * V + view
            ds, dk, dv = _score_gradient(
                queries, gradient, log_totals, deltas, query_gradient, other, query, k, v, dk, dv,
                tl.load(pairs + other * V + clip % V) * bias.to(tl.float32), inside & present, scale, Q, HEADS, D, BD,
            )  # fmt: skip
            total += tl.load(pairs + other * V + clip % V) * ds
            pair_sums += tl.where(views[None, :] == view, tl.sum(ds * bias.to(tl.float32), 1)[:, None], 0.0)
        tl.store(map_gradient + across + at, total, inside)
    tl.store(key_gradient + key_at, dk * scale, key_inside)
    tl.store(value_gradient + key_at, dv, key_inside)
    tl.atomic_add(
        pair_gradient + (clip // V * V + views) * V + clip % V, tl.sum(pair_sums, 0), views < V, sem="relaxed"
    )


def _sizes(query: Tensor, maps: Tensor) -> dict[str, Any]:
    _, views, queries, heads, depth = query.shape
    sizes = {"TABLES": len(maps), "V": views, "Q": queries, "K": maps.shape[4], "HEADS": heads, "D": depth}
    blocks = {"BD": max(triton.next_power_of_2(depth), 16), "BLOCK": _BLOCK}
    return sizes | blocks | {"scale": depth**-0.5} | KERNEL_OPTIONS


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        query, maps = inputs[0], inputs[3]
        takes, views, queries, heads, _ = query.shape
        output, log_totals = torch.empty_like(query), query.new_empty(takes, views, heads, queries, dtype=torch.float32)
        _attend[triton.cdiv(queries, _BLOCK), heads, takes * views](*inputs, output, log_totals, **_sizes(query, maps))
        ctx.save_for_backward(*inputs, output, log_totals)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, output, log_totals = ctx.saved_tensors
        query, key, value, maps, pairs, _ = inputs
        takes, views, keys, heads, _ = key.shape
        deltas = (output.float() * gradient).sum(-1).transpose(2, 3).contiguous()
        dq, pair_gradient = torch.zeros_like(query, dtype=torch.float32), torch.zeros_like(pairs)
        rest = *map(torch.empty_like, (key, value, maps)), pair_gradient
        _attend_backward[triton.cdiv(keys, _BLOCK), heads, takes * views](
            *inputs, gradient.contiguous(), log_totals, deltas, dq, *rest,
            **_sizes(query, maps), BV=triton.next_power_of_2(views), num_stages=2,
        )  # fmt: skip
        return dq.to(query.dtype), *rest, None


def fused_attend(query: Tensor, key: Tensor, value: Tensor, maps: Tensor, pairs: Tensor, mask: Tensor) -> Tensor:
    return _Attend.apply(*(x.contiguous() for x in (query, key, value, maps, pairs.float(), mask.int())))
