"""The poses of whole videos: estimated in parallel, once, and from then on read from the cache."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from threading import Event
from typing import NamedTuple

import numpy as np

from polyact import terminal
from polyact.data import limits
from polyact.data.cache.disk import CacheFile, Item
from polyact.data.cache.pruning import prune_cache
from polyact.data.estimation.following import PEOPLE, Follower, People
from polyact.data.estimation.networks import JOINTS
from polyact.data.estimation.weights import pose_model
from polyact.data.footage import DEFAULT_FPS
from polyact.data.layouts import load_layout
from polyact.data.names import some
from polyact.data.poses.recording import Recording
from polyact.data.records import Source
from polyact.data.sources import READ_ERRORS, Failure, is_video, stamp
from polyact.errors import PolyactError
from polyact.processes import cores

ESTIMATOR = "blazepose-full-1"
"""As model files and .npz files state it. A change that alters the poses needs a new number here, and in the cache."""
LAYOUT = "mediapipe33"


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The people in consecutive pictures."""

    times: np.ndarray
    """(T,) seconds."""
    values: np.ndarray
    """(T, M, 33, 6) float32: the pixels, metres and visibility of `People`."""
    tracks: np.ndarray
    """(T, M) int32: the id in each slot, or -1."""
    rate: float | None = None
    """The video's frames a second, which a given rate overrules. None if it varies, and 0 if it is not stated."""
    digest: bytes = b""
    """Of the video, since the last digits of its poses differ between processors."""

    @classmethod
    def of(cls, pictures: Iterable[tuple[float, People]]) -> Estimate:
        times, rows = [], []
        for seconds, people in pictures:
            times.append(seconds)
            rows.append((np.dstack([people.pixels, people.metres, people.visibility]), people.ids))
            limits.check_poses(len(times), len(people.ids), JOINTS, 3)
        values = np.full((len(rows), *rows[-1][0].shape), np.nan, np.float32)
        tracks = np.full(values.shape[:2], -1, np.int32)
        for frame, (row, ids) in enumerate(rows):
            values[frame, : len(ids)], tracks[frame, : len(ids)] = row, ids
        return cls(times=np.array(times, np.float64), values=values, tracks=tracks)

    @property
    def pixels(self) -> np.ndarray:
        return self.values[..., :2]

    @property
    def metres(self) -> np.ndarray:
        return self.values[..., 2:5]

    @property
    def visibility(self) -> np.ndarray:
        return self.values[..., 5]

    @property
    def keypoints(self) -> np.ndarray:
        """What a model reads. Depth from one camera is a guess, and on IXMAS it made no model better."""
        return np.ascontiguousarray(self.pixels)

    @property
    def found(self) -> int:
        """Frames that hold somebody."""
        return int((self.tracks >= 0).any(axis=1).sum())

    @property
    def crowded(self) -> bool:
        """Whether it has several people at a time."""
        return bool(((self.tracks >= 0).sum(axis=1) > 1).any())

    def clock(self, fps: float | None) -> np.ndarray:
        """The times, where the user has given this frame rate."""
        return replace(self, values=self.values[:, :0]).recording().times(slice(None), fps)

    def recording(self) -> Recording:
        timed = self.rate != 0
        return Recording(
            frames=self.keypoints,
            clock=self.times if timed else np.arange(len(self.times), dtype=np.float64),
            timed=timed,
            layout=load_layout(LAYOUT),
            tracks=self.tracks,
            tool=ESTIMATOR,
            video_rate=self.rate or None,
            digest=self.digest,
        )


class _Survey(NamedTuple):
    frames: int
    rate: float | None
    digest: bytes


def read_video_poses(source: Source) -> Recording:
    result = estimate_all([source])[source]
    if isinstance(result, Failure):
        raise PolyactError(result.detail)
    return result.recording()


def prepare(sources: Iterable[Source]) -> None:
    """Estimate the videos among these side by side, so that reading each in turn is quick."""
    if videos := list(filter(is_video, sources)):
        estimate_all(videos)


