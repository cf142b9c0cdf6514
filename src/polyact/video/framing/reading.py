"""Reading clips already framed, so that the cache holds the actor at full detail and little else."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch

from polyact.data.cache.build import Job
from polyact.data.cache.disk import Writer
from polyact.data.footage import Footage
from polyact.data.readings.history import PictureHistory
from polyact.data.readings.video import VideoReading
from polyact.data.sources import Failure
from polyact.video.framing.cropping import frame
from polyact.video.framing.zooming import zoom_quickly
from polyact.video.pictures import frame_indices
from polyact.video.settings import InputSettings

WINDOW_DENSITY = 1.5  # pictures kept for each that the shortest window reads


@dataclass(frozen=True, kw_only=True)
class FramedReading(VideoReading):
    """Squares of `short_side` pixels, cropped from pictures whose short side is `source_side`."""

    source_side: int
    scored: int
    """How many of the pictures the model reads. Training draws on the others too."""

    @property
    def decoded_side(self) -> int:
        return self.source_side

    def finish(self, clip: Footage) -> Footage:
        with torch.autocast("cpu", enabled=False):
            scored = frame_indices(len(clip.frames), self.scored)
            planes, crops = frame(torch.from_numpy(clip.frames[None]), self.short_side, zoom_quickly, scored)
        pictures = planes[0].round_().permute(0, 2, 3, 1).to(torch.uint8, memory_format=torch.contiguous_format)
        return replace(clip, frames=pictures.numpy(), crop=tuple(crops[0].tolist()))

    def history(self, per_person: bool) -> PictureHistory:
        return PictureHistory(self.frames, _one_thread()(self.finish), frame_indices(self.frames, self.scored))

    def window_rate(self, shortest: float, longest: float) -> float:
        """Pictures this large cost more to resize than to score, so overlapping windows share them."""
        return WINDOW_DENSITY * self.scored / shortest

    def together[Result](self, reads: Sequence[Callable[[], Result]]) -> Iterable[Result]:
        with _one_thread():
            return list(super().together(reads))

    def fill(self, jobs: Sequence[Job], writer: Writer) -> dict[bytes, Failure]:
        with _one_thread():
            return super().fill(jobs, writer)

    @property
    def cache_name(self) -> str:
        return f"{super().cache_name}-of-{self.scored}x{self.source_side}"


@contextmanager
def _one_thread() -> Iterator[None]:
    """Framing's operations are too small to share out, and idle threads would spin on the decoders' cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def clip_reading(settings: InputSettings, frames: int) -> VideoReading:
    if settings.fit == "actor":
        return FramedReading(
            short_side=settings.short_side, frames=frames, source_side=settings.source_side, scored=settings.frames
        )
    return VideoReading(short_side=settings.short_side, frames=frames)
