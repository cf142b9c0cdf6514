"""From each moment's probabilities to events, as the moments arrive."""

import math
from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise

import numpy as np

from polyact.inference.detection.events import Event

NOBODY = -1
LONGEST_DOUBT = 5.0  # seconds; a tie that lasts longer is settled for whichever path leads
HASTY_COST, HASTY_THRESHOLD = 0.5, 0.75
FAINTEST = 1e-4  # no single moment may rule a state out

Path = tuple[tuple[int, int], ...]
"""The first moment and the state of each run."""


class Viterbi:
    """The likeliest sequence of states when every change costs the same. A moment is decided once all paths agree."""

    def __init__(self, states: int, switch_cost: float, patience: int, first: int) -> None:
        self.switch_cost, self.patience = switch_cost, patience
        self.now = self.decided = first
        self._scores = [0.0] * states
        self._paths: list[Path] = [((first, state),) for state in range(states)]

    def push(self, log_probabilities: np.ndarray) -> np.ndarray:
        """Take the next moments (T, Q), and return the states of those that are newly decided."""
        scores, paths, decided = self._scores, self._paths, []
        for row in log_probabilities.tolist():
            best = max(scores)
            floor, leader = best - self.switch_cost, paths[scores.index(best)]
            for state, score in enumerate(scores):
                if score < floor:
                    score, paths[state] = floor, (*leader, (self.now, state))
                scores[state] = score - best + row[state]
            self.now += 1
            if self.now % self.patience == 0:  # by the clock, so that the result does not depend on the pieces
                decided.append(self._decide(self._drop_dissenters(self.now - self.patience)))
        return np.concatenate([*decided, self._decide(self._agreed())])

    def finish(self) -> np.ndarray:
        self._paths = [self._leader()] * len(self._paths)
        return self._decide(self.now)

    def _leader(self) -> Path:
        return self._paths[self._scores.index(max(self._scores))]

    def _agreed(self) -> int:
        leader = self._leader()
        return min(_parting(leader, path, self.now) for path in self._paths)

    def _drop_dissenters(self, until: int) -> int:
        leader = self._leader()
        for state, path in enumerate(self._paths):
            if _parting(leader, path, self.now) < until:
                self._scores[state], self._paths[state] = -math.inf, leader
        return self._agreed()

    def _decide(self, until: int) -> np.ndarray:
        starts, states = np.array(self._leader()).T
        result = states[starts.searchsorted(np.arange(self.decided, until), side="right") - 1]
        if until > self.decided:
            settled = int(starts.searchsorted(until - 1, side="right")) - 1
            self._paths[:], self.decided = [path[settled:] for path in self._paths], until
        return result


def _parting(one: Path, other: Path, now: int) -> int:
    """The first moment at which two paths differ."""
    for mine, theirs in zip((*one, (now, NOBODY)), (*other, (now, NOBODY)), strict=False):
        if mine != theirs:
            return min(mine[0], theirs[0])
    return now


class Decoder:
    """Follows one person or scene. An event's score is its class's mean probability, and must reach `threshold`."""

    def __init__(
        self,
        classes: Sequence[str],
        states: Sequence[Sequence[int]],
        *,
        rate: float,
        switch_cost: float,
        threshold: float,
        person: int | None = None,
    ) -> None:
        self.classes, self.rate, self.switch_cost = classes, rate, switch_cost
        self.threshold, self.person = threshold, person
        self.members = membership(states, len(classes))
        self._viterbi: Viterbi | None = None
        self._undecided = np.empty((0, len(classes)))
        self._open: dict[int, tuple[int, float]] = {}  # a class's first moment, and the sum of its probabilities

    def push(self, first: int, probabilities: np.ndarray, present: np.ndarray) -> list[Event]:
        """Take the moments (T, Q) from `first` on, and return the events that this finishes."""
        events = []
        edges = [0, *(np.flatnonzero(np.diff(present)) + 1).tolist(), len(present)]
        for start, stop in pairwise(edges):
            if self._viterbi and not (present[start] and self._viterbi.now == first + start):
                events += self.finish()
            if present[start]:
                patience = math.ceil(LONGEST_DOUBT * self.rate)
                self._viterbi = self._viterbi or Viterbi(len(self.members), self.switch_cost, patience, first + start)
                self._undecided = np.concatenate([self._undecided, probabilities[start:stop] @ self.members])
                states = self._viterbi.push(np.log(probabilities[start:stop] + FAINTEST))
                events += self._follow(self._viterbi.decided - len(states), self.members[states])
        return events

    def hasty(self) -> Decoder:
        """A copy that is content with less evidence, which an event that has just begun has had no time to gather."""
        other = deepcopy(self)
        other.switch_cost, other.threshold = HASTY_COST * self.switch_cost, HASTY_THRESHOLD * self.threshold
        if other._viterbi:
            other._viterbi.switch_cost = other.switch_cost
        return other

    def finish(self) -> list[Event]:
        if self._viterbi is None:
            return []
        first, states, self._viterbi = self._viterbi.decided, self._viterbi.finish(), None
        return self._follow(first, np.pad(self.members[states], [(0, 1), (0, 0)]))

    def _follow(self, first: int, active: np.ndarray) -> list[Event]:
        """`active` (T, K) marks the classes of the next decided moments."""
        scores, self._undecided = self._undecided[: len(active)], self._undecided[len(active) :]
        events = []
        for label in {*self._open, *np.flatnonzero(active.any(0)).tolist()}:
            changes = np.flatnonzero(np.diff(active[:, label], prepend=label in self._open)).tolist()
            for start, stop in pairwise([*[0] * (label in self._open), *changes, None]):
                assert start is not None
                if start < len(active) and not active[start, label] and stop != 0:
                    continue
                began, total = self._open.pop(label, (first + start, 0.0))
                total += float(scores[start:stop, label].sum())
                if stop is None:
                    self._open[label] = began, total
                elif (score := total / (first + stop - began)) >= self.threshold:
                    times = began / self.rate, (first + stop) / self.rate
                    events.append(Event(*times, self.classes[label], min(score, 1.0), self.person))
        return sorted(events, key=lambda event: (event.end, event.start, event.label))


def membership(states: Sequence[Sequence[int]], classes: int) -> np.ndarray:
    """(Q, K): the classes of each state."""
    return np.array([[label in state for label in range(classes)] for state in states])
