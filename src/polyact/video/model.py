"""TBCNet with its preprocessing and its cameras: what a model file holds."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from polyact.contracts import ActionModel, Output, RawGraph
from polyact.data.footage import Footage, Take
from polyact.data.readings.video import VideoReading
from polyact.devices import retain_freed_memory
from polyact.errors import PolyactError
from polyact.video.export_graph import raw_graph
from polyact.video.framing.reading import clip_reading
from polyact.video.layers.duration import DurationEmbedding
from polyact.video.layers.place import PlaceEmbedding
from polyact.video.layers.trunk import mean_over_views
from polyact.video.network import TBCNet
from polyact.video.pictures import Normalise, check_pictures, clip_seconds, sample_clip, to_planes
from polyact.video.spec import ABSENT, MAX_VIEWS, VideoSpec

_PIXELS_PER_BATCH = 4_000_000
_CPU_PIXELS = 700_000  # larger pieces leave the cache, and their memory is mapped anew each time


class VideoBatch(NamedTuple):
    frames: Tensor  # (N, T, size, size, 3) uint8: only the clips that exist, each once
    views: Tensor  # (B, V) indices into `frames`, or ABSENT
    cameras: Tensor  # (B, V) indices into the spec's cameras, or UNKNOWN
    seconds: Tensor  # (N,) how long each clip lasts, or 0 if that is unknown
    crops: Tensor  # (N, 4) each clip's `Footage.crop`


class VideoModel(ActionModel):
    fuses_cameras = True
    streams = ()
    spec: VideoSpec
    reading: VideoReading

    def __init__(self, spec: VideoSpec) -> None:
        super().__init__()
        self.spec, given = spec, spec.input
        self.reading = clip_reading(given, given.stored_frames or given.frames)
        self.takes_per_batch = max(_PIXELS_PER_BATCH // (spec.views * given.frames * given.size**2), 1)
        self.normalise = Normalise(given)
        self.network = TBCNet(
            spec.outputs,
            len(spec.cameras),
            frames=given.frames,
            size=(given.size, given.size),
            in_channels=3 + given.motion,
            settings=spec.network,
        )
        self.duration = DurationEmbedding(spec.network.channels, *spec.seconds) if given.duration else None
        self.place = PlaceEmbedding(spec.network.channels) if given.fit == "actor" else None

    def collate(self, takes: Sequence[Take]) -> VideoBatch:
        clips: list[np.ndarray] = []
        rows = []
        for take in takes:
            if not 1 <= len(take) <= MAX_VIEWS:
                raise PolyactError(f"A take has {len(take)} cameras. Give from 1 to {MAX_VIEWS} videos of one action.")
            sampled = [self._sample(footage) for footage in take]
            # Sorted by content, even unnamed cameras give the same result in any order, to the last bit.
            order = sorted(range(len(take)), key=lambda i: zlib.crc32(sampled[i].data))
            sources, cameras = self.spec.arrange([take[i].camera for i in order])
            rows.append(([len(clips) + order[source] for source in sources], cameras))
            clips += sampled
        table = np.full((2, len(takes), max(len(cameras) for _, cameras in rows)), ABSENT, np.int64)
        for i, row in enumerate(rows):
            table[:, i, : len(row[0])] = row
        views, known = torch.from_numpy(table)
        seconds = torch.tensor([clip_seconds(footage) for take in takes for footage in take], dtype=torch.float32)
        crops = torch.tensor([footage.crop for take in takes for footage in take], dtype=torch.float32)
        return VideoBatch(torch.from_numpy(np.stack(clips)), views, known, seconds, crops)

    def nominal_take(self, footage: Footage, cameras: int) -> Take:
        return [footage] * cameras

    def check(self, footage: Footage) -> None:
        check_pictures(footage.frames)

    def _sample(self, footage: Footage) -> np.ndarray:
        self.check(footage)
        return np.ascontiguousarray(sample_clip(footage.frames, self.spec.input))

    def forward(self, batch: VideoBatch) -> Output:
        return self.fuse(self.encode(batch.frames, batch.seconds, batch.crops), batch.views, batch.cameras)

    def encode(self, frames: Tensor, seconds: Tensor, crops: Tensor) -> Tensor:
        """Sampled clips (N, T, size, size, 3) uint8 to the features (N, T', H', W', C) that are fused."""
        at_once = len(frames)
        if frames.is_cpu and not self.training:
            retain_freed_memory()
            at_once = max(_CPU_PIXELS // frames.shape[1:4].numel(), 1)
        pieces = zip(*(each.split(at_once) for each in (frames, seconds, crops)), strict=True)
        return torch.cat([self.features(self.normalise(to_planes(clips)), *rest) for clips, *rest in pieces])

    def features(self, clips: Tensor, seconds: Tensor, crops: Tensor) -> Tensor:
        """The same for normalised clips (N, C, T, size, size)."""
        features = self.network.backbone(clips)
        features = features if self.place is None else self.place(features, crops)
        return features if self.duration is None else self.duration(features, seconds)

    def fuse(self, features: Tensor, views: Tensor, cameras: Tensor) -> Output:
        mask, index = views != ABSENT, views.clamp(min=0)
        if self.spec.views == 1:  # never trained to attend across cameras, so it averages their scores
            alone = self.network.embed_alone(features)
            logits, embeddings = (mean_over_views(x[index], mask) for x in (self.network.head(alone), alone))
        else:
            embeddings = self.network.embed(features[index], mask, cameras)
            logits = self.network.head(embeddings)
        return Output(logits, logits[:, None][:, :0], embeddings)

    def raw_graph(self) -> RawGraph:
        return raw_graph(self, self.spec)
