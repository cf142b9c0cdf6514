"""Large tables of numbers in CSV, as programs write them or as a spreadsheet saves them again."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np

from polyact.data import limits
from polyact.data.records import Source
from polyact.data.sources import open_source, size_of
from polyact.errors import PolyactError

DELIMITERS = ",;\t|"
OPENING_LINES = 40  # titles and notes may come before the header
BLOCK_CHARACTERS = 2**22
BLANKS = ("", "na", "n/a", "#n/a", "null", "none", "<na>")

_WRAPPED = re.compile(r"(?:tensor|np\.float[0-9]+)\(([^,)]+).*\)")  # what str() makes of a number in a script
_TOTAL = re.compile(r'"?(total|sum|mean|average):?"?[,;\t|]', re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DECIMALS = re.compile(r"([.,])[0-9]+$")
_THOUSANDS = re.compile(r"(?<=[0-9])(?:,(?=[0-9]{3}\.)|\.(?=[0-9]{3},)|[ \u00a0\u202f'’](?=[0-9]{3}(?![0-9])))")


class Block(NamedTuple):
    """Consecutive rows of a table."""

    numbers: np.ndarray
    """(rows, columns) float64, with NaN for a blank cell."""
    texts: np.ndarray
    """(rows, columns) of str, stripped."""


class _Wanted(NamedTuple):
    delimiter: str
    numbers: list[int]
    texts: list[int]
    header: list[str] | None


def opening_lines(source: Source) -> list[str]:
    with _open_text(source) as text:
        return list(islice(iter(lambda: _line(text), ""), OPENING_LINES))


def cells_of(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(_records([line], delimiter), [])]


def read_blocks(
    source: Source, delimiter: str, skip: int, numbers: list[int], texts: list[int], header: list[str] | None = None
) -> Iterator[Block]:
    """The columns `numbers` and `texts` of the lines after the first `skip`. Empty lines are no rows.

    With a `header`, a row may stop before its first number or repeat the header, but not run past it.
    """
    wanted = _Wanted(delimiter, numbers, texts, header)
    with _open_text(source) as text:
        for _ in range(skip):
            _line(text)
        while content := text.read(BLOCK_CHARACTERS):
            content = _without_total(content + _line(text))
            yield _parse_regular(content, wanted) or _parse_typed(content, wanted, skip)
            skip += content.count("\n")


@contextmanager
def _open_text(source: Source) -> Iterator[io.TextIOWrapper]:
    limits.UNPACKED_BYTES.check(size_of(source))
    with io.TextIOWrapper(open_source(source), encoding="utf-8-sig") as text:
        yield text


def _line(text: io.TextIOWrapper) -> str:
    line = text.readline(limits.LINE_BYTES.most + 1)
    limits.LINE_BYTES.check(len(line))
    return line


def _without_total(content: str) -> str:
    """A spreadsheet's last row may sum up the others."""
    rest, _, last = content.rstrip().rpartition("\n")
    found = _TOTAL.match(last)
    return f"{rest}\n\n" if found and not rest.rpartition("\n")[2].startswith(found[0]) else content


def _parse_regular(content: str, wanted: _Wanted) -> Block | None:
    """Rows of one length with plain numbers, or None if these are not such."""
    import pyarrow
    from pyarrow import csv as arrow

    delimiter, numbers, texts, header = wanted
    names = [f"f{column}" for column in range(len(header or ()))]
    types = {f"f{column}": pyarrow.float64() for column in numbers} | {f"f{each}": pyarrow.string() for each in texts}
    data = content.encode()
    try:
        table = arrow.read_csv(
            pyarrow.BufferReader(data),
            arrow.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names, autogenerate_column_names=not names
            ),
            arrow.ParseOptions(delimiter=delimiter),
            arrow.ConvertOptions(
                column_types=types,
                include_columns=list(types),
                null_values=[spelling for blank in BLANKS for spelling in (blank, blank.upper(), blank.title())],
                decimal_point="," if delimiter != "," and "," in content else ".",
            ),
        )
    except pyarrow.ArrowInvalid, pyarrow.ArrowKeyError:
        return None
    block = Block(np.empty((len(table), len(numbers))), np.empty((len(table), len(texts)), object))
    for place, column in enumerate(numbers):
        block.numbers[:, place] = table[f"f{column}"].to_numpy()
    for place, column in enumerate(texts):
        block.texts[:, place] = list(map(str.strip, table[f"f{column}"].to_pylist()))
    return block


def _parse_typed(content: str, wanted: _Wanted, skipped: int) -> Block:
    """Whatever a person may have left in the rows. Several times slower, but it can name the line of a fault."""
    rows = list(_whole_rows(content, wanted, skipped))
    marks = {"."}
    if "," in content and (wanted.delimiter != "," or '"' in content):
        # The cells that can be read in only one way settle whether 1,250 has decimals.
        cells = [row[column].strip() for _, row in rows for column in wanted.numbers]
        marks = {found[1] for cell in cells if not _GROUPED.fullmatch(cell) and (found := _DECIMALS.search(cell))}
        marks = marks or {"." if wanted.delimiter == "," or any("." in cell for cell in cells) else ","}
    values = np.empty((len(rows), len(wanted.numbers)))
    for place, (line, row) in enumerate(rows):
        try:
            values[place] = [float(row[column] or "nan") for column in wanted.numbers]
            if "." in marks:
                continue
        except ValueError:
            pass
        values[place] = [_number(row[column].strip(), line, marks) for column in wanted.numbers]
    words = [[row[column].strip() for column in wanted.texts] for _, row in rows]
    return Block(values, np.array(words, object).reshape(len(rows), len(wanted.texts)))


def _whole_rows(content: str, wanted: _Wanted, skipped: int) -> Iterator[tuple[int, list[str]]]:
    header, width = wanted.header, max(*wanted.numbers, *wanted.texts, 0) + 1
    for line, row in enumerate(_records(content.split("\n"), wanted.delimiter), skipped + 1):
        if len(row) < width and not "".join(row).strip():
            continue
        if header and row[wanted.numbers[0] :][:1] == [header[wanted.numbers[0]]]:  # files were joined
            if [cell.strip() for cell in row[1:]] != header[1:]:
                raise PolyactError(f"line {line} is another header than the first; keep one table in each file")
            continue
        if header and "".join(row[len(header) :]).strip():
            raise PolyactError(f"line {line} has {len(row)} cells under {len(header)} headings; head every column")
        if header and not "".join(row[min(wanted.numbers) :]).strip():  # a script found nobody
            row += [""] * (width - len(row))
        if len(row) < width:
            raise PolyactError(f"line {line} has {len(row)} cells and needs {width}; export the file again")
        yield line, row


def _records(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    try:
        yield from csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise ValueError(str(error)) from error


def _number(cell: str, line: int, marks: set[str]) -> float:
    if cell.lower() in BLANKS:
        return np.nan
    if _GROUPED.fullmatch(cell) and cell[-4] not in marks:
        return float(cell.replace(cell[-4], ""))
    plain = wrapped[1] if (wrapped := _WRAPPED.fullmatch(cell)) else cell
    try:
        return float(_THOUSANDS.sub("", plain).replace(",", ".").replace("−", "-"))
    except ValueError:
        raise PolyactError(f"line {line} has '{cell[:40]}' where a number belongs; write it as in 1234.5") from None
