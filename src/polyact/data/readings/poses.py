"""Reading pose files and arrays of keypoints."""

import hashlib
import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from polyact.data.cache.build import Job, fill_poses
from polyact.data.cache.disk import Contents, Entry, Item, Writer
from polyact.data.cache.store import open_store
from polyact.data.cleaning import triples
from polyact.data.cleaning.cleaner import REVISION, Cleaner
from polyact.data.cleaning.people import find_individual, focus, left_out, named_individual
from polyact.data.cleaning.profile import Axes, Profile, compare, compare_lengths, turned
from polyact.data.cleaning.quality import Tally
from polyact.data.cleaning.settings import CleaningSettings
from polyact.data.cleaning.settling import CLIPS, settle_layout
from polyact.data.footage import Footage, NobodyError, checked_rate
from polyact.data.layouts import Layout, match_layout
from polyact.data.poses.arrays import PIECE_VALUES, from_keypoints, pose_shape
from polyact.data.poses.formats import read_poses, stream_poses
from polyact.data.poses.recording import NOBODY, Recording, has_somebody
from polyact.data.readings.base import ARRAY, Reading, Settled, array_times
from polyact.data.readings.history import PoseHistory
from polyact.data.readings.motion import pose_motion
from polyact.data.readings.pose_intake import PoseIntake
from polyact.data.records import Clip, Dataset, Problem, Source
from polyact.data.sources import Failure, naming
from polyact.grouping import grouped

ONLY_GUESSES = (
    "nobody is in it, for its points are all markers of a missing joint or of low confidence; check the pose "
    "estimator's output, or train with --set cleaning.confidence=0.1"
)


class _Notes(NamedTuple):
    """What the cache keeps beside a recording's arrays."""

    names: dict[int, str]
    aliases: dict[int, int]
    tally: Tally | None
    video_rate: float | None


