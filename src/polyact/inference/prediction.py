"""What a model says of one clip or take."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from polyact.data.cleaning.people import LEFT_OUT, everybody, focus
from polyact.data.footage import Footage, Take
from polyact.errors import PolyactError
from polyact.inference.detection.class_timing import Timing
from polyact.inference.model_file import Trained
from polyact.inference.scoring import probabilities, score
from polyact.processes import cores

READS_PER_CORE = 8
LONGER_THAN_ANY, LONGER_THAN_ITS_CLASS = 2.0, 3.0  # times the last decile of the training clips' lengths


@dataclass(frozen=True)
class Prediction:
    input: str
    scores: dict[str, float]
    """The probability of each class, in the model's order."""
    warnings: tuple[str, ...] = ()
    """Why the answer may be wrong, and what was corrected or left out."""
    person: int | None = None
    name: str | None = None
    """Where each person has an answer: the track's id, and what the file calls it."""

    @property
    def label(self) -> str:
        return max(self.scores, key=self.scores.__getitem__)

    @property
    def score(self) -> float:
        return self.scores[self.label]

    def to_dict(self) -> dict[str, Any]:
        fields = {"input": self.input, "label": self.label, "scores": self.scores, "warnings": list(self.warnings)}
        return fields if self.person is None else fields | {"person": self.person, "name": self.name}

    def __str__(self) -> str:
        who = "" if self.person is None else f", {self.name or f'person {self.person}'}"
        return f"{self.input}{who}: {self.label} ({self.score:.1%})"


class IncompleteError(PolyactError):
    """Some inputs of a list could not be used. `predictions` are the others', and `failures` say why, by position."""

    def __init__(self, predictions: list[Prediction], failures: dict[int, str]) -> None:
        super().__init__("\n".join(failures.values()))
        self.predictions, self.failures = predictions, failures


class Request(NamedTuple):
    name: str
    read: Callable[[], Take]


class _Asked(NamedTuple):
    input: str
    warnings: tuple[str, ...]
    seconds: float
    person: int | None = None
    name: str | None = None


def predict(trained: Trained, requests: Sequence[Request], *, per_person: bool = False) -> list[Prediction]:
    """Takes are read a batch at a time. One that fails costs no other its answer."""
    asked: list[_Asked] = []
    failures: dict[int, str] = {}

    def attempt(place: int) -> list[tuple[_Asked, Take]]:
        try:
            return _units(trained, requests[place], per_person)
        except PolyactError as error:
            if len(requests) == 1:
                raise
            name = requests[place].name
            failures[place] = str(error) if name in str(error) else f"{name}: {error}"
            return []

    def takes() -> Iterator[Take]:
        attempts, at_once = [partial(attempt, place) for place in range(len(requests))], READS_PER_CORE * cores()
        for first in range(0, len(attempts), at_once):
            for units in trained.model.reading.together(attempts[first : first + at_once]):
                asked.extend(about for about, _ in units)
                yield from (take for _, take in units)

    card, remaining = trained.card, takes()
    predictions = []
    if (first := next(remaining, None)) is not None:
        logits = score(trained.model, chain([first], remaining)).logits[:, : card.rivals]
        for about, row in zip(asked, probabilities(logits, card.temperature)[:, : len(card.classes)], strict=True):
            warnings = (*about.warnings, *_too_long(card.timing, about.seconds, int(row.argmax())))
            scores = dict(zip(card.classes, row.tolist(), strict=True))
            predictions.append(Prediction(about.input, scores, warnings, about.person, about.name))
    if failures:
        raise IncompleteError(predictions, dict(sorted(failures.items())))
    return predictions


def _units(trained: Trained, request: Request, per_person: bool) -> list[tuple[_Asked, Take]]:
    """What is scored for one request: its take, or each person in it."""
    take = request.read()
    for footage in take:
        trained.model.check(footage)
    problems = [problem for footage in take for problem in footage.warnings]
    warnings = tuple(dict.fromkeys(each.message for each in problems if not (per_person and each.code == LEFT_OUT)))
    if not per_person:
        return [(_Asked(request.name, warnings, min(map(_seconds, take))), take)]
    if len(take) > 1 or not trained.model.reading.tracks_people:
        raise PolyactError("An answer for each person needs skeletons from one camera. Leave --per-person out.")
    (footage,) = take
    partners = getattr(trained.model.reading, "partners", False)
    alone = {person: focus(footage, person, partners=partners) for person in everybody(footage)}
    return [
        (_Asked(request.name, warnings, _seconds(footage), person, footage.names.get(person)), [own])
        for person, own in alone.items()
    ]


def _seconds(footage: Footage) -> float:
    return float(np.ptp(footage.times))


def _too_long(timing: Timing, seconds: float, label: int) -> list[str]:
    usual = [each.lengths[2] for each in timing.classes]
    if seconds > LONGER_THAN_ANY * max(usual) > 0:
        others = f"those in training seldom over {max(usual):.1f} s"
    elif label < len(usual) and seconds > LONGER_THAN_ITS_CLASS * usual[label] > 0:
        others = f"those of this class in training seldom over {usual[label]:.1f} s"
    else:
        return []
    return [
        f"The clip lasts {seconds:.1f} s, and {others}, so the answer is not to be trusted. Check its frame rate, "
        "and trim it to one action or use `polyact detect`."
    ]
