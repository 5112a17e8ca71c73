"""What the commands print."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gputex.core.some import first_few

if TYPE_CHECKING:
    from gputex.pipeline import Report

SOME_FAILED = 1
_FAILURES_SHOWN = 20
_CONTROLS = {code: repr(chr(code))[1:-1] for code in range(32)}

_KEYWORD = re.compile(r"`([a-z_]+)=([^`]*)`")


def as_flags(text: str) -> str:
    """The library's message, with each keyword in it as the flag of the same name."""

    def flag(keyword: re.Match[str]) -> str:
        value = "" if keyword[2] == "True" else keyword[2].strip("\"'")
        return f"--{keyword[1].replace('_', '-')} {value and shlex.quote(value)}".rstrip()

    return _KEYWORD.sub(flag, text)


def tell(*texts: str) -> None:
    """Print the library's messages on standard error."""
    for text in texts:
        click.echo(f"gputex: {as_flags(text).translate(_CONTROLS)}", err=True)


def safe(text: str) -> str:
    """A user's name as it can be shown on a terminal."""
    return text if text.isprintable() else repr(text)


def listed(names: Sequence[str], most: int = 8) -> str:
    """The first few names."""
    return first_few(list(map(safe, names)), most)


def counted(count: int, noun: str) -> str:
    """A number with its noun: 1 row, 1,536 rows."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_columns(columns: Mapping[str, Sequence[str | None]]) -> None:
    """Print columns of text under their names, each as wide as it needs."""
    texts = [[safe(cell or "-") for cell in (name, *cells)] for name, cells in columns.items()]
    widths = [max(map(len, column)) for column in texts]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*texts, strict=True))
    click.echo("\n".join(lines))


def close(report: Report, wrote: str, output: Path) -> int:
    """Name the failed files, print the closing line, and return the exit status."""
    failed = len(report.failures)
    for name, reason in report.failures[: _FAILURES_SHOWN if report.errors_table else None]:
        tell(f"{safe(name)}: {reason}")
    tell(*report.warnings)
    rate = (report.images - report.unchanged - failed) / report.seconds
    speed = f" ({rate:,.{0 if rate >= 10 else 2}f} images/s)" if rate else ""
    notes = [
        f"Wrote {wrote} {counted(report.images - failed, 'image')} to "
        f"{click.format_filename(output)} in {report.seconds:.1f} s{speed} on {report.device}"
    ]
    if report.unchanged:
        notes.append(f"{report.unchanged:,} unchanged and not computed again")
    if report.key:
        notes.append(f"the metadata's key is {safe(report.key)}")
    if passed := report.passed_over:
        kinds = ", ".join(f"{kind}: {count:,}" for kind, count in sorted(passed.items()))
        notes.append(f"{passed.total():,} passed over ({kinds})")
    if failed:
        table = report.errors_table
        notes.append(
            f"{failed:,} failed" + (f", listed in {click.format_filename(table)}" if table else "")
        )
    click.echo("; ".join(notes) + ".")
    return SOME_FAILED if failed else 0
