"""The cache on disk: for each way of reading, one file of arrays, and an index of what is in it.

One mapping serves any number of clips. An entry is indexed only after its bytes are on disk, so a kill or a full disk
loses at most the last moments of work, and bytes that a reader may have mapped are never written again.
"""

import json
import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import platformdirs
from filelock import FileLock, Timeout

from polyact.data.layouts import Layout
from polyact.errors import PolyactError
from polyact.terminal import say

PREFIX = "polyact-"
ARRAYS_PREFIX = f"{PREFIX}clips-"  # the copies that `Clips` makes
VERSION = 3  # raise it when a reader's output or this format changes
ALIGNMENT = 16
COMMIT_SECONDS = 1.0
SCHEMA = """
CREATE TABLE IF NOT EXISTS layouts (id INTEGER PRIMARY KEY, content TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS entries (
    key BLOB PRIMARY KEY, version,
    start, stop, frames, height, width, depth, timed, tracked, layout, digest, first, last, notes
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS uses (key BLOB PRIMARY KEY, hour) WITHOUT ROWID;
"""
NOTE_USE = (
    "INSERT INTO uses VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET hour = excluded.hour WHERE hour != excluded.hour"
)


class Item(NamedTuple):
    """A pose recording or a video clip, on its way to the cache."""

    key: bytes
    version: str
    frames: np.ndarray
    clock: np.ndarray
    digest: bytes
    span: slice
    timed: bool = True
    layout: Layout | str | None = None
    tracks: np.ndarray | None = None
    notes: str = ""
    """Whatever else its reading needs to know of it, as JSON."""


class Entry(NamedTuple):
    """Where an item lies: its clock, then its tracks if it has any, then its frames."""

    version: str
    start: int
    stop: int
    frames: int
    height: int  # or people
    width: int  # or joints
    depth: int
    timed: int
    tracked: int
    layout: int
    digest: bytes
    first: int
    last: int
    notes: str


class Contents(NamedTuple):
    """What a cache held at one moment; it stays valid while others add to the cache or clear it."""

    entries: dict[bytes, Entry]
    layouts: dict[int, Layout | str | None]
    data: np.ndarray

    def arrays(self, entry: Entry, dtype: type) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """Read-only views of an entry's frames, clock and tracks."""
        clock = np.ndarray(entry.frames, np.float64, self.data, entry.start)
        place, tracks = entry.start + clock.nbytes, None
        if entry.tracked:
            tracks = np.ndarray((entry.frames, entry.height), np.int32, self.data, place)
            place += tracks.nbytes
        return np.ndarray(entry[3:7], dtype, self.data, place), clock, tracks


