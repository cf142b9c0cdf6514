"""Reading many recordings into the cache, in parallel."""

import json
import math
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import NamedTuple, Protocol

from rich.filesize import decimal

from polyact.data.cache.disk import Item, Writer
from polyact.data.footage import Footage
from polyact.data.records import Clip, Source
from polyact.data.sources import READ_ERRORS, Failure, Stamp, file_and_video, is_pickle, name_of
from polyact.errors import PolyactError
from polyact.processes import cores, in_processes
from polyact.terminal import progress, say

TRIAL_SECONDS = 0.2  # of reading in this process, to learn how long the rest would take
WORKER_SECONDS = 1.0  # the least work that repays starting a process
LARGE_FILE = 2**26  # sending its poses back from a worker would triple their memory
PROBES = 8  # videos opened to estimate the size of the cache
LONG_VIDEO = 2**25  # bytes


Parser = Callable[[bytes, str, Source], Item]
"""From a key, a version and a recording. It may be sent to a worker process."""


class Job(NamedTuple):
    key: bytes
    stamp: Stamp
    clip: Clip


class Sampling(Protocol):
    """How clips are cut from video, as by a `VideoReading`."""

    @property
    def short_side(self) -> int: ...

    @property
    def decoded_side(self) -> int: ...

    @property
    def frames(self) -> int: ...

    def finish(self, clip: Footage) -> Footage: ...


def fill_poses(
    jobs: Sequence[Job], parse: Parser, writer: Writer, title: str = "Reading poses"
) -> dict[bytes, Failure]:
    """Add each job's whole recording, and return why the others failed."""
    failures = {}
    with progress(title, len(jobs)) as advance, closing(_parse_all(jobs, parse)) as results:
        for key, result in results:
            if isinstance(result, Failure):
                failures[key] = result
            else:
                writer.add(result)
            advance()
    return failures


def _parse_all(jobs: Sequence[Job], parse: Parser) -> Generator[tuple[bytes, Item | Failure]]:
    waiting: deque[tuple[Parser, bytes, str, Source]] = deque()
    for job in sorted(jobs, key=lambda job: str(job.clip.source.path)):  # an archive is opened once
        source = job.clip.source
        shares_file = is_pickle(source.path) or file_and_video(source)[1] is not None  # each worker would parse it all
        if shares_file or (source.member is None and job.stamp.size > LARGE_FILE):
            yield _parse(parse, job.key, job.stamp.version, source)
        else:
            waiting.append((parse, job.key, job.stamp.version, Source(source.path.absolute(), source.member)))
    if waiting:
        yield _parse(*waiting.popleft())  # untimed, for it may pay for listing a zip
    began, done = time.perf_counter(), 0
    while waiting:
        yield _parse(*waiting.popleft())
        done += 1
        spent = time.perf_counter() - began
        workers = min(int(spent / done * len(waiting) / WORKER_SECONDS), len(waiting))
        if spent > TRIAL_SECONDS and workers > 1 and cores() > 1:
            yield from in_processes(_parse, waiting, min(workers, cores()))  # parsing holds the interpreter's lock
            return


def _parse(parse: Parser, key: bytes, version: str, source: Source) -> tuple[bytes, Item | Failure]:
    try:
        return key, parse(key, version, source)
    except READ_ERRORS as error:
        return key, Failure.of(error)


def fill_videos(jobs: Sequence[Job], sampling: Sampling, writer: Writer) -> dict[bytes, Failure]:
    """Add each job's clip, and return why the others failed. FFmpeg releases the interpreter's lock, so threads do."""
    _announce(jobs, sampling.short_side, sampling.frames, writer)
    failures: dict[bytes, Failure] = {}
    stop = threading.Event()
    waiting = deque(_passes(jobs))

    def work() -> None:
        try:
            while not stop.is_set():
                try:
                    group = waiting.popleft()
                except IndexError:
                    return
                for key, result in _decode(group, sampling, stop):
                    if isinstance(result, Failure):
                        failures[key] = result
                    else:
                        writer.add(result)
                    advance()
        except BaseException:
            stop.set()
            raise

    threads = min(len(waiting), cores()) if len(waiting) > 1 else 1
    with progress("Decoding video", len(jobs)) as advance, ThreadPoolExecutor(threads) as pool:
        try:
            for worker in [pool.submit(work) for _ in range(threads)]:
                worker.result()
        finally:
            stop.set()
    return failures


def _passes(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    """Jobs that share a pass through their file. The largest go first, so that no thread ends alone with one."""
    by_source: dict[tuple[Source, float | None], list[Job]] = {}
    for job in sorted(jobs, key=lambda job: (-job.stamp.size, job.clip.start or 0)):
        by_source.setdefault((job.clip.source, job.clip.fps), []).append(job)
    for (source, _), group in by_source.items():
        # A few long recordings would leave cores idle. Each part decodes only its own stretch, except in AVI.
        divisible = len(group) > 1 and group[0].stamp.size > LONG_VIDEO and not name_of(source).endswith(".avi")
        step = math.ceil(len(group) / math.ceil(cores() / len(by_source))) if divisible else len(group)
        yield from (group[first : first + step] for first in range(0, len(group), step))


def _decode(jobs: list[Job], sampling: Sampling, stop: threading.Event) -> Iterator[tuple[bytes, Item | Failure]]:
    from polyact.data.video.decoding import sample_video

    left = dict(enumerate(jobs))
    intervals = [(job.clip.start, job.clip.end, job.clip.offset) for job in jobs]
    source, fps = jobs[0].clip.source, jobs[0].clip.fps
    try:
        for number, sample in sample_video(source, sampling.decoded_side, sampling.frames, intervals, stop, fps):
            key, stamp, _ = left.pop(number)
            if isinstance(sample, PolyactError):
                yield key, Failure.of(sample)
            else:
                clip = sampling.finish(Footage(frames=sample.pictures, times=sample.times))
                content = clip.frames, sample.times, sample.digest[:16], sample.span, sample.timed
                yield key, Item(key, stamp.version, *content, notes=json.dumps(clip.crop))
    except READ_ERRORS as error:
        yield from ((job.key, Failure.of(error)) for job in left.values())


def _announce(jobs: Sequence[Job], short_side: int, frames: int, writer: Writer) -> None:
    """State the size, judged by the shape of a few of the videos, and refuse what the disk cannot hold."""
    from polyact.data.video.decoding import picture_bytes

    sizes = []
    for source in {job.clip.source for job in jobs[:: max(len(jobs) // PROBES, PROBES)]}:
        with suppress(*READ_ERRORS):  # it is named when its turn comes
            sizes.append(picture_bytes(source, short_side))
    if not sizes:
        return
    folder = writer.cache.folder
    needed, free = len(jobs) * frames * sum(sizes) // len(sizes), shutil.disk_usage(folder).free
    if needed > free:
        raise PolyactError(
            f"Caching {len(jobs):,} video clips takes about {decimal(needed)}, but {folder} has {decimal(free)} free. "
            "Free some space, clear the cache, or set POLYACT_CACHE to a folder on a larger disk."
        )
    say(f"Caching {len(jobs):,} video clip{'s' * (len(jobs) > 1)} in {folder}: about {decimal(needed)}")
