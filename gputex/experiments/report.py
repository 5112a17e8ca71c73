"""Results as one self-contained HTML page with CSV tables and PNG figures, or as a summary."""

from base64 import b64encode
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gputex.experiments.claims import RULES
from gputex.experiments.findings import Findings
from gputex.experiments.measurements import AVERAGE, Key, Table, rounded, spread
from gputex.files.write import seal
from gputex.files.write.ownership import claim
from gputex.files.write.table_writer import write_table

ORIGIN = "report"


class _Cell(NamedTuple):
    mean: str
    spread: str
    paper: str


def claim_page(name: str, folder: Path, overwrite: bool) -> Path:
    """The path of an experiment's HTML page, if it can be written without losing anything."""
    return claim(folder / f"{name}_report.html", ORIGIN, overwrite)


def save(results: Findings, folder: Path, overwrite: bool) -> Path:
    """Write every file, each named for the experiment, so that several can share a folder."""
    import jinja2

    page, files = claim_page(results.name, folder, overwrite), []
    for part in results.parts:
        name = f"{results.name}_{part.name}.{'csv' if isinstance(part, Table) else 'png'}"
        files.append((part, claim(folder / name, ORIGIN, overwrite)))
    for part, path in files:
        if isinstance(part, Table):
            write_table(part.to_arrow(), path, ORIGIN)
        else:
            part.save(path, ORIGIN)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda path: b64encode(path.read_bytes()).decode()
    text = templates.get_template("report.html").render(
        results=results, files=files, rows=_rows, rules=RULES, average=AVERAGE, seal=seal.BLANK
    )
    with seal.sealed_write(page, ORIGIN) as draft:
        draft.write_text(text, "utf-8", "backslashreplace")
    return page


def summary(results: Findings) -> str:
    facts = results.facts
    lines = [
        f"{results.title}: seed {facts['Seed']}, {facts['Device']}, {facts['Time to measure']}"
    ]
    for table in results.measurements.values():
        if table.name in results.headlines:
            lines += ["", table.title, *_text_table(table)]
    if results.claims:
        lines += ["", *(f"{claim.verdict:>17}  {claim.text}" for claim in results.claims)]
        lines += ["", results.tally()]
    return "\n".join(lines)


def _rows(table: Table) -> Iterator[tuple[Key, list[_Cell]]]:
    """Each row's labels and cells."""
    columns = table.labels(table.keys[-1])
    for row in dict.fromkeys(key[:-1] for key in table.runs):
        yield row, [_cell(table, (*row, column)) for column in columns]


def _cell(table: Table, key: Key) -> _Cell:
    runs, printed = table.runs[key], table.paper.get(key)
    deviation = spread(runs)
    return _Cell(
        str(runs[0]) if isinstance(runs[0], int) else rounded(float(np.mean(runs)), key),
        "" if deviation is None else f"± {rounded(deviation, key)}",
        "" if printed is None else f"{printed:g}",
    )


def _text_table(table: Table) -> list[str]:
    grid = [[*table.keys[:-1], *table.labels(table.keys[-1])]]
    for labels, cells in _rows(table):
        texts = [cell.mean + (cell.paper and f" (paper {cell.paper})") for cell in cells]
        grid.append([*labels, *texts])
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in grid]
