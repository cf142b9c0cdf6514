"""A whole pose file as its reader found it, and the steps that all readers share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

import numpy as np

from polyact.data import limits
from polyact.data.cleaning.tracking import PATIENCE, Linker
from polyact.data.footage import DEFAULT_FPS, Footage, NobodyError, checked_rate, clip_span
from polyact.data.layouts import Layout, match_layout
from polyact.errors import PolyactError

MIN_CONFIDENCE = 0.1
SAME_RATE = 0.02  # 30 for 29.97 is a rounding, not a correction
NOBODY = "nobody is in it, for no frame has a joint; remove it, or check the pose estimator's output"


@dataclass(frozen=True, kw_only=True, slots=True)
class Recording:
    frames: np.ndarray
    """(T, M, J, C) float32 with NaN for missing."""
    clock: np.ndarray
    """(T,) float64: seconds if `timed`, else frame numbers."""
    timed: bool = False
    layout: Layout | str | None = None
    """What the file says of its joints; a string is a name that is not built in."""
    tracks: np.ndarray | None = None
    """(T, M) int32: the id of the person in each slot, or -1. None where the file only has slots."""
    names: Mapping[int, str] = field(default_factory=dict)
    """What the file calls each person, by id, or by slot where there are no `tracks`."""
    aliases: Mapping[int, int] = field(default_factory=dict)
    """For an id or slot of the file's that cleaning joined to an earlier track, that track's id."""
    confidence: np.ndarray | None = None
    """(T, M, J) float32, as the file gives it."""
    tool: str | None = None
    """The pose tool that wrote it, such as "deeplabcut", which decides what a confidence means."""
    rate: float | None = None
    """The frames a second that the file states, by which frame numbers become seconds."""
    video_rate: float | None = None
    """The frame rate of the video that `clock` comes from. A given rate that disagrees overrules it."""
    digest: bytes | None = None
    """Of its source, where the frames' last digits differ between machines."""

    def part(self, span: slice) -> Recording:
        tracks, confidence = (None if each is None else each[span] for each in (self.tracks, self.confidence))
        return replace(self, frames=self.frames[span], clock=self.clock[span], tracks=tracks, confidence=confidence)

    def span(self, start: float | None, end: float | None, offset: float, fps: float | None) -> slice:
        """The frames of a clip, in which somebody must appear."""
        if start is None and end is None:
            span = slice(0, len(self.clock))
        elif not self.timed and fps is None:
            raise PolyactError(
                "it states no frame rate, so seconds cannot select its frames; give `fps` "
                "(a column of the manifest, or an array in a .npz file)"
            )
        else:
            span = clip_span(self.times(slice(None), fps), start, end, offset)
        if not has_somebody(self.frames[span]):
            raise NobodyError(NOBODY)
        return span

    def times(self, span: slice, fps: float | None) -> np.ndarray:
        clock = self.clock[span]
        if not self.timed:
            return clock / (DEFAULT_FPS if fps is None else checked_rate(fps))
        pace = self.video_rate / checked_rate(fps) if self.video_rate and fps else 1.0
        return clock * pace if abs(pace - 1) > SAME_RATE else clock

    def footage(self, span: slice, wanted: Layout | None, offset: float, fps: float | None) -> Footage:
        layout, order = match_layout(self.layout, self.frames.shape[2], wanted)
        frames, times = self.frames[span], self.times(span, fps)
        return Footage(
            frames=frames if order is None else frames[:, :, order],
            times=times + offset if offset else times,  # a view leaves a cached clip's pages unread
            timed=self.timed or fps is not None,
            layout=layout,
            tracks=None if self.tracks is None else self.tracks[span],
            names=self.names,
        )


class Detections(NamedTuple):
    """The people that a pose tool found in one frame, in no particular order."""

    points: Sequence[np.ndarray]  # each (J, C)
    confidence: Sequence[np.ndarray] | None = None  # each (J,)
    ids: Sequence[object] | None = None


def has_somebody(frames: np.ndarray) -> bool:
    if len(frames) and not math.isnan(frames[0, 0, 0, 0]):
        return True
    return any(not np.isnan(frames[first : first + 4096, ..., 0]).all() for first in range(0, len(frames), 4096))


