"""Keeping a run's memory bounded on any number of cores: the larger the images, the fewer at once.

Each call holds a lease on the memory that its images need, by their headers. It starts with what
the runner found for them or, failing that, with what recent calls needed. A worker that opens a
larger image waits for a larger lease before it decodes anything.
"""

import math
import re
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from gputex.core.checks import whole_number
from gputex.core.machine import available_memory, cpu_count
from gputex.pipeline.workers.worker import Allowance

DEFAULT_SHARE = 1 / 4
"""The share of the available memory that a run takes, unless it is told otherwise."""
_MAIN_BYTES = 220_000_000  # the main process, which writes the table
_WORKER_BYTES = 70_000_000  # an interpreter with its libraries and scratch arrays
_CUDA_BYTES = 400_000_000  # an estimate of what CuPy, the compiler and pinned buffers add to that
_THREAD_BYTES = 25_000_000  # the scratch arrays of each further thread
_LEAST_LEASE = 4_000_000
_REMEMBERED = 32


def read_size(size: int | str) -> int:
    """Return the bytes in a number of them, or in text such as ``8GB``, ``1.5 GiB`` or ``500M``."""
    match = re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if match:
        power = "kmgt".index(match[2]) + 1 if match[2] else 0
        count = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
    if not match or count < _MAIN_BYTES + _WORKER_BYTES + _LEAST_LEASE:
        raise ValueError(f"`memory=` must be a size of at least 300MB, such as 8GB, not {size!r}.")
    return count


@dataclass(eq=False)
class Lease:
    """The bytes that one running call may hold."""

    size: int


class Budget:
    """How many workers may run, in the memory that they share with the main process.

    A number of ``workers`` lifts the default bound, but not one that is given as ``memory``.
    """

    def __init__(self, workers: int | None = None, memory: int | str | None = None) -> None:
        self.cores = cpu_count() if workers is None else whole_number("workers", workers)
        if memory is None:
            total = DEFAULT_SHARE * available_memory() if workers is None else math.inf
        else:
            total = read_size(memory)
        self._limit = total - _MAIN_BYTES
        self._contexts = 0
        self._recent = deque([_LEAST_LEASE], _REMEMBERED)
        self._leases: list[Lease] = []
        self._growing: deque[Lease] = deque()
        self._queue, self._change = threading.Lock(), threading.Condition()

    def use_cards(self, contexts: int) -> None:
        """From now on, every worker starts CUDA, which the cards allow so many to do."""
        self._contexts = contexts

    def expect(self, need: int) -> None:
        """Start the next calls with this many bytes."""
        with self._change:
            self._recent.append(max(need, _LEAST_LEASE))

    def workers(self, need: int = _LEAST_LEASE, contexts: int | None = None) -> int:
        """Return how many calls may run at once with so many bytes each. One always may."""
        contexts = self._contexts if contexts is None else contexts
        fitting = self._limit / (_worker_bytes(contexts) + need)
        return max(1, int(min(self.cores, contexts or self.cores, fitting)))

    @contextmanager
    def lease(self, need: int = 0) -> Iterator[Lease]:
        """Wait until one more call fits."""
        with self._queue, self._change:  # one waits at a time, so small calls never starve it
            while True:
                lease = Lease(max(need, _LEAST_LEASE) if need else max(self._recent))
                has_place = len(self._leases) < self.workers() and not self._growing
                if not self._leases or (has_place and self._free() >= self._cost(lease.size)):
                    break
                self._change.wait()
            self._leases.append(lease)
        try:
            yield lease
        finally:
            with self._change:
                self._leases.remove(lease)
                self._change.notify_all()

    def grow(self, lease: Lease, size: int) -> None:
        """Wait until a lease of this size fits or, if it never will, until nothing else runs."""

        def may_grow() -> bool:
            all_wait = len(self._growing) == len(self._leases)
            return self._growing[0] is lease and (all_wait or self._free() >= size - lease.size)

        with self._change:
            self._growing.append(lease)
            self._change.notify_all()
            self._change.wait_for(may_grow)
            self._growing.popleft()
            lease.size = size
            self._change.notify_all()

    def allowance(self, lease: Lease, calls: int) -> Allowance:
        """Return what a call may use. If the job has few ``calls``, each gets several threads."""
        peers = min(self.workers(lease.size), calls)
        spare = max(0, self._limit / peers - self._cost(lease.size))
        return Allowance(lease.size, int(min(self.cores // peers, 1 + spare / _THREAD_BYTES)))

    def idle_workers(self) -> int:
        """Return how many workers fit beside the running calls, each with its last image open."""
        with self._change:
            fitting = max(0, self._free()) / self._cost(max(self._recent))
            return max(0, int(min(fitting, self.workers() - len(self._leases))))

    def _cost(self, size: int) -> int:
        return _worker_bytes(self._contexts) + size

    def _free(self) -> float:
        return self._limit - sum(self._cost(lease.size) for lease in self._leases)


def _worker_bytes(contexts: int) -> int:
    return _WORKER_BYTES + (_CUDA_BYTES if contexts else 0)
