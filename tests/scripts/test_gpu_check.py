import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from gputex.backends.cuda.source import VARIANTS
from gputex.descriptors.feature import Spec
from scripts.benchmarks import card_check, card_runner
from scripts.benchmarks.card_bench import Mode, Skipped
from scripts.benchmarks.card_runner import LIMITS, Outcome, Runner
from scripts.benchmarks.rows import Row, Target
from tests import bare

SCRIPT = Path(__file__).parents[2] / "scripts/gpu_check"


def runner_of(code, folder, monkeypatch, mode=Mode.TIMED, seconds=60):
    """Return a runner whose every step is this Python code."""
    runner = Runner(folder, mode, time.monotonic() + seconds)
    monkeypatch.setattr(runner, "program", lambda step: [sys.executable, "-c", code])
    return runner


def test_the_rehearsal_passes_on_a_bare_machine_and_gives_no_figures(emulator, tmp_path):
    done = subprocess.run(
        [sys.executable, SCRIPT, "--rehearse", "--profile"],
        cwd=tmp_path,
        env=bare.environment(tmp_path),
        capture_output=True,
        encoding="utf-8",
    )
    logs = "".join(log.read_text() for log in tmp_path.glob("gpu-check/*.log"))
    results = json.loads((tmp_path / "gpu-check/results.json").read_text("utf-8"))
    steps = {step["step"]: step for step in results["steps"]}
    expected = dict.fromkeys(LIMITS, "passed")
    if len(steps["peers"]["skipped"]) == len(steps["peers"]["rows"]):  # no peer is installed
        expected["peers"] = "not run"
    assert {name: step["status"] for name, step in steps.items()} == expected, logs
    assert done.returncode == 0
    assert results["rows"] == []
    assert "s/s" not in done.stdout

    assert {"oltp, 64×64, float32", "glcm, 64×64, uint16, masked"} <= set(steps["kinds"]["rows"])
    assert {"ibsi, one tumour", "ibsi, 2 equal tumours"} < set(steps["ibsi"]["rows"])
    assert len(steps["features"]["rows"]) == len(Spec.registry)
    assert steps["extract"]["rows"] == ["gputex extract, 64×64 JPEG"]
    assert "| extract | needs the package imagecodecs | gputex extract, PNG |" in done.stdout
    launched = [line for line in logs.splitlines() if line.startswith("Launched:")]
    assert set(VARIANTS) <= set(" ".join(launched).split())


def test_with_no_gpu_it_says_why_and_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(card_check, "gpu_problem", lambda: "no driver was found.")
    done = CliRunner().invoke(card_check.main, ["-o", tmp_path / "out"])
    assert done.exit_code == 1
    assert done.stderr == "Error: no driver was found. With no card, try --rehearse.\n"
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        (["passed", "not run"], True),
        (["not run", "not run"], False),
        (["passed", "failed"], False),
        (["passed", "timed out"], False),
    ],
)
def test_a_check_passes_if_something_ran_and_nothing_failed(statuses, expected):
    assert card_check.has_passed([Outcome("step", status) for status in statuses]) == expected


def test_a_step_ends_in_one_of_three_ways(tmp_path):
    def run(code, seconds=60):
        return card_runner.run_limited([sys.executable, "-c", code], seconds, tmp_path / "log")

    assert run("pass") == "passed"
    assert run("1 / 0") == "failed"
    assert run("import time; time.sleep(60)", 0.1) == "timed out"


def test_a_step_with_no_tool_or_no_time_has_not_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_PATH", str(tmp_path))
    runner = runner_of("pass", tmp_path, monkeypatch, seconds=0)
    reason = "compute-sanitizer is not on the PATH"
    assert runner.run("memcheck") == Outcome("memcheck", "not run", reason)
    assert runner.run("suite") == Outcome("suite", "not run", "no time was left; use --only suite")


def test_tiny_steps_have_no_time_limit_and_no_huge_tests(tmp_path, monkeypatch):
    code = "import os; assert os.environ['GPUTEX_TINY']; print('1 passed')"
    runner = runner_of(code, tmp_path, monkeypatch, Mode.TINY, seconds=0)
    assert runner.run("suite").status == "passed"


@pytest.mark.parametrize(
    ("message", "status", "detail"),
    [
        ("Error: Device not supported.", "not run", "cannot use this card: Device not supported"),
        ("ERROR SUMMARY: 2 errors", "failed", "ERROR SUMMARY: 2 errors"),
    ],
)
def test_only_a_sanitizer_that_refuses_the_gpu_has_not_run(
    message, status, detail, tmp_path, monkeypatch
):
    runner = runner_of("pass", tmp_path, monkeypatch)
    sanitizer = [sys.executable, "-c", f"raise SystemExit('========= {message}')"]
    monkeypatch.setattr(runner, "tool", lambda step: sanitizer)
    outcome = runner.run("memcheck")
    assert outcome.status == status
    assert detail in outcome.detail


def test_a_step_that_compared_nothing_has_not_run(tmp_path, monkeypatch):
    row = json.dumps({"name": "alone", "rate": 1, "unit": "tiles", "target": None})
    code = f"open({str(tmp_path / 'peers.jsonl')!r}, 'w').write({row!r})"
    runner = runner_of(code, tmp_path, monkeypatch)
    peers, suite = runner.run("peers"), runner.run("suite")
    assert (peers.status, suite.status) == ("not run", "not run")
    assert peers.rows == [Row("alone", 1, "tiles")]


def test_skipped_tests_are_listed_by_name_and_reason(tmp_path):
    (tmp_path / "suite.xml").write_text(
        '<testsuite><testcase classname="tests.test_a" name="test_passes"/>'
        '<testcase classname="tests.test_a" name="test_b"><skipped message="why"/></testcase>'
        "</testsuite>"
    )
    _, skipped = card_runner.take_report(tmp_path / "suite.xml")
    assert skipped == [Skipped("tests.test_a.test_b", "why")]
    shown = card_check.skips([Outcome("suite", "passed", skipped=6 * skipped)])
    assert shown.splitlines()[2:] == ["| suite | why | b; b; b; b; and 2 more |"]


def test_the_table_shows_targets_and_notes():
    rows = [Row("a", 2e9, "pixels", target=Target(40, 50, "%")), Row("b", 5, "tiles", note="why")]
    assert card_check.figures(rows).splitlines()[2:] == [
        "| a | 2 G pixels/s | 40% | ≥ 50 | **no** |",
        "| b | 5 tiles/s | why |  |  |",
    ]
