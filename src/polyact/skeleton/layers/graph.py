"""The graph unit: joints exchange features along a topology refined for every body and channel."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyact.skeleton.layers.grouped import Norm, Projection, convolve, he_normal
from polyact.skeleton.layers.mixing import mix, mix_groups

Activation = Literal["sigmoid", "tanh", "relu"]
SUBSETS = 3


def edge_subsets(parents: Sequence[int]) -> Tensor:
    """The self, inward and outward edges as column-normalised matrices (3, J, J)."""
    inward = torch.zeros(len(parents), len(parents))
    for child, parent in enumerate(parents):
        inward[parent, child] = child != parent
    edges = torch.stack([torch.eye(len(parents)), inward, inward.T])
    return edges / edges.sum(1, keepdim=True).clamp(min=1)


class ChannelGate(nn.Module):
    """Cross-channel attention: each channel's gate reads its neighbours with weights of its own.

    Args:
        streams: How many independent networks to compute side by side.
        channels: The channels to gate, in each subset.
        size: How many neighbouring channels a gate reads (the paper's K); odd.
        activation: The function that gives the gates.
    """

    def __init__(self, streams: int, channels: int, size: int, activation: Activation) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(streams, SUBSETS, channels, size).uniform_(-1, 1) / size**0.5)
        self.activation = getattr(torch, activation)

    def forward(self, pooled: Tensor, weight: Tensor) -> Tensor:
        """(S, 3, R, N) to gates of the same shape."""
        size = weight.shape[3]
        if size == 1:
            return self.activation(weight * pooled)
        neighbours = F.pad(pooled, (0, 0, size // 2, size // 2)).unfold(2, size, 1)
        return self.activation((weight[:, :, :, None] * neighbours).sum(4))


class GraphUnit(nn.Module):
    """ReLU(BN(Σ_k A_k · W3_k x) + x), with A_k[u, v] = α · tanh(W4_k (g_k ⊙ (W1_k x̄_u − W2_k x̄_v))) + G_k[u, v].

    `ends` holds W1 and W2, `value` is W3, `lift` is W4, `topology` is G and `gate` gives g. The rows of `ends` run over
    (subset, channel, side), and those of `value` over (channel, subset).

    Args:
        streams: How many independent networks to compute side by side.
        inputs: The channels of x.
        outputs: The channels of the result.
        subsets: G's starting value (3, J, J), as from `edge_subsets`.
        attention: Makes the gate from the numbers of streams and channels. None leaves the channels ungated.
        masked: Whether A is confined to the edges of `subsets`.
        topologies: The most groups of channels that have an A of their own; by default every channel. With groups, the
            rows of `value` run over (group, subset, channel).
    """

    edges: Tensor | None

    def __init__(
        self,
        streams: int,
        inputs: int,
        outputs: int,
        subsets: Tensor,
        attention: Callable[[int, int], ChannelGate] | None = None,
        masked: bool = False,
        topologies: int | None = None,
    ) -> None:
        super().__init__()
        reduced, topologies = max(8, inputs // 8), math.gcd(topologies or 0, outputs)
        self.shared = topologies < outputs
        self.ends = he_normal(streams, SUBSETS * reduced * 2, inputs, fan_out=reduced)
        self.gate = attention(streams, reduced) if attention else None
        self.lift = he_normal(streams, SUBSETS, topologies, reduced, fan_out=outputs)
        self.lift_bias = nn.Parameter(torch.zeros(streams * SUBSETS * topologies))
        self.value = he_normal(streams, outputs * SUBSETS, inputs, fan_out=outputs)
        self.value_bias = nn.Parameter(torch.zeros(streams * outputs * SUBSETS))
        self.topology = nn.Parameter(subsets.repeat(streams, 1, 1, 1))
        self.alpha = nn.Parameter(torch.zeros(streams))
        self.norm = Norm(streams, outputs, scale=1e-6)
        self.shortcut = Projection(streams, inputs, outputs) if inputs != outputs else None
        self.register_buffer("edges", subsets.sum(0) > 0 if masked else None, persistent=False)

    def attend(self, summary: Tensor, stand_ins: Mapping[nn.Parameter, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        """From the input's time mean (N, J, S, C): p and q as (S, 3, C', 2, N, J), and the gates (S, 3, R, N).

        Everything before the tanh is linear in Z[u, v], so no tensor over pairs of joints is needed. The second map
        is stored with its sign changed, which makes Z a sum. `stand_ins` maps parameters to copies to use instead.
        """
        bodies, joints, streams, _ = summary.shape
        read = stand_ins.__getitem__ if stand_ins else lambda parameter: parameter
        ends = torch.bmm(read(self.ends).to(summary.dtype), summary.flatten(0, 1).permute(1, 2, 0))
        ends = ends.view(streams, SUBSETS, -1, 2, bodies, joints)
        pooled = ends.sum((3, 5), dtype=self.ends.dtype) / joints
        gates = self.gate(pooled, read(self.gate.weight)) if self.gate else torch.ones_like(pooled)
        gated = ends * gates.to(ends.dtype)[:, :, :, None, :, None]
        return (read(self.lift).to(ends.dtype) @ gated.flatten(3)).unflatten(3, (2, bodies, joints)), gates

    def adjacency_terms(self, ends: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The arguments that define A for `mix`. p and q each take half of the bias."""
        ends = ends + self.lift_bias.view(*ends.shape[:3], 1, 1, 1) / 2
        alpha = self.alpha.view(-1, 1, 1, 1)
        if self.edges is None:
            return ends, alpha, self.topology
        edges = self.edges.to(alpha.dtype)
        return ends, alpha * edges, self.topology * edges

    def forward(self, x: Tensor) -> Tensor:
        # Passing through a flat view makes the mean's gradient contiguous, and so quick to spread over the frames.
        ends, _ = self.attend(x.mean(2).flatten().view_as(x[:, :, 0]))
        values = convolve(x, self.value, self.value_bias).unflatten(4, (ends.shape[2], SUBSETS, -1))
        terms = self.adjacency_terms(ends)
        mixed = mix_groups(values, *terms) if self.shared else mix(values.squeeze(6), *terms)
        return (self.norm(mixed) + (self.shortcut(x) if self.shortcut else x)).relu_()
