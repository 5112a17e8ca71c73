"""What the commands that read folders share: their options, and how they end."""

from __future__ import annotations

import os
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from gputex.pipeline import Report

SOME_FAILED = 1
_FAILURES_SHOWN = 20
_M_ARENA_MAX = -8

device = click.option("--device", default="auto", help="auto, cpu, cuda, cuda:N or cuda:all.")
workers = click.option(
    "--workers",
    type=int,
    metavar="N",
    help="Processes that decode.  [default: one for each core, within --memory]",
)
memory = click.option(
    "--memory",
    metavar="SIZE",
    help="The most for decoding, such as 8GB.  [default: a quarter of what is available]",
)
max_pixels = click.option(
    "--max-pixels",
    type=int,
    metavar="N",
    help="The most pixels of a file to decode at once.  [default: 160000000]",
)


def reserve_little() -> None:
    """Keep libraries from reserving gigabytes that they never use, and that a memory cap counts.

    BLAS does so for each core, the C library for each thread, and Arrow once.
    Call this before they load.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    threading.stack_size(1 << 21)
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 2)


def counted(count: int, noun: str) -> str:
    """A number with its noun: 1 row, 1,536 rows."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def close(report: Report, wrote: str, output: Path) -> int:
    """Name the failed files, print the closing line, and return the exit status."""
    failed = len(report.failures)
    for name, reason in report.failures[: _FAILURES_SHOWN if report.errors_table else None]:
        click.echo(f"gputex: {name if name.isprintable() else repr(name)}: {reason}", err=True)
    rate = (report.images - report.unchanged - failed) / report.seconds
    speed = f" ({rate:,.{0 if rate >= 10 else 2}f} images/s)" if rate else ""
    notes = [
        f"Wrote {wrote} {counted(report.images - failed, 'image')} to "
        f"{click.format_filename(output)} in {report.seconds:.1f} s{speed} on {report.device}"
    ]
    if report.unchanged:
        notes.append(f"{report.unchanged:,} unchanged and not computed again")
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
