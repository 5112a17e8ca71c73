"""What every launch plan is made of."""

from typing import NamedTuple

THREADS = 256
WARP = 32
PIXEL_TYPES = ("u8", "u16", "float", "double")


class Limits(NamedTuple):
    shared_bytes: int  # for a block that opts in
    processors: int


class Launch(NamedTuple):
    blocks: int
    threads: tuple[int, int]  # in a team, and teams
    shared_bytes: int


def each(items: int) -> Launch:
    """A thread for each item."""
    return Launch(max(1, divide_up(items, THREADS)), (THREADS, 1), 0)


def divide_up(count: int, step: int) -> int:
    """Return the quotient, rounded up."""
    return -(-count // step)


def padded(size: int) -> int:
    """Return the bytes that an array of this size takes in shared memory."""
    return divide_up(size, 16) * 16


def power_above(number: int) -> int:
    """Return the least power of two that is at least the number."""
    return 1 << max(number - 1, 0).bit_length()


def power_below(number: int) -> int:
    """Return the greatest power of two that is at most the number."""
    return 1 << number.bit_length() - 1
