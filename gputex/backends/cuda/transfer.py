"""Moving arrays between the host and a card.

Work on host arrays is spread over lanes: threads that each have a stream of their own. A lane
fills a pinned buffer, uploads it, computes and downloads, waiting at each step. While one waits the
others work, so copies overlap kernels, and filling the buffers takes several cores.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from gputex.backends.cuda.card import Card
from gputex.backends.threads import runs_inline, spread
from gputex.core.arrays import Array, unbroadcast
from gputex.core.slices import chunks

Item = TypeVar("Item")

BUFFER_BYTES = 2**25
DIRECT_BYTES = 2**20
"""An array up to this size is not worth a pinned buffer."""


class Transfer:
    def __init__(self, card: Card, threads: int) -> None:
        self.card, self.cupy, self.lanes = card, card.cupy, min(max(threads, 2), 8)

    def each(self, function: Callable[[Item], None], items: Iterable[Item]) -> None:
        """Run the function on every item, in lanes, after the work that is queued so far."""
        items = list(items)
        if runs_inline(len(items), self.lanes):
            for item in items:
                function(item)
            return

        def in_lane(item: Item) -> None:
            lane = self.card.lanes
            with self.cupy.cuda.Device(self.card.index):
                if not hasattr(lane, "stream"):  # kept, since CuPy pools memory by stream
                    lane.stream = self.cupy.cuda.Stream(non_blocking=True)
                with lane.stream:
                    function(item)

        self._wait()
        list(spread(in_lane, items, self.lanes, f"cuda:{self.card.index}"))

    def upload(self, host: np.ndarray) -> Array:
        """A copy on the card of an array of any strides and byte order.

        What is broadcast on the host, such as one mask for all tiles, crosses once.
        """
        if (distinct := unbroadcast(host)).shape != host.shape:
            return self.cupy.broadcast_to(self.upload(distinct), host.shape)
        dtype = host.dtype.newbyteorder("=")
        if host.nbytes <= DIRECT_BYTES:
            return self.cupy.asarray(np.array(host, dtype, order="C"))
        out = self.cupy.empty(host.shape, dtype)

        def copy(where: Any) -> None:
            buffer = self.card.empty_pinned(host[where].shape, dtype)
            np.copyto(buffer, host[where])
            out[where].set(buffer)
            self._wait()  # the buffer is read in place

        self.each(copy, chunks(host.shape, BUFFER_BYTES // host.itemsize))
        return out

    def fetch(self, array: Array) -> Array:
        """A CuPy array of any card, on this one. CuPy's copy alone would wait for neither card."""
        if array.device.id == self.card.index:
            return array
        with self.cupy.cuda.Device(array.device.id):
            source = self.cupy.asarray(array, order="C")
            self._wait()
        copy = self.cupy.asarray(source)
        self._wait()  # before the other card may use the source's memory again
        return copy

    def download(self, array: Array, out: np.ndarray) -> None:
        """Copy an array from the card into a host array of its shape."""
        if array.nbytes <= DIRECT_BYTES:
            out[...] = array.get()
            return
        array = self.cupy.ascontiguousarray(array)

        def copy(where: Any) -> None:
            out[where] = array[where].get(out=self.card.empty_pinned(out[where].shape, array.dtype))

        self.each(copy, chunks(array.shape, BUFFER_BYTES // array.itemsize))

    def _wait(self) -> None:
        self.cupy.cuda.get_current_stream().synchronize()
