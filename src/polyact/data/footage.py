"""Timed frames from one camera: the form in which readers, caches and live streams hand data to a model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from polyact.data.cleaning.quality import Tally
from polyact.data.layouts import Layout
from polyact.data.records import Problem
from polyact.errors import PolyactError

DEFAULT_FPS = 30.0
TIME_TOLERANCE = 1e-3  # manifests round their times, and 2.067 must still select the frame at 62/30 s


class EmptyClipError(PolyactError):
    """The file is sound, but the clip has no frames or nobody in it."""


class NobodyError(EmptyClipError):
    """The clip has frames, but nobody was tracked in them."""


@dataclass(frozen=True, kw_only=True)
class Footage:
    frames: np.ndarray
    """Poses (T, M, J, C) float32 with NaN for missing, or upright pictures (T, H, W, 3) uint8. May be memory-mapped."""
    times: np.ndarray
    """(T,) float64 seconds, never decreasing."""
    timed: bool = True
    """False where the file states no rate, and `times` only assumes the training data's or DEFAULT_FPS."""
    camera: str | None = None
    crop: tuple[float, ...] = (0.0, 0.0, 1.0, 1.0)
    """The part of the camera's picture shown: its centre's x and y, from -1 to 1, and shares of the sides."""
    layout: Layout | None = None
    tracks: np.ndarray | None = None
    """(T, M) int32: the id of the person in each slot, or -1. None where each slot is one person throughout."""
    names: Mapping[int, str] = field(default_factory=dict)
    """What the file calls each person, by id, or by slot where there are no `tracks`."""
    individual: str | None = None
    """The name or id of the person whom it is about, if one was asked for. That person has the first slot."""
    tracking: Tally | None = None
    """What cleaning found in the whole recording."""
    warnings: tuple[Problem, ...] = ()
    """How it differs from a model's training data, once it has been reviewed."""

    @property
    def focal(self) -> bool:
        return self.individual is not None

    def between(self, start: float | None, end: float | None) -> Footage:
        """The frames with start <= time < end, without a copy."""
        span = frame_span(self.times, start, end)
        tracks = None if self.tracks is None else self.tracks[span]
        return replace(self, frames=self.frames[span], times=self.times[span], tracks=tracks)


def frame_span(times: np.ndarray, start: float | None, end: float | None) -> slice:
    """The frames with start <= time < end."""
    first = 0 if start is None else int(times.searchsorted(start - TIME_TOLERANCE))
    last = len(times) if end is None else int(times.searchsorted(end - TIME_TOLERANCE))
    return slice(first, last)


def clip_span(times: np.ndarray, start: float | None, end: float | None, offset: float = 0.0) -> slice:
    """As `frame_span` for a recording that begins at `offset` on the clock of `start` and `end`, and never empty."""
    span = frame_span(times, None if start is None else start - offset, None if end is None else end - offset)
    if span.start >= span.stop:
        raise EmptyClipError(
            f"no frame lies in the interval, for the recording runs from {times[0] + offset:g} s to "
            f"{times[-1] + offset:g} s; check that start, end and offset are in seconds"
        )
    return span


def pick_frames(times: np.ndarray, count: int) -> np.ndarray:
    """The frames on show at `count` moments spread evenly from the first of `times` to the last.

    Of n evenly timed frames these are floor(i (n - 1) / (count - 1)).
    """
    # Containers round their timestamps. The slack forgives that, yet is too small to reach a frame that is not due.
    slack = min(TIME_TOLERANCE, (times[-1] - times[0]) / max(2 * (len(times) - 1) * (count - 1), 1))
    return times.searchsorted(np.linspace(times[0], times[-1], count) + slack, side="right") - 1


Take = Sequence[Footage]
"""One performance, as seen by one or more cameras."""


def checked_rate(fps: float) -> float:
    if not 1e-6 < fps < math.inf:
        raise PolyactError(f"fps is {fps}; give the frames a second, above 0")
    return fps


def joined(pieces: Sequence[Footage]) -> Footage:
    """Consecutive pieces as one. Of poses, it has as many slots as the widest."""
    if len({piece.frames.shape[1:] for piece in pieces}) == 1:
        frames = np.concatenate([piece.frames for piece in pieces])
    elif pieces[0].layout is None:
        raise PolyactError("its pictures have changed their shape; keep one aspect ratio for each camera")
    else:
        frames = join_slots([piece.frames for piece in pieces], np.nan)
    tracks = None
    if any(piece.tracks is not None for piece in pieces):
        slots = (np.broadcast_to(np.arange(piece.frames.shape[1]), piece.frames.shape[:2]) for piece in pieces)
        tracks = join_slots(
            [own if piece.tracks is None else piece.tracks for piece, own in zip(pieces, slots, strict=True)], -1
        )
    return replace(pieces[-1], frames=frames, times=np.concatenate([piece.times for piece in pieces]), tracks=tracks)


def join_slots(parts: Sequence[np.ndarray], empty: float) -> np.ndarray:
    """Stretches of frames (T, M, ...) as one, with as many slots as the widest has."""
    slots = max(part.shape[1] for part in parts)
    whole, first = np.full((sum(map(len, parts)), slots, *parts[0].shape[2:]), empty, parts[0].dtype), 0
    for part in parts:
        whole[first : first + len(part), : part.shape[1]] = part
        first += len(part)
    return whole
