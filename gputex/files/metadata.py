"""A user's table of metadata, as spreadsheets save it."""

import csv
import io
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from gputex.files.paths import PathLike, printable

_DELIMITERS = ",;\t"


class Sheet(NamedTuple):
    columns: list[str]
    """In lower case."""
    rows: list[dict[str, str]]
    """Each cell as text, without the spaces round it."""


def read_sheet(path: PathLike) -> Sheet:
    """Read CSV with commas, semicolons or tabs, without titles, empty rows or unnamed columns."""
    name = printable(str(path))
    try:
        text = Path(path).expanduser().read_text("utf-8-sig")
        first = re.search(rf"^(?!sep=).*\w.*[{_DELIMITERS}].*\w.*", text, re.MULTILINE)
        delimiter = csv.Sniffer().sniff(first[0], _DELIMITERS).delimiter if first else ","
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except (UnicodeDecodeError, csv.Error):
        raise ValueError(f"{name} is not a table in UTF-8 text; save it as CSV UTF-8.") from None
    except OSError as error:
        raise ValueError(f"{name} cannot be read ({error.strerror}); check the path.") from None
    start = next((k for k, (_, cells) in enumerate(lines) if sum(map(bool, cells)) > 1), None)
    if start is None:
        raise ValueError(f"{name} needs a row of column names, such as path,label, and then rows.")
    header = [" ".join(cell.lower().split()) for cell in lines[start][1]]
    for column, count in Counter(filter(None, header)).items():
        if count > 1:
            raise ValueError(f"{name} has the column {column!r} twice; rename one.")
    rows = []
    for number, cells in lines[start + 1 :]:
        if any(cells[len(header) :]):
            raise ValueError(
                f"line {number} of {name} has more cells than line {lines[start][0]} has column "
                "names; put cells that hold the separator in quotes, and the names first."
            )
        row = {column: cell for column, cell in zip(header, cells, strict=False) if column and cell}
        if row and [cell.lower() for cell in cells] != header:
            rows.append(row)
    return Sheet([column for column in header if column], rows)
