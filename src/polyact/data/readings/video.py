"""Reading video files and arrays of pictures. FFmpeg is imported only once a picture is needed."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np

from polyact import terminal
from polyact.data.cache.build import Job, fill_videos
from polyact.data.cache.disk import Contents, Entry, Writer
from polyact.data.footage import DEFAULT_FPS, TIME_TOLERANCE, Footage, checked_rate, pick_frames
from polyact.data.names import some
from polyact.data.readings.base import ARRAY, Reading, Settled, array_times
from polyact.data.readings.history import PictureHistory
from polyact.data.readings.motion import picture_motion
from polyact.data.records import Clip, Dataset, Problem, Source
from polyact.data.sources import READ_ERRORS, Failure, naming
from polyact.errors import PolyactError
from polyact.processes import cores

PICTURES_AT_ONCE = 64
PICTURES_HELD = 512  # in the longest window of each camera; a faster source is thinned


@dataclass(frozen=True, kw_only=True)
class VideoReading(Reading):
    """`frames` pictures spread evenly in time over each clip, resized to `short_side` pixels."""

    kind = "video"
    tracks_people = False
    keeps_every_frame = False

    short_side: int
    frames: int

    @property
    def decoded_side(self) -> int:
        """The short side of the pictures that `finish` is given, and that `stream` gives."""
        return self.short_side

    def finish(self, clip: Footage) -> Footage:
        """Whatever needs all of a clip's pictures at once."""
        return clip

    def read(
        self,
        source: Source,
        *,
        start: float | None = None,
        end: float | None = None,
        offset: float = 0.0,
        fps: float | None = None,
    ) -> Footage:
        from polyact.data.video.decoding import sample_video

        with naming(source):
            [(_, sample)] = sample_video(source, self.decoded_side, self.frames, [(start, end, offset)], fps=fps)
            if isinstance(sample, PolyactError):
                raise sample
        _say_if_retimed(source, fps)
        return self.finish(Footage(frames=sample.pictures, times=sample.times + offset, timed=sample.timed))

    def from_array(self, frames: Any, *, fps: float | None = None) -> Footage:
        """Upright RGB pictures (T, H, W, 3)."""
        from polyact.data.video.resizing import Resizer

        with naming(ARRAY):
            if not len(frames):
                raise PolyactError("it has no pictures; give RGB as uint8 (frames, height, width, 3)")
            times = np.arange(len(frames)) / (DEFAULT_FPS if fps is None else checked_rate(fps))
            picks, resize = pick_frames(times, self.frames), Resizer(self.decoded_side)
            pictures = {pick: resize(frames[pick]) for pick in set(picks.tolist())}
        clip = np.stack([pictures[pick] for pick in picks])
        return self.finish(Footage(frames=clip, times=times[picks], timed=fps is not None))

    def stream(
        self, source: Source | np.ndarray, *, offset: float = 0.0, fps: float | None = None, rate: float | None = None
    ) -> Iterator[Footage]:
        """The pixels are those that `read` decodes, and memory stays flat."""
        from polyact.data.video.decoding import stream_video

        if isinstance(source, Source):
            _say_if_retimed(source, fps)
            name, pictures = str(source), stream_video(source, self.decoded_side, rate, fps)
        else:
            name, pictures = ARRAY, self._array_pictures(source, array_times(source, fps), rate)
        with naming(name):
            for piece in batched(pictures, PICTURES_AT_ONCE, strict=False):
                times, frames = zip(*piece, strict=True)
                yield Footage(frames=np.stack(frames), times=np.array(times) + offset)

    def together[Result](self, reads: Sequence[Callable[[], Result]]) -> Iterable[Result]:
        if len(reads) == 1:
            return super().together(reads)
        with ThreadPoolExecutor(cores()) as pool:
            return list(pool.map(lambda read: read(), reads))

    def intake(self, rate: float, per_person: bool) -> PictureIntake:
        return PictureIntake(self.decoded_side, rate)

    def history(self, per_person: bool) -> PictureHistory:
        return PictureHistory(self.frames, self.finish)

    def window_rate(self, shortest: float, longest: float) -> float:
        return max(PICTURES_HELD / longest, self.frames / shortest)

    def motion(self, frames: np.ndarray) -> np.ndarray:
        return picture_motion(frames)

    @property
    def cache_name(self) -> str:
        return f"video-{self.frames}x{self.short_side}"

    def fill(self, jobs: Sequence[Job], writer: Writer) -> dict[bytes, Failure]:
        return fill_videos(jobs, self, writer)

    def span(self, clip: Clip, entry: Entry, contents: Contents) -> slice:
        return slice(entry.first, entry.last)

    def footage(self, clip: Clip, entry: Entry, contents: Contents, span: slice) -> Footage:
        pictures, times, _ = contents.arrays(entry, np.uint8)
        footage = Footage(frames=pictures, times=times + clip.offset, timed=bool(entry.timed), camera=clip.camera)
        return replace(footage, crop=tuple(json.loads(entry.notes))) if entry.notes else footage

    def ends(self, clips: Sequence[Clip]) -> list[float | None]:
        def end(clip: Clip) -> float | None:
            try:
                return clip.offset + video_duration(clip.source, clip.fps)
            except PolyactError:
                return None

        return list(map(end, clips))

    def frame_times(self, source: Source | np.ndarray, fps: float | None) -> np.ndarray:
        from polyact.data.video.decoding import video_times

        return video_times(source, fps) if isinstance(source, Source) else super().frame_times(source, fps)

    def settle(self, dataset: Dataset, clips: Iterable[Footage]) -> Settled:
        warning = retimed((clip.source, clip.fps) for clip in dataset.clips)
        return Settled(None, {}, [Problem("warning", "retimed", warning)] if warning else [])

    def _array_pictures(
        self, frames: np.ndarray, times: np.ndarray, rate: float | None
    ) -> Iterator[tuple[float, np.ndarray]]:
        from polyact.data.video.resizing import Resizer

        resize = Resizer(self.decoded_side)
        for frame in _first_of_each_period(times, rate, -np.inf) if rate else range(len(times)):
            yield times[frame], resize(frames[frame])


