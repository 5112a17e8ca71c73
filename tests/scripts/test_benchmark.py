import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

import gputex
from gputex.cli import cli
from scripts.benchmarks import commands, matrices, others, peers, projection, report, stacks
from scripts.benchmarks.inputs import Input
from scripts.benchmarks.job import Effort, Job, Peer, on
from scripts.benchmarks.rows import number, race, stopwatch

ROOT = Path(__file__).parents[2]
JOBS = [*stacks.jobs(), *matrices.jobs(), *others.jobs()]


def one_second_a_call(call, times):
    return float(times)


TINY = Effort(0.001, 0, one_second_a_call, is_fresh=False)


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job.name)
def test_every_job_agrees_with_its_peers(job):
    small = replace(job.input, count=min(job.input.count, 6), side=min(job.input.side, 64))
    row = replace(job, input=small).measure(replace(TINY, scale=1))
    assert set(row.peers) == {peer.name for peer in job.peers if peers.usable(peer.name)}


def test_a_wrong_result_is_not_timed():
    job = Job("sum", Input(2), lambda s: s.pixels.sum(), [Peer("SciPy", lambda s: 0)])
    with pytest.raises(AssertionError, match="SciPy disagrees"):
        job.measure(TINY)


def test_a_peer_on_fewer_tiles_is_compared_by_rate_and_a_missing_one_is_left_out(monkeypatch):
    monkeypatch.setitem(peers.MODULES, "absent", "no_such_module")
    rivals = [Peer("SciPy", len, None, tiles=10), Peer("absent", len)]
    row = Job("", Input(90), id, rivals, times_first_peer=10).measure(replace(TINY, scale=1))
    assert (row.rate, row.peers, row.ratio, row.target.met) == (90, {"SciPy": 10}, 9, False)


def test_calls_take_turns_and_the_best_time_counts():
    order, times = [], iter([0.5, 0.9, 0.3, 0.8, 0.4, 0.7])

    def watch(call, loops):
        call()
        return next(times)

    calls = {name: lambda name=name: order.append(name) for name in "ab"}
    assert race(calls, watch, 2) == {"a": 0.3, "b": 0.7}
    assert order == list("ababab")


def test_our_side_is_timed_in_a_process_that_loads_no_peer(tmp_path):
    run = stacks.ours(gputex.features, "oltp")

    def run_and_tell(sample):
        run(sample)
        (tmp_path / "loaded").write_text(" ".join(sys.modules))

    Effort(1, 0, stopwatch()).race({"": on(run_and_tell, Input(2).make())})
    loaded = set((tmp_path / "loaded").read_text().split())
    assert "gputex.texture.vectors" in loaded
    assert not loaded & {"scipy", "skimage", "mahotas", "PIL", "scripts.benchmarks"}


def test_every_command_has_a_row(monkeypatch):
    monkeypatch.setenv("GPUTEX_DATA", "anywhere")
    assert {name.split()[1].rstrip(",") for name, _ in commands.steps()} >= set(cli.commands)


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.01234, "0.0123"), (7894, "7,890"), (999_999, "1 M"), (7.5e11, "750 G"), (40, "40")],
)
def test_numbers(value, text):
    assert number(value) == text


def test_publishing_replaces_only_what_is_between_the_markers(tmp_path):
    page, (start, end) = tmp_path / "page.md", report.markers()
    page.write_text(f"before\n{start}\nold\n{end}\nafter\n")
    report.publish("new", page)
    assert page.read_text() == f"before\n{start}\nnew\n{end}\nafter\n"
    assert start in (ROOT / "docs/performance.md").read_text("utf-8")


def test_a_projected_job_takes_its_serial_time_or_its_share_of_the_total():
    assert projection.Cost(main=5, workers=251).on(16) == 16
    assert projection.Cost(main=18, workers=14).on(16) == 18


def test_the_script_writes_a_table_a_chart_and_json(tmp_path):
    pytest.importorskip("skimage")
    options = ["--quick", "--only", "histogram ulbp|--help"]
    subprocess.run([sys.executable, ROOT / "scripts/benchmark", *options], cwd=tmp_path, check=True)
    output = tmp_path / "benchmark-results"
    rows = json.loads((output / "results.json").read_text("utf-8"))["rows"]
    assert [row["target"]["bound"] for row in rows] == [50, 0.3]
    assert "× scikit-image | ≥ 50 |" in (output / "table.md").read_text("utf-8")
    with Image.open(output / "chart.png") as chart:
        assert chart.width > 500
