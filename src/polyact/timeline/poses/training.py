"""What training adds to the timeline model of poses: pieces, augmentation and recipes."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from polyact.contracts import Feed, Losses, Objective
from polyact.data.cleaning.people import prominence, usual_head_count
from polyact.data.cleaning.profile import measure_profile
from polyact.data.cleaning.settings import CLEANED, CleaningSettings
from polyact.data.layouts import Layout
from polyact.data.loading import Corpus
from polyact.data.readings.base import Reading
from polyact.data.readings.poses import PoseReading
from polyact.data.records import Dataset
from polyact.recipes.base import Recipe
from polyact.recipes.schedule import Schedule
from polyact.settings import Settings
from polyact.skeleton.kinematics import chains
from polyact.timeline.moments import PoseSampler
from polyact.timeline.pieces import Piece
from polyact.timeline.poses.model import CHUNK, NetworkSettings, PoseTimeline, PoseTimelineSpec
from polyact.timeline.settings import LossSettings, PieceSettings
from polyact.timeline.training import MomentLoss, Pieces, Recordings

RATES = (10.0, 15.0, 30.0)
MOMENTS_IN_A_BOUT = 15
SAMPLE = 400  # bouts that suffice to measure the bodies
SAMPLE_FRAMES = 16
MOST_REACH, PIECE_REACHES = 64, 4
SEAM_SECONDS = 0.25


class InputSettings(Settings):
    rate: float | None = Field(None, ge=1, le=240)
    """Moments a second. Unset, it is 10, or more where the bouts are brief."""
    frames: int | None = Field(None, ge=2, le=4096)
    """Moments in a training piece. Unset, four times what the network sees to either side."""
    people: int = Field(4, ge=1, le=32)
    """At most this many people are read from a training piece."""


class AugmentSettings(PieceSettings):
    limbs: float = Field(0.25, ge=0, lt=1)
    """Each bone is lengthened or shortened by up to this share."""
    stretch: float = Field(0.2, ge=0, lt=1)
    """Each axis is scaled by up to this share."""
    tilt: float = Field(20, ge=0, le=90)
    """The greatest tilt of the camera, in degrees."""
    drop_joints: float = Field(0.1, ge=0, lt=0.5)
    """The mean chance that a joint is hidden for a stretch of moments."""


class TrainingBatch(NamedTuple):
    poses: Tensor  # (B, T, M, J, C)
    focal: Tensor  # (B,)
    states: Tensor  # (B, T)


class Augment(nn.Module):
    """The features are the same at any heading, place and size, so those need no augmentation."""

    partners: Tensor
    parents: Tensor
    chains: Tensor

    def __init__(self, settings: AugmentSettings, layout: Layout) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("partners", torch.tensor(layout.mirror or range(len(layout.joints))), persistent=False)
        self.register_buffer("parents", torch.tensor(layout.parents), persistent=False)
        self.register_buffer("chains", chains(layout.parents), persistent=False)

    def forward(self, poses: Tensor) -> tuple[Tensor, Tensor]:
        """Change poses (B, T, M, J, C), and say which were mirrored."""
        (batch, moments, people, joints, axes), settings = poses.shape, self.settings

        def spread(*shape: int) -> Tensor:
            return 2 * torch.rand(batch, *shape, device=poses.device) - 1

        mirrored = spread() < 2 * settings.mirror - 1
        poses = torch.where(mirrored.view(-1, 1, 1, 1, 1), poses.index_select(3, self.partners), poses)
        bones = (poses - poses.index_select(3, self.parents)).nan_to_num()
        poses = poses + self.chains @ (bones * settings.limbs * spread(1, people, joints, 1))
        scales, turn = 1 + settings.stretch * spread(axes), np.radians(settings.tilt) * spread(axes, axes).triu(1)
        scales[:, 0] *= 1 - 2 * mirrored
        middle = poses.flatten(1, 3).nanmean(1, keepdim=True)
        change = scales[..., None] * torch.matrix_exp(turn - turn.mT)
        poses = ((poses.flatten(1, 3) - middle) @ change + middle).view_as(poses)
        hidden = (
            spread(-(-moments // CHUNK), people, joints, 1) < 2 * settings.drop_joints * (spread(1, 1, 1, 1) + 1) - 1
        )
        return poses.masked_fill(hidden.repeat_interleave(CHUNK, 1)[:, :moments], torch.nan), mirrored


class PoseTimelineObjective(Objective):
    capturable = False
    model: PoseTimeline

    def __init__(self, model: PoseTimeline, augment: Augment, loss: MomentLoss) -> None:
        super().__init__()
        self.model, self.augment, self.loss = model, augment, loss

    def forward(self, batch: TrainingBatch, progress: Tensor) -> Losses:
        with torch.autocast(progress.device.type, enabled=False):
            poses, mirrored = self.augment(batch.poses)
        logits, _, present = self.model.moments(
            poses, batch.focal, head=self.loss.classifier(self.model.head, mirrored)
        )
        return self.loss(logits, present, batch.states)


class PoseFeed:
    def __init__(self, recordings: Recordings, pieces: Pieces, spec: PoseTimelineSpec) -> None:
        self.pieces, self.samples, self.spec = pieces, pieces.samples, spec
        self.samplers = [[PoseSampler(view) for view in take] for take in recordings.takes]
        self.focal = [take[0].focal for take in recordings.takes]

    def batch(self, step: int) -> TrainingBatch:
        (pieces, rng), spec = self.pieces.at(step), self.spec
        shape = len(pieces), self.pieces.moments, spec.people, len(spec.layout.joints), spec.coordinates
        poses = np.full(shape, np.nan, np.float32)
        for row, piece in zip(poses, pieces, strict=True):
            cameras = self.samplers[piece.recording]
            sampled = self._joined(self._main(cameras[rng.integers(len(cameras))].poses(piece.times), piece), piece)
            row[:, : sampled.shape[1]] = sampled
        focal, states = [self.focal[piece.recording] for piece in pieces], np.stack([piece.states for piece in pieces])
        return TrainingBatch(torch.from_numpy(poses), torch.tensor(focal), torch.from_numpy(states))

    def _main(self, poses: np.ndarray, piece: Piece) -> np.ndarray:
        if poses.shape[1] <= self.spec.people:
            return poses
        rank = prominence(poses)
        rank[0] += 2 * self.focal[piece.recording]
        return poses[:, np.argsort(-rank, kind="stable")[: self.spec.people]]

    def _joined(self, poses: np.ndarray, piece: Piece) -> np.ndarray:
        """Blend each jump away, or the network would learn that bouts begin with one."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # nobody may be there
            for seam in piece.seams:
                step = poses[seam - 1] - poses[seam]
                shift = np.nan_to_num(np.nanmean(step, (0, 1)))
                fading = np.exp(-np.arange(len(poses) - seam, dtype=np.float32) / (SEAM_SECONDS * self.spec.rate))
                poses[seam:] += shift + np.nan_to_num(step - shift) * fading[:, None, None, None]
        return poses


