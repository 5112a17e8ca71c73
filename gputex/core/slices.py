"""Cutting lengths and arrays into parts of bounded size, and reading past their edges."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise, product
from typing import Any, TypeVar

import numpy as np

from gputex.core.arrays import Array, namespace

Item = TypeVar("Item")
_GOLDEN = (5**0.5 - 1) / 2


def batches(count: int, most: int) -> list[slice]:
    """Slices of at most so many items, and at least one, that cover ``range(count)``."""
    step = max(1, most)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def chunks(shape: tuple[int, ...], most: int) -> list[tuple[int | slice, ...]]:
    """Indices that cover an array with runs, contiguous in C order, of at most so many items."""
    axis = next(k for k in range(len(shape)) if math.prod(shape[k + 1 :]) <= most)
    runs = batches(shape[axis], most // max(math.prod(shape[axis + 1 :]), 1))
    return list(product(*map(range, shape[:axis]), runs))


def even_share(length: int, most: int) -> int:
    """The size of the fewest equal parts, each at most so long, that cover a length."""
    return -(-length // -(-length // most)) if length else 1


def spread_evenly(items: Sequence[Item], most: int) -> list[Item]:
    """At most so many of the items, one from each equal part of the sequence.

    Each is taken at a fixed, irregular place in its part, so that no pattern in their order
    (three channels after another, say) can hide from the sample.
    """
    if len(items) <= most:
        return list(items)
    edges = [len(items) * k // most for k in range(most + 1)]
    return [items[a + int(k * _GOLDEN % 1 * (b - a))] for k, (a, b) in enumerate(pairwise(edges))]


def mirror_source(window: slice, length: int) -> slice:
    """The part of an axis that a window needs, if the axis is mirrored about its end pixels."""
    before, after = max(0, -window.start), max(0, window.stop - length)
    return slice(
        max(0, min(window.start, length - 1 - after)), min(length, max(window.stop, before + 1))
    )


def read_mirrored(
    read: Callable[..., Sequence[Array | None]], window: Sequence[slice], shape: Sequence[int]
) -> list[Any]:
    """A window on the last axes that may pass their ends, where the arrays are mirrored.

    ``read`` takes a slice for each of those axes, and gives arrays or None.
    """
    sources = list(map(mirror_source, window, shape))
    if sources == list(window):
        return list(read(*sources))
    margins, cuts = [], []
    for wanted, source, length in zip(window, sources, shape, strict=True):
        margins.append((max(0, -wanted.start), max(0, wanted.stop - length)))
        shift = margins[-1][0] - source.start
        cuts.append(slice(wanted.start + shift, wanted.stop + shift))

    def mirror(array: Array) -> Array:
        front = [(0, 0)] * (array.ndim - len(margins))
        return namespace(array).pad(array, front + margins, "reflect")[(..., *cuts)]

    return [None if array is None else mirror(array) for array in read(*sources)]


def bounding_box(mask: np.ndarray, least: int = 1) -> tuple[slice, ...]:
    """The part of an array that holds all that is set, with sides of ``least`` where they fit."""
    box: list[slice] = []
    for axis, length in enumerate(mask.shape):
        others = tuple(k for k in range(mask.ndim) if k != axis)
        held = np.flatnonzero(mask[tuple(box)].any(others)).tolist() or [0]
        start = max(0, min(held[0], length - least))
        box.append(slice(start, max(held[-1] + 1, start + least)))
    return tuple(box)
