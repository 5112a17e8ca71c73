"""Keeping a run's memory bounded on any number of cores: the larger the images, the fewer at once.

What an image needs is known only from its header, which helpers read. So each call is given the
room that recent calls needed, and one that needs more says so and is made again.
"""

import math
import re
import threading
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from gputex.core.checks import whole_number
from gputex.core.machine import available_memory, cpu_count

T = TypeVar("T")

DEFAULT_SHARE = 1 / 4
"""Of the memory that is available."""
_MAIN_BYTES = 220_000_000  # the main process, which writes the table
_HELPER_BYTES = 70_000_000  # an interpreter with its libraries and scratch arrays
_THREAD_BYTES = 25_000_000  # the scratch arrays of each further thread
_LEAST_ROOM = 4_000_000
_REMEMBERED = 32


def read_size(size: int | str) -> int:
    """The bytes in a number of them, or in text such as ``8GB``, ``1.5 GiB`` or ``500M``."""
    match = re.fullmatch(r"(\d+\.?\d*) *(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if match:
        power = "kmgt".index(match[2]) + 1 if match[2] else 0
        count = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
    if not match or count < _MAIN_BYTES + _HELPER_BYTES + _LEAST_ROOM:
        raise ValueError(f"`memory=` must be a size of at least 300MB, such as 8GB, not {size!r}.")
    return count


class Budget:
    """How many helpers may run, in the memory that they share with the main process.

    A number of ``workers`` lifts the default bound, but not one that is given as ``memory``.
    """

    def __init__(self, workers: int | None = None, memory: int | str | None = None) -> None:
        self.cores = cpu_count() if workers is None else whole_number("workers", workers)
        if memory is None:
            total = DEFAULT_SHARE * available_memory() if workers is None else math.inf
        else:
            total = read_size(memory)
        self._limit = total - _MAIN_BYTES
        self.workers = self.fit(_LEAST_ROOM)
        self._needs = deque([0], _REMEMBERED)
        self._rooms: list[int] = []
        self._queue, self._change = threading.Lock(), threading.Condition()

    def within(self, attempt: Callable[[int, int], tuple[T | None, int]], calls: int) -> T:
        """Call ``attempt(room, threads)`` once memory is free, and again until it has room enough.

        It returns its result, or None if ``room`` bytes are too few, and the bytes that it needs.
        If the job has few such ``calls``, each gets several threads.
        """
        result, need = None, 0
        while result is None:
            room = self._take(need)
            try:
                result, need = attempt(room, self._threads(room, calls))
            finally:
                with self._change:
                    self._rooms.remove(room)
                    self._needs.append(need)
                    self._change.notify()
        return result

    def _take(self, need: int) -> int:
        with self._queue, self._change:  # one waits at a time, so small calls never starve it
            while True:
                room = max(_LEAST_ROOM, need, *self._needs)
                if len(self._rooms) < self.fit(max([room, *self._rooms])):
                    self._rooms.append(room)
                    return room
                self._change.wait()

    def _threads(self, room: int, calls: int) -> int:
        peers = min(self.fit(room), calls)
        spare = max(0, self._limit / peers - _HELPER_BYTES - room)
        return int(min(self.cores // peers, 1 + spare / _THREAD_BYTES))

    def fit(self, room: int) -> int:
        """How many calls may run at once with this much room each. One always may."""
        return max(1, int(min(self.cores, self._limit / (_HELPER_BYTES + room))))
