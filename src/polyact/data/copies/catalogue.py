"""A few marks of each of many clips, and a search for them in time that does not grow with their number."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from polyact.data.copies.marks import BITS, PLACES, WINDOW, Windows, frame_hashes, windows
from polyact.data.copies.traces import Trace
from polyact.data.footage import DEFAULT_FPS

SHARED = 0.25  # of the shorter clip makes a copy; neighbouring actions are often labelled with a little overlap
ERRORS = {16: 0.07, 32: 0.14, 48: 0.18}  # the share of bits that may be wrong, by the number of frames compared
MOVED = 0.8  # how far a copy's values may lie, in sizes of the detail
BANDS = 16  # runs of three bytes in a code, of which one must be found exactly
CROWD = 16  # marks looked at for one key; copies beyond these are still joined through them
AT_ONCE = 4096  # windows


class Catalogue(NamedTuple):
    """Each mark has an owner, which is a place in the list of clips. Marks are in order of their owners."""

    lengths: np.ndarray
    """(N, 2) int32: each clip's frames, and how many of them are distinct."""
    rates: np.ndarray
    hashes: np.ndarray
    """(H, 2) int32: owner and hash."""
    anchors: np.ndarray
    """(A, 2) int32: the owner and first frame of a window."""
    codes: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, traces: Iterable[Trace | None]) -> Catalogue:
        return cls.joined(map(_marks, traces))

    @classmethod
    def blank(cls, clips: int) -> Catalogue:
        return cls.joined([_marks(None)] * clips)

    @classmethod
    def joined(cls, parts: Iterable[Catalogue]) -> Catalogue:
        shifted, clips = [cls(*(field[:0] for field in _marks(None)))], 0
        for part in parts:
            step = np.array([clips, 0], np.int32)
            shifted.append(part._replace(hashes=part.hashes + step, anchors=part.anchors + step))
            clips += len(part.lengths)
        return cls(*map(np.concatenate, zip(*shifted, strict=True)))

    def thinned(self, hashes: int, anchors: int) -> Catalogue:
        """With about so many marks, though each clip keeps enough to be known when it comes again whole."""
        fewer = self._with_anchors(_thin(self.anchors[:, 0], anchors, 2))
        return fewer._replace(hashes=self.hashes[_thin(self.hashes[:, 0], hashes, 4)])

    def without_detail(self, owners: Iterable[int]) -> Catalogue:
        return self._with_anchors(np.flatnonzero(~np.isin(self.anchors[:, 0], list(owners))))

    def _with_anchors(self, kept: np.ndarray) -> Catalogue:
        return self._replace(anchors=self.anchors[kept], codes=self.codes[kept], places=self.places[kept])


