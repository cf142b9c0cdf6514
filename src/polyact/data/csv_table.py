"""CSV as spreadsheets save it and as people type it."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice

from polyact.data.limits import ROWS, Limit
from polyact.data.names import some, tidy
from polyact.data.records import Source
from polyact.data.sources import naming, open_source, size_of
from polyact.errors import PolyactError

HEADER_LINES = 100  # titles and notes may come before the header
MAX_COLUMNS = 1000
DELIMITERS = ",;\t|"
TEXT_BYTES = Limit(2**28, "bytes in a list of clips", "split the dataset")
LINE_LENGTH = Limit(2**17, "characters in a line", "check that it is a list of clips")

_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"^\s*[-+−]?[1-9][0-9]{0,2}([.,])[0-9]{3}\s*(?:s|sec)?$")
_LAST_MARK = re.compile(r"([.,])[0-9]+[^.,0-9]*$")
_THOUSANDS = re.compile(r"(?<=[0-9])(?:,(?=[0-9]{3}\.)|\.(?=[0-9]{3},)|[ \u202f'’](?=[0-9]{3}(?![0-9])))")
_CLOCK = re.compile(r"(?:([0-9]{1,4}):)?([0-9]{1,5}):([0-5][0-9](?:\.[0-9]*)?)")


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    cells: dict[str, str]
    """The known columns, as typed."""
    overflows: bool
    """It has cells beyond the last heading."""


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    unknown: tuple[str, ...]
    rows: list[Row]
    delimiter: str
    header_line: int


def read_lines(source: Source) -> list[str]:
    """A manifest, label file or split file, with any kind of line end as a newline."""
    with naming(source):
        TEXT_BYTES.check(size := size_of(source))
        if not size:
            return []
        with open_source(source) as file:
            raw = file.read()
        ROWS.check(max(raw.count(b"\n"), raw.count(b"\r")) - 1)
        try:
            lines = list(io.StringIO(raw.decode("utf-8-sig"), newline=None))
        except UnicodeDecodeError as error:
            line = raw.count(b"\n", 0, error.start) + 1
            raise PolyactError(f'it is not UTF-8 text (line {line}); save it so, in Excel as "CSV UTF-8"') from error
        LINE_LENGTH.check(max(map(len, lines), default=0))
        return lines


def read_table(
    text_lines: Iterable[str],
    origin: str,
    headings: Mapping[str, str],
    required: Collection[str],
    fallbacks: Mapping[str, str],
) -> Table:
    """Read the rows under the first line that names the required columns.

    `headings` maps spellings to columns. So do `fallbacks`, of which the first counts where nothing else does.
    """
    lines = iter(text_lines)
    delimiter, header, header_line = _find_header(lines, origin, {**fallbacks, **headings}, required)
    names = [headings.get(spelling(cell)) for cell in header]
    exact = [spelling(cell) for cell in header]
    for fallback, name in fallbacks.items():
        if name not in names and fallback in exact:
            names[exact.index(fallback)] = name
    # "file" stands for "path" only where no column is called that.
    places = [(i, name) for i, name in enumerate(names) if name and (name == spelling(header[i]) or name not in exact)]
    columns = [name for _, name in places]
    if twice := {name for name in columns if columns.count(name) > 1}:
        raise PolyactError(f"{origin}, line {header_line}: two columns stand for {some(sorted(twice))}. Keep one.")
    known = {i for i, _ in places}
    unknown = tuple(tidy(cell) for i, cell in enumerate(header) if i not in known and cell.strip())
    width = max(i for i, cell in enumerate(header) if cell.strip()) + 1

    rows: list[Row] = []
    first = places[0][0]
    for line, cells in _records(lines, delimiter, origin, header_line):
        if not "".join(cells).strip() or _is_comment(cells):
            continue
        cells += [""] * (width - len(cells))
        if cells[first].lstrip("\ufeff") == header[first] and cells[first + 1 : width] == header[first + 1 : width]:
            continue  # the header again, where files were joined
        rows.append(Row(line, {name: cells[i] for i, name in places}, bool("".join(cells[width:]).strip())))
    return Table(tuple(columns), unknown, rows, delimiter, header_line)


@dataclass(frozen=True)
class Numbers:
    """Reads the numbers of one table, whose other cells settle whether "1,250" has decimals. Raises ValueError."""

    decimal_marks: str

    @classmethod
    def of(cls, table: Table, columns: Collection[str]) -> Numbers:
        cells = (row.cells[column] for column in columns if column in table.columns for row in table.rows)
        marks = "".join({mark[1] for cell in cells if not _GROUPED.search(cell) and (mark := _LAST_MARK.search(cell))})
        return cls(marks or ("." if table.delimiter == "," else ".,"))

    def number(self, cell: str) -> float:
        if (doubtful := _GROUPED.search(cell)) and doubtful[1] not in self.decimal_marks:
            raise ValueError("could have decimals or thousands. Write it like the other numbers, with no separator")
        plain = _THOUSANDS.sub("", cell).replace(",", ".").replace("−", "-")
        if not _NUMBER.fullmatch(plain) or not math.isfinite(value := float(plain)):
            raise ValueError("is not a plain number, such as 12.5")
        return value

    def seconds(self, cell: str) -> float:
        """With or without the unit, or as a time such as 1:02.5."""
        if ":" in cell and (clock := _CLOCK.fullmatch(cell.replace(",", "."))):
            return int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3])
        return self.number(cell.removesuffix("sec").removesuffix("s").rstrip())


def _find_header(
    lines: Iterator[str], origin: str, headings: Mapping[str, str], required: Collection[str]
) -> tuple[str, list[str], int]:
    closest: list[str] = []
    most = (-1, 0)
    for line, text in enumerate(islice(lines, HEADER_LINES), 1):
        for delimiter in DELIMITERS:
            try:
                cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
            except csv.Error:
                continue
            if len(cells) > MAX_COLUMNS:
                raise PolyactError(f"{origin}, line {line}: over {MAX_COLUMNS} columns. Delete those not needed.")
            found = {headings.get(spelling(cell)) for cell in cells} - {None}
            if found.issuperset(required):
                return delimiter, cells, line
            if text.strip() and (len(found), len(cells)) > most:
                closest, most = cells, (len(found), len(cells))
    seen = f"The closest line has: {some(repr(tidy(cell)[:40]) for cell in closest)}" if closest else "It is empty"
    raise PolyactError(
        f"{origin} has no header with the columns {' and '.join(required)}. {seen}. "
        f'Begin the table with a line such as "{",".join(required)}".'
    )


def _records(lines: Iterator[str], delimiter: str, origin: str, before: int) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = before + 1
    try:
        for cells in reader:
            # A note may span lines, but one that holds whole rows is a quotation mark left open.
            if before + reader.line_num > line and any(_holds_rows(cell, delimiter, len(cells)) for cell in cells):
                raise csv.Error("a quotation mark is never closed")
            yield line, cells
            line = before + reader.line_num + 1
    except csv.Error as error:
        raise PolyactError(f"{origin}, line {line}: {error}. Check the quotation marks on that line.") from error


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    return any(line.count(delimiter) >= max(width - 1, 1) for line in cell.split("\n")[1:])


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith("# ") or (cells[0].startswith("#") and not "".join(cells[1:]).strip())


def spelling(heading: str) -> str:
    """Lower case, without spacing or a unit of seconds: "Start (s)" gives "start"."""
    bare = re.sub(r"[(\[_ ](s|secs?|seconds)[)\]]?$", "", tidy(heading[:100]).casefold())
    return re.sub(r"[\W_]+", "", bare)
