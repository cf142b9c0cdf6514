"""What a dataset lists, before any of its files is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from polyact.data.layouts import Layout

Kind = Literal["skeleton", "video"]
Split = Literal["train", "val", "test"]
Benchmark = Literal["ntu60", "ntu120", "pku1", "pku2", "nucla"]

SPLITS: tuple[Split, ...] = ("train", "val", "test")


@dataclass(frozen=True, slots=True)
class Source:
    """One recording: a file, a folder of per-frame files, or the named `member` of a zip or pickle at `path`."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return str(self.path) if self.member is None else f"{self.path}:{self.member}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Clip:
    """One action seen by one camera.

    `start` and `end` are seconds on the clock that the cameras of a take share, and select start <= t < end.
    `offset` is the time on that clock at which this camera's recording begins.
    """

    source: Source
    label: str
    take: str
    subject: str | None = None
    camera: str | None = None
    setup: str | None = None
    individual: str | None = None  # whose action it is, by the name or id of a track in the recording
    split: Split | None = None
    start: float | None = None
    end: float | None = None
    offset: float = 0.0
    fps: float | None = None  # for pose files that state no rate of their own
    listed: tuple[tuple[str, Split], ...] = ()  # its side under each protocol that the dataset's own files lay down
    original: str | None = None  # shared by clips that hold the same footage, such as a clip and its trimmed copy

    @property
    def is_interval(self) -> bool:
        return self.start is not None or self.end is not None

    @property
    def name(self) -> str:
        if not self.is_interval:
            return str(self.source)
        return f"{self.source} [{self.start or 0:g} s, {'end' if self.end is None else f'{self.end:g} s'})"


@dataclass(frozen=True, slots=True)
class Problem:
    """Something wrong with the data. `unreadable` ones can be skipped on request; a `warning` stops nothing."""

    severity: Literal["error", "unreadable", "warning"]
    code: str
    """The kind of problem, such as "spelling" or "leak". Programs read this; the message is for people."""
    message: str
    cases: tuple[str, ...] = ()
    """Where one cause has many effects, what was found of each."""


@dataclass(frozen=True, slots=True)
class Skipped:
    """A clip or file that is left out."""

    name: str
    code: str
    """Why, such as "unreadable", "empty" or "other-kind". Programs read this; the detail is for people."""
    detail: str
    clip: Clip | None = None

    @classmethod
    def of(cls, clip: Clip, code: str, detail: str) -> Skipped:
        return cls(clip.name, code, detail, clip)

    def __str__(self) -> str:
        return f"{self.name}: {self.detail}"


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Labelled clips of one kind. Once a protocol is applied, `protocol` names it and every clip has a split."""

    path: Path
    kind: Kind
    clips: tuple[Clip, ...]
    classes: tuple[str, ...]
    layout: Layout | None = None
    benchmark: Benchmark | None = None
    protocol: str | None = None
    problems: tuple[Problem, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    annotated: tuple[Clip, ...] = ()
    """The periods that are stated to be fully annotated, as clips with an empty label. One may hold no action."""
