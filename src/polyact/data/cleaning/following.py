"""Following each person through swapped slots and new track ids.

Frames in which everybody plainly continues are found all at once. Only the others are looked at one by one.
"""

import itertools
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from polyact.data import limits
from polyact.data.cleaning.points import Extents, lengths

PATIENCE = 1.0  # seconds for which a track waits for its person
REACH = 0.75  # how far from its prediction a person may be found, in body sizes
REACH_OF_IDS = 0.5  # the same, where that would overrule a pose tool's own ids
REACH_PER_SECOND = 1.5  # further for the time unseen
COAST = 0.5  # seconds for which an unseen person is taken to keep moving
TRAIL = 4  # sightings that give the velocity
PLAIN_STEP = 0.5  # in body sizes: a longer step is not plainly the same person
APART = 0.15  # bodies whose centres are nearer could have changed places unnoticed
LOYALTY, LOYALTY_OF_IDS = 0.99, 0.2  # what a distance counts for where the file says that it is the same person
LANDING = 0.25  # named individuals have swapped if each lands this much nearer to where the other was
INSISTING = 5.0  # seconds after which a swap of named individuals is taken for their tracker's correction


class Seating(NamedTuple):
    """Who is in each slot of each frame."""

    columns: np.ndarray  # (T, M): the slot of the input that it comes from, or -1
    ids: np.ndarray  # (T, M) int32, or -1


@dataclass(slots=True, eq=False)
class _Track:
    key: int
    """What the input last called it."""
    pose: np.ndarray
    size: float
    identity: int = -1
    slot: int = -1
    """Both are -1 for a place that somebody jumped away from. A track that waits may lose its slot."""
    heir: _Track | None = None
    """Who jumped. Should a body turn up here again, that was somebody else."""
    trail: deque[tuple[float, np.ndarray]] = field(default_factory=lambda: deque(maxlen=TRAIL))

    @property
    def last_seen(self) -> float:
        return self.trail[-1][0]

    def expected(self, time: float) -> np.ndarray:
        (early, start), (late, end) = self.trail[0], self.trail[-1]
        return self.pose if late <= early else self.pose + (end - start) * (min(time - late, COAST) / (late - early))


