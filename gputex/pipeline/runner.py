"""The one runner: it hands a task's images to the workers, and passes on what comes back."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gputex.backends import settled
from gputex.backends.choice import OR_CPU, pays
from gputex.core.errors import DeviceError
from gputex.pipeline import devices
from gputex.pipeline.devices import Workload
from gputex.pipeline.options import Options
from gputex.pipeline.progress import image_bar
from gputex.pipeline.source import open_source
from gputex.pipeline.task import Job, PartNumber, Result, Task
from gputex.pipeline.workers.cluster import connect, local_pool
from gputex.pipeline.workers.inbox import Inbox
from gputex.pipeline.workers.pool import Call, Failed, Pool, ThisProcess, pickled
from gputex.pipeline.workers.processes import early_worker
from gputex.pipeline.workers.worker import Worker

Receive = Callable[[list[Result]], None]

_PIXELS_PER_BYTE = 2  # a guess from a file's size, which only groups files into calls
_MOST_PIXELS_PER_BYTE = 64  # past this, ``auto`` may stay on the CPU when a card would pay
_SAMPLED_HEADERS = 8
_LARGE_BYTES = 1 << 20
_CALL_BYTES = 1 << 21
_LEAST_CALL_WORK = 1 << 25  # enough to hide the cost of a call


@contextmanager
def open_pool(options: Options, in_this_process: bool = False) -> Iterator[Pool]:
    """Start a job's workers. A missing card is refused at once, before a long listing."""
    with nullcontext() if options.scheduler is None else suppress(DeviceError):
        devices.check_device(options.device)  # a cluster has cards of its own
    with ExitStack() as stack:
        kind = ThisProcess if in_this_process else Pool
        pool = stack.enter_context(kind(options.workers, options.memory))
        if not in_this_process and options.scheduler is None:
            stack.enter_context(early_worker())
        yield pool


