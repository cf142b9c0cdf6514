"""`polyact.explain`: a page and pictures that show why a model gave its answer."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, cast

from polyact import atomic, terminal
from polyact.data.footage import Footage
from polyact.data.names import folded, some
from polyact.data.readings.base import Reading
from polyact.data.records import Source
from polyact.drawing.panels import Panel, Shown
from polyact.errors import PolyactError
from polyact.inference.loading import load
from polyact.inference.prediction import Prediction
from polyact.inference.recognizer import Input, Recognizer
from polyact.paths import PathLike
from polyact.reports.markup import write_page

CLASSES_SHOWN = 5
LONGEST_STEM = 40  # characters, of up to four bytes each, in names that may have 255 bytes


@dataclass(frozen=True)
class Explanation:
    prediction: Prediction
    label: str
    """The class whose evidence is shown."""
    page: Path
    pictures: list[Path]

    def to_dict(self) -> dict[str, Any]:
        files = {"page": str(self.page), "pictures": list(map(str, self.pictures))}
        return self.prediction.to_dict() | {"explained": self.label} | files

    def __str__(self) -> str:
        return f"{self.prediction} -> {self.page}"


class _View(NamedTuple):
    camera: str | None
    clip: Input
    fps: float | None

    @property
    def path(self) -> Path | None:
        return Path(self.clip) if isinstance(self.clip, str | os.PathLike) else None

    @property
    def name(self) -> str:
        name = self.path.absolute().name if self.path else "array"
        return name if self.camera is None else f"{name} (camera {self.camera})"

    def read(self, reading: Reading) -> Footage:
        return (
            reading.read(Source(self.path), fps=self.fps) if self.path else reading.from_array(self.clip, fps=self.fps)
        )


def explain(
    model: PathLike | Recognizer,
    clips: Input | Mapping[str, Input] | Sequence[Input | Mapping[str, Input]],
    out: PathLike,
    *,
    views: bool = False,
    label: str | None = None,
    fps: float | None = None,
    device: str | None = None,
) -> list[Explanation]:
    """Write a page and PNG pictures to `out` for each clip, and return one `Explanation` for each.

    A dict from camera name to clip is one take, and so is a whole list with `views`. `label` is the class to
    explain; by default the predicted one. `fps` is as for `predict`.
    """
    folder = Path(out)
    if folder.exists() and not folder.is_dir():
        raise PolyactError(f"{folder} is a file. Give --out a folder.")
    recognizer = model if isinstance(model, Recognizer) else load(model, device=device)
    label = None if label is None else _known_class(label, recognizer.classes)
    items = list(clips) if isinstance(clips, Sequence) and not isinstance(clips, str) else [clips]
    takes = [
        [_View(camera, clip, fps) for camera, clip in (item.items() if isinstance(item, Mapping) else [(None, item)])]
        for item in items
    ]
    # Every clip is read and scored first, so that a bad one is named before anything is written.
    if views and len(takes) > 1:
        if any(isinstance(item, Mapping) for item in items):
            raise PolyactError("A dict of cameras is one take already. Leave out views=True.")
        takes = [[view for (view,) in takes]]
        predictions = [recognizer.predict_views([view.clip for view in takes[0]], fps=fps)]
    else:
        predictions = cast(list[Prediction], recognizer.predict(items, fps=fps))

    inputs = {_identity(view.path) for take in takes for view in take if view.path}
    explanations = []
    with terminal.progress("Explaining", len(takes)) as advance:
        for take, prediction, stem in zip(takes, predictions, _stems(takes), strict=True):
            explanations.append(_write(recognizer, take, prediction, label or prediction.label, folder / stem, inputs))
            advance()
    return explanations


def _write(
    recognizer: Recognizer, take: list[_View], prediction: Prediction, label: str, stem: Path, inputs: set[object]
) -> Explanation:
    panels = _panels(recognizer, take, label, f"{label} ({prediction.scores[label]:.0%})")
    page = stem.with_name(f"{stem.name}-explained.html")
    pictures = {
        stem.with_name(f"{stem.name}-{f'view{place}-' * (len(take) > 1)}{panel.name}.png"): panel.png
        for place, group in enumerate(panels, 1)
        for panel in group
    }
    if clash := next((path for path in (page, *pictures) if path.exists() and _identity(path) in inputs), None):
        raise PolyactError(f"{clash} is one of the inputs, and would be overwritten. Choose another --out.")
    for path, content in pictures.items():
        with atomic.replacing(path) as scratch:
            scratch.write_bytes(content)
    write_page(
        page,
        "explanation.html",
        network=recognizer.family.title,
        prediction=prediction,
        label=label,
        ranked=sorted(prediction.scores.items(), key=lambda pair: -pair[1])[:CLASSES_SHOWN],
        views=[(view.name, group) for view, group in zip(take, panels, strict=True)],
    )
    return Explanation(prediction, label, page, list(pictures))


def _panels(recognizer: Recognizer, take: list[_View], label: str, verdict: str) -> list[list[Panel]]:
    """For each view."""
    shown = [
        Shown(recognizer.read(view.clip, view.camera, fps=view.fps), view.read, f"{verdict} in {view.name}")
        for view in take
    ]
    return recognizer.family.panels(recognizer.model, shown, recognizer.classes.index(label))


def _known_class(label: str, classes: Sequence[str]) -> str:
    alike = [label] if label in classes else [name for name in classes if folded(name) == folded(label)]
    if len(alike) != 1:
        raise PolyactError(f"The model has no class '{label}'. Give --label one of: {some(classes, 40)}.")
    return alike[0]


def _stems(takes: Sequence[Sequence[_View]]) -> list[str]:
    """A file name for each take, different even where the file system ignores case."""
    stems: dict[str, str] = {}
    for first, *_ in takes:
        stem = re.sub(r"[^\w-]+", "_", first.path.absolute().stem if first.path else "clip")[:LONGEST_STEM]
        choices = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        stem = next(choice for choice in choices if choice.casefold() not in stems)
        stems[stem.casefold()] = stem
    return list(stems.values())


def _identity(path: Path) -> object:
    status = path.stat()
    return status.st_dev, status.st_ino
