"""Settings for the command's own process, which the library leaves alone."""

import os
import sys
import threading

_M_ARENA_MAX = -8


def limit_address_space() -> None:
    """Keep libraries from reserving gigabytes that they never use, and that a memory cap counts.

    BLAS does so for each core, the C library for each thread, and Arrow once.
    Call this before they load.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    threading.stack_size(1 << 21)
    if sys.platform == "linux":
        import ctypes

        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            mallopt(_M_ARENA_MAX, 2)