class PoseTimelineRecipe(Recipe):
    cleaning: CleaningSettings = CLEANED
    input: InputSettings = InputSettings()
    augment: AugmentSettings = AugmentSettings()
    network: NetworkSettings
    loss: LossSettings = LossSettings()

    def reading(self, dataset: Dataset) -> PoseReading:
        return PoseReading(layout=dataset.layout, cleaning=self.cleaning, partners=True)

    def examples(self, corpus: Corpus, reading: Reading) -> Corpus:
        return corpus

    def objective(self, corpus: Corpus, clips: Sequence[int], outputs: int, *, pretrained: bool) -> Objective:
        recordings, layout = Recordings.of(corpus, clips), corpus.dataset.layout
        assert layout is not None
        sample = [(corpus.dataset.clips[i].label, corpus.footage(i)) for i in clips[:: len(clips) // SAMPLE + 1]]
        needed = MOMENTS_IN_A_BOUT / recordings.bout_seconds(0.5)
        rate = self.input.rate or next((rate for rate in RATES if rate >= needed), RATES[-1])
        spec = PoseTimelineSpec(
            **recordings.spec(rate, self.network.dilations, MOST_REACH),
            network=self.network,
            layout=layout,
            coordinates=sample[0][1].frames.shape[3],
            people=min(usual_head_count((label, clip.frames) for label, clip in sample), self.input.people),
            cleaning=self.cleaning,
            # No clip is too long for it.
            profile=measure_profile(clip for _, clip in sample).model_copy(update={"seconds": 0.0}),
        )
        model, bouts = PoseTimeline(spec), []
        for label, clip in sample:
            poses = clip.frames[:: len(clip.frames) // SAMPLE_FRAMES + 1, : 1 if clip.focal else None]
            bouts.append((label, poses[~np.isnan(poses[..., 0]).all(2)]))
        model.features.posture.measure(bouts, layout.parents)
        loss = MomentLoss(model.head, recordings.shares(spec), self.loss)
        return PoseTimelineObjective(model, Augment(self.augment, layout), loss)

    def feed(
        self, objective: Objective, corpus: Corpus, clips: Sequence[int], labels: Sequence[int], seed: int
    ) -> Feed:
        assert isinstance(objective, PoseTimelineObjective)
        spec, recordings = objective.model.spec, Recordings.of(corpus, clips)
        moments = self.input.frames or PIECE_REACHES * sum(spec.dilations)
        pieces = Pieces(recordings, spec, self.augment, moments, self.train.batch_size, seed)
        return PoseFeed(recordings, pieces, spec)


def pose_timeline_recipe(name: str, benchmark: str | None) -> PoseTimelineRecipe:
    """There is no paper for it, so `paper` is `standard`."""
    schedule = Schedule(
        rate=4e-3,
        weight_decay=0.3,
        batch_size=12,
        epochs=16,
        min_steps=1500,
        max_steps=4000,
        warmup=0.1,
        average=0.1,
        holdout_until=0.4,
    )
    if name != "quick":
        schedule = schedule.model_copy(update={"batch_size": 32, "epochs": 40, "max_steps": 40_000})
    return PoseTimelineRecipe(train=schedule, network=NetworkSettings(widths=(16, 16)))
