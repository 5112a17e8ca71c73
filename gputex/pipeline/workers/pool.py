"""The one way in which jobs open files: in worker processes, within the memory budget."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import cloudpickle  # which can send a class that a script or a notebook defined

from gputex.backends.choice import OR_CPU
from gputex.backends.threads import in_order
from gputex.core.slices import batches
from gputex.files.read import ImageError
from gputex.pipeline.workers.budget import Budget
from gputex.pipeline.workers.processes import CrashError, Processes
from gputex.pipeline.workers.worker import Allowance, Reply, Work, Worker

Item = TypeVar("Item")
Result = TypeVar("Result")


class Failed(NamedTuple):
    """The outcome of a file that cannot be used."""

    reason: str


class Call(NamedTuple):
    """Some items for one worker."""

    work: bytes
    """A ``Work``, from :func:`pickled`."""
    items: Sequence[Any]
    calls: int
    """About how many such calls the job has."""
    need: int = 0
    """The bytes that it will hold, if they are known."""


def pickled(work: Work) -> bytes:
    """Return the work as it is sent to the workers, which is done once for all of a job's calls."""
    return cloudpickle.dumps(work)


class Pool:
    """Worker processes, which run while the pool is entered. It may be entered again."""

    def __init__(self, workers: int | None = None, memory: int | str | None = None) -> None:
        self.budget = Budget(workers, memory)
        self.window = self.budget.workers() + 2
        """How many calls to keep submitted, so that no worker waits for its next."""
        self.cards: Sequence[str] = ()
        """The devices that the workers share out. With none, they compute on the CPU."""
        self.devices_used: set[str] = set()
        self._said: set[str] = set()
        self._depth = 0

    def __enter__(self) -> Self:
        if not self._depth:
            self.threads, self.processes = ThreadPoolExecutor(self.window), Processes()
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self.processes.close()
            self.threads.shutdown()

    def warm_up(self) -> None:
        """Start all the workers now, for a job that is sure to need them."""
        self.processes.start(self.budget.workers())

    def each(
        self, function: Callable[[Item, Worker], Result], items: Sequence[Item], together: int = 1
    ) -> Iterator[Result | Failed]:
        """Yield ``function(item, worker)`` in order, with up to so many items to a call."""
        work = pickled(partial(_in_turn, function))

        def outcomes_of(some: slice) -> list[Any]:
            found: list[Any] = []
            call = Call(work, items[some], len(items))
            self.attempt(call, found.extend, lambda _, failure: found.append(failure))
            return found

        size = min(together, -(-len(items) // self.budget.workers()))
        for outcomes in in_order(self.threads, outcomes_of, batches(len(items), size), self.window):
            yield from outcomes

    def where_readable(
        self, function: Callable[[Item, Worker], Result], items: Sequence[Item], together: int
    ) -> Iterator[Result]:
        """Yield the results of ``each`` without the failures, which a later step will report."""
        outcomes = self.each(function, items, together)
        return (outcome for outcome in outcomes if not isinstance(outcome, Failed))

    def one(self, function: Callable[[Item, Worker], Result], item: Item) -> Result | Failed:
        """Return ``function(item, worker)``."""
        [outcome] = self.each(function, [item])
        return outcome

    def attempt(
        self,
        call: Call,
        receive: Callable[[list[Any]], None],
        crashed: Callable[[Any, Failed], None],
    ) -> None:
        """Make a call and pass on its results. A file that kills its worker costs no other.

        After a crash each item is tried alone, so a result may be received twice.
        """
        with suppress(CrashError):
            return self._make(call, receive)
        for item in call.items:
            try:
                self._make(call._replace(items=[item]), receive)
            except CrashError as error:
                crashed(item, Failed(f"crashed its decoder, or ran it out of memory ({error})."))
        return None

    def _make(self, call: Call, receive: Callable[[list[Any]], None]) -> None:
        budget = self.budget
        with budget.lease(call.need) as lease, self.processes.borrow(self.cards) as process:
            self.processes.end_idle(keep=budget.idle_workers())
            device = process.device or "cpu"
            process.send((call.work, call.items, device, budget.allowance(lease, call.calls)))
            while True:
                kind, value = process.receive()
                if kind is Reply.RESULTS:
                    receive(value)
                elif kind is Reply.NOTICE:
                    self._say_once(value)
                elif kind is Reply.NEEDS_MEMORY:
                    budget.grow(lease, value)
                    self.processes.end_idle(keep=budget.idle_workers())
                    process.send(budget.allowance(lease, call.calls))
                else:
                    break
        if kind is Reply.ERROR:
            raise value
        budget.expect(value)
        self.devices_used.add(device.removesuffix(OR_CPU))

    def _say_once(self, notice: logging.LogRecord) -> None:
        if getattr(notice, "uses_cpu", False):
            self.devices_used.add("cpu")
        if notice.getMessage() not in self._said:
            self._said.add(notice.getMessage())
            logging.getLogger("gputex").log(notice.levelno, notice.getMessage())


class ThisProcess(Pool):
    """Stands in for the workers of a job on one image, which threads serve as well as processes."""

    def __init__(self, threads: int | None = None, memory: int | str | None = None) -> None:
        super().__init__(threads, memory)
        self.worker = Worker()
        self.worker.allowance = Allowance(threads=self.budget.cores)

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self.worker.close()

    def warm_up(self) -> None:
        """There are no workers to start."""

    def each(
        self, function: Callable[[Item, Worker], Result], items: Sequence[Item], together: int = 1
    ) -> Iterator[Result | Failed]:
        for outcomes in _in_turn(function, items, self.worker):
            yield from outcomes


def _in_turn(
    function: Callable[[Any, Worker], Any], items: Sequence[Any], worker: Worker
) -> Iterator[list[Any]]:
    outcomes = []
    for item in items:
        try:
            outcomes.append(function(item, worker))
        except ImageError as error:
            outcomes.append(Failed(error.reason))
    yield outcomes
