"""A worker as the code in it sees it, and the loop that a worker process runs."""

import logging
import math
import os
import pickle
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple, Protocol, TypeVar, cast

from gputex.pipeline.workers.processes import READY


class Closable(Protocol):
    def close(self) -> None: ...


Opened = TypeVar("Opened", bound=Closable)


class Allowance(NamedTuple):
    """What one call may use."""

    memory: float = math.inf
    threads: int = 1


class Reply(Enum):
    """What a worker process sends, each with one value."""

    RESULTS = auto()
    NOTICE = auto()
    NEEDS_MEMORY = auto()
    DONE = auto()
    ERROR = auto()


class Worker:
    """The device, threads and memory of the process in which images are opened."""

    def __init__(self, ask: Callable[[int], Allowance] | None = None) -> None:
        self.device, self.allowance, self.peak = "cpu", Allowance(), 0
        self._ask = ask
        self._held: dict[Hashable, Closable] = {}

    @property
    def threads(self) -> int:
        return self.allowance.threads

    def reserve(self, size: int) -> None:
        """Wait until this call may hold so many bytes."""
        self.peak = max(self.peak, size)
        if self._ask and size > self.allowance.memory:
            self.allowance = self._ask(size)

    def hold(self, key: Hashable, open_it: Callable[[], Opened]) -> Opened:
        """Return an open file, which stays open until one with another key is asked for."""
        if key not in self._held:
            self.close()
            self._held[key] = open_it()
        return cast(Opened, self._held[key])

    def close(self) -> None:
        while self._held:
            self._held.popitem()[1].close()


Work = Callable[[Sequence[Any], Worker], Iterator[list[Any]]]
"""Takes some items, and yields lists of results as they become ready."""


def serve() -> None:
    """Answer calls on standard input until it closes."""
    with os.fdopen(0, "rb") as requests, os.fdopen(os.dup(1), "wb") as replies:
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for descriptor in (1, 2):  # C decoders print their own complaints
            os.dup2(nowhere, descriptor)
        replies.write(READY)
        replies.flush()

        def send(kind: Reply, value: Any, writer: Any = pickle) -> None:
            writer.dump((kind, value), replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()

        def ask(size: int) -> Allowance:
            send(Reply.NEEDS_MEMORY, size)
            return pickle.load(requests)

        notices, worker = _KeptNotices(), Worker(ask)
        logging.getLogger("gputex").addHandler(notices)
        with suppress(Exception):  # the call that needs the module reports why it does not load
            import_module(sys.argv[1])
        while requests.peek(1):
            try:
                work, items, worker.device, worker.allowance = pickle.load(requests)
                worker.peak = 0
                for results in _unpickled(work)(items, worker):
                    while notices.records:
                        send(Reply.NOTICE, notices.records.pop(0))
                    send(Reply.RESULTS, results)
                    del results
                send(Reply.DONE, worker.peak)
            except Exception as error:
                send(Reply.ERROR, error, import_module("cloudpickle"))  # it may be a user's class


@lru_cache(maxsize=1)
def _unpickled(work: bytes) -> Work:
    """The calls of one job share their work, and with it all that is cached of its features."""
    return pickle.loads(work)


class _KeptNotices(logging.Handler):
    """Keeps what the library says in any thread, until the main thread can send it."""

    def __init__(self) -> None:
        super().__init__()
        self.records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append(record)
