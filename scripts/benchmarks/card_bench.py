"""What the timed steps of ``scripts/gpu_check`` share: inputs on the card, checks and clocks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial
from typing import Any

import numpy as np

from gputex.core.arrays import Array, to_host
from scripts.benchmarks import inputs
from scripts.benchmarks.rows import Call, Row, race, stopwatch

Function = Callable[..., Array]
GLCM, WINDOW = "glcm:levels=32", 15


class Mode(StrEnum):
    TIMED = "timed"
    TINY = "tiny"
    """Tiny inputs under real CuPy, with no figures."""
    REHEARSAL = "rehearsal"
    """Tiny inputs on the emulator, with no figures."""


@dataclass
class Skipped:
    """A row, a comparison or a test that cannot run on this machine."""

    name: str
    reason: str


Rows = Iterator[Row | Skipped]


def job(function: Function, spec: str, **options: Any) -> Function:
    return lambda tiles, **more: function(tiles, spec, **options, **more)


def same(found: Array, expected: Array) -> None:
    np.testing.assert_allclose(to_host(found), to_host(expected), rtol=1e-9, atol=1e-9)


@dataclass
class Bench:
    """The current card."""

    cupy: Any
    mode: Mode

    @property
    def is_tiny(self) -> bool:
        return self.mode != Mode.TIMED

    @cached_property
    def size(self) -> int:
        """The bytes of a large input: 1 GiB, or less on a small card, and 4 times L2 or more."""
        runtime = self.cupy.cuda.runtime
        card = runtime.getDeviceProperties(runtime.getDevice())
        size = max(min(2**30, card["totalGlobalMem"] // 16), 4 * card["l2CacheSize"])
        return 2**13 if self.is_tiny else size

    def side(self, real: int) -> int:
        return min(real, 32) if self.is_tiny else real

    def events(self, call: Call, times: int) -> float:
        start, stop = self.cupy.cuda.Event(), self.cupy.cuda.Event()
        start.record()
        for _ in range(times):
            call()
        stop.record()
        stop.synchronize()
        return self.cupy.cuda.get_elapsed_time(start, stop) / 1000

    def race(self, calls: dict[str, Call], by_events: bool = True) -> dict[str, float]:
        watch = self.events if by_events else stopwatch()
        return race(calls, watch, *((0, 0) if self.is_tiny else (3, 0.03)))

    def seconds(self, call: Call, by_events: bool = True) -> float:
        return self.race({"": call}, by_events)[""]

    def stack(
        self, side: int, size: int, content: str = "textured", dtype: str = "uint8"
    ) -> tuple[np.ndarray, Array]:
        """A few tiles on the host, and about ``size`` pixels of them repeated on the card."""
        side = self.side(side)
        count = max(1, min(size // 2, 2**20) // side**2)
        few = inputs.Input(count, side, dtype, "flat" if content == "flat" else "textures").make()
        repeats = max(1, size // few.pixels.size)
        return few.pixels, self.cupy.tile(self.cupy.asarray(few.pixels), (repeats, 1, 1))

    def checked(self, run: Function, few: np.ndarray, many: Array, **options: Any) -> Call:
        """Return the call to time, if the first and the last of its results are the CPU's."""
        found, expected = run(many, **options), run(few, device="cpu")
        same(found[: len(few)], expected)
        same(found[-len(few) :], expected)
        return partial(run, many, **options)

    def rate(self, run: Function, side: int, content: str = "textured") -> float:
        """Pixels a second, with the data on the card."""
        few, many = self.stack(side, self.size, content)
        return many.size / self.seconds(self.checked(run, few, many))

    def copy_rate(self) -> float:
        """Bytes a second from one place on the card to another: each is read and written."""
        source, target = (self.cupy.zeros(self.size, np.uint8) for _ in range(2))
        return self.size / self.seconds(lambda: self.cupy.copyto(target, source))

    def pinned_rate(self) -> float:
        from cupyx import empty_pinned

        source = empty_pinned((self.size,), np.uint8)
        source[:] = 1
        target = self.cupy.empty(self.size, np.uint8)
        return self.size / self.seconds(lambda: target.set(source))
