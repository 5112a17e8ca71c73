"""Whether a card can be used and, if not, why."""

import ctypes
import os
import sys
from dataclasses import dataclass, field
from functools import cache

OLDEST_CAPABILITY = 75


@dataclass
class Started:
    """What this process has learnt by starting CUDA."""

    process: int | None = None
    cards: set[int] = field(default_factory=set)  # those that have run a kernel


_started = Started()


@cache
def driver_version() -> int:
    """The newest CUDA that the NVIDIA driver runs, such as 12040, or 0 if there is no driver."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value


def setup_problem() -> str | None:
    """What keeps CuPy from seeing a card, as a sentence with the fix."""
    if _started.process == os.getpid():
        return None
    if _started.process:
        return "CUDA does not survive fork; start worker processes with the spawn method."
    if not (version := driver_version()):
        return "no NVIDIA driver was found; install one to use a GPU, or use the device cpu."
    if version < 12000:
        return "the NVIDIA driver is too old for CUDA 12; update it, or use the device cpu."
    try:
        cards = card_count()
    except ImportError as error:
        cause = (
            "is not installed" if error.name == "cupy" else f"fails to load ({first_line(error)})"
        )
        return f"CuPy {cause}; run: {_install_command()}"
    except RuntimeError as error:
        return (
            f"CUDA finds no card ({first_line(error)}); check nvidia-smi and CUDA_VISIBLE_DEVICES, "
            f"and that CuPy suits the driver: {_install_command()}"
        )
    if not cards:
        return "CUDA finds no card; check nvidia-smi and CUDA_VISIBLE_DEVICES."
    _started.process = os.getpid()
    return None


def card_problem(index: int) -> str | None:
    """What keeps this card from running a kernel. Only compiling one shows that NVRTC is there."""
    if index in _started.cards:
        return None
    import cupy

    if index >= card_count():
        return f"there is no cuda:{index}; choose from cuda:0 to cuda:{card_count() - 1}."
    try:
        with cupy.cuda.Device(index) as card:
            if int(card.compute_capability) < OLDEST_CAPABILITY:
                return (
                    f"cuda:{index} is sm_{card.compute_capability}, and gputex needs "
                    f"sm_{OLDEST_CAPABILITY} or later; use the device cpu."
                )
            cupy.cuda.nvrtc.getVersion()
            cupy.arange(2).sum().get()
    except Exception as error:  # CuPy reports a missing library in several ways
        return (
            f"cuda:{index} cannot run a kernel ({first_line(error)}); free its memory if it is "
            f"full, or add the CUDA libraries: {_install_command()}"
        )
    _started.cards.add(index)
    return None


def card_errors() -> tuple[type[Exception], ...]:
    """Return what a job raises if it is too large for a card, or the compiler or driver fails."""
    from cupy import cuda

    compiling = cuda.compiler.CompileException, cuda.nvrtc.NVRTCError
    return MemoryError, *compiling, cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError


def card_count() -> int:
    import cupy

    return cupy.cuda.runtime.getDeviceCount()


def current_card() -> int:
    """The card that CuPy would use in this thread."""
    return 0 if setup_problem() else sys.modules["cupy"].cuda.runtime.getDevice()


def _install_command() -> str:
    return f'pip install "cupy-cuda{min(driver_version() // 1000, 13)}x[ctk]"'


def first_line(error: BaseException) -> str:
    """Return the start of an error's message, which for a failed compile is a whole log."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
