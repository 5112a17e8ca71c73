"""Where the many small steps of learning run: in large batches, on one device for them all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

from gputex.backends import settled

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

BatchFunction = Callable[[list[Item], str, int | None], list[Outcome]]
"""Takes some items, a device and a number of threads, and gives an outcome for each item."""


class WorkEstimate(NamedTuple):
    """The size of a whole step, by which ``auto`` chooses its device."""

    computing: float
    """The work that a card would take over, where labelling one pixel with a 3×3 pattern is 1."""
    on_host: float
    kernels: int


class Executor(ABC):
    """Applies a function to items that hold pixels."""

    batch_pixels: int
    """About how many pixels go in one call."""

    @abstractmethod
    def map(
        self,
        function: BatchFunction[Item, Outcome],
        items: Iterable[Item],
        pixels_of: Callable[[Item], int],
        work: WorkEstimate,
    ) -> Iterator[Outcome]:
        """Yield each item's outcome, in order. Only a few batches are held at a time."""

    def batches(
        self, items: Iterable[Item], pixels_of: Callable[[Item], int]
    ) -> Iterator[list[Item]]:
        """Yield the items in runs of about ``batch_pixels``."""
        batch, size = [], 0
        for item in items:
            batch.append(item)
            size += pixels_of(item)
            if size >= self.batch_pixels:
                yield batch
                batch, size = [], 0
        if batch:
            yield batch


class LocalExecutor(Executor):
    """Works in this process, with all its cores."""

    batch_pixels = 1 << 23

    def __init__(self, device: str) -> None:
        self.device = device

    def map(
        self,
        function: BatchFunction[Item, Outcome],
        items: Iterable[Item],
        pixels_of: Callable[[Item], int],
        work: WorkEstimate,
    ) -> Iterator[Outcome]:
        device = settled(self.device, work.computing, work.kernels)
        for batch in self.batches(items, pixels_of):
            yield from function(batch, device, None)


def one_thread() -> threadpool_limits:
    """Turn off linear algebra's pools, which gain little here and crawl on a busy machine."""
    return threadpool_limits(1)
