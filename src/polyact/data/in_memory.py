"""`polyact.Clips`: labelled arrays, which stand wherever the path of a dataset does."""

import csv
import hashlib
import io
import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import IO, Any

import numpy as np

from polyact import atomic
from polyact.data.cache.disk import ARRAYS_PREFIX, cache_folder
from polyact.data.footage import DEFAULT_FPS, checked_rate
from polyact.data.layouts import LAYOUT_NAMES, load_layout
from polyact.data.poses.arrays import pose_shape
from polyact.data.records import Kind
from polyact.data.sources import naming
from polyact.errors import PolyactError
from polyact.paths import PathLike

SMALLEST_PICTURE = 16  # pixels along a side; an array of so many people is far more likely to hold pictures


class Clips:
    """Keypoints (T, J, C) or (T, M, J, C), or RGB pictures (T, H, W, 3) of uint8, with a label for each array.

    `arrays` is a list, or one array with the clips along its first axis. `subjects`, `cameras`, `takes` and `splits`
    have a value for each clip, as the columns of a manifest do, and `fps` one for each or one for all.

    The arrays are copied without loss into the cache, and read from there by the code that reads any dataset. Messages
    name a clip by its place in the list.
    """

    def __init__(
        self,
        arrays: Iterable[Any],
        labels: Iterable[Any],
        *,
        subjects: Iterable[Any] | None = None,
        cameras: Iterable[Any] | None = None,
        takes: Iterable[Any] | None = None,
        splits: Iterable[Any] | None = None,
        fps: float | Iterable[float] | None = None,
        layout: PathLike | None = None,
        kind: Kind | None = None,
    ) -> None:
        self._arrays = [_array(number, array, kind) for number, array in enumerate(_listed("arrays", arrays))]
        if not self._arrays:
            raise PolyactError("Clips needs at least one array.")
        self.kind = kind or _kind(self._arrays[0])
        if other := [number for number, array in enumerate(self._arrays) if (kind or _kind(array)) != self.kind]:
            raise PolyactError(f"Of arrays 0 and {other[0]}, one holds keypoints and one pictures. Give one kind.")
        if layout is not None and self.kind == "video":
            raise PolyactError("The arrays hold pictures, and a layout describes skeletons. Leave out layout=.")
        self.layout = layout
        self._layout_name = "" if layout is None else load_layout(os.fspath(layout)).name
        rates = _column("fps", fps if np.iterable(fps) and not isinstance(fps, str) else [fps] * len(self), len(self))
        with naming("fps"):
            self._rates = [checked_rate(float(rate)) if rate else None for rate in rates]
        given = {"label": labels, "subject": subjects, "camera": cameras, "take": takes, "split": splits}
        self._columns = {
            name: _column(f"{name}s", values, len(self))
            for name, values in given.items()
            if values is not None or name == "label"
        }
        if "" in self._columns["label"]:
            raise PolyactError(f"Array {self._columns['label'].index('')} has no label. Give one, or leave it out.")
        self._path = self._save()

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"Clips({len(self)} {self.kind} arrays)"

    def __fspath__(self) -> str:
        if not self._path.exists():  # the cache was cleared
            self._path = self._save()
        return str(self._path)

    def _save(self) -> Path:
        """A zip with a manifest, named by its content."""
        names = [f"{number}.{'npz' if self.kind == 'skeleton' else 'mov'}" for number in range(len(self))]
        manifest = io.StringIO()
        csv.writer(manifest).writerows([["path", *self._columns], *zip(names, *self._columns.values(), strict=True)])
        digest = hashlib.sha256(ascii((manifest.getvalue(), self._rates, self._layout_name)).encode())
        for array in self._arrays:
            digest.update(ascii((array.shape, array.dtype.str)).encode())
            digest.update(np.ascontiguousarray(array).data)
        path = cache_folder() / f"{ARRAYS_PREFIX}{digest.hexdigest()[:16]}.zip"
        if not path.exists():
            with atomic.replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
                archive.writestr("manifest.csv", manifest.getvalue())
                for name, array, rate in zip(names, self._arrays, self._rates, strict=True):
                    archive.writestr(name, self._encoded(array, rate))
        return path

    def _encoded(self, array: np.ndarray, rate: float | None) -> bytes:
        file = io.BytesIO()
        if self.kind == "video":
            _write_pictures(file, array, rate or DEFAULT_FPS)
        else:
            stated: dict[str, Any] = {"fps": rate} if rate else {}
            if str(self.layout).strip().lower() in LAYOUT_NAMES:
                stated["layout"] = self._layout_name
            np.savez(file, keypoints=array, **stated)
        return file.getvalue()


def data_path(data: object) -> Path:
    """The path of whatever is given as a dataset."""
    if not isinstance(data, str | os.PathLike):
        raise PolyactError(
            f"The data is of the type {type(data).__name__}. Give a path, or for arrays polyact.Clips(arrays, labels)."
        )
    return Path(data)


def _listed(name: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes | Mapping | set) or not np.iterable(values):
        raise PolyactError(f"{name} is of the type {type(values).__name__}. Give a list with an entry for each clip.")
    return list(values)


def _column(name: str, values: Any, count: int) -> list[str]:
    listed: Sequence[Any] = _listed(name, values)
    if len(listed) != count:
        raise PolyactError(f"There are {count} arrays but {len(listed)} {name}. Give one for each clip.")
    cells = []
    for value in listed:
        if np.ndim(value):
            raise PolyactError(f"{name} holds an entry of the shape {np.shape(value)}. Give one name or number each.")
        value = value.item() if hasattr(value, "item") else value
        whole = isinstance(value, float) and value.is_integer()
        cells.append("" if value is None or value != value else str(int(value) if whole else value))
    return cells


def _kind(array: np.ndarray) -> Kind:
    pictures = array.ndim == 4 and (array.dtype == np.uint8 or min(array.shape[1:3]) >= SMALLEST_PICTURE)
    return "video" if pictures and array.shape[3] != 2 else "skeleton"


def _array(number: int, given: Any, kind: Kind | None) -> np.ndarray:
    if isinstance(given, str | os.PathLike):
        raise PolyactError(f"Clips takes arrays, and was given the path {given}. List files in a manifest.")
    with naming(f"Array {number}"):
        array = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
        if (kind or _kind(array)) == "skeleton":
            pose_shape(array.shape, array.dtype)
        elif array.dtype != np.uint8 or array.ndim != 4 or array.shape[3] != 3 or not array.size:
            raise PolyactError(
                f"it is {array.dtype} of the shape {array.shape}; give RGB pictures as uint8 (frames, height, width, "
                '3), or kind="skeleton" for the keypoints of a crowd'
            )
    return array


def _write_pictures(file: IO[bytes], pictures: np.ndarray, rate: float) -> None:
    import av

    with av.open(file, "w", "mov") as container:
        stream = container.add_stream("png", Fraction(rate).limit_denominator(1001), {"compression_level": "0"})
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.height, codec.width, codec.pix_fmt = pictures.shape[1], pictures.shape[2], "rgb24"
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), format="rgb24")))
        container.mux(stream.encode())
