"""A table's cells as text, laid out in rows, for the page, for LaTeX and for a terminal."""

import re
from typing import NamedTuple

import numpy as np

from gputex.experiments.figures import Picture
from gputex.experiments.leads import WITHIN_NOISE
from gputex.experiments.measurements import Key, Table, rounded, spread
from gputex.experiments.paired import p_text


class Cell(NamedTuple):
    mean: str = ""
    spread: str = ""
    """The standard deviation over repeats, if there were several."""
    paper: str = ""
    star: str = ""
    """A star if the cell is a lead that is beyond the noise."""
    p: str = ""


class Row(NamedTuple):
    labels: Key
    cells: list[Cell]


class Layout(NamedTuple):
    down: list[str]
    """The keys that name a row."""
    across: str
    columns: list[str]
    printed: set[str]
    """The columns that have the paper's values beside them."""
    rows: list[Row]

    @classmethod
    def of(cls, table: Table) -> "Layout":
        *down, across = table.keys
        columns = table.labels(across)
        rows = [
            Row(labels, [_cell(table, (*labels, column)) for column in columns])
            for labels in dict.fromkeys(key[:-1] for key in table.runs)
        ]
        return cls(down, across, columns, {key[-1] for key in table.paper}, rows)


def new_labels(labels: Key, above: Key) -> list[str]:
    """Return a row's labels, with a blank for each that continues from the row above."""
    return ["" if labels[:k] == above[:k] else label for k, label in enumerate(labels, 1)]


def heading(part: Table | Picture) -> str:
    """Return a part's title, after its number in the paper if it has one."""
    numbered = re.match(r"(table|fig)(\d+)", part.name)
    if not numbered:
        return part.title
    if numbered[1] == "table":
        return f"Table {numbered[2]}. {part.title}"
    return f"Fig. {numbered[2]}{' as numbers' if isinstance(part, Table) else ''}. {part.title}"


def _cell(table: Table, key: Key) -> Cell:
    if key not in table.runs:
        return Cell()
    runs = table.runs[key]
    if comparison := table.comparisons.get(key):
        star = "" if comparison.outcome == WITHIN_NOISE else "*"
        return Cell(f"{np.mean(runs):+.1f}", star=star, p=p_text(comparison.adjusted_p))
    printed, deviation = table.paper.get(key), spread(runs)
    return Cell(
        str(runs[0]) if isinstance(runs[0], int) else rounded(float(np.mean(runs)), key),
        "" if deviation is None else rounded(deviation, key),
        "" if printed is None else f"{printed:g}",
    )
