"""Real processes are interrupted, killed and starved of disk. The table must not show it."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from pyarrow import parquet

import gputex
from gputex.pipeline import collect
from tests import needs


@pytest.fixture
def unbroken(photos):
    """The table for a folder of three tasks, the last of which has a gate."""
    for name in [*(f"{index:03}.bmp" for index in range(600)), "gate.bmp", "last.bmp"]:
        photos.add(name, (8, 8))
    return gputex.extract(photos, device="cpu")


def start(photos, out, **options):
    command = [sys.executable, "-m", "gputex", "extract", photos, "-o", out, "--device", "cpu"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, start_new_session=True, **pipes, **options)


def finish(process):
    out, errors = process.communicate(timeout=60)
    assert "Traceback" not in errors
    return process.returncode, out + errors


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("how", ["ctrl-c", "kill -9"])
def test_the_same_command_resumes(photos, unbroken, watch, tmp_path, how):
    if how == "ctrl-c":
        needs.posix("signal that one process can send as Ctrl-C")
    out = tmp_path / "t.parquet"
    watch.gate.touch()
    process = start(photos, out)
    helper, _ = watch.at_gate()
    watch.until(lambda: (tmp_path / "t.parquet.resume").stat().st_size > 80_000)

    status, said = finish(start(photos, out))
    assert (status, "Another run" in said) == (2, True), said

    if how == "ctrl-c":
        os.killpg(process.pid, signal.SIGINT)
        assert finish(process)[0] == 130
    else:
        process.kill()
        assert finish(process)[0] != 0
    assert not out.exists()
    watch.gate.unlink()
    watch.until(lambda: not is_running(helper))
    watch.opened()

    assert finish(start(photos, out))[0] == 0
    assert len(watch.opened()) <= 602 - 256
    assert parquet.read_table(out).equals(unbroken)


def test_a_full_disk_loses_neither_the_old_table_nor_the_work(photos, unbroken, watch, tmp_path):
    out = tmp_path / "t.csv"

    def run_with_room_for(size):
        limit = needs.limited("RLIMIT_FSIZE", size)
        status, said = finish(start(photos, out, preexec_fn=limit))
        assert (status, said.count("\n")) == (1, 1)
        assert "same command" in said

    run_with_room_for(230_000)  # the rows would fit, but not with their names
    assert finish(start(photos, out))[0] == 0
    whole = out.read_bytes()
    assert whole.count(b"\n") == 1 + unbroken.num_rows
    run_with_room_for(len(whole) - 1000)
    assert out.read_bytes() == whole
    assert not list(tmp_path.glob(".*"))
    watch.opened()
    assert finish(start(photos, out))[0] == 0
    assert (out.read_bytes(), watch.opened()) == (whole, [])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_a_huge_claim_is_refused_under_a_memory_cap(photos, tmp_path):
    photos.add("a.png")
    photos.add("huge.bmp")
    with (photos.path / "huge.bmp").open("rb+") as file:
        file.seek(18)
        file.write((60_000).to_bytes(4, "little") * 2)
    limit = needs.limited("RLIMIT_AS", 600_000_000)
    process = start(photos, tmp_path / "t.parquet", preexec_fn=limit)
    status, said = finish(process)
    assert (status, "60,000×60,000" in said, "Wrote 1 row" in said) == (1, True, True)


def test_a_killed_helper_costs_nothing(photos, unbroken, watch):
    watch.gate.touch()
    with ThreadPoolExecutor() as thread:
        table = thread.submit(gputex.extract, photos, device="cpu")
        psutil.Process(watch.at_gate()[0]).kill()
        watch.gate.unlink()
        assert table.result().equals(unbroken)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_table(photos, unbroken, watch):
    needs.no_wine("no Dask cluster starts")
    distributed = pytest.importorskip("distributed")
    photos.add("crash.bmp")
    watch.gate.touch()
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        ThreadPoolExecutor() as thread,
    ):
        run = thread.submit(collect, photos, device="cpu", scheduler=cluster.scheduler_address)
        try:
            helper, worker = watch.at_gate()
            assert worker in [nanny.pid for nanny in cluster.workers.values()]
            psutil.Process(worker).kill()
        finally:
            watch.gate.unlink()
        table, report = run.result()
    assert table.equals(unbroken)
    assert [name for name, _ in report.failures] == ["crash.bmp"]
    watch.until(lambda: not is_running(helper))
