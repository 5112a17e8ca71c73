"""The benchmark's results as Markdown, a chart and JSON."""

import json
import math
import platform
import re
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from gputex import __version__
from gputex.core.machine import cpu_count
from gputex.plotting.figure import drawing
from scripts.benchmarks import inputs, peers
from scripts.benchmarks.rows import Row, number, table

HEADS = ("Job", "gputex", "Against the fastest peer", "Peak MB")


def machine() -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError):
        if name := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            processor = name[1]
    versions = [f"gputex {__version__}", f"Python {platform.python_version()}"]
    for library in ("NumPy", *peers.MODULES, "pyradiomics-cuda"):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{library} {metadata.version(library)}")
    return f"{processor}, {cpu_count()} cores, {platform.system()}; {', '.join(versions)}."


def summary(rows: list[Row]) -> str:
    """For the manual: the rows with a target, and any other in which a peer is faster."""
    lines = []
    for row in rows:
        against = row.cells()[2]
        if row.target:
            measured, bound, met = row.target.cells()
            other = "" if not against or against == measured else f"; {against}"
            lines.append([row.name, row.speed, measured + other, bound, met])
        elif row.ratio and row.ratio < 1:
            lines.append([row.name, row.speed, against, "≥ 1", "**no**"])
    heads = ["Job", "gputex", "Against", "Target", "Met"]
    return f"Measured on {inputs.origin()}. {machine()}\n\n{table(heads, lines)}"


def markdown(rows: list[Row]) -> str:
    """Return the summary and then every row, the worst against a peer first."""
    ranked = sorted(rows, key=lambda row: row.ratio or math.inf)
    return f"{summary(rows)}\n\n{table(HEADS, [row.cells() for row in ranked])}"


def chart(rows: list[Row], path: Path) -> None:
    """The summary's rows, each against its fastest peer."""
    compared = sorted((row for row in rows if row.ratio), key=lambda row: row.ratio or 0)
    shown = [row for row in compared if row.target or (row.ratio or 0) < 1]
    ratios = [row.ratio or 0 for row in shown]
    with drawing(path, "benchmark", 9, 1 + 0.24 * len(shown)) as figure:
        panel = figure.subplots()
        colours = ["#2b6cb0" if row.target and row.target.met else "#a0aec0" for row in shown]
        panel.barh([row.name for row in shown], [r - 1 for r in ratios], left=1, color=colours)
        panel.set_xscale("log")
        for place, (row, ratio) in enumerate(zip(shown, ratios, strict=True)):
            panel.text(1.08 * max(ratio, 1), place, row.cells()[2], va="center", fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(xlim=(min([*ratios, 1]) / 1.2, max([*ratios, 1]) * 10), ymargin=0.01)
        panel.xaxis.set_major_formatter(lambda value, _: f"{number(value)}×")
        panel.spines[["top", "right"]].set_visible(False)
        figure.suptitle("Speed on a CPU against the fastest peer (grey: short of its target)")


def write_json(path: Path, rows: list[Row], **more: Any) -> None:
    records = [
        asdict(row) | {"ratio": row.ratio, "met": bool(row.target.met) if row.target else None}
        for row in rows
    ]
    text = json.dumps(more | {"rows": records}, indent=1, ensure_ascii=False)
    path.write_text(text + "\n", "utf-8")


def markers(section: str = "benchmark") -> tuple[str, str]:
    """Return the lines between which a page holds a published table."""
    return f"<!-- {section}: start -->", f"<!-- {section}: end -->"


def publish(text: str, page: Path, section: str = "benchmark") -> None:
    """Put the text between the page's markers."""
    first, last = markers(section)
    before, start, rest = page.read_text("utf-8").partition(first)
    _, end, after = rest.partition(last)
    if not (start and end):
        raise ValueError(f"{page} lacks the lines {first} and {last}.")
    page.write_text(f"{before}{first}\n{text}\n{last}{after}", "utf-8")
