"""A timeline as behavioural scientists tabulate it: a label for each frame, and statistics of each class's bouts."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from polyact.data.csv_output import write_csv
from polyact.data.footage import TIME_TOLERANCE, frame_span
from polyact.grouping import grouped
from polyact.inference.detection.events import Event

SUMMARY = ("label", "bouts", "total_seconds", "mean_seconds", "share", "latency_seconds")
TOGETHER = " + "  # between the classes of one frame


@dataclass(frozen=True)
class FrameScores:
    hop: float
    """Cell i lasts from i * hop to (i + 1) * hop."""
    cells: Mapping[int | None, tuple[np.ndarray, np.ndarray]]
    """For each person, or for None: the rising numbers of the cells that were scored, and their scores (cells, K)."""
    frames: Callable[[], tuple[np.ndarray, np.ndarray]]
    """Gives the number and the time of each of the first camera's frames."""

    @classmethod
    def of(
        cls,
        hop: float,
        log: Iterable[tuple[int | None, int, np.ndarray]],
        frames: Callable[[], tuple[np.ndarray, np.ndarray]],
    ) -> FrameScores:
        cells = {}
        for person, parts in sorted(grouped(log, lambda part: part[0]).items()):
            numbers = np.concatenate([first + np.arange(len(scores)) for _, first, scores in parts])
            scores = np.concatenate([scores for _, _, scores in parts], dtype=np.float32)
            cells[person] = numbers[scores.any(1)], scores[scores.any(1)]
        return cls(hop, cells, frames)

    def at(self, person: int | None, times: np.ndarray, classes: int) -> np.ndarray:
        """The scores (T, K) at these times, and zeros where the person was not scored."""
        result = np.zeros((len(times), classes), np.float32)
        numbers, scores = self.cells.get(person, (np.empty(0), result[:0]))
        wanted = np.floor((times + TIME_TOLERANCE) / self.hop)
        known = np.isin(wanted, numbers)
        result[known] = scores[numbers.searchsorted(wanted[known])]
        return result


def frame_rows(
    events: Sequence[Event], scores: FrameScores, classes: Sequence[str], names: Mapping[int, str]
) -> Iterator[dict[str, Any]]:
    (numbers, times), by_person = scores.frames(), grouped(events, lambda event: event.person)
    keys = ["frame", "time", "label", *(f"score_{name}" for name in classes)]
    for person in scores.cells or [None]:
        labels = np.full(len(times), "", object)
        for event in sorted(by_person.get(person, ()), key=lambda event: classes.index(event.label)):
            span = frame_span(times, event.start, event.end)
            labels[span] = [f"{other}{TOGETHER}{event.label}" if other else event.label for other in labels[span]]
        values = scores.at(person, times, len(classes))
        rows = slice(None) if person is None else values.any(1) | (labels != "")
        whose = {} if person is None else {"person": person, "individual": names.get(person)}
        columns = [numbers[rows], times[rows].round(3), labels[rows], *values[rows].astype(float).round(4).T]
        yield from (
            dict(zip(keys, row, strict=True), **whose) for row in zip(*(c.tolist() for c in columns), strict=True)
        )


def summary_rows(
    events: Sequence[Event],
    classes: Sequence[str],
    people: Iterable[int | None],
    names: Mapping[int, str],
    start: float,
    end: float,
) -> Iterator[dict[str, Any]]:
    """A class with no bout has no mean and no latency."""
    found = grouped(events, lambda event: (event.person, event.label))
    for person in people:
        whose = {} if person is None else {"person": person, "individual": names.get(person)}
        for label in classes:
            bouts = found.get((person, label), [])
            total = sum(event.end - event.start for event in bouts)
            mean, latency = (round(total / len(bouts), 3), round(bouts[0].start - start, 3)) if bouts else (None, None)
            values = label, len(bouts), round(total, 3), mean, round(total / max(end - start, 1e-9), 4), latency
            yield whose | dict(zip(SUMMARY, values, strict=True))


def write_rows(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    write_csv(path, columns, ([row.get(column) for column in columns] for row in rows))
