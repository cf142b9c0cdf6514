"""The timeline model of poses.

Axes: B scenes, M people, T moments, J joints, C coordinates, D features, Q states.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from polyact.contracts import Labelled, RawGraph
from polyact.data.cleaning.people import NEARNESS, ids_of, prominence
from polyact.data.cleaning.profile import Profile
from polyact.data.cleaning.settings import CONTRACT, CleaningSettings
from polyact.data.footage import DEFAULT_FPS, Footage, Take
from polyact.data.layouts import Layout, check_shape
from polyact.data.readings.poses import PoseReading
from polyact.skeleton.layers.encoder import EncoderSettings, StreamEncoder
from polyact.timeline.model import Classifier, ExportedScores, TimelineModel, TimelineSpec
from polyact.timeline.moments import HOLE_SECONDS, PoseSampler, moment_times
from polyact.timeline.poses.features import Moments, PoseFeatures, of_partner
from polyact.timeline.settings import TemporalSettings
from polyact.timeline.temporal import channel_dropout

CHUNK = 16  # moments for which the encoder's attention settles one topology
INPUT_DROPOUT = 0.1
BLOCK_JOINTS = 40_960  # joints times moments that are labelled at once


class NetworkSettings(TemporalSettings, EncoderSettings):
    pass


class PoseTimelineSpec(TimelineSpec):
    network: NetworkSettings
    layout: Layout
    coordinates: Literal[2, 3]
    people: int = Field(ge=1)
    """How many its training scenes held. With one, each person is scored alone."""
    cleaning: CleaningSettings
    profile: Profile


class PoseBatch(NamedTuple):
    poses: Tensor  # (B, T, M, J, C), NaN where missing
    focal: Tensor  # (B,) bool: whether the answer is for the first person alone


class PoseTimeline(TimelineModel):
    """Each individual is followed as the centre of its own view, which includes its nearest neighbour."""

    fuses_cameras = False
    frame_rate = math.inf
    spec: PoseTimelineSpec

    def __init__(self, spec: PoseTimelineSpec) -> None:
        super().__init__(spec, spec.network)
        parents, width, self.social = spec.layout.parents, spec.network.temporal_width, spec.people > 1
        self.reading = PoseReading(
            layout=spec.layout,
            cleaning=spec.cleaning,
            profile=spec.profile,
            partners=self.social,
            people=None if self.social else 1,
        )
        self.features = features = PoseFeatures(parents, spec.coordinates, spec.rate, social=self.social)
        channels = features.joint_channels + spec.coordinates
        self.encoder = StreamEncoder(spec.network, parents=parents, streams=1, channels=channels)
        self.encoded = nn.Linear(self.encoder.width * len(parents), width)
        self.body = _Embedding(len(parents) * features.joint_channels + features.body_channels, width)
        if self.social:
            self.relations, self.partner = _Embedding(features.relation_channels, width), nn.Linear(width, width)
        self.mix = nn.Linear(width, width)
        reach = self.temporal.reach + CHUNK
        self._margins = features.before + reach, features.after + reach
        self.context = self._margins[0] / spec.rate + HOLE_SECONDS, self._margins[1] / spec.rate + HOLE_SECONDS
        self.moments_per_batch = max(BLOCK_JOINTS // (len(parents) * spec.people), 512)

    def individuals_features(self, poses: Tensor) -> tuple[Tensor, Moments]:
        """Poses (B, T, M, J, C) to the temporal network's output (B, M, T, D) for each person."""
        with torch.autocast(poses.device.type, enabled=False):
            moments = self.features(poses)
        return self.read(moments), moments

    def read(self, moments: Moments) -> Tensor:
        own = self.body(torch.cat([moments.joints.flatten(3), moments.body], 3))
        x = F.gelu(own + self._encode(moments.joints))
        if self.social:
            partner = self.partner(of_partner(x, moments.partner) * moments.accompanied[..., None])
            x = x + F.gelu(self.relations(moments.relations) + partner)
        return self.temporal(self.mix(x).flatten(0, 1), moments.present.flatten(0, 1)).view(x.shape)

    def moments(self, *inputs: Tensor, head: Classifier | None = None) -> tuple[Tensor, Tensor, Tensor]:
        poses, focal = inputs
        features, moments = self.individuals_features(poses)
        logits = (head or self.head)(features)
        weights = self.weigh(logits, moments, focal)
        return (logits * weights).sum(1), (features * weights).sum(1), (weights[..., 0] > 0).any(1)

    def weigh(self, logits: Tensor, moments: Moments, focal: Tensor) -> Tensor:
        """Each person's say (B, M, T, 1): a group answers together, and of lone people whoever is near and acts."""
        people = torch.arange(logits.shape[1], device=logits.device)[:, None]
        asked = focal[:, None, None]
        # onnxruntime has no `where` for booleans.
        weights = (asked & moments.in_view & (people == 0)) | (~asked & moments.present)
        if not self.social or self.individuals:
            acting = (logits.float().softmax(3) * self.head.members.amax(1)).amax(3)
            acting = acting * moments.apparent**NEARNESS
            weights = weights & (torch.where(weights, acting, -1).argmax(1, keepdim=True) == people)
        return (weights / weights.sum(1, keepdim=True).clamp(min=1))[..., None]

    def label(self, take: Take, first: int, stop: int, *, per_person: bool) -> Labelled:
        """Cameras are scored one by one, and their logits averaged."""
        begin = (first - self._margins[0]) // CHUNK * CHUNK  # chunks follow the clock, not the block
        at, kept = moment_times(begin, stop + self._margins[1], self.rate), slice(first - begin, stop - begin)
        device, scenes, weights = self.mix.weight.device, [], []
        for view in take:
            sampler = PoseSampler(view)
            poses, ids = sampler.poses(at), sampler.ids(at)
            if not (occupied := (ids >= 0).any(0)).any():
                continue
            features, moments = self.individuals_features(torch.from_numpy(poses[None][:, :, occupied]).to(device))
            logits = self.head(features)
            if per_person:
                people = np.where(moments.in_view[0].cpu().numpy(), _held(ids[:, occupied]).T, -1)
                return Labelled(people[:, kept], logits[0, :, kept].softmax(2).cpu().numpy())
            say = self.weigh(logits, moments, torch.zeros(1, dtype=torch.bool, device=device))
            scenes.append((logits * say).sum(1)[:, kept])
            weights.append(say.sum(1)[:, kept])
        if not scenes:
            return Labelled(np.empty((0, stop - first), int), np.empty((0, stop - first, len(self.states))))
        cameras = torch.stack(weights).sum(0)
        probabilities = (torch.stack(scenes).sum(0) / cameras.clamp(min=1)).softmax(2)
        return Labelled(np.where(cameras[..., 0].cpu().numpy() > 0, 0, -1), probabilities.cpu().numpy())

    def collate(self, takes: Sequence[Take]) -> PoseBatch:
        """One take's cameras, which arrive as takes of their own."""
        clips = []
        for (footage,) in takes:
            self.check(footage)
            if not (self.social or footage.focal) and footage.frames.shape[1] > 1:
                slot = int(prominence(footage.frames).argmax())
                footage = replace(footage, frames=footage.frames[:, slot, None], tracks=None)
            # Sampling begins at the first frame with somebody, so that even a clip of one frame has a moment.
            seen = footage.times[(ids_of(footage) >= 0).any(1)]
            clips.append(PoseSampler(footage).poses(self.clip_moments([[replace(footage, times=seen)]])))
        poses = np.full((len(clips), *np.max([clip.shape for clip in clips], 0)), np.nan, np.float32)
        for row, clip in zip(poses, clips, strict=True):
            row[: len(clip), : clip.shape[1]] = clip
        return PoseBatch(torch.from_numpy(poses), torch.tensor([footage.focal for (footage,) in takes]))

    def check(self, footage: Footage) -> None:
        check_shape(footage.frames.shape, self.spec.layout, self.spec.coordinates)

    def nominal_take(self, footage: Footage, cameras: int) -> Take:
        """One second of the people that it was trained on."""
        frames = np.ones((2, self.spec.people, *footage.frames.shape[2:]), np.float32)
        return [Footage(frames=frames.repeat(2, 0), times=np.linspace(0, 1 - 1 / self.rate, 4))]

    def raw_graph(self) -> RawGraph:
        layout, fps = self.spec.layout, self.spec.profile.fps or DEFAULT_FPS
        module, generator = _FromKeypoints(self, fps), torch.Generator().manual_seed(0)

        def example(batch: int, frames: int, people: int) -> dict[str, Tensor]:
            noise = torch.randn(batch, frames, people, len(layout.joints), self.spec.coordinates, generator=generator)
            missing = torch.rand(*noise.shape[:-1], 1, generator=generator) < 0.05
            missing[-1, : frames // 4] = True
            return {"keypoints": (noise[:, :1] + 0.03 * noise.cumsum(1)).masked_fill(missing, torch.nan)}

        return RawGraph(
            module=module,
            extra_outputs=("timeline",),
            examples=[example(3, 161, 2), example(1, 1, 1), example(1, 400, 1), example(3, 9, 3)],
            free_axes={"keypoints": {0: "batch", 1: "frames", 2: "people"}},
            contract=module.contract()
            | CONTRACT
            | {
                "keypoints": f"float32 (batch, frames, people, joints, coordinates), evenly timed at {fps:g} frames a "
                "second. NaN means missing, so pad shorter recordings with NaN.",
                "fps": fps,
                "layout": layout.name,
                "joints": layout.joints,
                "coordinates": self.spec.coordinates,
            },
        )

    def _encode(self, joints: Tensor) -> Tensor:
        """Stream-GCN's blocks on the joint, bone and velocity streams, a chunk of moments at a time."""
        batch, people, moments, count, _ = joints.shape
        places = joints[..., : self.spec.coordinates]
        x = torch.cat([joints, places - places.index_select(3, self.features.parents)], 4).flatten(0, 1)
        # Indices keep the number of chunks free in an exported graph, where a reshape would fix it.
        index = torch.arange((moments + CHUNK - 1) // CHUNK)[:, None] * CHUNK + torch.arange(CHUNK)
        x = F.pad(x, (0, 0, 0, 0, 0, CHUNK))[:, index.to(x.device)]
        maps = self.encoder.feature_map(x.flatten(0, 1).permute(3, 0, 2, 1)[None])[0]  # (D, chunks, J, frames)
        steps = torch.arange(moments, device=x.device)
        chunk = torch.arange(batch * people, device=x.device)[:, None] * index.shape[0] + steps // CHUNK
        rows = maps.permute(1, 3, 2, 0).reshape(-1, count * self.encoder.width)
        picked = F.embedding(chunk * maps.shape[3] + steps % CHUNK * maps.shape[3] // CHUNK, rows)
        return self.encoded(channel_dropout(picked, INPUT_DROPOUT, self.training)).unflatten(0, (batch, people))


class _Embedding(nn.Module):
    """Standardises features (B, M, T, inputs), and maps them to `outputs`."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm, self.linear = nn.BatchNorm1d(inputs, eps=0.01, affine=False), nn.Linear(inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        rows = self.norm(x.flatten(0, 2)).view(x.shape).flatten(0, 1)
        return self.linear(channel_dropout(rows, INPUT_DROPOUT, self.training)).unflatten(0, x.shape[:2])


class _FromKeypoints(ExportedScores):
    """Samples frames that come at `fps` as `collate` does."""

    def __init__(self, model: PoseTimeline, fps: float) -> None:
        super().__init__(model)
        self.step = Fraction(fps / model.rate).limit_denominator(1000)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        (keypoints,), (frames, moments) = inputs, self.step.as_integer_ratio()
        places = torch.arange((keypoints.shape[1] - 1) * moments // frames + 1) * frames
        before, share = places // moments, (places % moments / moments)[:, None, None, None]
        one, other = keypoints[:, before], keypoints[:, before + (places % moments > 0).long()]
        poses = torch.where(one.isnan(), other, torch.where(other.isnan(), one, one + share * (other - one)))
        return super().forward(poses, torch.zeros(keypoints.shape[0], dtype=torch.bool))


def _held(ids: np.ndarray) -> np.ndarray:
    """Ids (T, M) in which a slot keeps its latest person while it is empty."""
    latest = np.maximum.accumulate(np.where(ids >= 0, np.arange(len(ids))[:, None], 0))
    return np.take_along_axis(ids, latest, 0)