@dataclass(frozen=True, kw_only=True)
class PoseReading(Reading):
    """`layout` applies to files that name none, and must agree with those that do."""

    kind = "skeleton"
    tracks_people = True
    keeps_every_frame = True

    layout: Layout | None = None
    cleaning: CleaningSettings = field(default_factory=CleaningSettings)
    profile: Profile | None = None
    """Of a trained model's data, with which other poses are compared."""
    people: int | None = None
    """How many a trained model reads from a clip."""
    partners: bool = False
    """Whether the others stay, in later slots, when a clip is about one individual."""
    axes: Axes | None = None
    """A correction that `review` has found."""

    def read(
        self,
        source: Source,
        *,
        start: float | None = None,
        end: float | None = None,
        offset: float = 0.0,
        fps: float | None = None,
        individual: str | None = None,
    ) -> Footage:
        with naming(source):
            recording, tally = self._cleaned(self._flattened(read_poses(source)), fps)
            footage = self._footage(recording, recording.span(start, end, offset, fps), offset, fps)
            return self._focused(replace(footage, tracking=tally), recording, individual)

    def from_array(self, frames: Any, *, fps: float | None = None) -> Footage:
        """Keypoints (T, J, C) or (T, M, J, C)."""
        with naming(ARRAY):
            recording, tally = self._cleaned(self._flattened(from_keypoints(np.asarray(frames))), fps)
            return replace(self._footage(recording, recording.span(None, None, 0.0, fps), 0.0, fps), tracking=tally)

    def stream(
        self, source: Source | np.ndarray, *, offset: float = 0.0, fps: float | None = None, rate: float | None = None
    ) -> Iterator[Footage]:
        """Memory stays flat for arrays, .npz, .npy and PKU-MMD; the other formats are parsed whole."""
        if isinstance(source, Source):
            name, pieces = str(source), stream_poses(source)
        else:
            name, pieces = ARRAY, _array_pieces(source, array_times(source, fps))
        with naming(name):
            cleaner, pieces = self._cleaner(fps), map(self._flattened, pieces)
            for piece in cleaner.pieces(pieces) if cleaner else pieces:
                yield self._footage(piece, slice(None), offset, fps)

    def intake(self, rate: float, per_person: bool) -> PoseIntake:
        return PoseIntake(
            self._cleaner(None),
            self._flattened,
            lambda recording: self._footage(recording, slice(None), 0.0, None),
            lambda footage: self._compare([footage], correct=False)[1],
            per_person=per_person,
            linked=self.cleaning.link,
        )

    def history(self, per_person: bool) -> PoseHistory:
        return PoseHistory(per_person)

    def window_rate(self, shortest: float, longest: float) -> float:
        return math.inf

    def motion(self, frames: np.ndarray) -> np.ndarray:
        return pose_motion(frames)

    @property
    def cache_name(self) -> str:
        return f"poses-{hashlib.sha256(f'{REVISION}{self.cleaning.model_dump_json()}'.encode()).hexdigest()[:8]}"

    def fill(self, jobs: Sequence[Job], writer: Writer) -> dict[bytes, Failure]:
        failures: dict[bytes, Failure] = {}
        reading = replace(self, profile=None)  # every model with these settings shares the entries
        for fps, group in grouped(jobs, lambda job: job.clip.fps).items():
            failures |= fill_poses(group, partial(reading.item, fps=fps), writer)
        return failures

    def item(self, key: bytes, version: str, source: Source, fps: float | None = None) -> Item:
        """A whole recording, for the cache. Its digest is of the poses as they were read."""
        given = read_poses(source)
        digest = given.digest or hashlib.sha256(np.ascontiguousarray(given.frames).data).digest()[:16]
        recording, tally = self._cleaned(self._flattened(given), fps)
        notes = json.dumps(
            [list(recording.names.items()), list(recording.aliases.items()), tally, recording.video_rate]
        )
        details = recording.timed, recording.layout, recording.tracks, notes
        return Item(key, version, recording.frames, recording.clock, digest, slice(0, len(recording.clock)), *details)

    def span(self, clip: Clip, entry: Entry, contents: Contents) -> slice:
        """A whole clip is checked without touching its arrays."""
        match_layout(contents.layouts[entry.layout], entry.width, self.layout)
        if clip.fps is not None:
            checked_rate(clip.fps)
        span = slice(entry.first, entry.last)
        if clip.is_interval:
            span = _cached(entry, contents).span(clip.start, clip.end, clip.offset, clip.fps)
        if self._individual(clip, entry) is not None:
            self.footage(clip, entry, contents, span)
        return span

    def footage(self, clip: Clip, entry: Entry, contents: Contents, span: slice) -> Footage:
        recording = _cached(entry, contents)
        footage = self._footage(recording, span, clip.offset, clip.fps)
        footage = replace(footage, camera=clip.camera, tracking=_notes(entry.notes).tally)
        return self._focused(footage, recording, self._individual(clip, entry))

    def ends(self, clips: Sequence[Clip]) -> list[float | None]:
        store = open_store(clips, self)
        clocks = (None if i in store.failures else store.footage(i).times for i in range(len(clips)))
        return [None if t is None or len(t) < 2 else float(2 * t[-1] - t[-2]) for t in clocks]

    def for_dataset(self, dataset: Dataset) -> PoseReading:
        return replace(self, layout=self.layout or dataset.layout)

    def review(self, clips: Sequence[Footage]) -> tuple[PoseReading, list[Problem]]:
        reading, problems = self._compare(clips, correct=True)
        if self.people is not None:
            problems += left_out(clips, self.people, by_prominence=self.cleaning.link)
        return reading, problems

    def settle(self, dataset: Dataset, clips: Iterable[Footage]) -> Settled:
        clips, infer = list(clips), self.cleaning.infer and self.profile is None
        held_out = {place for place, clip in enumerate(dataset.clips) if clip.split in ("val", "test")}
        layout, misfits, problems = settle_layout(str(dataset.path), self.layout, clips, held_out, infer=infer)
        failures = {place: Failure("misfit", detail) for place, detail in misfits.items()}
        sample = [clip for place, clip in enumerate(clips) if place not in misfits][:: len(clips) // CLIPS + 1]
        reading, unlike = self.review(sample)
        problems += [*unlike, *(compare_lengths(self.profile, sample) if self.profile else ())]
        return Settled(layout, failures, problems, None if reading is self else reading)

    def _compare(self, clips: Sequence[Footage], *, correct: bool) -> tuple[PoseReading, list[Problem]]:
        if self.profile is None or self.layout is None or self.axes is not None:
            return self, []
        axes, problems = compare(self.profile, self.layout, clips, correct=correct)
        return self if axes is None else replace(self, axes=axes), problems

    def _flattened(self, recording: Recording) -> Recording:
        """With a third coordinate that is a confidence read as one. A trained model knows which it takes."""
        if not self.cleaning.infer or recording.confidence is not None or recording.tool == "kinect":
            return recording
        if self.profile is None:
            flat = triples.is_confidence(recording.frames)
        else:
            flat = self.profile.coordinates == 2 and triples.could_be_confidence(recording.frames)
        return triples.as_2d(recording) if flat else recording

    def _cleaner(self, fps: float | None) -> Cleaner | None:
        settings = self.cleaning
        return Cleaner(settings, fps) if settings.repair or settings.link or settings.confidence else None

    def _cleaned(self, recording: Recording, fps: float | None) -> tuple[Recording, Tally | None]:
        if not has_somebody(recording.frames):
            raise NobodyError(NOBODY)
        if (cleaner := self._cleaner(fps)) is None:
            return recording, None
        recording = cleaner.whole(recording)
        if not has_somebody(recording.frames):
            raise NobodyError(ONLY_GUESSES)
        return recording, cleaner.tally

    def _footage(self, recording: Recording, span: slice, offset: float, fps: float | None) -> Footage:
        assumed = self.profile.fps if self.profile and fps is None and not recording.timed else None
        footage = recording.footage(span, self.layout, offset, assumed or fps)
        if assumed:
            footage = replace(footage, timed=False)
        return footage if self.axes is None else replace(footage, frames=turned(footage.frames, self.axes))

    def _individual(self, clip: Clip, entry: Entry) -> str | None:
        return named_individual(clip, _notes(entry.notes).names) if self.cleaning.link else clip.individual

    def _focused(self, footage: Footage, recording: Recording, individual: str | None) -> Footage:
        if individual is None:
            return footage
        return focus(footage, find_individual(individual, recording), partners=self.partners)


@lru_cache(4096)
def _notes(text: str) -> _Notes:
    names, aliases, tally, video_rate = json.loads(text)
    return _Notes(dict(names), dict(aliases), tally and Tally(*tally), video_rate)


def _cached(entry: Entry, contents: Contents) -> Recording:
    frames, clock, tracks = contents.arrays(entry, np.float32)
    notes = _notes(entry.notes)
    return Recording(
        frames=frames,
        clock=clock,
        timed=bool(entry.timed),
        layout=contents.layouts[entry.layout],
        tracks=tracks,
        names=notes.names,
        aliases=notes.aliases,
        video_rate=notes.video_rate,
    )


def _array_pieces(keypoints: np.ndarray, times: np.ndarray) -> Iterator[Recording]:
    step = max(PIECE_VALUES // math.prod(pose_shape(keypoints.shape, keypoints.dtype)[1:]), 1)
    for first in range(0, len(times), step):
        yield replace(from_keypoints(keypoints[first : first + step]), clock=times[first : first + step], timed=True)
