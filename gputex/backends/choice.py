"""Which backend does a job, and what happens if a card cannot finish it."""

import logging
import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from gputex.backends.base import Backend
from gputex.backends.cpu import CpuBackend
from gputex.backends.cuda import CudaBackend, probe
from gputex.core.arrays import Array, on_gpu, wait_for
from gputex.core.checks import whole_number
from gputex.core.errors import DeviceError
from gputex.core.machine import cpu_count

Result = TypeVar("Result")

CPU_RATE = 2**28
"""The pixels of a 3×3 pattern that one core does in a second: the unit that work is counted in."""
START_SECONDS = 1.0
COMPILE_SECONDS = 0.2
"""For each kernel, ours or CuPy's, that a job runs for the first time on a machine."""
OR_CPU = " or cpu"
"""After a card's name, as in ``cuda:0 or cpu``, it says that ``auto`` chose the card."""

_DEVICE = re.compile(rf"auto|cuda(?::(\d+)(?:{OR_CPU})?)?")


def select(
    device: str, *arrays: Array, work: float = 0, kernels: int = 0, threads: int | None = None
) -> Backend:
    """Return the backend for ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.

    ``auto`` and ``cuda`` take the card that the arrays are on. For host arrays, ``auto`` takes a
    card only if it :func:`pays`. ``cuda`` raises :class:`DeviceError` if no card works.
    """
    threads = cpu_count() if threads is None else whole_number("threads", threads)
    device = str(device)
    if device == "cpu":
        return _cpu(threads)
    if not (match := _DEVICE.fullmatch(device)):
        raise ValueError(f"unknown device {device!r}; choose auto, cpu, cuda or cuda:N.")
    cards = [array.__dlpack_device__()[1] for array in arrays if on_gpu(array)]
    if device == "auto" and not cards and (not pays(work, kernels, threads) or not has_cuda()):
        return _cpu(threads)
    index = int(match[1]) if match[1] else cards[0] if cards else probe.current_card()
    if not (problem := _problem(index)):
        return CudaBackend(index, threads)
    if not _may_fall_back(device):
        raise DeviceError(problem)
    _say_once(f"Using the CPU, since {problem}")
    return _cpu(threads)


def run_on(
    device: str,
    job: Callable[[Backend], Result],
    *arrays: Array,
    mask: Array = None,
    work: float = 0,
    kernels: int = 0,
    threads: int | None = None,
) -> Result:
    """Return ``job(backend)`` for the backend that :func:`select` gives.

    The job may read the arrays and the mask from any thread. If ``auto`` chose a card that is full,
    that is too small for the job or whose kernels do not compile, the CPU does the job instead.
    """
    backend = select(device, *arrays, work=work, kernels=kernels, threads=threads)
    if type(backend) is CudaBackend:
        # Other threads have other streams. The backend itself waits for its own card's.
        wait_for(*arrays, mask, but_on=backend.card.index)
        try:
            return job(backend)
        except probe.card_errors() as error:
            cause = f"{backend.name} cannot do this job ({probe.first_line(error).rstrip('.')})"
            if not _may_fall_back(str(device)):
                kind = MemoryError if isinstance(error, MemoryError) else DeviceError
                raise kind(f"{cause}; use the device auto or cpu.") from error
        _say_once(f"Using the CPU, since {cause}.")
        backend = select("cpu", threads=threads)
    wait_for(*arrays, mask)
    return job(backend)


def backend_of(array: Array) -> Backend:
    """Return the backend in whose memory the array is, whether or not that can run our kernels."""
    if on_gpu(array):
        return CudaBackend(array.__dlpack_device__()[1], cpu_count())
    return _cpu(1)


def settled(device: str, work: float = 0, kernels: int = 0) -> str:
    """Return the device to give each call of a job that has so much work in all its calls."""
    name = select(device, work=work, kernels=kernels).name
    return name + OR_CPU if name != "cpu" and _may_fall_back(device) else name


def pays(work: float, kernels: int, cores: int) -> bool:
    """Whether the cores need longer for the work than it takes to start CUDA and to compile."""
    return work / (CPU_RATE * cores) > START_SECONDS + kernels * COMPILE_SECONDS


def has_cuda() -> bool:
    """Whether there is a driver, CuPy and a card. That card may still be full or too old."""
    return probe.setup_problem() is None


def gpu_problem() -> str | None:
    """Why no GPU can be used and how to get one, or None if the current one works."""
    return _problem(probe.current_card())


def gpu_count() -> int:
    """The number of cards, or 0 if they cannot be used."""
    return 0 if gpu_problem() else probe.card_count()


@lru_cache(maxsize=64)
def _cpu(threads: int) -> CpuBackend:
    """Return the CPU backend, which holds nothing of any one job."""
    return CpuBackend(threads)


def _problem(index: int) -> str | None:
    return probe.setup_problem() or probe.card_problem(index)


def _may_fall_back(device: str) -> bool:
    return device == "auto" or device.endswith(OR_CPU)


@lru_cache(maxsize=64)
def _say_once(text: str) -> None:
    logging.getLogger("gputex").warning(text, extra={"uses_cpu": True})