def mark_missing(points: np.ndarray, confidence: np.ndarray | None = None, *, zeros: bool = False) -> np.ndarray:
    """Keypoints (..., J, C) as float32, with NaN in every coordinate of a joint that is not a position.

    A body that is all zeros is padding. One joint at zero is missing only if `zeros` says that the format marks it so,
    since centred poses have a true joint there.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        points = points.astype(np.float32)
    missing, at_zero = ~np.isfinite(points[..., 0]), points[..., 0] == 0
    for axis in range(1, points.shape[-1]):  # several times as fast as reducing over so short an axis
        missing |= ~np.isfinite(points[..., axis])
        at_zero &= points[..., axis] == 0
    if confidence is not None:
        missing |= ~(confidence >= MIN_CONFIDENCE)
    missing |= at_zero if zeros else (at_zero | missing).all(axis=-1, keepdims=True)
    points[missing] = np.nan
    return points


def link(frames: Iterable[tuple[int, Detections]], layout: Layout | None, *, zeros: bool = True) -> Recording:
    """Join numbered frames, in order, into a recording. Frames that the tool left out hold nobody."""
    numbered = list(frames)
    shapes = {person.shape for _, frame in numbered for person in frame.points}
    if not shapes:
        raise NobodyError(NOBODY)
    shape = shapes.pop()
    if shapes:
        raise PolyactError(f"its people have both {shape[0]} and {shapes.pop()[0]} joints; export it with one model")
    if len(shape) != 2 or shape[1] not in (2, 3) or not shape[0]:
        raise PolyactError(f"a person's keypoints have the shape {shape}, not (joints, 2 or 3); export it again")
    numbers = [number for number, _ in numbered]
    # A tool that looked at every fifth frame did not find the room empty in the other four.
    stride = math.gcd(*(number - numbers[0] for number in numbers)) or 1
    if len(numbers) > 10 and np.diff(numbers).min() > stride:  # no two are neighbours: these are timestamps
        numbered = list(enumerate(frame for _, frame in numbered))
        numbers, stride = list(range(len(numbered))), 1
    count = (numbers[-1] - numbers[0]) // stride + 1
    people = max(len(frame.points) for _, frame in numbered)
    limits.check_poses(count, people, *shape)

    trusted = all(_are_track_ids(frame) for _, frame in numbered)
    scored = any(frame.confidence is not None for _, frame in numbered)
    poses = np.full((count, people, *shape), np.nan, np.float32)
    tracks = np.full((count, people), -1, np.int32)
    scores = np.full((count, people, shape[0] * scored), np.nan, np.float32)
    linker, previous, used = Linker(), -1, 1
    for number, frame in numbered:
        if not len(frame.points):
            continue
        place = (number - numbers[0]) // stride
        for _ in range(min(place - previous - 1, PATIENCE + 1)):
            linker.push(np.empty((0, *shape)))
        confidence = None if frame.confidence is None else np.array(frame.confidence)
        ids = cast("Sequence[int]", frame.ids) if trusted else None
        slots, identities = linker.push(mark_missing(np.array(frame.points), confidence, zeros=zeros), confidence, ids)
        previous, used = place, len(slots)
        if used > poses.shape[1]:
            limits.check_poses(count, used, *shape)
            wider = [(0, 0), (0, used - poses.shape[1]), (0, 0), (0, 0)]
            poses, tracks = np.pad(poses, wider, constant_values=np.nan), np.pad(tracks, wider[:2], constant_values=-1)
            scores = np.pad(scores, wider[:3], constant_values=np.nan)
        poses[place, :used], tracks[place, :used] = slots, identities
        if scored:
            found, seats = linker.seats
            scores[place, seats] = 1 if confidence is None else confidence[found]
    clock = numbers[0] + stride * np.arange(count, dtype=np.float64)
    return Recording(
        frames=poses[:, :used],
        clock=clock,
        layout=layout,
        tracks=tracks[:, :used],
        names={person: str(person) for person in np.unique(tracks[tracks >= 0]).tolist()} if trusted else {},
        confidence=scores[:, :used] if scored else None,
    )


def _are_track_ids(frame: Detections) -> bool:
    usable = {each for each in frame.ids or () if isinstance(each, int) and 0 <= each < 2**30}
    return len(usable) == len(frame.points)
