"""The CUDA backend: batches that fit the card, moved to it and back."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import numpy as np

from gputex.backends.base import Backend, Item
from gputex.backends.cuda.card import card
from gputex.backends.cuda.counting import CudaCounting
from gputex.backends.cuda.transfer import BUFFER_BYTES, Transfer
from gputex.core.arrays import Array, on_gpu
from gputex.core.slices import batches

MOST_TILES = 2**24
"""In one batch, which keeps the numbers of blocks and patches within 31 bits."""


class CudaBackend(Backend):
    def __init__(self, index: int, threads: int) -> None:
        self.card, self.threads = card(index), threads
        self.xp, self.name = self.card.cupy, f"cuda:{index}"
        self.counting = CudaCounting(self.card)
        self._transfer = Transfer(self.card, threads)
        self._entered: list[Any] = []

    @property
    def description(self) -> str:
        return f"{self.card.name} ({self.name})"

    def __enter__(self) -> Self:
        self._entered.append(self.xp.cuda.Device(self.card.index))
        self._entered[-1].__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._entered.pop().__exit__(*error)

    def put(self, array: Array) -> Array:
        return self._transfer.fetch(array) if on_gpu(array) else self._transfer.upload(array)

    def store(self, out: Array, values: Array) -> None:
        if on_gpu(out):
            out[...] = values
        else:
            self._transfer.download(values, out)

    def each(self, function: Callable[[Item], None], items: list[Item]) -> None:
        for item in items:
            function(item)

    def gather(
        self,
        compute: Callable[[slice], Array],
        shape: tuple[int, ...],
        dtype: np.dtype,
        item_bytes: int,
        to_host: bool,
    ) -> Array:
        budget = BUFFER_BYTES if to_host else self.card.memory // 8
        most = min(budget // item_bytes, MOST_TILES) or 1
        if not to_host and 0 < shape[0] <= most:
            with suppress(self.xp.cuda.memory.OutOfMemoryError):
                return compute(slice(0, shape[0]))
        out = (np if to_host else self.xp).empty(shape, dtype)
        crowded: list[slice] = []

        def fill(part: slice) -> None:
            self.store(out[part], compute(part))

        def fill_or_wait(batch: slice) -> None:
            if left := self._fit_some(fill, batch):
                crowded.append(left)

        (self._transfer if to_host else self).each(fill_or_wait, batches(shape[0], most))
        for batch in crowded:  # the other lanes may have held the memory, so these are tried alone
            self.fit(fill, batch)
        return out

    def fit(self, function: Callable[[slice], None], batch: slice) -> None:
        if self._fit_some(function, batch):
            raise MemoryError("it has too little free memory")

    def _fit_some(self, function: Callable[[slice], None], batch: slice) -> slice | None:
        """Halve the batch's parts until they fit. Return what is left if one item does not."""
        start, most = batch.start, batch.stop - batch.start
        while start < batch.stop:
            part = slice(start, min(start + most, batch.stop))
            try:
                function(part)
                start = part.stop
            except self.xp.cuda.memory.OutOfMemoryError:
                most = (part.stop - start) // 2
                if not most:
                    return slice(start, batch.stop)
        return None
