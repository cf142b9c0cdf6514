"""From evenly timed poses to what each individual does at each moment, alone and with its nearest neighbour.

Axes: B scenes, M people, T moments, J joints, L landmarks, C coordinates. Nothing depends on the units, the place or
the heading, unless the labels do. Each moment's features depend on a bounded stretch of time around it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from polyact.timeline.poses.posture import Posture

FILL_SECONDS = (5.0, 1.0)  # how far before and after a missing joint its place is looked for
ABSENCE_SECONDS = 0.5  # whoever is unseen for longer, on either side of a moment, is not in view
SIZE_SECONDS = 3.0  # of the past, over which a body's size is averaged
NEAR = 0.1  # in body sizes; it bounds the logarithm of a distance
FAR = 1e6


class Moments(NamedTuple):
    joints: Tensor  # (B, M, T, J, 2 C + 1): place and velocity in the body's own frame, and how lately it was seen
    body: Tensor  # (B, M, T, ·): the whole body's motion, and the distances within it
    relations: Tensor  # (B, M, T, ·): the nearest other body, in this one's frame
    partner: Tensor  # (B, M, T): whose that is
    accompanied: Tensor  # (B, M, T)
    present: Tensor  # (B, M, T): in view, or lately so
    in_view: Tensor  # (B, M, T)
    apparent: Tensor  # (B, M, T): how large the body looks


class PoseFeatures(nn.Module):
    """`social` adds the relations to the nearest other individual."""

    parents: Tensor
    pairs: Tensor
    fill_kernel: Tensor

    def __init__(self, parents: Sequence[int], coordinates: int, rate: float, *, social: bool) -> None:
        super().__init__()
        self.rate, self.social, self.posture = rate, social, Posture(len(parents), coordinates)
        self.memory, self.absence, *self.fill = (
            math.ceil(s * rate) for s in (SIZE_SECONDS, ABSENCE_SECONDS, *FILL_SECONDS)
        )
        steps, count = torch.arange(-self.fill[0], self.fill[1] + 1).abs().float(), len(self.posture.landmarks)
        self.register_buffer("parents", torch.tensor(parents), persistent=False)
        self.register_buffer("pairs", torch.triu_indices(count, count, 1), persistent=False)
        self.register_buffer("fill_kernel", torch.where(steps > 0, steps**-3, 0).view(1, 1, -1), persistent=False)
        self.joint_channels = 2 * coordinates + 1
        self.body_channels = 2 * coordinates + 5 + count * (count - 1)
        self.relation_channels = 2 * count**2 + 2 * count * coordinates
        self.before, self.after = self.fill[0] + self.memory + 2, self.fill[1] + 2

    def forward(self, poses: Tensor) -> Moments:
        """Poses (B, T, M, J, C), with NaN for missing."""
        poses = poses.transpose(1, 2).index_select(4, self.posture.axes)
        seen = poses.sum(4).abs() < torch.inf
        points, known, freshness, in_view = self._filled(torch.where(seen[..., None], poses, 0), seen)
        present = known.amax((3, 4)) > 0
        steps, size = self._velocities(points, known), self._size(points, known)
        weights = known / known.sum(3, keepdim=True).clamp(min=1)
        centre, travel = (points * weights).sum(3, keepdim=True), (steps * weights).sum(3, keepdim=True)
        heading = self._heading((points - centre) * known)

        def own(vectors: Tensor) -> Tensor:
            return self._turned(vectors, heading) / size

        place, motion, travel = own(points - centre) * known, own(steps - travel) * known, own(travel)[:, :, :, 0]
        earlier, later = _neighbours(heading[:, :, :, 0] * present[..., None])
        turn = (earlier[..., :1] * later[..., 1:] - earlier[..., 1:] * later[..., :1]) * self.rate / 2
        marks = [x.index_select(3, self.posture.landmarks) for x in (place, motion, known)]
        within = _distances(*([x.index_select(3, ends) for x in marks] for ends in self.pairs))
        speeds = torch.cat([travel, torch.linalg.vector_norm(travel, dim=3, keepdim=True), turn, turn.abs()], 3)
        joints = torch.cat([place.clamp(-8, 8), motion.asinh(), freshness], 4)
        stage = ((centre[:, :, :, 0] - self.posture.origin) * self.posture.zoom).clamp(-3, 3)
        whereabouts = torch.cat([stage, heading[:, :, :, 0] * self.posture.facing], 3) * present[..., None]
        body = torch.cat([speeds.asinh(), within, whereabouts], 3)
        apparent = size[..., 0, 0]
        if poses.shape[4] == 3:  # a sensor is at the origin, or the middle of its stage is
            apparent = apparent / (apparent + torch.linalg.vector_norm(centre[:, :, :, 0], dim=3))
        if not self.social:
            return Moments(joints, body, body[..., :0], present.long(), present, present, in_view, apparent)

        partner, accompanied = _nearest(centre[:, :, :, 0], present)
        mine = [x.index_select(3, self.posture.landmarks) for x in (points, steps, known)]
        other, other_steps, other_known = (of_partner(x, partner) for x in mine)
        other_known = other_known * accompanied[..., None, None]
        theirs = [own(other - centre), own(other_steps) - travel[:, :, :, None], other_known]
        between = _distances([x[:, :, :, :, None] for x in marks], [x[:, :, :, None] for x in theirs])
        around = (torch.cat(theirs[:2], 4).asinh() * other_known).flatten(3)
        return Moments(joints, body, torch.cat([between, around], 3), partner, accompanied, present, in_view, apparent)

    def _filled(self, points: Tensor, seen: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The points with gaps filled; which are known, and how lately seen, as (..., J, 1); and who is in view."""
        weights = seen[..., None].to(points.dtype)
        both = torch.cat([points, weights], 4).flatten(3).flatten(0, 1).transpose(1, 2)
        kernel = self.fill_kernel.expand(both.shape[1], 1, -1)
        sums = F.conv1d(F.pad(both, self.fill), kernel, groups=both.shape[1]).transpose(1, 2)
        sums = sums.reshape(*points.shape[:4], -1)
        anybody = weights.amax((3, 4))
        in_view = (_sum_over(anybody, self.absence, 0) > 0) & (_sum_over(anybody, 0, self.absence) > 0)
        # Trackers lose an animal that lies under another, so it is taken to stay while any is in view.
        scene = in_view.any(1, keepdim=True) if self.social else in_view
        known = ((weights + sums[..., -1:] > 0) & scene[..., None, None]).to(points.dtype)
        freshness = (weights + sums[..., -1:]).clamp(max=1) ** (1 / 6) * known
        filled = torch.where(seen[..., None], points, sums[..., :-1] / sums[..., -1:].clamp(min=1e-9))
        return filled * known, known, freshness, in_view

    def _velocities(self, points: Tensor, known: Tensor) -> Tensor:
        """Per second, from whichever neighbouring moments are known."""
        (earlier, later), (had, has) = _neighbours(points), _neighbours(known)
        return ((later - points) * has + (points - earlier) * had) * known * self.rate / (had + has).clamp(min=1)

    def _size(self, points: Tensor, known: Tensor) -> Tensor:
        """(B, M, T, 1, 1): the usual size, times how much longer than usual the bones have lately been."""
        lengths = torch.linalg.vector_norm(points - points.index_select(3, self.parents), dim=4)
        weights = (
            (known * known.index_select(3, self.parents))[..., 0]
            * self.posture.bones
            / self.posture.size
            * (lengths > 0)
        )
        ratios = (lengths.clamp(min=1e-20) / self.posture.bones.clamp(min=1e-20)).log()
        total, weight = (_sum_over(x.sum(3), self.memory, 0) for x in (ratios * weights, weights))
        return (self.posture.size * (total / weight.clamp(min=1e-9)).exp())[..., None, None]

    def _heading(self, centred: Tensor) -> Tensor:
        """(B, M, T, 1, 2): the unit vector that best turns the usual shape into each pose."""
        (x, y), (u, v) = centred[..., :2].unbind(4), self.posture.shape.unbind(1)
        heading = torch.stack([(x * u + y * v).sum(3, keepdim=True), (y * u - x * v).sum(3, keepdim=True)], 4)
        length = torch.linalg.vector_norm(heading, dim=4, keepdim=True)
        return torch.where(length > 0, heading / length.clamp(min=1e-30), heading.new_tensor([1.0, 0.0]))

    @staticmethod
    def _turned(vectors: Tensor, heading: Tensor) -> Tensor:
        x, y, cos, sin = vectors[..., :1], vectors[..., 1:2], heading[..., :1], heading[..., 1:]
        return torch.cat([x * cos + y * sin, y * cos - x * sin, vectors[..., 2:]], 4)