class Follower:
    """For people without names. A key is what the input calls a body: its slot, or with `stated` its tool's id.

    A new track takes its key as its id where it can. With `fresh_ids`, no id is given twice.
    """

    def __init__(self, *, stated: bool, fresh_ids: bool = False) -> None:
        self.swaps = self.joins = 0
        self.aliases: dict[int, int] = {}
        """The id of the track that each key was first joined to."""
        self._stated, self._fresh_ids = stated, fresh_ids
        self._tracks: list[_Track] = []
        self._seated: list[_Track] = []  # of the latest frame's bodies, in their order
        self._unused_id, self._slots, self._time = 0, 1, -np.inf
        self._latest: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # its keys, centres and sizes

    def follow(self, times: np.ndarray, points: np.ndarray, bodies: Extents, keys: np.ndarray) -> Seating:
        """Seat the next frames' `points` (T, M, J, C), whose `keys` (T, M) are -1 for nobody."""
        counts = np.count_nonzero(keys >= 0, 1)
        limits.PEOPLE.check(counts.max())
        rows = np.arange(len(keys))[:, None]
        columns = np.argsort(keys < 0, 1, kind="stable")[:, : max(counts.max(), 1)]
        keys, centres, sizes = keys[rows, columns], bodies.centres[rows, columns], bodies.sizes[rows, columns]
        changes = ~self._plain(keys, centres, sizes)
        slots, ids = np.full(keys.shape, -1), np.full(keys.shape, -1, np.int32)
        for first, stop in itertools.pairwise([0, *(np.flatnonzero(changes[1:]) + 1).tolist(), len(keys)]):
            count = counts[first]
            if changes[first]:
                poses = points[first, columns[first, :count]]
                self._seat(float(times[first]), poses, sizes[first, :count], keys[first, :count].tolist())
            for place, track in enumerate(self._seated):
                slots[first:stop, place], ids[first:stop, place] = track.slot, track.identity
                recent = slice(max(stop - TRAIL, first), stop)
                track.trail.extend(zip(times[recent].tolist(), centres[recent, place].copy(), strict=True))
                track.pose, track.size = points[stop - 1, columns[stop - 1, place]].copy(), sizes[stop - 1, place]
            self._time = float(times[stop - 1])
        seating = Seating(np.full((len(keys), self._slots), -1), np.full((len(keys), self._slots), -1, np.int32))
        frames, places = np.nonzero(keys >= 0)
        seating.columns[frames, slots[frames, places]] = columns[frames, places]
        seating.ids[frames, slots[frames, places]] = ids[frames, places]
        return seating

    def _plain(self, keys: np.ndarray, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Whether each frame has the keys of the one before, each near its own place and clear of the others'."""
        now, width = (keys, centres, sizes), keys.shape[1]
        before = [np.roll(values, 1, 0) for values in now]
        plain = np.ones(len(keys), bool)
        plain[0] = self._latest is not None and len(self._seated) == np.count_nonzero(keys[0] >= 0)
        if self._latest is not None:
            for values, latest in zip(before, self._latest, strict=True):
                values[0] = -1
                values[0, : len(latest)] = latest[:width]
        self._latest = keys[-1].copy(), centres[-1].copy(), sizes[-1].copy()
        steps, size = lengths(centres - before[1]), np.maximum(sizes, before[2])
        doubt = (steps > PLAIN_STEP * size) & (size > 0)
        for turn in range(1, width):
            doubt |= lengths(np.roll(centres, turn, 1) - before[1]) < np.maximum(2 * steps, APART * size)
        return plain & ((keys == before[0]) & ~(doubt & (keys >= 0))).all(1)

    def _seat(self, time: float, poses: np.ndarray, sizes: np.ndarray, keys: list[int]) -> None:
        self._tracks = [t for t in self._tracks if time - t.last_seen <= PATIENCE or t.last_seen == self._time]
        found = self._match(time, poses, sizes, keys) if keys and self._tracks else {}
        for track in found.values():
            if (heir := track.heir) in self._tracks and heir is not None:
                track.identity, track.slot, track.key = heir.identity, heir.slot, heir.key
                heir.identity = heir.slot = heir.key = -1
            track.heir = None
        spare = {track.key: track for track in self._tracks if track not in found.values()}
        for body, key in enumerate(keys):
            if body not in found and key in spare:
                # A cut in the film, or a tool that follows one person and took another. Only time will tell.
                found[body] = self._jump(spare[key], poses[body], float(sizes[body]))
        held = {track.key for track in self._tracks}
        moved = [keys[body] in held for body, track in found.items() if track.key not in (keys[body], -1)]
        self.swaps, self.joins = self.swaps + any(moved), self.joins + moved.count(False)
        for body, track in found.items():
            if keys[body] not in held and track.identity >= 0:
                self.aliases.setdefault(keys[body], track.identity)
        self._seated = [
            found.get(body) or _Track(key, poses[body], float(sizes[body])) for body, key in enumerate(keys)
        ]
        waiting = sorted((track for track in self._tracks if track not in self._seated), key=lambda t: -t.last_seen)
        self._tracks = [*self._seated, *waiting][: limits.PEOPLE.most]
        for track, key in zip(self._seated, keys, strict=True):
            track.key = key
        for track in self._seated:
            if track.identity < 0:
                self._name(track)
            if track.slot < 0:
                self._give_slot(track)

    def _jump(self, track: _Track, pose: np.ndarray, size: float) -> _Track:
        heir = _Track(track.key, pose, size, track.identity, track.slot)
        for earlier in self._tracks:
            if earlier is track or earlier.heir is track:
                earlier.heir = heir
        track.identity = track.slot = track.key = -1
        return heir

    def _match(self, time: float, poses: np.ndarray, sizes: np.ndarray, keys: list[int]) -> dict[int, _Track]:
        tracks = self._tracks
        expected = np.array([track.expected(time) for track in tracks])
        size = np.maximum(sizes[:, None], [track.size for track in tracks])
        distances = lengths(poses[:, None] - expected)  # (bodies, tracks, J)
        shared = np.count_nonzero(distances >= 0, 2)
        if not shared.all():
            centres = np.array([track.trail[-1][1] for track in tracks])
            distances = np.where(shared[..., None] > 0, distances, lengths(poses[:, None] - centres[:, None]))
            shared = np.count_nonzero(distances >= 0, 2)
        # A lone point has no size to measure by: it joins the nearest track, however far.
        size = np.where(size > 0, size, 2 * np.fmax.reduce(distances, None) + 1e-12)
        waited = np.minimum([time - track.last_seen for track in tracks], PATIENCE)
        reach = (REACH_OF_IDS if self._stated else REACH) + REACH_PER_SECOND * waited
        cost = np.nansum(np.minimum(distances / size[..., None], 2 * reach[:, None]), 2) / shared  # capped: outliers
        near = cost <= reach
        cost[np.equal.outer(keys, [track.key for track in tracks])] *= LOYALTY_OF_IDS if self._stated else LOYALTY
        # Between two near tracks the fresher wins, so that a false detection's track cannot take a person over.
        cost = np.where(near, cost + 0.1 * waited, 2 * reach.max())
        bodies, choices = np.arange(len(poses)), cost.argmin(1)
        if len(set(choices.tolist())) < len(choices):
            from scipy.optimize import linear_sum_assignment

            bodies, choices = linear_sum_assignment(cost)
        pairs = zip(bodies.tolist(), choices.tolist(), strict=True)
        return {body: tracks[choice] for body, choice in pairs if near[body, choice]}

    def _name(self, track: _Track) -> None:
        key, holders = track.key, {other.identity: other for other in self._tracks}
        if self._stated and key in holders and holders[key].key not in holders:
            # The id has come back, so the track that was joined to it is somebody else after all.
            holder = holders.pop(key)
            holder.identity = holder.key
        track.identity = max(key, self._unused_id) if self._fresh_ids or key in holders else key
        self._unused_id = max(self._unused_id, *(other.identity + 1 for other in self._tracks))

    def _give_slot(self, track: _Track) -> None:
        """A model reads slots, so there are no more of them than people have been in view together."""
        if free := set(range(self._slots)) - {other.slot for other in self._tracks}:
            track.slot = track.key if not self._stated and track.key in free else min(free)
            return
        waiting = [other for other in self._tracks if other.slot >= 0 and other not in self._seated]
        if waiting and (not track.trail or waiting[-1].last_seen < track.last_seen):
            track.slot, waiting[-1].slot = waiting[-1].slot, -1
        else:  # everybody is in view, or two people take turns
            track.slot, self._slots = self._slots, self._slots + 1


class Individuals:
    """For slots that a file names. They keep their names, but a sudden exchange of two is undone while it is brief."""

    def __init__(self) -> None:
        self.swaps = self.joins = 0
        self.aliases: dict[int, int] = {}
        self._order = np.empty(0, int)
        self._since = np.inf
        self._latest: Extents | None = None

    def follow(self, times: np.ndarray, points: np.ndarray, bodies: Extents, keys: np.ndarray) -> Seating:
        width = keys.shape[1]
        if self._latest is None:
            self._order, self._latest = np.arange(width), Extents(*(values[:1] for values in bodies))
        before = Extents(*(np.concatenate([old, new[:-1]]) for old, new in zip(self._latest, bodies, strict=True)))
        self._latest = Extents(*(values[-1:].copy() for values in bodies))
        steps = lengths(bodies.centres - before.centres)
        leapt = steps > PLAIN_STEP * np.maximum(bodies.sizes, before.sizes)
        columns, first = np.empty(keys.shape, int), 0
        for frame in [*np.flatnonzero(np.count_nonzero(leapt, 1) > 1).tolist(), len(keys)]:
            columns[first:frame] = self._order
            lapsed = times[first : frame + 1] > self._since + INSISTING
            if lapsed.any():
                self._order, self._since = np.arange(width), np.inf
                columns[first + lapsed.argmax() : frame] = self._order
            first = frame
            if frame < len(keys):
                self._exchange(float(times[frame]), before.centres[frame], bodies.centres[frame], leapt[frame])
        here = np.take_along_axis(keys, columns, 1) >= 0
        return Seating(np.where(here, columns, -1), np.where(here, np.arange(width), -1).astype(np.int32))

    def _exchange(self, time: float, before: np.ndarray, after: np.ndarray, leapt: np.ndarray) -> None:
        movers = np.flatnonzero(leapt)
        distances = lengths(before[movers, None] - after[movers])
        went = distances.argmin(1)
        if len(set(went.tolist())) == len(went) and (distances.min(1) < LANDING * distances.diagonal()).all():
            moves = np.arange(len(leapt))
            moves[movers] = movers[went]
            self._order, self.swaps = moves[self._order], self.swaps + 1
            self._since = np.inf if (self._order == np.arange(len(leapt))).all() else min(self._since, time)
