"""Thread pools that outlive a call, so that small jobs do not pay for starting them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _pool(name: str, threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, f"gputex-{name}")


if hasattr(os, "register_at_fork"):  # a forked child has the pools but not their threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def runs_inline(count: int, threads: int) -> bool:
    """Whether so many jobs stay in this thread. A pool's thread must not wait for its pool."""
    return threads == 1 or count <= 1 or threading.current_thread().name.startswith("gputex-")


def spread(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int, name: str
) -> Iterator[Result]:
    """``map`` on the named pool, in order, with only a few results waiting at a time."""
    items = list(items)
    if runs_inline(len(items), threads):
        yield from map(function, items)
        return
    yield from in_order(_pool(name, threads), function, items, 2 * threads)


def in_order(
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """``pool.map``, but at most so many items ahead of the caller."""
    waiting: deque[Future[Result]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
