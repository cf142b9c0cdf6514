"""The timeline model of video.

Axes: B scenes, V cameras, T moments, F pictures (four to a moment), H and W pixels, D features, Q states.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from polyact.contracts import Labelled, RawGraph
from polyact.data.footage import Footage, Take
from polyact.data.readings.steady_video import SteadyVideoReading
from polyact.errors import PolyactError
from polyact.settings import Settings
from polyact.timeline.model import Classifier, ExportedScores, TimelineModel, TimelineSpec
from polyact.timeline.moments import HOLE_SECONDS, locate, moment_times
from polyact.timeline.settings import TemporalSettings
from polyact.video import settings as video
from polyact.video.network import EMBEDDING, TBCNet
from polyact.video.pictures import Normalise, check_pictures, resize, to_planes
from polyact.video.spec import MAX_VIEWS

PICTURES = 4  # to a moment: the backbone's stride in time
STILL_SECONDS = 0.6  # to either side, over which the picture is averaged to tell what moves
BLOCK_PIXELS = 2**21  # of one camera, that are labelled at once
CPU_PICTURES = 32  # normalised at once, which keeps them in the cache and the time linear


class InputSettings(Settings):
    rate: int = Field(5, ge=1, le=30)
    """Moments a second, each of four pictures."""
    frames: int | None = Field(None, ge=2, le=1024)
    """Moments in a training piece. Unset, two and a half times what the network sees to either side."""
    size: int = Field(64, ge=16, le=512, multiple_of=8)
    """The side, in pixels, of the square that the network sees."""
    still: float = Field(0.1, ge=0, le=1)
    """The strength of whatever does not move. Kept faint, scenery and clothes are less easily memorised."""

    @property
    def pictures(self) -> video.InputSettings:
        return video.InputSettings(size=self.size, fit="whole", motion=True, still=self.still)

    @property
    def reading(self) -> SteadyVideoReading:
        return SteadyVideoReading(short_side=self.pictures.short_side, frames=PICTURES * self.rate)


class NetworkSettings(TemporalSettings, video.NetworkSettings):
    pass


class VideoTimelineSpec(TimelineSpec):
    input: InputSettings
    network: NetworkSettings
    views: int = Field(ge=1, le=MAX_VIEWS)
    """The most cameras that a training recording had."""


class VideoBatch(NamedTuple):
    frames: Tensor  # (B, V, F, size, size, 3) uint8
    visible: Tensor  # (B, V, F)


class VideoTimeline(TimelineModel):
    """The backbone runs along the whole recording, and the trunk fuses the cameras at each moment."""

    fuses_cameras = True
    spec: VideoTimelineSpec
    reading: SteadyVideoReading

    def __init__(self, spec: VideoTimelineSpec) -> None:
        super().__init__(spec, spec.network)
        size, width = spec.input.size, spec.network.temporal_width
        self.reading, self.frame_rate = spec.input.reading, PICTURES * spec.rate
        self.normalise, self._still = Normalise(spec.input.pictures), round(STILL_SECONDS * self.frame_rate)
        self.network = TBCNet(width, 0, frames=2 * PICTURES, size=(size, size), in_channels=4, settings=spec.network)
        self.network.head.classifier = nn.Linear(EMBEDDING, width)  # its logits are a moment's features
        one, two, three = spec.network.blocks
        pictures = self._still + 1 + 2 * one + 4 * two - 1 + 8 * three - 2
        self._margin = math.ceil(pictures / PICTURES) + 1 + self.temporal.reach
        self.context = (self._margin / spec.rate + HOLE_SECONDS,) * 2
        self.moments_per_batch = max(BLOCK_PIXELS // (PICTURES * size**2), 4 * self._margin)

    def moments(self, *inputs: Tensor, head: Classifier | None = None) -> tuple[Tensor, Tensor, Tensor]:
        frames, visible = inputs
        return self.from_planes(to_planes(frames.flatten(0, 1)), visible, head)

    def from_planes(
        self, planes: Tensor, visible: Tensor, head: Classifier | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """As `moments`, for pictures (B * V, F, 3, size, size) from 0 to 255."""
        batch, views, count = visible.shape
        spans = [(slice(None), slice(None))]
        if planes.is_cpu and not torch.compiler.is_exporting():
            spans = [
                (
                    slice(first, first + CPU_PICTURES),
                    slice(max(first - self._still, 0), first + CPU_PICTURES + self._still),
                )
                for first in range(0, count, CPU_PICTURES)
            ]
        with torch.autocast(planes.device.type, enabled=False):
            clips = torch.cat([self._moving(planes, visible.flatten(0, 1), *span) for span in spans], 1).transpose(1, 2)
        maps = self.network.backbone(clips).unflatten(0, (batch, views)).transpose(1, 2)  # (B, T, V, H, W, C)
        pairs = torch.stack([F.pad(maps, (0, 0) * 4 + (1, 0))[:, :-1], maps], 3).flatten(0, 1)
        cameras = visible[:, :, ::PICTURES].transpose(1, 2)
        present = cameras.any(2)
        mask = (cameras | ~present[..., None]).flatten(0, 1)
        if self.spec.views > 1:
            embeddings = self.network.embed(pairs, mask, -torch.ones_like(mask, dtype=torch.long))
        else:  # never trained to attend across cameras
            alone = self.network.embed_alone(pairs.flatten(0, 1)).unflatten(0, mask.shape)
            embeddings = (alone * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        features = self.temporal(self.network.head(embeddings).unflatten(0, present.shape), present)
        return (head or self.head)(features), features, present

    def _moving(self, planes: Tensor, visible: Tensor, own: slice, around: slice) -> Tensor:
        """The network's input (N, F, 4, size, size) for the pictures `own`, whose neighbours all lie in `around`."""
        shown, steps = visible.float(), torch.arange(visible.shape[1], device=planes.device)
        near = ((steps[own, None] - steps[around]).abs() <= self._still) * shown[:, None, around]
        still = (near / near.sum(2, keepdim=True).clamp(min=1)) @ planes[:, around].flatten(2)
        clips = self.normalise(planes[:, own], still.unflatten(2, planes.shape[2:])).transpose(1, 2)
        return clips * shown[:, own, None, None, None]

    def label(self, take: Take, first: int, stop: int, *, per_person: bool) -> Labelled:
        batch = self.sample(take, moment_times(first - self._margin, stop + self._margin, self.rate))
        logits, _, present = self.moments(*(field.to(self.head.bias.device) for field in batch))
        kept = slice(self._margin, -self._margin)
        return Labelled(present[:, kept].cpu().numpy() - 1, logits[:, kept].softmax(2).cpu().numpy())

    def collate(self, takes: Sequence[Take]) -> VideoBatch:
        return self.sample(takes[0], self.clip_moments(takes))

    def sample(self, take: Take, moments: np.ndarray) -> VideoBatch:
        if len(take) > MAX_VIEWS:
            raise PolyactError(f"A take has {len(take)} cameras. Give from 1 to {MAX_VIEWS} videos of one scene.")
        at, size = picture_times(moments, 1 / self.rate), self.spec.input.size
        frames, visible = zip(*(sample_pictures(view, at, (size, size)) for view in take), strict=True)
        return VideoBatch(torch.from_numpy(np.stack(frames))[None], torch.from_numpy(np.stack(visible))[None])

    def check(self, footage: Footage) -> None:
        check_pictures(footage.frames)

    def nominal_take(self, footage: Footage, cameras: int) -> Take:
        """One second."""
        return [footage.between(None, footage.times[0] + 1)] * cameras

    def raw_graph(self) -> RawGraph:
        module, size, views = _FromFrames(self).eval(), self.spec.input.size, self.spec.views
        generator = torch.Generator().manual_seed(0)

        def example(batch: int, count: int) -> dict[str, Tensor]:
            frames = torch.randint(256, (batch, views, count, size, size, 3), generator=generator, dtype=torch.uint8)
            return {"frames": frames, "mask": torch.arange(views) >= torch.arange(batch).clamp(max=views - 1)[:, None]}

        contract = {
            "frames": {
                "dtype": "uint8",
                "shape": ["batch", views, "frames", size, size, 3],
                "axes": ["batch", "cameras", "frames", "height", "width", "RGB"],
                "sampling": f"upright frames, evenly timed at {self.frame_rate:g} a second",
                "resizing": f"Resize the whole picture, of any aspect, to {size} x {size} (bilinear, antialiased)",
            },
            "mask": {"dtype": "bool", "shape": ["batch", views], "meaning": "True for each camera present"},
            "fps": self.frame_rate,
        }
        return RawGraph(
            module=module,
            extra_outputs=("timeline",),
            examples=[example(3, 42), example(1, 17)],
            free_axes={"frames": {0: "batch", 2: "frames"}, "mask": {0: "batch"}},
            contract=module.contract() | contract,
        )


class _FromFrames(ExportedScores):
    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        frames, mask = inputs
        return super().forward(frames, mask[..., None].expand(frames.shape[:3]))


def picture_times(moments: np.ndarray, step: float) -> np.ndarray:
    """The backbone's cell i is centred on picture 4i, so each moment's pictures begin at its middle."""
    return (moments[:, None] + np.arange(PICTURES) * step / PICTURES).ravel()


def sample_pictures(footage: Footage, at: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The picture on show at each time, resized, and whether there is one."""
    before, _, _, visible = locate(footage.times, at)
    needed, places = np.unique(before, return_inverse=True)
    return resize(footage.frames[needed], *shape)[places], visible
