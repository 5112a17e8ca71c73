"""The NumPy backend: batches spread over threads."""

from collections.abc import Callable
from typing import Self

import numpy as np

from gputex.backends.base import Backend, Item
from gputex.backends.cpu.counting import CpuCounting
from gputex.backends.threads import spread
from gputex.core.arrays import Array, to_host
from gputex.core.slices import batches, even_share


class CpuBackend(Backend):
    name = "cpu"
    xp = np

    def __init__(self, threads: int) -> None:
        self.threads, self.counting = threads, CpuCounting(threads)

    @property
    def description(self) -> str:
        return "CPU (1 thread)" if self.threads == 1 else f"CPU ({self.threads} threads)"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def put(self, array: Array) -> np.ndarray:
        return to_host(array)

    def store(self, out: np.ndarray, values: np.ndarray) -> None:
        with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite
            out[...] = values

    def each(self, function: Callable[[Item], None], items: list[Item]) -> None:
        list(spread(function, items, self.threads, "cpu"))

    def gather(
        self,
        compute: Callable[[slice], Array],
        shape: tuple[int, ...],
        dtype: np.dtype,
        item_bytes: int,
        to_host: bool,
    ) -> np.ndarray:
        most = self.counting.batch_bytes * min(self.threads, 8) // item_bytes or 1
        if 0 < shape[0] <= most:
            return compute(slice(0, shape[0]))
        out = np.empty(shape, dtype)

        def fill(batch: slice) -> None:
            out[batch] = compute(batch)

        # With batches enough, each thread takes its own from start to finish, and none waits.
        shares = batches(shape[0], even_share(shape[0], max(1, most // (4 * self.threads))))
        if self.threads > 1 and len(shares) >= 4 * self.threads:
            self.each(fill, shares)
        else:
            for batch in batches(shape[0], most):
                fill(batch)
        return out
