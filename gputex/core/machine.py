"""The cores and memory that this process may use, within a container's or SLURM's limits."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def cpu_count() -> int:
    """The number of cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(min(cores or 1, _cpu_quota()))


def available_memory() -> int:
    """The bytes that can be used without swapping or being killed."""
    import psutil

    limits = [psutil.virtual_memory().available, *_slurm_memory()]
    for folder in _control_groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            limits += _numbers(folder / name)
    return min(limit for limit in limits if limit > 0)


def _slurm_memory() -> Iterator[int]:
    """SLURM gives its limit in MiB, for the node or for each core. 0 means none."""
    for name, times in (("SLURM_MEM_PER_NODE", 1), ("SLURM_MEM_PER_CPU", _slurm_cores())):
        if (text := os.environ.get(name, "")).isdecimal():
            yield int(text) * times * 2**20


def _slurm_cores() -> int:
    text = os.environ.get("SLURM_CPUS_ON_NODE", "")
    return int(text) if text.isdecimal() else cpu_count()


@cache
def _cpu_quota() -> float:
    """A container may see every core of its host, and get the time of only a few."""
    cores = math.inf
    for folder in _control_groups("cpu"):
        files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        match [number for name in files for number in _numbers(folder / name)]:
            case [quota, period] if quota > 0:
                cores = min(cores, math.ceil(quota / period))
    return cores


def _control_groups(resource: str) -> Iterator[Path]:
    """The folders of this process's Linux control groups and of those above, in either version."""
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, resources, group = line.split(":", 2)
            if not resources or resource in resources.split(","):
                own = Path(group.lstrip("/"))
                yield from (_GROUPS / resources / each for each in (own, *own.parents))


def _numbers(path: Path) -> list[int]:
    """The numbers in a file. There are none if it is missing, or says ``max``."""
    try:
        return [int(word) for word in path.read_text().split()]
    except (OSError, ValueError):
        return []
