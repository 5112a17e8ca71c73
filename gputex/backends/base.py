"""A backend: one device's memory, and how work is spread over it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np

from gputex.backends.counting import Counting
from gputex.core.arrays import Array

Item = TypeVar("Item")


class Backend(ABC):
    """One device. Its methods take and give arrays in its memory, inside ``with backend:``."""

    name: str
    xp: Any
    """``numpy`` or ``cupy``."""
    threads: int
    counting: Counting

    @property
    @abstractmethod
    def description(self) -> str:
        """The device, as users are told of it."""

    @abstractmethod
    def __enter__(self) -> Self: ...

    @abstractmethod
    def __exit__(self, *error: object) -> None: ...

    @abstractmethod
    def put(self, array: Array) -> Array:
        """The array in this backend's memory, copied only if it is elsewhere."""

    @abstractmethod
    def store(self, out: Array, values: Array) -> None:
        """``out[...] = values``, where ``out`` may be in host memory."""

    @abstractmethod
    def each(self, function: Callable[[Item], None], items: list[Item]) -> None:
        """Run independent jobs, side by side if this backend gains by it."""

    def fit(self, function: Callable[[slice], None], batch: slice) -> None:
        """Call the function on a batch or, if memory is short, on ever smaller parts of it."""
        function(batch)

    @abstractmethod
    def gather(
        self,
        compute: Callable[[slice], Array],
        shape: tuple[int, ...],
        dtype: np.dtype,
        item_bytes: int,
        to_host: bool,
    ) -> Array:
        """The array of ``compute(batch)`` for batches of items that need so much memory each."""