class Runner:
    """Runs a task on the usable images of its plan, or on those with these ``numbers``.

    ``stored`` gives the parts of an image that need not be done again.
    """

    def __init__(
        self,
        task: Task,
        pool: Pool,
        numbers: np.ndarray | None = None,
        stored: Mapping[int, frozenset[PartNumber]] | None = None,
    ) -> None:
        self.plan, self.pool, self.stored = task.plan, pool, stored or {}
        self.numbers = np.flatnonzero(self.plan.sizes >= 0) if numbers is None else numbers
        self.sizes = self.plan.sizes[self.numbers]
        self.task = replace(task, plan=task.plan.for_workers())

    def run(self, receive: Receive) -> str:
        """Pass results to ``receive`` in this thread, in any order. Return where they were made.

        Now and then it gets an empty list, so that it can save what it has.
        """
        if isinstance(self.pool, ThisProcess):
            return self._in_this_process(self.pool.worker, receive)
        headers = self._largest_headers()
        need = max((header.need for header in headers.values()), default=0)
        self.pool.budget.expect(need)
        load, calls = self._workload(need), self._calls(headers)
        with image_bar(len(self.numbers), self.plan.options.progress) as bar:

            def receive_and_show(results: list[Result]) -> None:
                receive(results)
                done = sum(1 / result.which.total for result in results)
                bar.update(min(done, bar.total - bar.n))

            where = self._in_pool if self.plan.options.scheduler is None else self._in_cluster
            return where(calls, load, receive_and_show)

    def _in_this_process(self, worker: Worker, receive: Receive) -> str:
        load = self._workload(need=0)
        device = devices.one_device(self.plan.options.device)
        worker.device = settled(device, load.computing, load.kernels)
        for results in self.task.run(list(map(self._job, self.numbers.tolist())), worker):
            receive(results)
        return worker.device.removesuffix(OR_CPU)

    def _in_pool(self, calls: Iterator[Call], load: Workload, receive: Receive) -> str:
        pool = self.pool
        if len(self.numbers):
            devices.use_devices(pool, self.plan.options.device, load)
        pool.devices_used.clear()
        with Inbox(pool.window) as inbox:
            futures = (pool.threads.submit(_attempt, pool, inbox.put, call) for call in calls)
            inbox.drain(futures, lambda: pool.window, lambda results: receive(results or []))
        return ", ".join(sorted(pool.devices_used)) or "cpu"

    def _in_cluster(self, calls: Iterator[Call], load: Workload, receive: Receive) -> str:
        options, used = self.plan.options, set[str]()

        def note_devices(reply: tuple[list[Result], set[str]] | None) -> None:
            results, where = reply or ([], set())
            used.update(where)
            receive(results)

        with connect(options.scheduler) as cluster, Inbox(1) as inbox:
            futures = (cluster.submit(_on_cluster, options.device, load, call) for call in calls)
            inbox.drain(futures, cluster.window, note_devices)
        return f"a Dask cluster ({', '.join(sorted(used)) or 'idle'})"

    def _job(self, number: int) -> Job:
        return Job(number, self.plan.images[number], self.stored.get(number, frozenset()))

    def _headers(self, numbers: Iterable[int]) -> dict[int, "_Opened"]:
        """Return the headers of those of these images that open. The others fail in their turn."""
        jobs = list(map(self._job, numbers))
        found = zip(jobs, self.pool.each(partial(_read_header, self.task), jobs), strict=True)
        return {job.number: header for job, header in found if isinstance(header, _Opened)}

    def _largest_headers(self) -> dict[int, "_Opened"]:
        """Look at the largest image, and at all that would keep one worker busy while others idle.

        Their parts are spread over the workers. Any other image's are done by one, in turn.
        """
        if not len(self.sizes):
            return {}
        # Cutting a volume means reading its mask, so that is done ahead only if cores would idle.
        shares = self.pool.budget.cores * (1 if self.plan.reading.volume else 8)
        is_large = self.sizes * shares > self.sizes.sum()
        is_large[self.sizes.argmax()] = True
        return self._headers(self.numbers[is_large & (self.sizes >= _LARGE_BYTES)].tolist())

    def _workload(self, need: int) -> Workload:
        """Estimate the run's work, from a few headers if that decides the device."""
        effort, size, device = self.task.effort, int(self.sizes.sum()), self.plan.options.device
        pixels: float = size * _PIXELS_PER_BYTE
        most = size * _MOST_PIXELS_PER_BYTE * effort.computing
        is_open = device == "auto" and devices.may_use_card(device)
        if is_open and pays(most, effort.kernels, self.pool.budget.cores):
            headers = self._headers(self.numbers[:: -(-len(self.numbers) // _SAMPLED_HEADERS)])
            sampled = int(self.plan.sizes[list(headers)].sum())
            pixels = size * sum(header.pixels for header in headers.values()) / max(sampled, 1)
        on_host = pixels * effort.on_host + len(self.numbers) * effort.per_image
        return Workload(pixels * effort.computing, on_host, effort.kernels, need)

    def _calls(self, headers: Mapping[int, "_Opened"]) -> Iterator[Call]:
        """Yield a call for each part of the largest images, and for each run of the others."""
        effort, work = self.task.effort, pickled(self.task.run)
        works = self.sizes * (_PIXELS_PER_BYTE * (effort.computing + effort.on_host))
        works += effort.per_image
        most_work = max(_LEAST_CALL_WORK, works.sum() / (4 * self.pool.budget.cores))
        count = len(self.numbers) + sum(len(header.jobs) - 1 for header in headers.values())
        jobs: list[Job] = []
        size = total = 0.0
        for number, own_size, own_work in zip(
            map(int, self.numbers), map(int, self.sizes), map(float, works), strict=True
        ):
            if header := headers.get(number):
                yield from (Call(work, [job], count, header.need) for job in header.jobs)
                continue
            size, total = size + own_size, total + own_work
            is_full = len(jobs) == self.task.most_images or size > _CALL_BYTES or total > most_work
            if jobs and is_full:
                yield Call(work, jobs, count)
                jobs, size, total = [], own_size, own_work
            jobs.append(self._job(number))
        if jobs:
            yield Call(work, jobs, count)


class _Opened(NamedTuple):
    """What opening an image shows."""

    jobs: list[Job]
    need: int
    pixels: int


def _read_header(task: Task, job: Job, worker: Worker) -> _Opened | None:
    try:
        source = open_source(job.image, task.plan.reading, worker)
        worker.reserve(source.decoder_bytes())
        jobs = task.jobs_of(job, source)
        need = max((task.need(each, source) for each in jobs), default=0)
        return _Opened(jobs, need, task.pixels(source))
    except ValueError:
        return None


def _attempt(pool: Pool, receive: Receive, call: Call) -> None:
    def crashed(job: Job, failure: Failed) -> None:
        receive([Result(job.number, job.which, failure)])

    pool.attempt(call, receive, crashed)


def _on_cluster(device: str, load: Workload, call: Call) -> tuple[list[Result], set[str]]:
    """Make a call on a Dask worker's own pool. dask-cuda shows each such worker its own card."""
    results: list[Result] = []
    pool = local_pool(partial(devices.use_devices, device=devices.one_device(device), load=load))
    _attempt(pool, results.extend, call._replace(calls=pool.budget.cores))
    return results, set(pool.devices_used)
