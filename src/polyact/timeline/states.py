"""The sets of labels that a moment may have. One softmax chooses among them, so classes overlap only as labelled."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from polyact.data.labels.annotation import Bout
from polyact.data.timing.sessions import Span

State = tuple[int, ...]
"""The classes that hold at once, in order. No action is the empty one."""

UNKNOWN = -1
OVERLAP_SHARE = 0.25  # of the shorter bout; neighbours are often labelled with a little overlap
OVERLAP_BOUTS = 3  # fewer are more often slips of the annotator than a habit of the animal
LEAST_IDLE_SHARE = 0.02
MOST_STATES = 512


class Segments(NamedTuple):
    """A recording cut wherever its labels change: segment i runs from edges[i] to edges[i + 1]."""

    edges: np.ndarray
    labels: list[State | None]
    """None where nobody annotated."""

    @classmethod
    def of(cls, bouts: Iterable[Bout], periods: Sequence[Span], classes: Sequence[str]) -> Segments:
        index = {name: place for place, name in enumerate(classes)}
        changes = [(time, step, UNKNOWN) for span in periods for time, step in zip(span, (1, -1), strict=True)]
        for label, start, end, _ in bouts:
            changes += [(start, 1, index[label]), (end, -1, index[label])]
        active: Counter[int] = Counter()
        labels: dict[float, State | None] = {-np.inf: None}
        for time, step, changed in sorted(changes):
            active[changed] += step
            labels[time] = tuple(sorted((+active).keys() - {UNKNOWN})) if active[UNKNOWN] else None
        labels.pop(np.inf, None)
        return cls(np.array([*labels, np.inf]), list(labels.values()))

    def states(self, known: Sequence[State]) -> np.ndarray:
        """Each segment's place among the `known` states, or UNKNOWN."""
        places = {state: place for place, state in enumerate(known)}
        return np.array([UNKNOWN if state is None else places.get(state, UNKNOWN) for state in self.labels])


def state_seconds(recordings: Iterable[Segments]) -> Counter[State]:
    seconds: Counter[State] = Counter()
    for edges, labels in recordings:
        for state, length in zip(labels, np.diff(edges).tolist(), strict=True):
            if state is not None:
                seconds[state] += length
    return seconds


def find_states(recordings: Sequence[Segments], bouts: Sequence[Sequence[Bout]], classes: Sequence[str]) -> list[State]:
    """Each class alone, then the combinations that the labels show, and last no action if they show that."""
    seconds, pairs = state_seconds(recordings), _overlapping(bouts, classes)
    joint = [state for state, _ in seconds.most_common() if len(state) > 1 and pairs.issuperset(combinations(state, 2))]
    idle = seconds[()] > LEAST_IDLE_SHARE * seconds.total()
    return [*((label,) for label in range(len(classes))), *sorted(joint[:MOST_STATES]), *[()] * idle]


def _overlapping(recordings: Sequence[Sequence[Bout]], classes: Sequence[str]) -> set[tuple[int, ...]]:
    """The pairs of classes that go on at once. Each recording's bouts are in order of their start."""
    counts, pairs = Counter(bout.label for bouts in recordings for bout in bouts), Counter[tuple[str, str]]()
    for bouts in recordings:
        running: list[Bout] = []
        for bout in bouts:
            running = [other for other in running if other.end > bout.start]
            for other in running:
                shorter = min(other.end - other.start, bout.end - bout.start)
                if other.label != bout.label and min(other.end, bout.end) - bout.start >= OVERLAP_SHARE * shorter:
                    pairs[min(other.label, bout.label), max(other.label, bout.label)] += 1
            running.append(bout)
    return {
        tuple(sorted(map(classes.index, pair)))
        for pair, count in pairs.items()
        if count >= min(OVERLAP_BOUTS, min(map(counts.__getitem__, pair)) / 2)
    }
