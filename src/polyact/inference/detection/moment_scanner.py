"""Running a model that labels every moment over the frames received so far."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from polyact.contracts import MomentModel
from polyact.data.footage import Footage, joined
from polyact.inference.detection.decoding import Decoder, membership
from polyact.inference.detection.events import Event
from polyact.inference.detection.scanner import FOREVER, Scanner, Window
from polyact.inference.model_file import Card
from polyact.inference.scoring import predicting
from polyact.timeline.moments import HOLE_SECONDS

SURE = 0.65
OF_CONFIDENCE = 0.75  # a model that is less sure of its own training bouts gets a lower threshold

type Rows = list[tuple[int | None, int, np.ndarray, np.ndarray]]
"""Each person, with a first moment, the probabilities (T, Q) from there on, and when the person is in view."""


class MomentScanner(Scanner):
    hole = HOLE_SECONDS
    bulk_seconds = 60.0

    def __init__(
        self,
        model: MomentModel,
        card: Card,
        cameras: Sequence[str | None],
        threshold: float | None,
        per_person: bool,
    ) -> None:
        self.model, self.classes, self.cameras, self.per_person = model, card.classes, cameras, per_person
        # Where no action is not on offer, a doubtful event is still the best account of its time.
        usual = min(SURE, OF_CONFIDENCE * card.timing.confidence) if () in model.states else 0.0
        self.threshold = usual if threshold is None else threshold
        self.hop, self.longest_window, self.picture_rate = 1 / model.rate, sum(model.context), model.frame_rate
        self._members = membership(model.states, len(card.classes))
        self._pieces: list[list[Footage]] = [[] for _ in cameras]
        self._decoders: dict[int | None, Decoder] = {}
        self._latest: Rows = []
        self._done = -FOREVER  # every moment before it is labelled

    @property
    def windows(self) -> list[Window]:
        windows = []
        for person, first, probabilities, present in self._latest:
            for moment in np.flatnonzero(present).tolist():
                scores, idle = probabilities[moment] @ self._members, probabilities[moment] @ ~self._members.any(1)
                given_action = dict(zip(self.classes, (scores / max(1 - idle, 1e-9)).clip(max=1).tolist(), strict=True))
                start = (first + moment) * self.hop
                windows.append(Window(start, start + self.hop, given_action, float(idle), person))
        return windows

    def add(self, camera: int, footage: Footage) -> None:
        if len(footage.times):
            self._pieces[camera].append(replace(footage, camera=self.cameras[camera]))

    def advance(self, last: int) -> list[Event]:
        before, after = self.model.context
        stop, events, self._latest = last - math.ceil(after / self.hop), list[Event](), []
        if stop <= self._done:
            return []
        for rows in self._label(stop):
            events, self._latest = events + self._decode(self._decoders, rows), rows
            if self.log is not None:
                self.log += [(who, first, (p @ self._members) * here[:, None]) for who, first, p, here in rows]
        self._done = stop
        for pieces in self._pieces:
            kept = [piece.between(stop * self.hop - before, None) for piece in pieces]
            pieces[:] = [piece for piece in kept if len(piece.times)]
        return events if any(self._pieces) else events + self._decode(self._decoders, [])

    def unfinished(self, last: int) -> list[Event]:
        decoders = {person: decoder.hasty() for person, decoder in self._decoders.items()}
        return [event for rows in [*self._label(last), []] for event in self._decode(decoders, rows, hasty=True)]

    def _label(self, stop: int) -> Iterator[Rows]:
        """The moments from the first unlabelled one up to `stop`, a block at a time. Time with no frames is skipped."""
        for pieces in self._pieces:
            pieces[:] = [joined(pieces)] if len(pieces) > 1 else pieces
        first, (before, after) = self._done, self.model.context
        while take := [
            rest
            for pieces in self._pieces
            for piece in pieces
            if len((rest := piece.between(first * self.hop - self.hole, None)).times)
        ]:
            first = max(first, math.floor(min(view.times[0] for view in take) / self.hop) - 1)
            end = math.ceil(max(view.times[-1] for view in take) / self.hop) + 1
            if (end := min(end, stop, first + self.model.moments_per_batch)) <= first:
                return
            span = first * self.hop - before, end * self.hop + after
            take = [view for pieces in self._pieces for piece in pieces if len((view := piece.between(*span)).times)]
            with predicting(self.model):
                people, probabilities = self.model.label(take, first, end, per_person=self.per_person)
            moments, rows = np.arange(end - first), []
            for person in np.unique(people[people >= 0]).tolist():
                own = people == person
                rows.append(
                    (person if self.per_person else None, first, probabilities[own.argmax(0), moments], own.any(0))
                )
            yield rows
            first = end

    def _decode(self, decoders: dict[int | None, Decoder], rows: Rows, *, hasty: bool = False) -> list[Event]:
        """Whoever is in none of the rows has left."""
        gone = [person for person in decoders if all(person != row[0] for row in rows)]
        events = [event for person in gone for event in decoders.pop(person).finish()]
        model = self.model
        for person, first, probabilities, present in rows:
            if person not in decoders:
                new = Decoder(
                    self.classes,
                    model.states,
                    rate=model.rate,
                    switch_cost=model.switch_cost,
                    threshold=self.threshold,
                    person=person,
                )
                decoders[person] = new.hasty() if hasty else new
            events += decoders[person].push(first, probabilities, present)
        return events
