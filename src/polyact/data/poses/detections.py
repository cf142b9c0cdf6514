"""A recording from a list of detections, each with its frame number and perhaps the name of its track."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from polyact.data import limits
from polyact.data.cleaning.tracking import PATIENCE
from polyact.data.footage import NobodyError
from polyact.data.poses.recording import NOBODY, Detections, Recording, link

SPARE_SLOTS = 4


class Found(NamedTuple):
    """N detections, in any order."""

    frames: np.ndarray
    """(N,) integers."""
    points: np.ndarray
    """(N, J, C) float32 with NaN for missing. A detection with no joint only shows that its frame was looked at."""
    confidence: np.ndarray | None
    """(N, J)."""
    tracks: np.ndarray
    """(N,) integers from 0, or -1 for none."""

    def take(self, rows: np.ndarray) -> Found:
        confidence = None if self.confidence is None else self.confidence[rows]
        return Found(self.frames[rows], self.points[rows], confidence, self.tracks[rows])


def assemble(found: Found, names: Sequence[str] = (), looked_at: np.ndarray | None = None) -> Recording:
    """The file's tracks are kept under their `names`, and detections that have none are linked by position.

    `looked_at` are frames that belong to the recording even if nobody is in them.
    """
    somebody = np.flatnonzero(~np.isnan(found.points[..., 0]).all(axis=1))
    if not len(somebody):
        raise NobodyError(NOBODY)
    clock = _clock(np.unique(found.frames) if looked_at is None else np.union1d(found.frames, looked_at))
    found = found._replace(frames=clock.searchsorted(found.frames)).take(somebody)
    limits.PEOPLE.check(np.bincount(found.frames).max())
    stated = _stated_tracks(found)
    alone = (stated < 0).all() and len(np.unique(found.frames)) == len(stated)
    found = found._replace(tracks=stated + alone)
    found = _link_the_rest(found, max(len(names), stated.max() + 1))
    ids, track = np.unique(found.tracks, return_inverse=True)
    slots = _slots(found.frames, track, len(ids))
    # A few tracks that the file states are its individuals, and each keeps a slot to itself.
    by_slot = alone or ((stated >= 0).all() and len(ids) <= slots.max() + 1 + SPARE_SLOTS)
    slots = track if by_slot else slots
    named = [] if alone else [(slot, each) for slot, each in enumerate(ids.tolist()) if each < len(names)]
    shape = (len(clock), slots.max() + 1)
    limits.check_poses(*shape, *found.points.shape[1:])

    def placed(values: np.ndarray, blank: float, dtype: type) -> np.ndarray:
        array: np.ndarray = np.full(shape + values.shape[1:], blank, dtype)
        array[found.frames, slots] = values
        return array

    return Recording(
        frames=placed(found.points, np.nan, np.float32),
        clock=clock.astype(np.float64),
        tracks=None if by_slot else placed(found.tracks, -1, np.int32),
        names={slot if by_slot else each: names[each] for slot, each in named},
        confidence=None if found.confidence is None else placed(found.confidence, np.nan, np.float32),
    )


def at_rate(recording: Recording, fps: object) -> Recording:
    """With its frame numbers as seconds, if `fps` is a rate. Tools note 0 or nothing where they found none."""
    if isinstance(fps, bool) or not isinstance(fps, int | float) or not 1e-6 < fps < 1e9:
        return recording
    return replace(recording, clock=recording.clock / fps, timed=True, rate=float(fps))


def _clock(numbers: np.ndarray) -> np.ndarray:
    """The frames that the tool looked at: one that took every fifth did not find the room empty in the other four."""
    steps = np.diff(numbers)
    stride = int(np.gcd.reduce(steps)) or 1
    if len(numbers) > 10 and steps.min() > stride:  # such as 12 frames a second out of 30
        return numbers
    limits.FRAMES.check((int(numbers[-1]) - int(numbers[0])) // stride + 1)
    return np.arange(numbers[0], numbers[-1] + 1, stride)


def _stated_tracks(found: Found) -> np.ndarray:
    """Without an id that is given to two people at once, in that frame."""
    keys = found.frames * (int(found.tracks.max()) + 2) + found.tracks
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    doubled = (counts[inverse] > 1) & (found.tracks >= 0)
    # A column that is mostly doubled, such as a class, holds no ids at all.
    return np.where(doubled | (2 * doubled.sum() > len(doubled)), -1, found.tracks).astype(np.int64)


def _link_the_rest(found: Found, first_id: int) -> Found:
    rows = np.flatnonzero(found.tracks < 0)
    if not len(rows):
        return found
    loose = found.take(rows[found.frames[rows].argsort(kind="stable")])
    frames, starts = np.unique(loose.frames, return_index=True)
    # Waits longer than a track's patience are all alike, and an empty frame 0 shows that none was skipped.
    numbers = np.cumsum(np.minimum(np.diff(frames, prepend=frames[0] - 1), PATIENCE + 2))
    people: list[Any] = np.split(loose.points, starts[1:])
    scores: list[Any] = [None] * len(people) if loose.confidence is None else np.split(loose.confidence, starts[1:])
    numbered = zip(numbers.tolist(), map(Detections, people, scores, strict=True), strict=True)
    linked = link([(0, Detections([])), *numbered], None, zeros=False)
    assert linked.tracks is not None
    where = np.nonzero(linked.tracks >= 0)
    confidence = None if linked.confidence is None else linked.confidence[where]
    joined = Found(frames[numbers.searchsorted(where[0])], linked.frames[where], confidence, linked.tracks[where])
    kept = found.take(np.flatnonzero(found.tracks >= 0))
    return Found(
        np.concatenate([kept.frames, joined.frames]),
        np.concatenate([kept.points, joined.points]),
        None if kept.confidence is None or confidence is None else np.concatenate([kept.confidence, confidence]),
        np.concatenate([kept.tracks, joined.tracks + first_id]),
    )


def _slots(frames: np.ndarray, track: np.ndarray, count: int) -> np.ndarray:
    """Each detection's slot, in as few as will do. A track holds its slot from its first frame to its last."""
    firsts, lasts = np.full(count, frames.max()), np.zeros(count, np.int64)
    np.minimum.at(firsts, track, frames)
    np.maximum.at(lasts, track, frames)
    slots = np.empty(count, np.int64)
    held: list[tuple[int, int]] = []  # the frame until which each slot is taken
    for each in firsts.argsort(kind="stable").tolist():
        slots[each] = heapq.heappop(held)[1] if held and held[0][0] < firsts[each] else len(held)
        heapq.heappush(held, (lasts[each], slots[each]))
    return slots[track]