def of_partner(values: Tensor, partner: Tensor) -> Tensor:
    """Each individual's partner's `values` (B, M, T, ...)."""
    return values.gather(1, partner.view(*partner.shape, *[1] * (values.ndim - 3)).expand_as(values))


def _nearest(centres: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    apart = torch.linalg.vector_norm(centres[:, :, None] - centres[:, None], dim=4)  # (B, M, M, T)
    people = torch.arange(centres.shape[1], device=centres.device)
    candidates = present[:, None] & (people[:, None] != people)[..., None]
    return torch.where(candidates, apart, torch.inf).argmin(2), candidates.any(2) & present


def _distances(one: Sequence[Tensor], other: Sequence[Tensor]) -> Tensor:
    """From (places, velocities, known) at both ends: the logarithm of each distance, and how fast it changes."""
    apart, known = one[0] - other[0], (one[2] * other[2])[..., 0]
    distance = torch.linalg.vector_norm(apart, dim=-1).clamp(max=FAR) + NEAR
    change = (apart * (one[1] - other[1])).sum(-1) / distance
    return torch.cat([(distance.log() * known).flatten(3), (change.asinh() * known).flatten(3)], 3)


def _neighbours(x: Tensor) -> tuple[Tensor, Tensor]:
    """The values (B, M, T, ...) one moment earlier and one later, with zeros beyond the ends."""
    padded = F.pad(x, (0, 0) * (x.ndim - 3) + (1, 1))
    return padded[:, :, :-2], padded[:, :, 2:]


def _sum_over(x: Tensor, before: int, after: int) -> Tensor:
    """The sum of (B, M, T) from `before` moments earlier to `after` moments later."""
    padded = F.pad(x.flatten(0, 1)[:, None], (before, after))
    return F.conv1d(padded, x.new_ones(1, 1, before + after + 1)).view_as(x)
