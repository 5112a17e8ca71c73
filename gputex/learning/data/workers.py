"""Running the steps of learning in the worker processes of a job on files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from gputex.backends.choice import CPU_RATE
from gputex.backends.threads import in_order
from gputex.learning.common.executor import (
    BatchFunction,
    Executor,
    Item,
    LocalExecutor,
    Outcome,
    WorkEstimate,
)
from gputex.pipeline.devices import Workload, use_devices
from gputex.pipeline.workers.pool import Call, Failed, Pool, pickled
from gputex.pipeline.workers.worker import Worker

_LEAST_WORK = 2 * CPU_RATE  # less is done here before the workers would have imported SciPy
_BYTES_PER_PIXEL = 32  # a changed tile passes through a few arrays of float64


class PoolExecutor(Executor):
    """Shares the batches among the workers, which keep the cards that the job has so far."""

    batch_pixels = 1 << 20

    def __init__(self, pool: Pool, device: str) -> None:
        self.pool, self.device = pool, device

    def map(
        self,
        function: BatchFunction[Item, Outcome],
        items: Iterable[Item],
        pixels_of: Callable[[Item], int],
        work: WorkEstimate,
    ) -> Iterator[Outcome]:
        with self.pool as pool:
            use_devices(pool, self.device, Workload(*work, _BYTES_PER_PIXEL * self.batch_pixels))
            if pool.cards or work.computing + work.on_host >= _LEAST_WORK:
                yield from self._in_workers(function, self.batches(items, pixels_of), pixels_of)
            else:
                yield from LocalExecutor("cpu").map(function, items, pixels_of, work)

    def _in_workers(
        self,
        function: BatchFunction[Item, Outcome],
        batches: Iterable[list[Item]],
        pixels_of: Callable[[Item], int],
    ) -> Iterator[Outcome]:
        pool, sent = self.pool, pickled(partial(_call_function, function))

        def outcomes_of(batch: list[Item]) -> list[Outcome]:
            found: list[list[Outcome]] = []
            need = _BYTES_PER_PIXEL * sum(map(pixels_of, batch))
            pool.attempt(Call(sent, [batch], pool.budget.cores, need), found.append, _crashed)
            return found[0]

        for outcomes in in_order(pool.threads, outcomes_of, batches, pool.window):
            yield from outcomes


def _call_function(
    function: BatchFunction[Item, Outcome], batches: Sequence[list[Item]], worker: Worker
) -> Iterator[list[Outcome]]:
    for batch in batches:
        yield function(batch, worker.device, worker.threads)


def _crashed(_batch: Any, _failure: Failed) -> None:
    raise MemoryError(
        "a worker crashed while it measured samples, perhaps for lack of memory; use fewer "
        "`workers=`, or a `tile=`."
    )
