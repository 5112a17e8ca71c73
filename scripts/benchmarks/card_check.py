"""Everything that needs a GPU, offline and in under 8 minutes.

It needs no installed gputex and none of the optional packages. It runs the tests on the card, and
compute-sanitizer's memcheck and racecheck, with a large, repeated test of zones. It counts the
launches of our own kernels.

It then times the kernels against the card's copy bandwidth, plain CuPy and other GPU libraries;
16-bit, float and masked input against 8-bit; the default recipe, maps, objects and ibsi, of single
volumes too, against NumPy on all cores; extract against decoding alone; and auto against cpu.

What cannot run on this machine is listed with the reason. The exit status is 1 if a step fails or
times out, or if none passes; a missed speed target is only shown. Most targets are set for an H100.
"""

import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import click

from gputex.backends import gpu_problem
from gputex.core.machine import cpu_count
from gputex.info import facts
from scripts.benchmarks import inputs, report
from scripts.benchmarks.card_bench import Mode
from scripts.benchmarks.card_runner import LIMITS, TESTS, Outcome, Runner
from scripts.benchmarks.rows import Row, table

DEADLINE = 465
"""Seconds after which no step goes on."""
NAMES_SHOWN = 4
"""How many skips with one reason a step shows. results.json names them all."""


def figures(rows: list[Row]) -> str:
    lines = [
        [row.name, row.speed, *(row.target.cells() if row.target else [row.note, "", ""])]
        for row in rows
    ]
    return table(["Job", "gputex", "Measured", "Target", "Met"], lines)


def skips(outcomes: list[Outcome]) -> str:
    """Return a table of what each step left out, by reason, or "" if none left anything out."""
    names_of = defaultdict(list)
    for outcome in outcomes:
        for skipped in outcome.skipped:
            names_of[outcome.step, skipped.reason].append(skipped.name.rpartition(".test_")[2])
    lines = []
    for (step, reason), names in names_of.items():
        shown = "; ".join(names[:NAMES_SHOWN])
        if len(names) > NAMES_SHOWN:
            shown += f"; and {len(names) - NAMES_SHOWN} more"
        lines.append([step, reason, shown])
    return table(["Step", "Reason", "Skipped"], lines) if lines else ""


def has_passed(outcomes: list[Outcome]) -> bool:
    """Return whether some step passed, and every other one either passed or could not run."""
    return {outcome.status for outcome in outcomes} - {"not run"} == {"passed"}


def run_steps(runner: Runner, steps: list[str]) -> list[Outcome]:
    """Steps run side by side, except that one that gives figures has the card to itself."""

    def run(step: str) -> Outcome:
        outcome = runner.run(step)
        click.echo(f"{step}: {outcome.status}")
        return outcome

    alone = [step for step in steps if step not in TESTS and runner.mode == Mode.TIMED]
    with ThreadPoolExecutor(max(len(TESTS), cpu_count())) as pool:
        outcomes = list(pool.map(run, [step for step in steps if step not in alone]))
    return outcomes + [run(step) for step in alone]


def publish(outcomes: list[Outcome], mode: Mode, path: Path) -> None:
    """Print the results and write them as JSON. Only a timed run gives figures."""
    rows, machine = [row for outcome in outcomes for row in outcome.rows], facts()
    steps = [asdict(each) | {"rows": [row.name for row in each.rows]} for each in outcomes]
    timed_rows = rows if mode == Mode.TIMED else []
    report.write_json(
        path, timed_rows, mode=mode, machine=machine, input=inputs.origin(), steps=steps
    )
    cards = [f"{k}: {v}" for k, v in machine.items() if k.startswith(("cuda", "driver"))]
    measured = {
        Mode.TIMED: figures(rows),
        Mode.TINY: f"Checked {len(rows)} rows on tiny inputs. No figures.",
        Mode.REHEARSAL: f"Rehearsed {len(rows)} rows on the emulator. No figures.",
    }[mode]
    lines = [[each.step, each.status, f"{each.seconds:.0f}", each.detail] for each in outcomes]
    results = table(["Step", "Result", "Seconds", "Detail"], lines)
    for part in ("\n".join(cards), measured, skips(outcomes), results, f"Wrote {path}."):
        if part:
            click.echo(f"\n{part}")


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(list(LIMITS)), help="Run these steps.")
@click.option("--profile", is_flag=True, help="Also run Nsight Compute on the main kernels.")
@click.option("--tiny", is_flag=True, help="Use tiny inputs and no time limits; give no figures.")
@click.option("--rehearse", is_flag=True, help="As --tiny, on the emulator; no NVIDIA tools.")
@click.option(
    "-o",
    "--output",
    default="gpu-check",
    show_default=True,
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Folder for results.json and each step's log.",
)
def main(only: tuple[str, ...], profile: bool, tiny: bool, rehearse: bool, output: Path) -> None:
    mode = Mode.REHEARSAL if rehearse else Mode.TINY if tiny else Mode.TIMED
    runner = Runner(output, mode, time.monotonic() + DEADLINE)
    if not rehearse and (problem := gpu_problem()):
        raise click.ClickException(f"{problem} With no card, try --rehearse.")
    output.mkdir(parents=True, exist_ok=True)
    wanted = set(only or LIMITS.keys() - {"profile"})
    if profile:
        wanted.add("profile")
    outcomes = run_steps(runner, [step for step in LIMITS if step in wanted])
    publish(outcomes, mode, output / "results.json")
    sys.exit(0 if has_passed(outcomes) else 1)
