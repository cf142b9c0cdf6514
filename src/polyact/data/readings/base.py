"""What every way of reading provides, so that nothing above the data layer asks what a file holds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from polyact.data.cache.build import Job
from polyact.data.cache.disk import Contents, Entry, Writer
from polyact.data.footage import Footage, checked_rate
from polyact.data.layouts import Layout
from polyact.data.readings.history import History
from polyact.data.records import Clip, Dataset, Kind, Problem, Source
from polyact.data.sources import Failure, naming
from polyact.errors import PolyactError

ARRAY = "The array"  # its name in messages


class Settled(NamedTuple):
    """What a dataset's clips have in common, and those that do not share it, by position."""

    layout: Layout | None
    misfits: dict[int, Failure]
    problems: list[Problem]
    reading: Reading | None = None
    """One that corrects these clips, if they need it."""


class Intake(Protocol):
    """Turns one live camera's frames into footage. It remembers what it needs of the frames before."""

    @property
    def held_from(self) -> float:
        """The time of the oldest frame that is held back, or infinity."""

    def push(self, frames: Any, confidence: Any, times: np.ndarray) -> Footage | None:
        """None where nothing of these frames is kept."""

    def feed(self, footage: Footage) -> Footage | None:
        """Take in a piece from `Reading.stream`."""

    def flush(self) -> Footage | None:
        """The frames that were held back, once no more will come."""


class Reading(ABC):
    """A way to turn recordings into a model's footage. Subclasses are frozen dataclasses."""

    kind: ClassVar[Kind]
    """The kind of file that it reads."""
    tracks_people: ClassVar[bool]
    """Whether its footage tells people apart."""
    keeps_every_frame: ClassVar[bool]
    """Whether the cache holds whole recordings, from which clips are cut, or a sample of each clip."""
    layout: Layout | None = None

    @abstractmethod
    def read(
        self,
        source: Source,
        *,
        start: float | None = None,
        end: float | None = None,
        offset: float = 0.0,
        fps: float | None = None,
    ) -> Footage:
        """The frames with start <= time < end, on a clock where the recording begins at `offset`. No cache is used.

        `fps` serves files that state no rate of their own.
        """

    @abstractmethod
    def from_array(self, frames: Any, *, fps: float | None = None) -> Footage:
        """A clip in memory, as if it had come from a file."""

    @abstractmethod
    def stream(
        self, source: Source | np.ndarray, *, offset: float = 0.0, fps: float | None = None, rate: float | None = None
    ) -> Iterator[Footage]:
        """A long recording in consecutive pieces, which may hold nobody. Pictures are thinned to about `rate`."""

    @abstractmethod
    def intake(self, rate: float, per_person: bool) -> Intake: ...

    @abstractmethod
    def history(self, per_person: bool) -> History: ...

    @abstractmethod
    def window_rate(self, shortest: float, longest: float) -> float:
        """The frames a second that windows of these lengths, in seconds, can use."""

    @abstractmethod
    def motion(self, frames: np.ndarray) -> np.ndarray:
        """How much moves in the whole clip, and in its calmer half."""

    @property
    @abstractmethod
    def cache_name(self) -> str:
        """Differs between readings that cache different content for one file."""

    @abstractmethod
    def fill(self, jobs: Sequence[Job], writer: Writer) -> dict[bytes, Failure]:
        """Add each job to the cache, and return why the others failed."""

    @abstractmethod
    def span(self, clip: Clip, entry: Entry, contents: Contents) -> slice:
        """The frames of its recording that a cached clip covers. Raises PolyactError if the clip cannot be used."""

    @abstractmethod
    def footage(self, clip: Clip, entry: Entry, contents: Contents, span: slice) -> Footage:
        """Read-only views into the cache, with times on the take's clock."""

    @abstractmethod
    def ends(self, clips: Sequence[Clip]) -> list[float | None]:
        """When each whole recording ends on its take's clock; None if it is unreadable, which is reported later."""

    def frame_times(self, source: Source | np.ndarray, fps: float | None) -> np.ndarray:
        """When each frame of a long recording is shown, including those that a stream thins out."""
        if isinstance(source, np.ndarray):
            return array_times(source, fps)
        return np.concatenate([piece.times for piece in self.stream(source, fps=fps)])

    def for_dataset(self, dataset: Dataset) -> Reading:
        """This reading, with what it leaves open taken from the dataset's listing."""
        return self

    def together[Result](self, reads: Sequence[Callable[[], Result]]) -> Iterable[Result]:
        """What each of these returns, in order. They run side by side where that is faster."""
        return (read() for read in reads)

    def review(self, clips: Sequence[Footage]) -> tuple[Reading, list[Problem]]:
        """A reading that corrects what certainly differs from the training data in these clips, and warnings."""
        return self, []

    def settle(self, dataset: Dataset, clips: Iterable[Footage]) -> Settled:
        return Settled(None, {}, [])


def array_times(frames: np.ndarray, fps: float | None) -> np.ndarray:
    """The clock of a long recording in memory."""
    if not frames.ndim or not len(frames):
        raise PolyactError(f"{ARRAY} has the shape {frames.shape}. Give one with frames along its first axis.")
    if fps is None:
        raise PolyactError(f"{ARRAY} states no frame rate, so its events would have no times. Give fps=.")
    with naming(ARRAY):
        return np.arange(len(frames)) / checked_rate(fps)
