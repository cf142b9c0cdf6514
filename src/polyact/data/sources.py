"""The bytes behind a Source, whether it is a file, a folder or a member of a zip, and words for what goes wrong."""

import hashlib
import lzma
import os
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from polyact.data import limits
from polyact.data.footage import EmptyClipError, NobodyError
from polyact.data.records import Source
from polyact.data.result_names import VIDEO_SUFFIXES, frame_pattern, metadata_names
from polyact.errors import PolyactError
from polyact.grouping import grouped

PICKLE_SUFFIXES = (".pkl", ".pickle")
MANY_VIDEOS = (".csv", ".tsv", ".txt", ".slp")  # one such file may hold several recordings
VIDEO_MARK = "::"

# What libraries raise on damaged or foreign content. PyAV's errors are turned into PolyactError where they arise.
READ_ERRORS: tuple[type[Exception], ...] = (
    PolyactError,
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    MemoryError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
)
with suppress(ImportError):  # Python can be built without it
    from compression.zstd import ZstdError

    READ_ERRORS += (ZstdError,)


class Failure(NamedTuple):
    """Why a clip cannot be used, as the code and detail of `Skipped`."""

    code: str
    detail: str

    @classmethod
    def of(cls, error: Exception) -> Failure:
        if isinstance(error, NobodyError):
            return cls("nobody", explain(error))
        return cls("empty" if isinstance(error, EmptyClipError) else "unreadable", explain(error))


class Stamp(NamedTuple):
    size: int
    version: str
    """Differs once the content may have changed."""


def explain(error: Exception) -> str:
    """Why a recording cannot be read, and what to do about it."""
    if isinstance(error, PolyactError):
        return str(error)
    if isinstance(error, FileNotFoundError):
        return "there is no such file; check the path"
    if isinstance(error, OSError) and error.strerror:
        return f"it cannot be opened ({error.strerror}); check the path and its permissions"
    if isinstance(error, MemoryError):
        return f"it does not fit in memory; {limits.SPLIT}"
    if isinstance(error, UnicodeDecodeError):
        return "it is not text in UTF-8; save it in that encoding"
    detail = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return f"it is damaged or in another format ({detail[:200]}); copy or export it again"


@contextmanager
def naming(what: object) -> Iterator[None]:
    """Turn any failure to read into a PolyactError that begins with the name of what was being read."""
    try:
        yield
    except READ_ERRORS as error:
        kind = type(error) if isinstance(error, EmptyClipError) else PolyactError
        raise kind(f"{what}: {explain(error)}") from error


def is_pickle(path: Path) -> bool:
    return path.suffix.lower() in PICKLE_SUFFIXES


def is_video(source: Source) -> bool:
    file, _ = file_and_video(source)
    return not is_pickle(file.path) and PurePosixPath(name_of(file)).suffix in VIDEO_SUFFIXES


def within(file: Source, video: str) -> Source:
    """One video of a table or project that holds several."""
    return Source(file.path, video if file.member is None else f"{file.member}{VIDEO_MARK}{video}")


def file_and_video(source: Source) -> tuple[Source, str | None]:
    """The reverse of `within`."""
    if source.member is not None and source.path.suffix.lower() in MANY_VIDEOS:
        return Source(source.path), source.member
    member, mark, video = (source.member or "").partition(VIDEO_MARK)
    return (Source(source.path, member), video) if mark and member.lower().endswith(MANY_VIDEOS) else (source, None)


def beside(source: Source, name: str) -> Source | None:
    """The file of this name in the same folder, if there is one."""
    if source.member is None:
        return Source(path) if os.path.isfile(path := source.path.with_name(name)) else None  # noqa: PTH113
    member = str(PurePosixPath(source.member).with_name(name))
    return Source(source.path, member) if member in _archive(source.path).NameToInfo else None


def name_of(source: Source) -> str:
    """The last part of the recording's path, in lower case."""
    return (source.path if source.member is None else PurePosixPath(source.member)).name.lower()