class PictureIntake:
    """Keeps the first picture in each 1 / rate seconds, resized."""

    held_from = np.inf

    def __init__(self, short_side: int, rate: float) -> None:
        from polyact.data.video.resizing import Resizer

        self._resize, self._rate, self._latest = Resizer(short_side), rate, -np.inf

    def push(self, frames: Any, confidence: Any, times: np.ndarray) -> Footage | None:
        kept = _first_of_each_period(times, self._rate, self._latest)
        if not len(kept):
            return None
        footage = Footage(frames=np.stack([self._resize(frames[frame]) for frame in kept]), times=times[kept])
        self._latest = times[-1]
        return footage

    def feed(self, footage: Footage) -> Footage:
        return footage

    def flush(self) -> None:
        return None


def retimed(rates: Iterable[tuple[Source, float | None]]) -> str | None:
    """A warning about the videos that state another rate than the one given for them."""
    from polyact.data.video.decoding import overruled_rate

    found = []
    for source, fps in dict.fromkeys(rates):
        with suppress(*READ_ERRORS):  # it is named when it is read
            if fps is not None and (stated := overruled_rate(source, fps)):
                found.append(f"{source} states {stated:.4g} frames a second, and is timed at {fps:g}")
    return f"{some(found, 3)}. Give no fps if a video's own rate is right." if found else None


def _say_if_retimed(source: Source, fps: float | None) -> None:
    if warning := retimed([(source, fps)]):
        terminal.say(f"Warning: {warning}")


def video_duration(source: Source, fps: float | None = None) -> float:
    """Seconds from a video's first picture to the end of its last, counted and not taken from the header."""
    from polyact.data.video.decoding import video_times

    with naming(source):
        times = video_times(source, fps)
    return float(times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 1 / DEFAULT_FPS))


def _first_of_each_period(times: np.ndarray, rate: float, before: float) -> np.ndarray:
    return np.flatnonzero(np.diff(np.floor((np.append(before, times) + TIME_TOLERANCE) * rate)) > 0)
