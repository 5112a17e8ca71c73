"""Where tasks run: this machine's cores, its cards, or a Dask cluster.

Each is a standard ``Executor`` that calls ``_run_task``. Files are only ever decoded in helper
processes. On the CPU the helper computes too; for a GPU it hands its tiles to the card's process.
"""

import itertools
import os
import pickle
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from gputex import __version__
from gputex.backends import gpu_count, select
from gputex.pipeline.budget import Budget
from gputex.pipeline.compute import Card, decode_and_compute
from gputex.pipeline.decode import Decoded, Outcome, decode
from gputex.pipeline.helpers import CrashError
from gputex.pipeline.settings import Settings
from gputex.pipeline.source import Item
from gputex.texture.vectors import Features, effort, parse_features

ALL_CARDS = "cuda:all"
_CONNECT_SECONDS = 15

Done = tuple[list[Outcome], str]
"""The outcomes of a task's first items, and the device that gave them."""


@dataclass
class Runner:
    submit: Callable[[list[Item]], Future[Done]]
    window: Callable[[], int]
    """How many tasks to keep submitted."""


def choose_devices(device: str, features: Features, pixels: int) -> list[str]:
    """The names of the devices to use here for these features of about so many pixels."""
    if device == ALL_CARDS:
        select("cuda")  # says what is missing, if there is no card
        return [select(f"cuda:{index}").name for index in range(gpu_count())]
    cost, kernels = effort(parse_features(features))
    return [select(device, work=pixels * cost, kernels=kernels).name]


@contextmanager
def local(settings: Settings, devices: list[str], budget: Budget, files: int) -> Iterator[Runner]:
    """Run on the budget's helper processes, which feed the cards in turn if there are any."""
    cards = itertools.cycle([None if name == "cpu" else Card(name) for name in devices])
    # Spare threads wait for a card or for a helper, so neither waits for them.
    window = 2 * budget.workers + len(devices)

    with ThreadPoolExecutor(window) as executor, budget:

        def submit(items: list[Item]) -> Future[Done]:
            tasks = budget.cores if items[0].part else files
            return executor.submit(_run_task, settings, items, budget, next(cards), tasks)

        yield Runner(submit, lambda: window)


def _run_task(
    settings: Settings, items: list[Item], budget: Budget, card: Card | None, tasks: int
) -> Done:
    """Do one of about so many ``tasks``."""

    def attempt(items: list[Item]) -> list[Outcome]:
        def on_cpu(room: int, threads: int) -> tuple[list[Outcome] | None, int]:
            outcomes, need = budget.helpers.call(decode_and_compute, settings, items, room, threads)
            return outcomes or None, need

        def for_card(room: int, _threads: int) -> tuple[Decoded | None, int]:
            decoded = budget.helpers.call(decode, settings, items, room)
            return decoded if decoded.count else None, decoded.need

        if card is None:
            return budget.within(on_cpu, tasks)
        return card.compute(settings, budget.within(for_card, tasks))

    device = card.device if card else "cpu"
    with suppress(CrashError):
        return attempt(items), device
    # A file of these crashed its decoder, or the helper was killed. Trying each alone tells which.
    outcomes: list[Outcome] = []
    for item in items:
        try:
            outcomes += attempt([item])
        except CrashError as error:
            outcomes.append(crashed(error))
    return outcomes, device


def crashed(error: CrashError) -> str:
    """The reason to give for a file that killed its helper."""
    return f"crashed its decoder, or ran it out of memory ({error})."


@contextmanager
def cluster(settings: Settings, scheduler: Any, device: str, pixels: int) -> Iterator[Runner]:
    """Run on a Dask cluster, given by its address or a ``Client``. Workers must see the files."""
    import asyncio

    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ValueError("A scheduler needs Dask; run: pip install 'gputex[dask]'") from None
    try:
        own = not isinstance(scheduler, Client)
        client = (
            Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False) if own else scheduler
        )
    except (OSError, ValueError):
        raise ValueError(f"No Dask scheduler answers at {scheduler}; check the address.") from None
    executor = client.get_executor(pure=False)
    device = "cuda" if device == ALL_CARDS else device  # dask-cuda shows each worker its own card

    def submit(items: list[Item]) -> Future[Done]:
        # As bytes, since Dask would search each item for futures, at more cost than decoding it.
        task = pickle.dumps((settings, items, device, pixels))
        return executor.submit(_on_worker, __version__, task)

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
                client.run(_end_worker_helpers, on_error="ignore")
        if own:
            client.close()


_on_this_worker = Budget(os.cpu_count() or 1)  # the worker's threads are what limits it


def _on_worker(version: str, task: bytes) -> Done:
    if version != __version__:
        raise ValueError(f"A Dask worker has gputex {__version__}; install {version} on them all.")
    settings, items, device, pixels = pickle.loads(task)
    [name] = choose_devices(device, settings.features, pixels)
    card = None if name == "cpu" else Card(name)
    return _run_task(settings, items, _on_this_worker, card, _on_this_worker.cores)


def _end_worker_helpers() -> None:
    _on_this_worker.helpers.end_idle()
