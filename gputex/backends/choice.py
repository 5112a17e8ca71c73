"""Which backend does a job."""

import re

from gputex.backends.base import Backend
from gputex.backends.cpu import CpuBackend
from gputex.backends.cuda import CudaBackend, probe
from gputex.core.arrays import Array, on_gpu
from gputex.core.checks import whole_number
from gputex.core.errors import DeviceError
from gputex.core.machine import cpu_count

CPU_RATE = 2**28
"""The pixels of a 3×3 pattern that one core does in a second: the unit that work is counted in."""
LONG_WORK = 2**20
"""From here on, the CPU backend loads SciPy to count with."""
START_SECONDS = 1.0
COMPILE_SECONDS = 0.2
"""For each kernel, ours or CuPy's, that a job runs for the first time on a machine."""


def select(
    device: str, *arrays: Array, work: float = 0, kernels: int = 0, threads: int | None = None
) -> Backend:
    """The backend for ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.

    ``auto`` and ``cuda`` take the card that the arrays are on. For host arrays, ``auto`` takes a
    card only if the CPU would need longer for the ``work`` than it takes to start CUDA and compile
    so many ``kernels``. ``cuda`` raises :class:`DeviceError` if no card works.
    """
    threads = cpu_count() if threads is None else whole_number("threads", threads)
    device = str(device)
    if device == "cpu":
        return CpuBackend(threads, work >= LONG_WORK)
    if not (match := re.fullmatch(r"auto|cuda(?::(\d+))?", device)):
        raise ValueError(f"unknown device {device!r}; choose auto, cpu, cuda or cuda:N.")
    cards = [array.__dlpack_device__()[1] for array in arrays if on_gpu(array)]
    pays = work / (CPU_RATE * threads) > START_SECONDS + kernels * COMPILE_SECONDS
    if device == "auto" and not cards and (not pays or gpu_problem()):
        return CpuBackend(threads, work >= LONG_WORK)
    index = int(match[1]) if match[1] else cards[0] if cards else probe.current_card()
    if problem := _problem(index):
        raise DeviceError(problem)
    return CudaBackend(index, threads)


def gpu_problem() -> str | None:
    """Why no GPU can be used and how to get one, or None if the current one works."""
    return _problem(probe.current_card())


def gpu_count() -> int:
    """The number of cards, or 0 if they cannot be used."""
    return 0 if gpu_problem() else probe.card_count()


def _problem(index: int) -> str | None:
    return probe.setup_problem() or probe.card_problem(index)
