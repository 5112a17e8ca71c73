"""The main loop of ``extract``: hand out the files left to do, and store what comes back."""

import itertools
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any

from gputex.pipeline.devices import PIXELS_PER_BYTE, choose_devices, one_device
from gputex.pipeline.resume.store import Job, Store
from gputex.pipeline.rows.compute import CardQueue, decode_and_compute
from gputex.pipeline.rows.decode import decode
from gputex.pipeline.rows.outcomes import Outcome, Parts, Rows
from gputex.pipeline.settings import Settings
from gputex.pipeline.source import Item
from gputex.pipeline.workers.cluster import Runner
from gputex.pipeline.workers.pool import Pool

# Enough to hide the cost of a task; few enough bytes that a small folder still spreads out.
_TASK_FILES = 256
_TASK_BYTES = 1 << 21
_POLL_SECONDS = 0.5
_LONG_WORK = 1 << 26  # for each helper, which then gains by loading SciPy


class Worker:
    """Does tasks on a pool: on its helpers alone, or with them decoding for each card in turn.

    On a cluster, each task's copy of it chooses among the devices where it has landed.
    """

    def __init__(self, settings: Settings, device: str, files: int, size: int) -> None:
        self.settings, self.device, self.files, self.size = settings, device, files, size
        self._cards: Iterator[CardQueue | None] | None = None

    def choose_devices(self, device: str) -> list[str]:
        names = choose_devices(device, self.settings.features, self.size)
        self._cards = itertools.cycle(
            [None if name == "cpu" else CardQueue(name) for name in names]
        )
        return names

    def __call__(self, pool: Pool, items: list[Item]) -> tuple[list[Outcome], str]:
        """The outcomes of the first items, and the device that gave them."""
        calls = pool.budget.cores if items[0].part else self.files
        if self._cards is None:  # dask-cuda shows each worker its own card
            self.choose_devices(one_device(self.device))
            calls = pool.budget.cores
        assert self._cards
        if card := next(self._cards):
            finish = partial(card.compute, self.settings)
            return pool.attempt(partial(decode, self.settings), items, calls, finish), card.device
        work = self.size * PIXELS_PER_BYTE * self.settings.columns.features.cost / pool.budget.cores
        on_cpu = partial(decode_and_compute, self.settings, work > _LONG_WORK)
        return pool.attempt(on_cpu, items, calls), "cpu"


def run(store: Store, runner: Runner, worker: Worker, bar: Any) -> set[str]:
    """Compute every row that the store lacks, and return the devices that did it."""
    fresh = _tasks(store.jobs())
    again: deque[list[Job]] = deque()
    running: dict[Future[tuple[list[Outcome], str]], list[Job]] = {}
    devices: set[str] = set()
    window, asked = runner.window(), time.monotonic()
    while True:
        if time.monotonic() - asked > _POLL_SECONDS:  # a cluster may grow
            window, asked = runner.window(), time.monotonic()
        while len(running) < window and (task := again.popleft() if again else next(fresh, None)):
            running[runner.submit(worker, [job.item for job in task])] = task
        if not running:
            return devices
        for future in wait(running, _POLL_SECONDS, FIRST_COMPLETED).done:
            task = running.pop(future)
            outcomes, device = future.result()
            devices.add(device)
            finished = []
            progress = 0.0
            for job, outcome in zip(task, outcomes, strict=False):
                if isinstance(outcome, Parts):
                    left = store.split(job, outcome.parts)
                    again.extend([part] for part in left)
                    progress += 1 - len(left) / len(outcome.parts)
                    continue
                progress += 1 / job.parts
                if isinstance(outcome, Rows):
                    finished.append((job, outcome))
                else:
                    store.fail(job, outcome.reason)
            store.add(finished)
            step = len(outcomes)  # the files were larger than they looked, and this many fit
            again.extend(task[start : start + step] for start in range(step, len(task), step))
            bar.update(min(progress, bar.total - bar.n))
        store.checkpoint()


def _tasks(jobs: Iterator[Job]) -> Iterator[list[Job]]:
    task: list[Job] = []
    size = 0
    for job in jobs:
        if task and (len(task) == _TASK_FILES or size + job.size > _TASK_BYTES):
            yield task
            task, size = [], 0
        task.append(job)
        size += job.size
    if task:
        yield task
