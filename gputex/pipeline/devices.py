"""Which devices a run over many files uses."""

from typing import Any

from gputex.backends import gpu_count, select

ALL_CARDS = "cuda:all"
PIXELS_PER_BYTE = 2
"""A guess at the pixels in files from their size."""


def choose_devices(device: str, what: Any, size: int) -> list[str]:
    """The names of the devices for a pattern, or features, of files of so many bytes."""
    if device == ALL_CARDS:
        select("cuda")  # says what is missing, if there is no card
        return [select(f"cuda:{index}").name for index in range(gpu_count())]
    return [select(device, work=size * PIXELS_PER_BYTE * what.cost, kernels=what.kernels).name]


def one_device(device: str) -> str:
    """The device for work that is not spread over cards."""
    return "cuda" if device == ALL_CARDS else device
