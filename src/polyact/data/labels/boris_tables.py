"""BORIS's exports: tabular events, with a row for each key press, and aggregated events, with one for each bout."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice

from polyact.data.csv_table import HEADER_LINES, Numbers, Row, Table, read_lines, read_table, spelling
from polyact.data.labels.annotation import Annotation, Media
from polyact.data.labels.boris_events import Mark, annotation_of, playlist
from polyact.data.names import tidy
from polyact.data.poses.tables.sheet import cells_of
from polyact.data.records import Source
from polyact.errors import PolyactError
from polyact.grouping import grouped

_HEADINGS = {
    **{name: name for name in ("behavior", "subject", "source", "time", "start", "stop", "fps")},
    **{f"modifier{number}": f"modifier{number}" for number in ("s", "", *range(1, 21))},
    "observationid": "observation",
    "behaviortype": "state",
    "timeoffset": "offset",
    "mediaduration": "length",
    "fpsframes": "fps",
}
_FALLBACKS = {"behaviour": "behavior", "label": "behavior", "status": "state"} | dict.fromkeys(
    ("mediafilename", "mediafilepath", "mediafile", "path"), "media"
)
_PLAYER = re.compile(r"(?:^|\|)\s*player #([0-9]+):", re.IGNORECASE)
_NO_MEDIA = ("", "NA", "LIVE", "Not found")


def is_export(headings: Collection[str]) -> bool:
    found = {_HEADINGS.get(heading) or _FALLBACKS.get(heading) for heading in headings}
    timed = found >= {"behavior", "time", "state"} or found >= {"behavior", "start", "stop"}
    if "label" in headings and not {"split", "take", "camera"}.isdisjoint(headings):
        return False  # somebody has made a manifest of it
    return timed and not {"observationid", "behaviortype", "mediafilepath", "totallength"}.isdisjoint(headings)


def read_export(source: Source) -> list[Annotation]:
    lines = read_lines(source)
    table = read_table(lines, str(source), _HEADINGS, ("behavior", "state"), _FALLBACKS)
    numbers = Numbers.of(table, ("time", "start", "stop", "offset"))
    above = _preamble(lines, table)
    name, offset = ((above.get(key) or [""])[0] for key in ("observationid", "timeoffset"))
    annotations = []
    for observation, rows in grouped(table.rows, lambda row: tidy(row.cells.get("observation", name))).items():
        marks: list[Mark] = []
        for row in rows:
            try:
                marks += _marks(row, numbers)
                shift = _time(tidy(row.cells.get("offset", offset)) or "0", "time offset", numbers)
            except ValueError as error:
                raise PolyactError(f"{source}, line {row.line}: {error}. Export the events again.") from None
        annotations.append(annotation_of(observation, marks, _media(rows, above, numbers), shift))
    return annotations or [annotation_of(name, (), _media((), above, numbers), 0)]


def _preamble(lines: Sequence[str], table: Table) -> dict[str, list[str]]:
    """Up to version 7, a tabular export describes its observation above the header."""
    before = islice(lines, min(table.header_line - 1, HEADER_LINES))
    pairs = [cells for line in before if len(cells := cells_of(line, table.delimiter)) > 1 and cells[1]]
    return {key: [cells[1] for cells in same] for key, same in grouped(pairs, lambda cells: spelling(cells[0])).items()}


def _marks(row: Row, numbers: Numbers) -> Iterator[Mark]:
    cells = {column: tidy(cell) for column, cell in row.cells.items()}
    if row.overflows or not cells["behavior"]:
        raise ValueError("it has more cells than the header" if row.overflows else "the behaviour is empty")
    modifiers = "|".join(cell for column, cell in cells.items() if column.startswith("modifier"))
    what, status = (cells.get("subject", ""), cells["behavior"], modifiers), cells["state"].upper()
    first = "start" if "start" in cells and "stop" in cells else "time"
    time = _time(cells.get(first, ""), first, numbers)
    if status == "POINT":
        yield Mark(time, *what, "POINT")
    elif first == "start":
        yield Mark(time, *what, "START")
        yield Mark(_time(cells["stop"], "stop", numbers), *what, "STOP")
    elif status in ("START", "STOP"):
        yield Mark(time, *what, "START" if status == "START" else "STOP")
    else:
        raise ValueError(f"the status is {cells['state']!r}, not START, STOP or POINT")


def _time(cell: str, column: str, numbers: Numbers) -> float:
    try:
        return numbers.seconds(cell)
    except ValueError as error:
        raise ValueError(f"{column} {cell!r} {error}") from None


def _media(rows: Sequence[Row], above: dict[str, list[str]], numbers: Numbers) -> list[Media]:
    """A bar separates players, and a semicolon the videos of one. An export omits the players' offsets."""
    cells = rows[0].cells if rows else {}
    parts = _PLAYER.split(cells.get("source", ""))
    players = {player: paths.split(";") for player, paths in zip(parts[1::2], parts[2::2], strict=True)}
    players = players or {key[6:]: paths for key, paths in above.items() if re.fullmatch("player[0-9]+", key)}
    named = dict.fromkeys(tidy(row.cells.get("media", "")) for row in rows)
    players = players or {"1": [path for path in named if path not in _NO_MEDIA]}
    lengths, rates = (_per_video(cells.get(column, ""), numbers) for column in ("length", "fps"))
    media = []
    for place, (player, paths) in enumerate(players.items()):
        videos = range(len(paths))
        media += playlist(
            player, [*map(tidy, paths)], [lengths(place, i) for i in videos], [rates(place, i) for i in videos]
        )
    return media


def _per_video(cell: str, numbers: Numbers) -> Callable[[int, int], float | None]:
    def value(player: int, video: int) -> float | None:
        try:
            return max(numbers.number(cell.split("|")[player].split(";")[video].strip()), 0)
        except IndexError, ValueError:  # BORIS writes NA for what it does not know
            return None

    return value
