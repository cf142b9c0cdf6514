"""Finding the events in recordings, by feeding them to a stream."""

import heapq
import math
import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np

from polyact import terminal
from polyact.data.cleaning.people import LEFT_OUT
from polyact.data.footage import Footage
from polyact.data.limits import FRAMES
from polyact.data.readings.base import Reading
from polyact.data.records import Problem, Source
from polyact.data.sources import naming
from polyact.errors import PolyactError
from polyact.inference.detection.ethogram import FrameScores
from polyact.inference.detection.events import Event
from polyact.inference.detection.stream import Stream
from polyact.inference.detection.timeline import Timeline
from polyact.inference.detection.view import View
from polyact.inference.model_file import Trained

SPARSEST = 5.0  # seconds between frames


def detect(
    trained: Trained,
    views: Sequence[View],
    *,
    per_person: bool = False,
    threshold: float | None = None,
    quiet: bool = False,
) -> Timeline:
    """The timeline of one scene, from the recordings of its cameras."""
    for view in views:
        if not math.isfinite(view.offset):
            raise PolyactError(f"{view.name} has the offset {view.offset}. Give a number of seconds.")
    names = [view.camera for view in views if view.camera is not None]
    named = len(set(names)) == len(views)
    keys: Sequence[int | str] = names if named else range(len(views))
    stream = Stream(
        trained,
        cameras=names if named else len(views),
        fps=None if trained.card.timing.timed else _rate(views[0], trained.model.reading),
        per_person=per_person,
        threshold=threshold,
        patience=math.inf,
        every=None,
    )
    stream.scanner.log = []
    events: list[Event] = []
    passes, reported = [_Pass(view, trained.model.reading, stream) for view in views], time.monotonic()
    with ThreadPoolExecutor(min(len(views), os.process_cpu_count() or 1)) as pool:
        sources = [_ahead(each.pieces(), pool) for each in passes]
        # The camera that is furthest behind goes next, so none holds more than a piece beyond its windows.
        behind = [(-math.inf, place) for place in range(len(views))]
        while behind:
            _, place = heapq.heappop(behind)
            if (piece := next(sources[place], None)) is None:
                events += stream.close(keys[place])
                continue
            events += stream.feed(piece, keys[place], views[place].name)
            heapq.heappush(behind, (piece.times[-1], place))
            if time.monotonic() - reported > terminal.LOG_SECONDS:
                reported = time.monotonic()
                terminal.say(f"Scanned {terminal.duration(piece.times[-1] - stream.start)}: {len(events)} events.")
    warnings = [
        f"{each.view.name}: {problem.message}"
        for each in passes
        for problem in each.problems
        if not (stream.per_person and problem.code == LEFT_OUT)
    ]
    for warning in () if quiet else warnings:
        terminal.say(f"Warning: {warning}")
    return Timeline(
        tuple(sorted(events, key=lambda event: (event.start, event.end, event.person or 0))),
        stream.start,
        stream.end,
        stream.per_person,
        inputs=tuple(view.source.path.absolute() for view in views if isinstance(view.source, Source)),
        name=views[0].name,
        classes=trained.card.classes,
        names=stream.names,
        scores=FrameScores.of(stream.scanner.hop, stream.scanner.log, passes[0].frames),
        views=tuple(views),
        reading=passes[0].reading,
        warnings=tuple(warnings),
    )


class _Pass:
    """One camera's recording on its way into a stream."""

    def __init__(self, view: View, reading: Reading, stream: Stream) -> None:
        self.view, self.reading, self.problems = view, reading, list[Problem]()
        self._rate, self._longest = stream.picture_rate, stream.longest_window

    def pieces(self) -> Iterator[Footage]:
        pieces = _timed(self.view, self.reading, self._rate)
        first = next(pieces)
        if len(first.times) > 1 and (step := np.median(np.diff(first.times))) > min(self._longest / 2, SPARSEST):
            raise PolyactError(
                f"{self.view.name} has a frame every {step:g} s, which is too few for the model's actions. "
                "Check that its times are in seconds, and its frame rate."
            )
        with naming(self.view.name):
            corrected, self.problems = self.reading.review([first])
        if corrected is not self.reading:
            self.reading, pieces = corrected, _timed(self.view, corrected, self._rate)
            first = next(pieces)
        yield from chain([first], pieces)

    def frames(self) -> tuple[np.ndarray, np.ndarray]:
        """The number and the time of every frame. A pose file may begin after its video does."""
        times = self.reading.frame_times(self.view.source, self.view.fps)
        step = np.median(np.diff(times)) if len(times) > 1 else 0
        numbers = np.round(times / step) if step > 0 else times[:0]
        # Where frames come unevenly, or the clock is the calendar's, they can only be counted.
        counted = not len(numbers) or (np.diff(numbers) < 1).any() or np.abs(numbers * step - times).max() > step / 4
        numbers = np.arange(len(times)) if counted or numbers[-1] > FRAMES.most else numbers.astype(int)
        return numbers, times + self.view.offset


def _rate(view: View, reading: Reading) -> float:
    times = next(_timed(view, reading, None)).times
    return (len(times) - 1) / float(np.ptp(times)) if np.ptp(times) else 1.0


def _timed(view: View, reading: Reading, rate: float | None) -> Iterator[Footage]:
    for piece in reading.stream(view.source, offset=view.offset, fps=view.fps, rate=rate):
        if not piece.timed:
            raise PolyactError(
                f"{view.name} states no frame rate, so its events would have no times. Give --fps (fps= in Python)."
            )
        yield piece


def _ahead(pieces: Iterator[Footage], pool: ThreadPoolExecutor) -> Iterator[Footage]:
    """Read each piece while the one before it is scored."""
    coming = pool.submit(next, pieces, None)
    while (piece := coming.result()) is not None:
        coming = pool.submit(next, pieces, None)
        yield piece
