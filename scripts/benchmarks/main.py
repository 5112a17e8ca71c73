"""Check that results agree, then time gputex on a CPU beside its peers.

Array functions run on one thread, each in a new process, and commands on all cores. Real textures
come from the folder that GPUTEX_DATA names; without it they are synthetic.
`pip install -e ".[bench]"` adds the peers.
"""

import compileall
import re
import shutil
import time
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from gputex.backends import gpu_problem
from scripts.benchmarks import (
    commands,
    filters,
    frames,
    inputs,
    matrices,
    others,
    peers,
    projection,
    report,
    stacks,
)
from scripts.benchmarks.job import Effort
from scripts.benchmarks.rows import Row, stopwatch

DOCS = Path(__file__).resolve().parents[2] / "docs"


@click.command(help=__doc__)
@click.option("--only", metavar="PATTERN", help="Run the jobs that match this regular expression.")
@click.option("--list", "listing", is_flag=True, help="Name the jobs, and run none.")
@click.option("--quick", is_flag=True, help="A twentieth of the input, and fewer repeats.")
@click.option("--cpu-time", is_flag=True, help="Time functions by CPU time, on a busy machine.")
@click.option(
    "--projection",
    "projects",
    is_flag=True,
    help="Only project what a card gains for folders, from the host's CPU time. Needs a driver.",
)
@click.option("--publish", is_flag=True, help="Put the table and the chart in docs/performance.*.")
@click.option(
    "-o",
    "--output",
    default="benchmark-results",
    show_default=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for the table, the chart and the JSON.",
)
def main(
    only: str | None,
    listing: bool,
    quick: bool,
    cpu_time: bool,
    projects: bool,
    publish: bool,
    output: Path,
) -> None:
    if publish and (only or quick):
        raise click.UsageError("Only a whole run is published; leave out --only and --quick.")
    try:
        wanted = re.compile(only or "")
        inputs.plates()
    except (re.error, ValueError) as error:
        raise click.UsageError(str(error)) from None
    compileall.compile_dir(DOCS.parent / "gputex", quiet=2)  # as installing it does
    if projects:
        project(wanted, 0.05 if quick else 1, publish)
        return
    functions = [
        (job.name, job.measure)
        for job in (*stacks.jobs(), *matrices.jobs(), *filters.jobs(), *others.jobs())
    ]
    steps = [
        s
        for s in (*functions, *stacks.scaling(), *commands.steps(), *frames.steps())
        if wanted.search(s[0])
    ]
    if not steps:
        raise click.UsageError(f"No job matches {only}; --list names them.")
    if listing:
        click.echo("\n".join(name for name, _ in steps))
        return

    missing = [
        text for name in peers.MODULES if name != "glcm-cupy" if (text := peers.problem(name))
    ]
    click.echo(f"On {inputs.origin()}. {report.machine()}")
    if missing:
        click.echo(f"Peers left out: {'; '.join(missing)}.")
    watch = stopwatch(time.process_time if cpu_time else time.perf_counter)
    effort, started = Effort(0.05, 1, watch) if quick else Effort(1, 12, watch), time.monotonic()
    rows, failures = [], {}
    for name, step in steps:
        try:
            with threadpool_limits(1):
                found = step(effort)
                for row in [found] if isinstance(found, Row) else found:
                    rows.append(row)
                    click.echo(row)
        except Exception as error:  # one fault must not lose the other rows
            failures[name] = f"{type(error).__name__}: {error}"
            click.echo(f"FAILED {name}: {failures[name]}", err=True)

    output.mkdir(parents=True, exist_ok=True)
    (output / "table.md").write_text(report.markdown(rows) + "\n", "utf-8")
    report.chart(rows, output / "chart.png")
    facts = {"machine": report.machine(), "input": inputs.origin(), "quick": quick}
    report.write_json(output / "results.json", rows, **facts, missing=missing, failures=failures)
    missed = sum(not row.target.met for row in rows if row.target)
    slower = sum(row.ratio < 1 for row in rows if row.ratio)
    click.echo(
        f"\n{len(rows)} rows in {time.monotonic() - started:.0f} s, written to {output}. "
        f"Targets missed: {missed}. Slower than a peer: {slower}."
    )
    if failures:
        raise click.ClickException(f"These jobs failed, so nothing is published: {list(failures)}")
    if publish:
        report.publish(report.summary(rows), DOCS / "performance.md")
        shutil.copy(output / "chart.png", DOCS / "performance.png")


def project(wanted: re.Pattern[str], scale: float, publish: bool) -> None:
    if problem := gpu_problem():
        raise click.ClickException(f"The projection needs a CUDA driver, but {problem}")
    text = projection.markdown(list(projection.lines(scale, wanted.search)))
    click.echo(f"A projection for {projection.CORES} cores, and no GPU measurement:\n\n{text}")
    if publish:
        report.publish(text, DOCS / "performance.md", "projection")
