"""Everything that needs a GPU, offline and in under 8 minutes.

It runs the tests on the card, compute-sanitizer's memcheck and racecheck, and the timings. The exit
status is 1 if a step fails or cannot run; a missed speed target is only shown. Most targets are
set for an H100.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import click

from gputex.backends import gpu_problem
from gputex.core.machine import cpu_count
from gputex.info import facts
from scripts.benchmarks import inputs, report
from scripts.benchmarks.rows import Row, Target, table

ROOT = Path(__file__).resolve().parents[2]
DEADLINE = 465
"""Seconds after which no step goes on."""
TESTS = ("suite", "memcheck", "racecheck")
"""These run side by side. The timed steps then have the card to themselves, one at a time."""
LIMITS = dict.fromkeys(TESTS, 240) | {"kernels": 60, "kinds": 45, "plain": 60, "host": 45}
LIMITS |= {"launches": 30, "numpy": 60, "ibsi": 45, "peers": 60, "extract": 120, "profile": 90}
EDGES = "tests/backends/edges"


class Outcome(NamedTuple):
    step: str
    status: str
    seconds: float = 0
    detail: str = ""


@dataclass
class Check:
    output: Path
    rehearsal: bool
    ends: float

    @property
    def rows_file(self) -> Path:
        return self.output / "rows.jsonl"

    def command(self, step: str) -> tuple[list[str], list[str]]:
        """The NVIDIA tool with its options, if the step has one, and the program."""
        program = [sys.executable, "-m", "scripts.benchmarks.card_step"]
        program += ["--rehearse"] * self.rehearsal
        chosen = "test_sliding and emulator and ulbpm" if self.rehearsal else "card or nvcc"
        pytest = ["-q", "--tb=short", "-p", "no:cacheprovider", "-k", chosen]
        if step == "suite":
            workers = 0 if self.rehearsal else min(cpu_count(), 8)
            return [], [sys.executable, "-m", "pytest", *pytest, f"-n{workers}", "tests"]
        if step in TESTS:
            tool = f"compute-sanitizer --tool {step} --error-exitcode 9 --report-api-errors no"
            return tool.split(), [*program, "unpooled", *pytest, EDGES]
        ncu = "ncu --set detailed --clock-control none --page details --force-overwrite".split()  # noqa: SIM905
        ncu += ["-k", "regex:^(labels|histogram|haralick)", "-o", str(self.output / "profile")]
        return ncu if step == "profile" else [], [*program, step, str(self.rows_file)]

    def run(self, step: str) -> Outcome:
        tool, program = self.command(step)
        if self.rehearsal:
            tool = []
        elif tool:
            toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
            if not (found := shutil.which(tool[0]) or shutil.which(tool[0], path=toolkit)):
                return Outcome(step, "not run", detail=f"{tool[0]} is not on the PATH")
            tool[0] = found
        started, log = time.monotonic(), self.output / f"{step}.log"
        if (limit := min(LIMITS[step], self.ends - started)) <= 0:
            return Outcome(step, "not run", detail=f"no time was left; use --only {step}")
        backends, before = "emulator" if self.rehearsal else "card", len(self.rows())
        status = run_limited([*tool, *program], limit, log, GPUTEX_BACKENDS=backends)
        text = log.read_text("utf-8", "replace")
        summaries = re.findall(r"\d+ (?:passed|failed).*|\w+ SUMMARY.*", text)
        if step in TESTS:
            compared = bool(re.search(r"\d+ passed", text))
        else:
            compared = step == "profile" or any(row.target for row in self.rows()[before:])
        if status == "passed" and not compared:
            reasons = re.findall(r"^Not run: (.*)", text, re.MULTILINE)
            status, summaries = "not run", reasons or ["it had nothing to compare with"]
        detail = "; ".join(summaries[-2:]) + ("" if status == "passed" else f" (see {log})")
        outcome = Outcome(step, status, time.monotonic() - started, detail.strip())
        click.echo(f"{step}: {status}")
        return outcome

    def rows(self) -> list[Row]:
        records = map(json.loads, self.rows_file.read_text("utf-8").splitlines())
        return [Row(**r | {"target": r["target"] and Target(**r["target"])}) for r in records]


def run_limited(command: list[str], seconds: float, log: Path, **variables: str) -> str:
    """How the command ended. Neither it nor any of its children outlives the call."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | variables | {"PYTHONPATH": path, "PYTHONUNBUFFERED": "1"}
    with log.open("wb") as file:
        process = subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=file, stderr=file, start_new_session=True
        )
    try:
        return "failed" if process.wait(seconds) else "passed"
    except subprocess.TimeoutExpired:
        return "timed out"
    finally:
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()


def figures(rows: list[Row]) -> str:
    lines = [
        [row.name, row.speed, *(row.target.cells() if row.target else [row.note, "", ""])]
        for row in rows
    ]
    return table(["Job", "gputex", "Measured", "Target", "Met"], lines)


@click.command(help=__doc__)
@click.option("--only", multiple=True, type=click.Choice(list(LIMITS)), help="Run these steps.")
@click.option("--profile", is_flag=True, help="Also run Nsight Compute on the main kernels.")
@click.option("--rehearse", is_flag=True, help="Run tiny steps on the emulator; give no figures.")
@click.option(
    "-o",
    "--output",
    default="gpu-check",
    show_default=True,
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Folder for results.json and each step's log.",
)
def main(only: tuple[str, ...], profile: bool, rehearse: bool, output: Path) -> None:
    check = Check(output, rehearse, time.monotonic() + DEADLINE)
    if not rehearse and (problem := gpu_problem()):
        raise click.ClickException(f"{problem} With no card, try --rehearse.")
    output.mkdir(parents=True, exist_ok=True)
    check.rows_file.write_text("")
    wanted = {*(only or LIMITS.keys() - {"profile"}), *["profile"] * profile}
    steps = [step for step in LIMITS if step in wanted]
    with ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(check.run, [step for step in steps if step in TESTS]))
    outcomes += [check.run(step) for step in steps if step not in TESTS]

    rows, machine = check.rows(), facts()
    check.rows_file.unlink()
    report.write_json(
        output / "results.json",
        [] if rehearse else rows,
        rehearsed=[row.name for row in rows] if rehearse else None,
        machine=machine,
        input=inputs.origin(),
        steps=[outcome._asdict() for outcome in outcomes],
    )
    shown = figures(rows)
    if rehearse:
        shown = f"Rehearsed {len(rows)} rows on the emulator, without NVIDIA's tools. No figures."
    cards = "".join(f"{k}: {v}\n" for k, v in machine.items() if k.startswith(("cuda", "driver")))
    lines = [[o.step, o.status, f"{o.seconds:.0f}", o.detail] for o in outcomes]
    click.echo(f"\n{cards}{shown}\n\n{table(['Step', 'Result', 'Seconds', 'Detail'], lines)}")
    click.echo(f"\nWrote {output / 'results.json'}.")
    sys.exit(any(outcome.status != "passed" for outcome in outcomes))
