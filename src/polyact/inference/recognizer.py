"""A trained model, ready to use."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from polyact.data.estimation.datasets import actors_of
from polyact.data.estimation.estimates import prepare
from polyact.data.estimation.reading import are_pictures
from polyact.data.footage import Footage, Take
from polyact.data.listing.recordings import kind_of
from polyact.data.readings.base import Reading
from polyact.data.readings.poses import PoseReading
from polyact.data.records import Kind, Source
from polyact.errors import PolyactError
from polyact.families import FAMILIES
from polyact.inference.detection.detect import detect
from polyact.inference.detection.recordings import PerCamera, detect_given
from polyact.inference.detection.stream import Stream
from polyact.inference.detection.timeline import Timeline
from polyact.inference.detection.timelines import Timelines
from polyact.inference.detection.view import View
from polyact.inference.evaluation.clip_metrics import Evaluation
from polyact.inference.evaluation.event_metrics import EventEvaluation
from polyact.inference.evaluation.test_set import TestSet, open_test_set, score_clips
from polyact.inference.evaluation.timeline_scores import score_timelines, scored_as_timelines
from polyact.inference.export import Export, export
from polyact.inference.given import as_clip, as_clips
from polyact.inference.model_file import Trained
from polyact.inference.prediction import Prediction, Request, predict
from polyact.inference.scoring import score
from polyact.paths import PathLike, output_path

type Input = PathLike | np.ndarray
"""A file, or keypoints (T, J, C) or (T, M, J, C), or RGB pictures (T, H, W, 3)."""
type Given = Input | Mapping[str, Input]
"""A clip, or a take's clips by camera."""
Views = Sequence[tuple[str | None, Input]]


class TestChoices(TypedDict, total=False):
    protocol: str | None
    skip_unreadable: bool
    include_seen: bool
    labels: PathLike | None
    fps: float | None