def stamp(path: Path) -> Stamp:
    """Covers all that reading `path` depends on: a folder's files, or a result and the file that states its rate."""
    if (files := files_in(Source(path))) is None:
        noted = filter(None, (beside(Source(path), name) for name in metadata_names(path.name)))
        own, *others = (_stamp(_status(each)) for each in (path, *(file.path for file in noted)))
        return Stamp(own.size, " ".join(each.version for each in (own, *others)))
    stamps = sorted((file.path.name, _stamp(file.path.stat())) for file in files if file.path.exists())
    return Stamp(sum(each.size for _, each in stamps), hashlib.sha256(ascii(stamps).encode()).hexdigest())


def size_of(source: Source) -> int:
    """Bytes, once unpacked."""
    return _status(source.path).st_size if source.member is None else _member(source).file_size


def open_source(source: Source) -> IO[bytes]:
    if size_of(source) == 0:
        raise PolyactError("the file is empty; copy or export it again")
    return source.path.open("rb") if source.member is None else _archive(source.path).open(_member(source))


def head_of(source: Source) -> bytes:
    """Enough of a file to tell its format."""
    with open_source(source) as file:
        return file.read(4096)


def files_in(source: Source) -> list[Source] | None:
    """The files directly inside a folder, hidden ones aside, or those of a pattern such as kick_*.txt. Else None."""
    if "*" in name_of(source) and (frames := _frames_like(source)):
        return frames
    if source.member is not None:
        members = _folders(_archive(source.path)).get(source.member.rstrip("/"))
        files = [Source(source.path, member) for member in members] if members else None
    else:
        files = [Source(path) for path in source.path.iterdir()] if source.path.is_dir() else None
    return None if files is None else [file for file in files if not name_of(file).startswith(".")]


def lines_of(source: Source) -> Iterator[bytes]:
    """The lines that are not blank, in constant memory."""
    return filter(bytes.strip, chain.from_iterable(_blocks_of_lines(source)))


def _blocks_of_lines(source: Source) -> Iterator[list[bytes]]:
    limits.UNPACKED_BYTES.check(size_of(source))
    with open_source(source) as file:
        rest = b""
        while block := file.read(2**20):
            lines = (rest + block).splitlines()
            rest = b"" if block.endswith((b"\r", b"\n")) else lines.pop()
            limits.LINE_BYTES.check(len(rest))
            yield lines
        yield [rest]


def close_archives() -> None:
    _by_pattern.cache_clear()
    _folders.cache_clear()
    _open_archive.cache_clear()


def _frames_like(pattern: Source) -> list[Source] | None:
    if pattern.member is None:
        folder, name = Source(pattern.path.parent), pattern.path.name
    else:
        above, _, name = pattern.member.rpartition("/")
        folder = Source(pattern.path, above)
    return _by_pattern(folder, _stamp(folder.path.stat())).get(name)


@lru_cache(maxsize=1)  # Ultralytics writes the frames of all videos into one folder
def _by_pattern(folder: Source, _: Stamp) -> dict[str | None, list[Source]]:
    return grouped(files_in(folder) or [], lambda file: frame_pattern(PurePosixPath(file.member or file.path).name))


def _status(path: Path) -> os.stat_result:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode) and not stat.S_ISDIR(status.st_mode):
        raise PolyactError("it is a pipe or a device; save its content to a file")
    return status


def _stamp(status: os.stat_result) -> Stamp:
    # The change time gives away an edit that restores the size and the modification time.
    return Stamp(status.st_size, f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")


def _member(source: Source) -> zipfile.ZipInfo:
    try:
        return _archive(source.path).getinfo(str(source.member))
    except KeyError:
        raise PolyactError("the zip holds no such file; check the name") from None


def _archive(path: Path) -> zipfile.ZipFile:
    return _open_archive(path.absolute(), _stamp(_status(path)))


@lru_cache(maxsize=2)  # listing NTU's zip takes a second, which must not be paid for each member
def _open_archive(path: Path, _: Stamp) -> zipfile.ZipFile:
    return zipfile.ZipFile(path)


@lru_cache(maxsize=2)
def _folders(archive: zipfile.ZipFile) -> dict[str, list[str]]:
    folders: dict[str, list[str]] = {}
    for member in archive.namelist():
        if not member.endswith("/"):
            folders.setdefault(member.rpartition("/")[0], []).append(member)
    return folders
