"""The recent frames of one camera, from which windows are cut."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from polyact.data.cleaning.people import ids_of
from polyact.data.footage import Footage, frame_span, join_slots, pick_frames
from polyact.errors import PolyactError

type Cut = tuple[int | None, np.ndarray, Footage]
"""Whose frames they are (None for the whole scene), the times of all of them, and what a model is given."""


class History(Protocol):
    @property
    def times(self) -> np.ndarray: ...

    def add(self, footage: Footage) -> None: ...

    def forget(self, before: float) -> None: ...

    def cut(self, start: float, end: float) -> Iterator[Cut]: ...


class PoseHistory:
    """Holds only the frames with somebody in them, since the model skips the others."""

    def __init__(self, per_person: bool) -> None:
        self.per_person = per_person
        self._pieces: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    @property
    def times(self) -> np.ndarray:
        return self._joined()[0] if self._pieces else np.empty(0)

    def add(self, footage: Footage) -> None:
        tracks = ids_of(footage)
        if (occupied := (tracks >= 0).any(1)).any():
            self._pieces.append((footage.times[occupied], footage.frames[occupied], tracks[occupied]))

    def forget(self, before: float) -> None:
        if self._pieces:
            times, poses, tracks = self._joined()
            kept = frame_span(times, before, None)
            self._pieces = [(times[kept], poses[kept], tracks[kept])] if len(times[kept]) else []

    def cut(self, start: float, end: float) -> Iterator[Cut]:
        if not self._pieces:
            return
        span = frame_span(self.times, start, end)
        times, poses, tracks = (field[span] for field in self._joined())
        if not self.per_person:
            yield None, times, Footage(frames=poses[:, (tracks >= 0).any(0)], times=times)
            return
        for person in np.unique(tracks[tracks >= 0]).tolist():
            frames, slots = np.nonzero(tracks == person)
            yield person, times[frames], Footage(frames=poses[frames, slots, None], times=times[frames])

    def _joined(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if len(self._pieces) > 1:
            times, poses, tracks = zip(*self._pieces, strict=True)
            self._pieces = [(np.concatenate(times), join_slots(poses, np.nan), join_slots(tracks, -1))]
        return self._pieces[0]


class PictureHistory:
    """Of the `count` pictures that a clip of the same interval would be read as, a window gets those `used`."""

    def __init__(
        self, count: int, finish: Callable[[Footage], Footage], used: np.ndarray | slice = slice(None)
    ) -> None:
        self.count, self.finish, self.used, self.times = count, finish, used, np.empty(0)
        self._pictures: list[np.ndarray] = []

    def add(self, footage: Footage) -> None:
        if self._pictures and footage.frames.shape[1:] != self._pictures[0].shape:
            raise PolyactError("its pictures have changed their shape; keep one aspect ratio for each camera")
        self._pictures.extend(footage.frames)
        self.times = np.concatenate([self.times, footage.times])

    def forget(self, before: float) -> None:
        kept = frame_span(self.times, before, None)
        self._pictures, self.times = self._pictures[kept], self.times[kept]

    def cut(self, start: float, end: float) -> Iterator[Cut]:
        span = frame_span(self.times, start, end)
        if len(times := self.times[span]):
            picks = pick_frames(times, self.count)[self.used]
            pictures = np.stack([self._pictures[span.start + pick] for pick in picks])
            yield None, times, self.finish(Footage(frames=pictures, times=times[picks]))
