"""Runs the steps of ``scripts/gpu_check``, and says how each ended."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from gputex.core.machine import cpu_count
from scripts.benchmarks.card_bench import Mode, Skipped
from scripts.benchmarks.rows import Row, Target

ROOT = Path(__file__).resolve().parents[2]
TESTS = ("suite", "memcheck", "racecheck")
"""The steps that run pytest. The others give rows."""
LIMITS = dict.fromkeys(TESTS, 240) | {"kernels": 60, "kinds": 45, "plain": 60, "host": 45}
LIMITS |= {"launches": 30, "numpy": 60, "ibsi": 60, "peers": 60, "extract": 120, "features": 90}
LIMITS |= {"auto": 120, "profile": 90}
"""The steps in their order, and the seconds that each may take."""
EDGES = "tests/backends/edges"
REFUSAL = re.compile(r"Device not supported|Failed to initialize the profiler|ERR_NVGPUCTRPERM")
"""What compute-sanitizer and Nsight Compute say on a machine that does not let them at the card."""


@dataclass
class Outcome:
    step: str
    status: str
    """One of passed, failed, timed out and not run."""
    detail: str = ""
    seconds: float = 0
    rows: list[Row] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


@dataclass
class Runner:
    output: Path
    mode: Mode
    ends: float
    """The time on the monotonic clock after which no timed run goes on."""

    def report_file(self, step: str) -> Path:
        """Return where the step's process lists its tests or its rows."""
        return self.output / f"{step}.{'xml' if step in TESTS else 'jsonl'}"

    def program(self, step: str) -> list[str]:
        card_step = [sys.executable, "-m", "scripts.benchmarks.card_step", self.mode]
        if step not in TESTS:
            return [*card_step, step, str(self.report_file(step))]
        chosen, workers = "card or nvcc", min(cpu_count(), 8)
        if self.mode == Mode.REHEARSAL:
            chosen, workers = "test_sliding and emulator and ulbpm", 0
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-k", chosen]
        options.append(f"--junitxml={self.report_file(step)}")
        if step == "suite":
            return [sys.executable, "-m", "pytest", *options, f"-n{workers}", "tests"]
        return [*card_step, "unpooled", *options, EDGES]

    def tool(self, step: str) -> list[str]:
        """Return the NVIDIA tool that watches the step, with its options, or an empty list."""
        if self.mode == Mode.REHEARSAL:
            return []
        if step in ("memcheck", "racecheck"):
            words = f"compute-sanitizer --tool {step} --error-exitcode 9 --report-api-errors no"
            return words.split()
        if step == "profile":
            words = "ncu --set detailed --clock-control none --page details --force-overwrite"
            kernels = "regex:^(labels|histogram|haralick)"
            return [*words.split(), "-k", kernels, "-o", str(self.output / "profile")]
        return []

    def run(self, step: str) -> Outcome:
        if tool := self.tool(step):
            toolkit = Path(os.environ.get("CUDA_PATH", "/usr/local/cuda"), "bin")
            if not (found := shutil.which(tool[0]) or shutil.which(tool[0], path=toolkit)):
                return Outcome(step, "not run", f"{tool[0]} is not on the PATH")
            tool[0] = found
        started, log = time.monotonic(), self.output / f"{step}.log"
        limit = min(LIMITS[step], self.ends - started) if self.mode == Mode.TIMED else None
        if limit is not None and limit <= 0:
            return Outcome(step, "not run", f"no time was left; use --only {step}")
        self.report_file(step).unlink(missing_ok=True)
        status = run_limited(
            [*tool, *self.program(step)],
            limit,
            log,
            GPUTEX_BACKENDS="emulator" if self.mode == Mode.REHEARSAL else "card",
            GPUTEX_TINY="" if self.mode == Mode.TIMED else "1",
        )
        text = log.read_text("utf-8", "replace")
        rows, skipped = take_report(self.report_file(step))
        if tool and (refusal := REFUSAL.search(text)):
            status, skipped = "not run", []
            detail = f"{Path(tool[0]).name} cannot use this card: {refusal[0]}"
        elif status == "passed" and not has_compared(step, text, rows):
            status, detail = "not run", "it had nothing to compare with"
        else:
            detail = "; ".join(re.findall(r"\d+ (?:passed|failed).*|\w+ SUMMARY.*", text)[-2:])
        if status != "passed":
            detail = f"{detail} (see {log})".strip()
        return Outcome(step, status, detail, time.monotonic() - started, rows, skipped)


def has_compared(step: str, log: str, rows: list[Row]) -> bool:
    """Return whether a test passed, or a row was set against its target."""
    if step in TESTS:
        return bool(re.search(r"\d+ passed", log))
    return step == "profile" or any(row.target for row in rows)


def take_report(path: Path) -> tuple[list[Row], list[Skipped]]:
    """Return what a step measured and what it skipped, and delete the file that lists them."""
    rows: list[Row] = []
    skipped: list[Skipped] = []
    if not path.exists():
        return rows, skipped
    if path.suffix == ".xml":
        for test in ElementTree.parse(path).iter("testcase"):
            name = f"{test.get('classname')}.{test.get('name')}"
            skipped += [Skipped(name, skip.get("message", "")) for skip in test.iter("skipped")]
    else:
        for record in map(json.loads, path.read_text("utf-8").splitlines()):
            if "reason" in record:
                skipped.append(Skipped(**record))
            else:
                target = record["target"] and Target(**record["target"])
                rows.append(Row(**record | {"target": target}))
    path.unlink()
    return rows, skipped


def run_limited(command: list[str], seconds: float | None, log: Path, **variables: str) -> str:
    """Return how the command ended. Neither it nor any of its children outlives the call."""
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
