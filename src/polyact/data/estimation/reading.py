"""How a skeleton model comes to take video and pictures. Its files are read by `read_poses`, as any pose format is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from polyact.data.estimation.estimates import ESTIMATOR, Estimate
from polyact.data.estimation.following import Follower
from polyact.data.estimation.networks import JOINTS
from polyact.data.estimation.weights import pose_model
from polyact.data.footage import DEFAULT_FPS, Footage, checked_rate
from polyact.data.readings.base import ARRAY, Intake, Reading, array_times
from polyact.data.readings.poses import PoseReading
from polyact.data.records import Source
from polyact.data.sources import naming
from polyact.errors import PolyactError


@dataclass(frozen=True, kw_only=True)
class PicturePoseReading(PoseReading):
    """Takes RGB pictures wherever it takes keypoints."""

    @classmethod
    def around(cls, reading: Reading, estimator: str) -> PicturePoseReading:
        if estimator != ESTIMATOR or not isinstance(reading, PoseReading):
            raise PolyactError(
                f"The model's poses come from {estimator}, and this polyact has {ESTIMATOR}. Upgrade it."
            )
        return cls(**{field.name: getattr(reading, field.name) for field in fields(reading) if field.init})

    def from_array(self, frames: Any, *, fps: float | None = None, **options: Any) -> Footage:
        if are_pictures(frames):
            with naming(ARRAY):
                times = np.arange(len(frames)) / checked_rate(DEFAULT_FPS if fps is None else fps)
            frames = _Camera().keypoints(frames, times)
        return super().from_array(frames, fps=fps, **options)

    def stream(self, source: Source | np.ndarray, *, fps: float | None = None, **options: Any) -> Iterator[Footage]:
        if not isinstance(source, Source) and are_pictures(source):
            source = _Camera().keypoints(source, array_times(source, fps))
        return super().stream(source, fps=fps, **options)

    def intake(self, rate: float, per_person: bool) -> Any:
        return _PictureIntake(super().intake(rate, per_person))


class _Camera:
    def __init__(self) -> None:
        self._follower = Follower(pose_model())

    def keypoints(self, pictures: Any, times: np.ndarray) -> np.ndarray:
        from polyact.data.estimation.pictures import from_rgb

        timed = zip(pictures, times.tolist(), strict=True)
        return Estimate.of((time, self._follower.push(from_rgb(each), time)) for each, time in timed).keypoints


class _PictureIntake:
    def __init__(self, intake: Intake) -> None:
        self._intake, self.feed, self.flush = intake, intake.feed, intake.flush
        self._camera: _Camera | None = None

    @property
    def held_from(self) -> float:
        return self._intake.held_from

    def push(self, frames: Any, confidence: Any, times: np.ndarray) -> Footage | None:
        if are_pictures(frames):
            self._camera = self._camera or _Camera()
            frames, confidence = self._camera.keypoints(frames, times), None
        return self._intake.push(frames, confidence, times)


def are_pictures(frames: Any) -> bool:
    """Keypoints of several people have as many axes, but 33 columns or two coordinates."""
    shape: Any = np.shape(frames[0]) if isinstance(frames, Sequence | np.ndarray) and len(frames) else ()
    return len(shape) == 3 and shape[1] > JOINTS and shape[2] != 2
