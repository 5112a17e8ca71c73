"""Running tasks on a Dask cluster, each of whose workers has a pool of processes of its own."""

import os
import pickle
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from gputex import __version__
from gputex.pipeline.workers.pool import Pool

_CONNECT_SECONDS = 15
_pools: list[Pool] = []
_opening = threading.Lock()


class Cluster(NamedTuple):
    submit: Callable[..., Future[Any]]
    """Starts a function with its arguments on one of the cluster's workers."""
    window: Callable[[], int]
    """Gives how many calls to keep submitted."""


@contextmanager
def connect(scheduler: Any) -> Iterator[Cluster]:
    """Connect to the cluster that is given by its address or a ``Client``."""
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
        yield Cluster(submit, window)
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
                client.run(_end_processes, on_error="ignore")
        if own:
            client.close()


def local_pool(set_up: Callable[[Pool], None]) -> Pool:
    """Return this Dask worker's pool. ``set_up`` is called on it when it is opened."""
    with _opening:
        if not _pools:
            with ExitStack() as unless_it_fails:
                # The Dask worker's threads are what limits it.
                pool = unless_it_fails.enter_context(Pool(os.cpu_count() or 1))
                set_up(pool)
                unless_it_fails.pop_all()
            _pools.append(pool)
        return _pools[0]


def _on_worker(version: str, task: bytes) -> Any:
    if version != __version__:
        raise ValueError(f"A Dask worker has gputex {__version__}; install {version} on them all.")
    function, *arguments = pickle.loads(task)
    return function(*arguments)


def _end_processes() -> None:
    """End the idle processes. Another run's calls may still be using the others."""
    with _opening:
        while _pools:
            _pools.pop().processes.end_idle()
