"""A user's table, as spreadsheets save it: CSV or an Excel workbook."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from gputex.files.paths import PathLike, printable

Row = dict[str, str]
IsKnown = Callable[[str], bool]
"""Whether the caller expects a column of this name, which tells the header from a title."""

_DELIMITERS = "\t;,"  # where two fit equally well, the one that is rarer inside cells comes first
_TOP_LINES = 100
_GUARD = re.compile(r"^'(?=\s*[-+=@])")  # what keeps a spreadsheet from running a cell


class Sheet(NamedTuple):
    name: str
    """The file, as messages show it."""
    columns: list[str]
    """In lower case."""
    rows: list[Row]
    """The cells that are not empty, as text, without the spaces round them."""


class _Line(NamedTuple):
    number: int
    cells: list[str]


def column_name(text: str) -> str:
    """Return a column's name as it is compared and written: in lower case, with single spaces."""
    return " ".join(text.lower().split())


def read_sheet(path: PathLike, is_known: IsKnown) -> Sheet:
    """Read a table without its titles, its empty rows and its unnamed columns."""
    name, file = printable(str(path)), Path(path).expanduser()
    try:
        if file.suffix.lower() in (".xlsx", ".xlsm"):
            lines = _workbook_lines(file, name, is_known)
        else:
            lines = _text_lines(file.read_text("utf-8-sig"), name)
    except (UnicodeDecodeError, csv.Error):
        raise ValueError(
            f"{name} is not a table in UTF-8 text; save it as CSV UTF-8, or as .xlsx."
        ) from None
    except OSError as error:
        raise ValueError(f"{name} cannot be read ({error.strerror}); check the path.") from None
    if len(lines) < 2:
        raise ValueError(f"{name} needs a row of column names, such as path,label, and then rows.")
    start = _header_place(lines, is_known)
    header = list(map(column_name, lines[start].cells))
    for column, count in Counter(filter(None, header)).items():
        if count > 1:
            raise ValueError(f"{name} has the column {column!r} twice; rename one.")
    rows = []
    for number, cells in lines[start + 1 :]:
        if any(cells[len(header) :]):
            raise ValueError(
                f"line {number} of {name} has more cells than line {lines[start].number} has "
                "column names; put cells that hold the separator in quotes, and the names first."
            )
        named = zip(header, cells, strict=False)
        row = {column: _GUARD.sub("", cell) for column, cell in named if column and cell}
        if any(column_name(cell) != column for column, cell in row.items()):  # no second header
            rows.append(row)
    return Sheet(name, [column for column in header if column], rows)


def _text_lines(text: str, name: str) -> list[_Line]:
    """Return the lines that are not empty, cut at the delimiter that fits most of them."""

    def lines_alike(delimiter: str) -> int:
        widths = Counter(
            map(len, csv.reader(text.split("\n", _TOP_LINES)[:_TOP_LINES], delimiter=delimiter))
        )
        return max((count for width, count in widths.items() if width > 1), default=0)

    delimiter = max(_DELIMITERS, key=lines_alike)
    reader = csv.reader(io.StringIO(f"{text}\n\n"), delimiter=delimiter, skipinitialspace=True)
    lines = [_Line(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    if lines[-1].cells:  # the empty line that was added lies within a cell
        first = 1 + (lines[-2].number if len(lines) > 1 else 0)
        raise ValueError(f"line {first} of {name} opens a quote that is never closed; remove it.")
    return [line for line in lines if any(line.cells)]


def _workbook_lines(file: Path, name: str, is_known: IsKnown) -> list[_Line]:
    """Return the lines of a workbook's only worksheet, or of the only one with known columns."""
    import openpyxl

    data = io.BytesIO(file.read_bytes())
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and charts that it leaves out
            sheets = {
                sheet.title: [
                    _Line(number, cells)
                    for number, values in enumerate(_with_merged_cells_filled(sheet).values, 1)
                    if any(cells := list(map(_as_text, values)))
                ]
                for sheet in openpyxl.load_workbook(data, data_only=True).worksheets
            }
    except Exception:  # zipfile, the XML parser and openpyxl each have their own
        raise ValueError(f"{name} is damaged or is not an Excel workbook; save it again.") from None
    filled = {title: lines for title, lines in sheets.items() if lines}
    likely = {
        title: lines
        for title, lines in filled.items()
        if _known_names(lines[_header_place(lines, is_known)], is_known)
    }
    if len(found := likely or filled) > 1:
        raise ValueError(f"{name} has the worksheets {', '.join(found)}; save one on its own.")
    return next(iter(found.values()), [])


def _with_merged_cells_filled(sheet: Any) -> Any:
    """Give each row of a merged range its value, which the file holds only for the first."""
    for merged in list(sheet.merged_cells.ranges):
        value = sheet.cell(merged.min_row, merged.min_col).value
        sheet.unmerge_cells(merged.coord)
        for row in range(merged.min_row, merged.max_row + 1):
            sheet.cell(row, merged.min_col, value)
    return sheet


def _as_text(value: Any) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).strip()


def _header_place(lines: list[_Line], is_known: IsKnown) -> int:
    """Return the place of the header, which titles may come before.

    It is the first line that names the columns in use and, of such, has the most known names.
    The first column may be an index with no name.
    """
    top = lines[:_TOP_LINES]
    uses = Counter(place for line in top for place, cell in enumerate(line.cells) if cell)
    in_use = {place for place, count in uses.items() if 2 * count > len(top)} - {0}

    def fitness(line: _Line) -> tuple[int, int]:
        named = {place for place, cell in enumerate(line.cells) if cell}
        return _known_names(line, is_known) if named & in_use or not in_use else 0, in_use <= named

    scores = list(map(fitness, top))
    return scores.index(max(scores))


def _known_names(line: _Line, is_known: IsKnown) -> int:
    return len({name for name in map(column_name, line.cells) if is_known(name)})