class Recognizer:
    def __init__(self, trained: Trained, file: Path | None = None) -> None:
        self.trained, self.model, self.card = trained, trained.model, trained.card
        self.family = FAMILIES[self.card.family]
        self.files = () if file is None else (file.absolute(),)
        """What it was loaded from, which no output may replace."""

    @property
    def classes(self) -> tuple[str, ...]:
        return self.card.classes

    @overload
    def predict(self, clips: Given, *, fps: float | None = None, per_person: Literal[False] = False) -> Prediction: ...
    @overload
    def predict(
        self, clips: Given | Sequence[Given], *, fps: float | None = None, per_person: bool = False
    ) -> list[Prediction]: ...
    def predict(
        self, clips: Given | Sequence[Given], *, fps: float | None = None, per_person: bool = False
    ) -> Prediction | list[Prediction]:
        """Classify a clip, or each clip of a list. A dict from camera name to clip is one take.

        `fps` serves arrays and files that state no rate; without it they are taken to have the training data's.
        `per_person` always gives a list, with an answer for each person in each clip.
        If some clips of a list cannot be used, the IncompleteError names them and holds the others' predictions.
        """
        several = isinstance(clips, Sequence) and not isinstance(clips, str)
        given: Sequence[Any] = clips if several else [clips]  # type: ignore[assignment]
        predictions = self._predict([_views(clip) for clip in given], fps, per_person)
        return predictions if several or per_person else predictions[0]

    def predict_views(self, views: Sequence[Input] | Mapping[str, Input], *, fps: float | None = None) -> Prediction:
        """Classify one take from the clips of its cameras, in any order."""
        take = _views(views) if isinstance(views, Mapping) else [(None, view) for view in views]
        return self._predict([take], fps, False)[0]

    def embed(self, clips: Given | Sequence[Given], *, fps: float | None = None) -> np.ndarray:
        """The features (clips, D) that the classifier reads, of a clip, a list of clips or a stacked batch."""
        requests = self._requests([_views(clip) for clip in as_clips(clips, self.card.kind == "skeleton")], fps)
        if not requests:
            raise PolyactError("Give at least one clip.")
        return score(self.model, (request.read() for request in requests)).features

    def detect(
        self,
        recording: Input | Sequence[Input] | Mapping[str, Input],
        *,
        views: bool = False,
        offsets: PerCamera = None,
        fps: PerCamera = None,
        per_person: bool = False,
        threshold: float | None = None,
    ) -> Timeline | Timelines:
        """Find the actions in a long recording. A list or a folder gives `Timelines`, with one for each recording.

        A dict by camera name holds the cameras of one recording, and so does a list with `views` or `offsets`.
        `offsets` are the times at which the cameras began, and `fps` serves arrays and pose files that state no rate.
        Each is one number or one for each file. A higher `threshold` gives fewer and surer events.
        """
        return detect_given(
            recording,
            kinds=self._kinds,
            views=views,
            offsets=offsets,
            fps=fps,
            source=self._source,
            prepare=self._prepare,
            detect=partial(self._detect, per_person=per_person, threshold=threshold),
            protected=self.files,
        )

    def stream(
        self,
        *,
        cameras: int | Sequence[str] = 1,
        fps: float | None = None,
        per_person: bool = False,
        threshold: float | None = None,
        patience: float = 2.0,
        every: float = 1.0,
    ) -> Stream:
        """Start a live timeline: `push` timed frames, get finished events, and `close` it for the last ones.

        A camera that lags more than `patience` seconds behind another is done without until it catches up.
        The model runs once in `every` seconds: less gives the same events sooner, in smaller and slower batches.
        """
        return Stream(
            self.trained,
            cameras=cameras,
            fps=fps,
            per_person=per_person,
            threshold=threshold,
            patience=patience,
            every=every,
        )

    def test_set(self, data: PathLike, **choices: Unpack[TestChoices]) -> TestSet:
        """The test split of `data`, by default under the protocol that the model was trained under."""
        return open_test_set(self.trained, data, **choices)

    def evaluate(self, data: PathLike | TestSet, **choices: Unpack[TestChoices]) -> Evaluation:
        """Score `test_set(data, **choices)`: its clips, and for intervals also the frames and events."""
        return self.score(data if isinstance(data, TestSet) else self.test_set(data, **choices))

    def evaluate_events(self, data: PathLike | TestSet, **choices: Unpack[TestChoices]) -> EventEvaluation:
        """Score `detect` on the recordings that hold the intervals of `test_set(data, **choices)`."""
        events = self.score(
            data if isinstance(data, TestSet) else self.test_set(data, **choices), timelines=True
        ).events
        assert events is not None
        return events

    def score(self, tests: TestSet, *, timelines: bool = False) -> Evaluation:
        """Intervals are also scored as timelines; those of a benchmark, whose protocol is about clips, on request."""
        evaluation, listed = self._score_clips(tests), tests.listed
        if not scored_as_timelines(listed, evaluation.clips, asked=timelines):
            return evaluation
        frames, events = score_timelines(self._detect, listed, evaluation.clips, self.model.reading.tracks_people)
        return replace(evaluation, frames=frames, events=events)

    def export(self, path: PathLike) -> Export:
        """Write an ONNX file with the preprocessing and class names inside, once its scores match the model's."""
        return export(self.trained, output_path(path, self.files))

    def read(
        self, clip: Input, camera: str | None = None, *, fps: float | None = None, individual: str | None = None
    ) -> Footage:
        """A file or array as the model sees it, with warnings if it is unlike the training data."""
        source, reading = self._source(clip), self.model.reading
        footage = _read(reading, source, fps, individual)
        corrected, problems = reading.review([footage])
        if corrected is not reading:
            footage = _read(corrected, source, fps, individual)
        return replace(footage, camera=camera, warnings=tuple(problems))

    def _predict(self, takes: Sequence[Views], fps: float | None, per_person: bool) -> list[Prediction]:
        return predict(self.trained, self._requests(takes, fps), per_person=per_person)

    def _detect(self, views: Sequence[View], **choices: Any) -> Timeline:
        return detect(self.trained, views, **choices)

    def _score_clips(self, tests: TestSet) -> Evaluation:
        return score_clips(self.trained, tests)

    @property
    def _kinds(self) -> tuple[Kind, ...]:
        """The files that it takes. Of a folder with both, it takes the first kind."""
        return ("video", "skeleton") if self.card.estimator else (self.card.kind,)

    def _source(self, clip: Input) -> Source | np.ndarray:
        if not isinstance(clip, str | os.PathLike):
            return as_clip(clip, self.card.kind == "skeleton" and not (self.card.estimator and are_pictures(clip)))
        if (kind := kind_of(Path(clip))) not in (None, *self._kinds):
            remedy = "Train one with --poses, or use" if kind == "video" else "Use"
            raise PolyactError(
                f"{clip} holds {kind} data, but this is a {self.card.kind} model. {remedy} a {kind} model."
            )
        return Source(Path(clip))

    def _prepare(self, sources: Iterable[Source]) -> None:
        if self.card.estimator:
            prepare(sources)

    def _requests(self, takes: Sequence[Views], fps: float | None) -> list[Request]:
        if not all(takes):
            raise PolyactError("A take needs the clip of at least one camera.")
        self._prepare(source for take in takes for source in _files(take))
        return [
            Request(", ".join(_name(clip) for _, clip in take), partial(self._read_take, take, fps)) for take in takes
        ]

    def _read_take(self, take: Views, fps: float | None) -> Take:
        files = _files(take)
        actors = actors_of(files) if self.card.estimator and len(files) == len(take) else [None] * len(take)
        return [
            self.read(clip, camera, fps=fps, individual=who) for (camera, clip), who in zip(take, actors, strict=True)
        ]


def _files(take: Views) -> list[Source]:
    return [Source(Path(clip)) for _, clip in take if isinstance(clip, str | os.PathLike)]


def _views(clip: Given) -> Views:
    return list(clip.items()) if isinstance(clip, Mapping) else [(None, clip)]


def _read(reading: Reading, source: Source | np.ndarray, fps: float | None, individual: str | None) -> Footage:
    if not isinstance(source, Source):
        return reading.from_array(source, fps=fps)
    return (
        reading.read(source, fps=fps, individual=individual)
        if isinstance(reading, PoseReading)
        else reading.read(source, fps=fps)
    )


def _name(clip: Input) -> str:
    return os.fspath(clip) if isinstance(clip, str | os.PathLike) else f"array{tuple(getattr(clip, 'shape', ()))}"