def this_hour() -> int:
    """Uses are noted no more finely, so that reading the cache seldom writes to it."""
    return int(time.time() // 3600)


def cache_folder() -> Path:
    return Path(os.environ.get("POLYACT_CACHE") or platformdirs.user_cache_dir("polyact")).expanduser().absolute()


def cache_size() -> int:
    """Bytes on disk."""
    files = (file for cache in cache_files() for file in cache.files())
    return sum(file.stat().st_size for file in (*files, *array_copies()))


def clear_cache() -> int:
    """Delete our own files from the cache folder, and return their bytes."""
    freed = sum(cache.clear() for cache in cache_files())
    for file in array_copies():
        freed += file.stat().st_size
        file.unlink()
    return freed


def array_copies() -> list[Path]:
    return list(cache_folder().glob(f"{ARRAYS_PREFIX}*.zip"))


def cache_files() -> list[CacheFile]:
    return [CacheFile(lock.with_suffix("")) for lock in sorted(cache_folder().glob(f"{PREFIX}v[0-9]*.index-lock"))]


class CacheFile:
    def __init__(self, stem: Path) -> None:
        self.folder = stem.parent
        self.data, self.index = stem.with_suffix(".arrays"), stem.with_suffix(".index")
        # The lock files are never deleted: two processes could then hold two files of one name.
        self.index_lock = FileLock(stem.with_suffix(".index-lock"))
        self.build_lock = FileLock(stem.with_suffix(".build-lock"))

    @classmethod
    def named(cls, name: str) -> CacheFile:
        return cls(cache_folder() / f"{PREFIX}v{VERSION}-{name}")

    def files(self) -> list[Path]:
        return [file for file in (self.index.with_suffix(".index-journal"), self.index, self.data) if file.exists()]

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            yield
        except (OSError, sqlite3.Error) as error:
            raise PolyactError(
                f"The cache in {self.folder} cannot be used: {getattr(error, 'strerror', None) or error}. Free some "
                "space, clear the cache, or set POLYACT_CACHE to another folder, and run the same command to continue."
            ) from error

    @contextmanager
    def building(self) -> Iterator[None]:
        """Be the only writer. Others can still read what is finished."""
        try:
            self.build_lock.acquire(timeout=1)
        except Timeout:
            say(f"Waiting for another process that is filling the cache in {self.folder}")
            self.build_lock.acquire()
        try:
            yield
        finally:
            self.build_lock.release()

    def look_up(self, versions: dict[bytes, str]) -> Contents:
        """The entries that are of the given versions. A damaged index is dropped, since all of it can be made again."""
        try:
            return self._look_up(versions)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
        self.clear()
        return self._look_up(versions)

    def _look_up(self, versions: dict[bytes, str]) -> Contents:
        entries = {}
        with self.transaction() as index:
            size = self.data.stat().st_size if self.data.exists() else 0
            for keys in _batches(sorted(versions), 500):
                query = f"SELECT * FROM entries WHERE key IN ({','.join('?' * len(keys))}) AND stop <= ?"
                for row in index.execute(query, [*keys, size]):
                    if versions[row[0]] == row[1]:
                        entries[row[0]] = Entry._make(row[1:])
            index.executemany(NOTE_USE, [(key, this_hour()) for key in entries])
            layouts = {number: _parse_layout(text) for number, text in index.execute("SELECT * FROM layouts")}
            stop = max((entry.stop for entry in entries.values()), default=0)
            data = np.asarray(np.memmap(self.data, np.uint8, "r", shape=stop)) if stop else np.empty(0, np.uint8)
        return Contents(entries, layouts, data)

    @contextmanager
    def writer(self) -> Iterator[Writer]:
        """Call within `building`. What was added is kept however the block ends."""
        self.data.touch()
        end = self.data.stat().st_size
        with self.transaction() as index:
            index.execute("DELETE FROM entries WHERE stop > ?", [end])
        with self.data.open("r+b") as file:
            writer = Writer(self, file, end)
            try:
                yield writer
            finally:
                writer.commit()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.index_lock, closing(sqlite3.connect(self.index)) as index, index:
            index.executescript(SCHEMA)
            yield index

    def clear(self) -> int:
        with self.guarded(), self.building(), self.index_lock:
            freed = sum(file.stat().st_size for file in self.files())
            for file in self.files():
                file.unlink()
        return freed


class Writer:
    """Appends items, from any thread."""

    def __init__(self, cache: CacheFile, file: BinaryIO, end: int) -> None:
        self.cache, self.file, self.end = cache, file, end
        self._rows: list[tuple[bytes, Entry, str]] = []
        self._committed = time.monotonic()
        self._mutex = threading.RLock()

    def add(self, item: Item) -> None:
        with self._mutex:
            start = math.ceil(self.end / ALIGNMENT) * ALIGNMENT
            self.file.seek(start)
            for array in (item.clock, item.tracks, item.frames):
                if array is not None:
                    self.file.write(np.ascontiguousarray(array).data)
            self.end = self.file.tell()
            frames, height, width, depth = item.frames.shape
            entry = Entry(
                *(item.version, start, self.end, frames, height, width, depth, item.timed, item.tracks is not None),
                *(0, item.digest, item.span.start, item.span.stop, item.notes),
            )
            self._rows.append((item.key, entry, _layout_text(item.layout)))
            if time.monotonic() - self._committed > COMMIT_SECONDS:
                self.commit()

    def commit(self) -> None:
        with self._mutex:
            if not self._rows:
                return
            self.file.flush()
            os.fsync(self.file.fileno())
            with self.cache.transaction() as index:
                used = {(layout,) for _, _, layout in self._rows}
                index.executemany("INSERT OR IGNORE INTO layouts (content) VALUES (?)", used)
                index.executemany(NOTE_USE, [(key, this_hour()) for key, _, _ in self._rows])
                numbers = dict(index.execute("SELECT content, id FROM layouts"))
                index.executemany(
                    f"INSERT OR REPLACE INTO entries VALUES (?{', ?' * len(Entry._fields)})",
                    [(key, *entry._replace(layout=numbers[layout])) for key, entry, layout in self._rows],
                )
            self._rows, self._committed = [], time.monotonic()


def _batches(keys: list[bytes], size: int) -> Iterable[list[bytes]]:
    return (keys[first : first + size] for first in range(0, len(keys), size))


@lru_cache
def _layout_text(layout: Layout | str | None) -> str:
    return json.dumps(asdict(layout) if isinstance(layout, Layout) else layout)


def _parse_layout(text: str) -> Layout | str | None:
    content = json.loads(text)
    if not isinstance(content, dict):
        return content
    joints, parents, mirror = tuple(content["joints"]), tuple(content["parents"]), content["mirror"]
    return Layout(name=content["name"], joints=joints, parents=parents, mirror=mirror and tuple(mirror))
