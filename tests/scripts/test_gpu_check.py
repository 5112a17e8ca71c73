import json
import os
import subprocess
import sys
import time
from dataclasses import asdict
from pathlib import Path

from scripts.benchmarks import card_check, peers
from scripts.benchmarks.rows import Row, Target

SCRIPT = Path(__file__).parents[2] / "scripts/gpu_check"


def gpu_check(*arguments, **options):
    return subprocess.run(
        [sys.executable, SCRIPT, *arguments], capture_output=True, encoding="utf-8", **options
    )


def test_the_rehearsal_passes_every_step_and_gives_no_figures(emulator, tmp_path):
    done = gpu_check("--rehearse", "--profile", cwd=tmp_path)
    logs = "".join(log.read_text() for log in tmp_path.glob("gpu-check/*.log"))
    results = json.loads((tmp_path / "gpu-check/results.json").read_text("utf-8"))
    expected = dict.fromkeys(card_check.LIMITS, "passed")
    if not any(map(peers.usable, ("fastlbp", "flash-radiomics"))):
        expected["peers"] = "not run"
    assert {step["step"]: step["status"] for step in results["steps"]} == expected, logs
    assert done.returncode == (expected["peers"] != "passed")
    assert {"oltp, 64×64, float32", "glcm, 64×64, uint16, masked"} <= set(results["rehearsed"])
    assert results["rows"] == []
    assert "s/s" not in done.stdout
    # Kernels that always run together share a row: "a + b kernels".
    rows = [name for name in results["rehearsed"] if name.endswith((" kernel", " kernels"))]
    assert {path.stem for path in SCRIPT.parents[1].glob("kernels/*.cu")} <= {
        *" ".join(rows).split()
    }


def test_with_no_card_it_says_why_and_fails(tmp_path):
    done = gpu_check(cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "--rehearse" in done.stderr
    assert not any(tmp_path.iterdir())


def test_a_step_ends_in_one_of_three_ways(tmp_path):
    def run(code, seconds=60):
        return card_check.run_limited([sys.executable, "-c", code], seconds, tmp_path / "log")

    assert run("pass") == "passed"
    assert run("1 / 0") == "failed"
    assert run("import time; time.sleep(60)", 0.1) == "timed out"


def test_a_missing_tool_or_a_spent_deadline_is_no_pass(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CUDA_PATH", str(tmp_path))
    check = card_check.Check(tmp_path, rehearsal=False, ends=time.monotonic())
    assert check.run("memcheck")[1:] == ("not run", 0, "compute-sanitizer is not on the PATH")
    assert check.run("kernels").status == "not run"


def test_a_step_that_compared_nothing_has_not_run(tmp_path, monkeypatch):
    check = card_check.Check(tmp_path, rehearsal=True, ends=time.monotonic() + 60)
    check.rows_file.write_text(json.dumps(asdict(Row("alone", 1, "tiles"))) + "\n")
    monkeypatch.setattr(check, "command", lambda step: ([], [sys.executable, "-c", "pass"]))
    assert [check.run(step).status for step in ("peers", "suite")] == ["not run"] * 2


def test_a_step_that_lacks_a_package_says_which(tmp_path, monkeypatch):
    check = card_check.Check(tmp_path, rehearsal=True, ends=time.monotonic() + 60)
    check.rows_file.write_text("")
    code = "import sys; sys.modules['cc3d'] = None; from scripts.benchmarks import card as c"
    program = [sys.executable, "-c", f"{code}; list(c.tumours(None))"]
    monkeypatch.setattr(check, "command", lambda step: ([], program))
    outcome = check.run("ibsi")
    assert outcome.status == "not run"
    assert "connected-components-3d" in outcome.detail


def test_the_table_shows_targets_and_notes():
    rows = [Row("a", 2e9, "pixels", target=Target(40, 50, "%")), Row("b", 5, "tiles", note="why")]
    assert card_check.figures(rows).splitlines()[2:] == [
        "| a | 2 G pixels/s | 40% | ≥ 50 | **no** |",
        "| b | 5 tiles/s | why |  |  |",
    ]
