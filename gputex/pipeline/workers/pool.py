"""The one way in which jobs open many files: in helper processes, within the memory budget."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, Self, TypeVar

from gputex.backends.threads import in_order
from gputex.core.slices import batches
from gputex.files.read import ImageError
from gputex.pipeline.workers.budget import Budget
from gputex.pipeline.workers.helpers import CrashError, Helpers

Item = TypeVar("Item")
Result = TypeVar("Result")


class Failed(NamedTuple):
    """The outcome of a file that cannot be used."""

    reason: str


class Room:
    """What a helper may use for one call."""

    def __init__(self, size: float, threads: int) -> None:
        self.size, self.threads, self.need = size, threads, 0

    def claim(self, size: int) -> None:
        """Say how many bytes are about to be held. If they are too many, the call stops here."""
        self.need = max(self.need, size)
        if size > self.size:
            raise NoRoomError


class NoRoomError(BaseException):
    """The item will be tried again with more room. No handler of a file's faults may catch this."""


class Pool:
    """Helpers, which run while the pool is entered. It may be entered again, also from inside."""

    def __init__(self, workers: int | None = None, memory: int | str | None = None) -> None:
        self.budget = Budget(workers, memory)
        self.window = 2 * self.budget.workers + 1
        """How many tasks to keep going. Spare ones keep the helpers and the cards busy."""
        self._depth = 0

    def __enter__(self) -> Self:
        if not self._depth:
            self._open = ExitStack()
            self._threads = self._open.enter_context(ThreadPoolExecutor(self.window))
            self.helpers = self._open.enter_context(Helpers(self.budget.workers))
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            self._open.close()

    def warm_up(self, module: str) -> None:
        """Start a helper that imports a module, while this process does its own first steps."""
        self.submit(self.helpers.call, _load, module)

    def submit(self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Run a function, which may call ``attempt`` or ``call``, in a thread of this process."""
        return self._threads.submit(function, *arguments)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The same for each item, in order."""
        return in_order(self._threads, function, items, self.window)

    def each(
        self, function: Callable[[Item, Room], Result], items: Sequence[Item], together: int = 1
    ) -> Iterator[Result | Failed]:
        """``function(item, room)`` in the helpers, in order, with up to so many items to a call."""

        def whole(task: Sequence[Item]) -> list[Any]:
            outcomes: list[Any] = []
            while left := task[len(outcomes) :]:
                outcomes += self.attempt(partial(_in_turn, function), left, len(items))
            return outcomes

        size = min(together, -(-len(items) // self.budget.workers))
        for outcomes in self.map(whole, (items[some] for some in batches(len(items), size))):
            yield from outcomes

    def call(
        self, function: Callable[[Item, Room], Result], item: Item, calls: int
    ) -> Result | Failed:
        """``function(item, room)`` in a helper, as one of about so many calls."""
        return self.attempt(partial(_in_turn, function), [item], calls)[0]

    def attempt(
        self,
        work: Callable[[Any, Room], Any],
        items: Sequence[Any],
        calls: int,
        finish: Callable[[Any], list[Any]] = list,
    ) -> list[Any]:
        """The outcomes of the first items, as ``finish(work(items, room))`` gives them.

        ``work`` runs in a helper, and does as many items as it has room for. A file that kills
        the helper gets a ``Failed``, and costs no other file its outcome.
        """

        def run(items: Sequence[Any]) -> list[Any]:
            def with_room(size: int, threads: int) -> tuple[Any, int]:
                self.helpers.end_idle(keep=self.budget.fit(size))
                return self.helpers.call(_measured, work, items, Room(size, threads))

            return finish(self.budget.within(with_room, calls))

        with suppress(CrashError):
            return run(items)
        # One of these crashed its decoder, or the helper was killed. Trying each alone tells which.
        outcomes = []
        for item in items:
            try:
                outcomes += run([item])
            except CrashError as error:
                outcomes.append(Failed(f"crashed its decoder, or ran it out of memory ({error})."))
        return outcomes


def _load(module: str) -> None:
    import_module(module)


def _measured(work: Callable[[Any, Room], Any], items: Any, room: Room) -> tuple[Any, int]:
    """What the work gives, or None if it had room for nothing; and the bytes that it needs."""
    return work(items, room) or None, room.need


def _in_turn(function: Callable[[Any, Room], Any], items: Sequence[Any], room: Room) -> list[Any]:
    outcomes = []
    with suppress(NoRoomError):
        for item in items:
            try:
                outcomes.append(function(item, room))
            except ImageError as error:
                outcomes.append(Failed(error.reason))
    return outcomes
