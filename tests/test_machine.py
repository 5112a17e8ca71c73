"""Limits that a container or SLURM sets."""

import psutil
import pytest

from gputex.core import machine

GIB = 2**30


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Writes this process's control groups and their files, on a host with 64 cores and 512 GiB."""

    def write(membership, files):
        (tmp_path / "cgroup").write_text(membership)
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    memory = psutil.virtual_memory()._replace(available=512 * GIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_cpu_quota", machine._cpu_quota.__wrapped__)
    return write


@pytest.mark.parametrize(
    ("membership", "files", "cores", "gibibytes"),
    [
        ("0::/", {"memory.max": "max", "cpu.max": "max 100000"}, 64, 512),
        ("0::/", {"memory.max": 4 * GIB, "cpu.max": "250000 100000"}, 3, 4),
        ("0::/job/step", {"job/memory.max": 8 * GIB, "job/step/memory.max": "max"}, 64, 8),
        ("4:memory:/docker/1", {"memory/memory.limit_in_bytes": 2 * GIB}, 64, 2),
        (
            "2:cpu,cpuacct:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": 200000, "cpu,cpuacct/cpu.cfs_period_us": 100000},
            2,
            512,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64, 512),
    ],
)
def test_control_groups(membership, files, cores, gibibytes, groups):
    groups(membership, files)
    assert (machine.cpu_count(), machine.available_memory()) == (cores, gibibytes * GIB)


@pytest.mark.parametrize(
    ("variables", "gibibytes"),
    [
        ({"SLURM_MEM_PER_NODE": "16384"}, 16),
        ({"SLURM_MEM_PER_CPU": "2048", "SLURM_CPUS_ON_NODE": "4"}, 8),
        ({"SLURM_MEM_PER_NODE": "0"}, 512),
    ],
)
def test_slurm(variables, gibibytes, groups, monkeypatch):
    monkeypatch.setattr("os.environ", variables)
    assert machine.available_memory() == gibibytes * GIB
