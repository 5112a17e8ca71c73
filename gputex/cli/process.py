"""Settings for the command's own process, which the library leaves alone."""

import os
import sys
import threading

import click

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def limit_address_space() -> None:
    """Keep libraries from reserving gigabytes that they never use, and that a memory cap counts.

    BLAS does so for each core, the C library for each thread, and Arrow once.
    Call this before they load.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    threading.stack_size(1 << 21)
    _tune_malloc(_M_ARENA_MAX, 2)


def reuse_memory() -> None:
    """Let the C library keep NumPy's freed temporaries, and not fetch fresh pages for each."""
    _tune_malloc(_M_TRIM_THRESHOLD, 60 << 20)
    _tune_malloc(_M_MMAP_THRESHOLD, 30 << 20)


def start_a_worker() -> None:
    """Start the job's first worker now, so that it loads its libraries while this process does."""
    from gputex.pipeline.workers.processes import early_worker

    click.get_current_context().with_resource(early_worker())


def _tune_malloc(setting: int, value: int) -> None:
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(setting, value)