def estimate_all(sources: Iterable[Source], people: int = PEOPLE) -> dict[Source, Estimate | Failure]:
    """Each video's poses, as views into the cache. An interruption loses only the videos that were under way."""
    cache = CacheFile.named(f"{ESTIMATOR}-{people}")
    results: dict[Source, Estimate | Failure] = {}
    versions: dict[Source, str] = {}
    for source in sources:
        try:
            versions[source] = stamp(source.path).version
        except READ_ERRORS as error:
            results[source] = Failure.of(error)
    results |= _cached(cache, versions)
    missing = [source for source in versions if source not in results]
    for source, result in _estimate_side_by_side(missing, people):
        if isinstance(result, Failure):
            results[source] = result
            continue
        frames = result.values, result.times, result.digest, slice(0, len(result.times))
        with cache.guarded(), cache.building(), cache.writer() as writer:
            writer.add(
                Item(_key(source), versions[source], *frames, tracks=result.tracks, notes=json.dumps(result.rate))
            )
    if missing:
        prune_cache()
    return results | _cached(cache, {source: versions[source] for source in missing if source not in results})


def found_rate(videos: Mapping[str, tuple[int, int]]) -> str:
    """A report from each video's name, with its number of frames that hold somebody and of all its frames."""
    found, frames = (sum(counts[place] for counts in videos.values()) for place in (0, 1))
    text = f"Found somebody in {found:,} of {frames:,} frames ({found / max(frames, 1):.1%})"
    text += f" of {len(videos):,} video{'s' * (len(videos) != 1)}."
    if nobody := [name for name, (hits, _) in videos.items() if not hits]:
        text += f"\nNobody was found in {some(nobody, 50)}."
    return text


def _key(source: Source) -> bytes:
    name = os.path.abspath(source.path)  # noqa: PTH100 (pathlib either keeps ".." or asks the disk)
    return hashlib.sha256(ascii((name, source.member)).encode()).digest()[:16]


def _cached(cache: CacheFile, versions: Mapping[Source, str]) -> dict[Source, Estimate]:
    with cache.guarded():
        contents = cache.look_up({_key(source): version for source, version in versions.items()})
    found = {}
    for source in versions:
        if entry := contents.entries.get(_key(source)):
            values, times, tracks = contents.arrays(entry, np.float32)
            assert tracks is not None
            rate = json.loads(entry.notes)
            found[source] = Estimate(times=times, values=values, tracks=tracks, rate=rate, digest=entry.digest)
    return found


def _estimate_side_by_side(sources: list[Source], people: int) -> Iterator[tuple[Source, Estimate | Failure]]:
    """FFmpeg and the networks release Python's lock, so threads do."""
    if not sources:
        return
    from polyact.data.estimation.pictures import video_pictures

    model, stop = pose_model(), Event()

    def follow(source: Source) -> Estimate:
        follower = Follower(model, people)

        def pictures() -> Iterator[tuple[float, People]]:
            for picture, seconds in video_pictures(source, stop=stop):
                yield seconds, follower.push(picture, seconds)
                advance()

        return replace(Estimate.of(pictures()), rate=counted[source].rate, digest=counted[source].digest)

    pool = ThreadPoolExecutor(cores())
    counted: dict[Source, _Survey] = {}
    try:
        for source, result in _each(pool, _survey, sources):
            if isinstance(result, Failure):
                yield source, result
            else:
                counted[source] = result
        with terminal.progress("Finding poses", sum(each.frames for each in counted.values())) as advance:
            # The longest go first, so that no thread ends alone with one.
            yield from _each(pool, follow, sorted(counted, key=lambda source: -counted[source].frames))
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def _survey(source: Source) -> _Survey:
    from polyact.data.video.containers import open_video
    from polyact.data.video.decoding import video_index
    from polyact.data.video.rates import AGREEMENT, stated_rate

    with open_video(source) as (stream, _):
        rate = stated_rate(stream) or 0.0
        varies = rate > 0 and abs(float(stream.guessed_rate or rate) / rate - 1) > AGREEMENT
    times, digest = video_index(source, None if rate else DEFAULT_FPS)
    return _Survey(len(times), None if varies else rate, digest[:16])


def _each[Result](
    pool: ThreadPoolExecutor, work: Callable[[Source], Result], sources: list[Source]
) -> Iterator[tuple[Source, Result | Failure]]:
    waiting = {pool.submit(work, source): source for source in sources}
    for future in as_completed(waiting):
        source = waiting.pop(future)
        try:
            result: Result | Failure = future.result()
        except READ_ERRORS as error:
            result = Failure.of(error)
        yield source, result