class Search:
    def __init__(self, catalogue: Catalogue) -> None:
        self._known = catalogue
        self._hashes, self._keys = _Table(catalogue.hashes[:, 1]), _Table(_keys(catalogue.codes).ravel())
        self._hash_counts = np.bincount(catalogue.hashes[:, 0])
        self._first_anchors = catalogue.anchors[:, 0].searchsorted(np.arange(len(catalogue.lengths) + 1))
        self._rate = float(np.quantile(catalogue.rates, 0.5, method="lower")) if len(catalogue.rates) else DEFAULT_FPS

    def copies(self, trace: Trace) -> set[int]:
        """The clips that share much of their footage with this one."""
        return self.by_frames(trace) | self.by_detail(trace)

    def by_detail(self, trace: Trace) -> set[int]:
        found = set(self._by_windows(windows(trace)))
        if 1.05 < max(trace.rate / self._rate, self._rate / trace.rate) < 5:
            found.update(self._by_windows(windows(trace, self._rate)))
        return found

    def by_frames(self, trace: Trace) -> set[int]:
        hashes = frame_hashes(trace)
        owners, hits = np.unique(self._known.hashes[self._hashes.find(hashes)[1], 0], return_counts=True)
        distinct = self._known.lengths[owners, 1]
        shared = hits * distinct / self._hash_counts[owners]
        return set(owners[(hits > 1) & (shared >= SHARED * np.minimum(distinct, len(hashes)))].tolist())

    def _by_windows(self, given: Windows) -> Iterator[int]:
        """One window that is much alike proposes a clip and a lag, and all that clip's windows must then agree."""
        telling, proposed = given.telling, set[tuple[int, int]]()
        usable = np.flatnonzero(telling)
        for first in range(0, len(usable), AT_ONCE):
            some = usable[first : first + AT_ONCE]
            asked, found = self._keys.find(_keys(given.codes[some]).ravel())
            rows, marks = some[asked // BANDS], found // BANDS
            errors, moved = self._compare(given, rows, marks)
            close = (errors <= max(ERRORS.values())) & ((moved <= MOVED).mean(1) > 0.5)
            owners, starts = self._known.anchors[marks[close]].T
            proposed.update(zip(owners.tolist(), (rows[close] - starts).tolist(), strict=True))
        for owner, lag in proposed:
            marks = np.arange(*self._first_anchors[owner : owner + 2])
            rows = self._known.anchors[marks, 1] + lag
            inside = (rows >= 0) & (rows < len(telling)) & telling[rows.clip(0, len(telling) - 1)]
            errors, moved = self._compare(given, rows[inside], marks[inside])
            compared = WINDOW + np.minimum(np.diff(rows[inside]), WINDOW).sum()
            theirs, ours = int(self._known.lengths[owner, 0]), len(telling) + WINDOW - 1
            if (
                errors.mean() <= np.interp(compared, list(ERRORS), list(ERRORS.values()))
                and np.median(moved) <= MOVED
                and min(theirs + lag, ours) - max(lag, 0) >= SHARED * min(theirs, ours)
            ):
                yield owner

    def _compare(self, given: Windows, rows: np.ndarray, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        told = given.told[rows].view(np.uint64)
        wrong = (given.codes[rows] ^ self._known.codes[marks]).view(np.uint64) & told
        errors = np.bitwise_count(wrong).sum(1) / np.bitwise_count(told).sum(1) / given.frailty[rows]
        return errors, np.abs(given.places[rows] - self._known.places[marks]) / given.reach[rows]


class _Table:
    """Finds keys in a fixed list."""

    def __init__(self, keys: np.ndarray) -> None:
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]

    def find(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each match, its place in `keys` and in the list."""
        first = self._keys.searchsorted(keys)
        counts = np.minimum(self._keys.searchsorted(keys, "right") - first, CROWD)
        asked = np.repeat(np.arange(len(keys)), counts)
        return asked, self._order[np.arange(len(asked)) + (first - counts.cumsum() + counts)[asked]]


def _marks(trace: Trace | None) -> Catalogue:
    """The catalogue of one clip."""
    if trace is None:
        trace = Trace(np.empty((0, 1, 1), np.float32), DEFAULT_FPS, False)
    hashes, found = frame_hashes(trace), windows(trace)
    usable = np.flatnonzero(found.telling)
    starts = usable[_spread(len(usable), max(len(usable) // WINDOW + 1, 4))]
    return Catalogue(
        lengths=np.array([[len(trace.values), len(hashes)]], np.int32),
        rates=np.array([trace.rate], np.float32),
        hashes=_owned(hashes[_spread(len(hashes), max(len(hashes) // 4, 12))]),
        anchors=_owned(starts),
        codes=found.codes[starts].reshape(-1, BITS // 8),
        places=found.places[starts].reshape(-1, PLACES).astype(np.float32),
    )


def _owned(values: np.ndarray) -> np.ndarray:
    return np.stack([np.zeros_like(values), values], 1).astype(np.int32)


def _spread(size: int, count: int) -> np.ndarray:
    """The middles of `count` equal parts of a range, or all of it."""
    count = min(count, size)
    return (2 * np.arange(count) + 1) * size // max(2 * count, 1)


def _thin(owners: np.ndarray, total: int, fewest: int) -> np.ndarray:
    if len(owners) <= total:
        return np.arange(len(owners))
    _, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
    shares = np.maximum(counts * total // len(owners), fewest)
    return np.concatenate([a + _spread(n, share) for a, n, share in zip(firsts, counts, shares, strict=True)])


def _keys(codes: np.ndarray) -> np.ndarray:
    """(N, BANDS) int32: each band's number and bytes."""
    even, odd = codes[:, ::2].astype(np.int32), codes[:, 1::2].astype(np.int32)
    return np.arange(BANDS, dtype=np.int32) << 24 | even << 16 | odd << 8 | np.roll(even, -1, 1)
