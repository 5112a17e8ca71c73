"""Running tasks on a Dask cluster, each of whose workers has a pool of helpers of its own."""

import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from gputex import __version__
from gputex.pipeline.workers.pool import Pool

_CONNECT_SECONDS = 15


class Runner(NamedTuple):
    """Where tasks run."""

    submit: Callable[..., Future[Any]]
    """Given a function and its arguments, it starts ``function(pool, *arguments)``."""
    window: Callable[[], int]
    """How many tasks to keep submitted."""


@contextmanager
def runner_for(pool: Pool, scheduler: Any) -> Iterator[Runner]:
    """The pool, or else the cluster that is given by its address or a ``Client``."""
    if scheduler is None:
        yield Runner(lambda work, *more: pool.submit(work, pool, *more), lambda: pool.window)
        return
    import asyncio

    import cloudpickle

    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ValueError("A scheduler needs Dask; in a clone, run: pip install '.[dask]'") from None
    try:
        own = not isinstance(scheduler, Client)
        client = (
            Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False) if own else scheduler
        )
    except (OSError, ValueError):
        raise ValueError(f"No Dask scheduler answers at {scheduler}; check the address.") from None
    executor = client.get_executor(pure=False)

    def submit(*task: Any) -> Future[Any]:
        # As bytes, since Dask would search each item for futures, at more cost than decoding it.
        return executor.submit(_on_worker, __version__, cloudpickle.dumps(task))

    def window() -> int:
        if client.status != "running":
            raise ConnectionError
        return 4 + 2 * sum(client.nthreads().values())

    try:
        yield Runner(submit, window)
    except (KilledWorker, CancelledError, asyncio.CancelledError, OSError) as error:
        if isinstance(error, ChildProcessError):
            raise
        raise ConnectionError(
            "The Dask cluster was lost, or its workers kept dying; check it, and run the same "
            "command again to resume."
        ) from error
    finally:
        if client.status == "running":
            with suppress(OSError):
                executor.shutdown(wait=False)
                client.run(_end_helpers, on_error="ignore")
        if own:
            client.close()


@cache
def _pool() -> Pool:
    return Pool(os.cpu_count() or 1).__enter__()  # the worker's threads are what limits it


def _on_worker(version: str, task: bytes) -> Any:
    if version != __version__:
        raise ValueError(f"A Dask worker has gputex {__version__}; install {version} on them all.")
    work, *arguments = pickle.loads(task)
    return work(_pool(), *arguments)


def _end_helpers() -> None:
    _pool().helpers.end_idle()
