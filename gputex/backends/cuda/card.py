"""One card: its limits, its compiled kernels and its constant tables."""

import logging
import os
import threading
from collections.abc import Callable, Hashable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from gputex.backends.cuda.plans.launch import Launch, Limits
from gputex.backends.cuda.source import OPTIONS, VARIANTS, name_of, source
from gputex.core.arrays import Array


class Card:
    """A card's kernels and constants. Its methods need the card to be the current one."""

    def __init__(self, index: int) -> None:
        import cupy

        # CuPy loads cupyx at its first use. Before Python 3.12, other threads then find it empty.
        from cupyx import empty_pinned

        self.cupy, self.index, self.empty_pinned = cupy, index, empty_pinned
        properties = cupy.cuda.runtime.getDeviceProperties(index)
        self.name: str = properties["name"].decode()
        self.memory: int = properties["totalGlobalMem"]
        self.limits = Limits(
            properties["sharedMemPerBlockOptin"], properties["multiProcessorCount"]
        )
        self._function = cache(self._compile)
        self._failures: dict[tuple[str, str], Exception] = {}
        self.lanes = threading.local()  # each transfer thread's stream
        self.constant = lru_cache(maxsize=1024)(self._upload)

    def load(self, kernel: str, variant: str) -> Any:
        """Return a kernel of ``kernels/``, compiled."""
        assert variant in VARIANTS[kernel]
        return self._function(source(kernel), name_of(kernel, variant))

    def launch(self, kernel: str, variant: str, launch: Launch, *arguments: Any) -> None:
        """Queue one of the kernels in ``kernels/`` on the current stream."""
        _queue(self.load(kernel, variant), launch, arguments)

    def run(self, code: str, name: str, launch: Launch, *arguments: Any) -> None:
        """Queue a generated kernel on the current stream."""
        _queue(self._function(code, name), launch, arguments)

    def rows_of(self, out: Array) -> tuple[int, Array]:
        """Return the pitch of some columns of a table and the memory they span, for a kernel."""
        if out.flags.c_contiguous:
            return out.shape[1], out
        pitch = out.strides[0] // out.itemsize
        length = (len(out) - 1) * pitch + out.shape[1]
        return pitch, self.cupy.lib.stride_tricks.as_strided(out, (length,), (out.itemsize,))

    def _compile(self, code: str, name: str) -> Any:
        if error := self._failures.get((code, name)):  # failing again would take seconds again
            raise error.with_traceback(None)
        before = _cache_date()
        try:
            module = self.cupy.RawModule(code=code, options=OPTIONS, name_expressions=[name])
            function = module.get_function(name)
        except self.cupy.cuda.compiler.CompileException as failure:
            self._failures[code, name] = failure
            raise
        if _cache_date() != before:  # it was not on disk, so the job's other kernels are not either
            _say_compiling()
        function.max_dynamic_shared_size_bytes = self.limits.shared_bytes
        return function

    def _upload(self, make: Callable[..., np.ndarray], *arguments: Hashable) -> Array:
        """``make(*arguments)`` on the card, ready for any stream."""
        array = self.cupy.asarray(make(*arguments), order="C")
        self.cupy.cuda.get_current_stream().synchronize()
        return array


_cards: dict[int, Card] = {}
_opening = threading.Lock()


def card(index: int) -> Card:
    """Return the :class:`Card` with this index, which is made once."""
    if index not in _cards:
        with _opening:
            if index not in _cards:
                _cards[index] = Card(index)
    return _cards[index]


def unsigned(counts: Array) -> Array:
    """Return int64 counts as the unsigned integers that CUDA can add atomically."""
    return counts.view(np.uint64)


def _cache_date() -> int:
    """When CuPy last added a kernel to its cache."""
    folder = Path(os.environ.get("CUPY_CACHE_DIR", "~/.cupy/kernel_cache")).expanduser()
    return folder.stat().st_mtime_ns if folder.exists() else 0


@cache
def _say_compiling() -> None:
    logging.getLogger("gputex").warning(
        "Compiling GPU kernels, which can take a quarter of a minute. They are kept for next time."
    )


def _queue(function: Any, launch: Launch, arguments: tuple[Any, ...]) -> None:
    """CuPy checks no argument, so they are given their C types here: an ``int`` is an int32, a
    named tuple is a struct of them, and an array must be contiguous.
    """
    packed = []
    for value in arguments:
        if isinstance(value, (int, tuple)):
            value = _by_value(value)
        else:
            assert value is None or value.flags.c_contiguous
        packed.append(value)
    function((launch.blocks,), launch.threads, tuple(packed), shared_mem=launch.shared_bytes)


@lru_cache(maxsize=1024, typed=True)
def _by_value(value: Any) -> Any:
    if isinstance(value, int):
        return np.bool_(value) if isinstance(value, bool) else np.int32(value)
    struct = np.array([tuple(value)], [(name, np.int32) for name in value._fields])
    return struct.view(f"V{struct.itemsize}")  # or NumPy describes every field at every launch
