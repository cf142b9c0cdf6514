"""HDF5 files, and the tables that pandas keeps in them."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from polyact.data import limits
from polyact.data.poses.opcodes import plain_values
from polyact.data.records import Source
from polyact.data.sources import open_source, size_of
from polyact.errors import PolyactError

Group = Any  # h5py has no type hints


@dataclass(frozen=True)
class DataFrame:
    header: dict[str, list[str]]
    """Each level of the columns by its name, such as "bodyparts"."""
    index: np.ndarray
    """(rows,) integers: the table's own if it has such, else counted from 0."""
    columns: list[np.ndarray]


@contextmanager
def open_hdf5(source: Source) -> Iterator[Group]:
    import h5py

    with open_source(source) as file:
        if source.member is not None:  # each seek back in a zip would unpack it anew
            limits.UNPACKED_BYTES.check(size_of(source))
        with h5py.File(file if source.member is None else io.BytesIO(file.read()), "r") as root:
            yield root


def child(group: Group, name: str) -> Any:
    """A group or dataset that lies in this file itself. HDF5 lets a file draw on any other."""
    import h5py

    link = group.get(name, getlink=True)
    if link is None:
        raise KeyError(name)
    node = group[name] if isinstance(link, h5py.HardLink) else None
    if node is None or (isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)):
        raise PolyactError(f"its `{name}` is a link to data elsewhere; save the data in the file itself")
    return node


def dataset(group: Group, name: str) -> Any:
    """A dataset that is safe to read whole."""
    import h5py

    node = child(group, name)
    limits.UNPACKED_BYTES.check(math.prod(node.shape) * node.dtype.itemsize)
    properties = node.id.get_create_plist()
    for code, *_, label in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise PolyactError(f"it is compressed with {text(label)}; save it with zlib, or as CSV")
    return node


def texts(group: Group, name: str) -> list[str]:
    node = dataset(group, name)
    limits.ROWS.check(node.size)
    return [text(value) for value in np.ravel(node[()])]


def text(value: Any) -> str:
    if not isinstance(value, bytes | str | int | float | np.generic):
        raise ValueError(f"a name is a {type(value).__name__}")
    return value.decode() if isinstance(value, bytes) else str(value)


def data_frames(root: Group) -> list[Group]:
    return [group for name in root if "pandas_type" in (group := child(root, name)).attrs]


def read_data_frame(group: Group) -> DataFrame:
    """A table in either of pandas' formats. pandas' own reader would unpickle the file's attributes."""
    levels, order, index, blocks = _appendable(group) if "table" in group else _fixed(group)
    by_key: dict[Key, np.ndarray] = {}
    for keys, values in blocks:
        if values.shape != (len(index), len(keys)):
            raise ValueError("a table's columns do not match its values")
        by_key |= dict(zip(keys, values.T, strict=True))
    order = [key for key in order if key in by_key]
    header = {name.lower(): [key[level] for key in order] for level, name in enumerate(levels)}
    return DataFrame(header, index if index.dtype.kind in "iu" else np.arange(len(index)), [by_key[k] for k in order])


Key = tuple[str, ...]
type Parts = tuple[list[str], list[Key], np.ndarray, list[tuple[list[Key], np.ndarray]]]
"""The names of the levels, the columns in order, the index, and the columns and values of each block of numbers."""


def _appendable(group: Group) -> Parts:
    def attribute(node: Any, name: str) -> Any:
        return plain_values(bytes(node.attrs[name]))

    def keys(columns: list[Any]) -> list[Key]:
        return [tuple(map(text, each)) if isinstance(each, list) else (text(each),) for each in columns]

    table = dataset(group, "table")
    limits.FRAMES.check(len(table))
    rows = table[()]
    levels = [text(name or "") for name in attribute(group, "info")[1]["names"]]
    names = [name for name in rows.dtype.names if name.startswith("values_block") and rows[name].dtype.kind in "fiu"]
    blocks = [(keys(attribute(table, f"{name}_kind")), rows[name]) for name in names]
    return levels, keys(attribute(group, "non_index_axes")[0][1]), rows["index"], blocks


def _fixed(group: Group) -> Parts:
    depth = int(group.attrs.get("axis0_nlevels", 0))

    def keys(axis: str) -> list[Key]:
        if not depth:
            return [(name,) for name in texts(group, axis)]
        cells = []
        for level in range(depth):
            names = [*texts(group, f"{axis}_level{level}"), ""]  # the code -1 stands for a blank
            cells.append([names[code] for code in dataset(group, f"{axis}_label{level}")[()]])
        return list(zip(*cells, strict=True))

    levels = [text(child(group, f"axis0_level{level}").attrs["name"]) for level in range(depth)] or [""]
    stored = [(f"block{n}_items", dataset(group, f"block{n}_values")) for n in range(int(group.attrs["nblocks"]))]
    blocks = [(keys(items), values[()]) for items, values in stored if values.dtype.kind in "fiu"]
    index = dataset(group, "axis1")[()] if "axis1" in group else np.arange(len(dataset(group, "axis1_label0")))
    return levels, keys("axis0"), index, blocks
