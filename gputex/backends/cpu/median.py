"""A median filter made of minima and maxima of whole slices.

Sorted runs of pixels are merged by Batcher's network. A run sorted once serves every window that
holds it, and only the comparisons that lead to the median are made.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from gputex.backends.cpu.flat import Flat


class _Wire(NamedTuple):
    """The result of an earlier step (0 is the image), seen from ``(dy, dx)`` further on."""

    step: int
    dy: int
    dx: int


_Step = tuple[np.ufunc, _Wire, _Wire]


def median(pixels: np.ndarray, window: int) -> np.ndarray:
    """The median of every whole window of contiguous ``(tiles, H, W)`` pixels."""
    return Flat(pixels.shape, window // 2).crop(median_line(pixels, window))


def median_line(pixels: np.ndarray, window: int) -> np.ndarray:
    """Return the median of the window at each position of the pixels' ``Flat``."""
    program, width = _program(window), pixels.shape[2]
    lines = {0: pixels.reshape(-1)}
    for number, (function, *wires), finished in program:
        first, second = (lines[wire.step][wire.dy * width + wire.dx :] for wire in wires)
        length = min(len(first), len(second))
        lines[number] = function(first[:length], second[:length])
        for step in finished:
            del lines[step]
    return lines[program[-1][0]]


@cache
def _program(window: int) -> list[tuple[int, _Step, set[int]]]:
    """The steps that the median needs, each with the results that no later step reads."""
    steps: list[_Step] = []

    def merge(first: list[_Wire], second: list[_Wire]) -> list[_Wire]:
        if not first or not second:
            return first + second
        if len(first) == len(second) == 1:
            steps.extend((function, first[0], second[0]) for function in (np.minimum, np.maximum))
            return [_Wire(len(steps) - 1, 0, 0), _Wire(len(steps), 0, 0)]
        even, odd = merge(first[::2], second[::2]), merge(first[1::2], second[1::2])
        both = min(len(even) - 1, len(odd))
        middle = [wire for k in range(both) for wire in merge([odd[k]], [even[k + 1]])]
        return [even[0], *middle, *odd[both:], *even[both + 1 :]]

    @cache
    def patch(rows: int, columns: int) -> list[_Wire]:
        """The sorted pixels of a patch, split where its larger part is a power of two."""
        if rows == columns == 1:
            return [_Wire(0, 0, 0)]
        part = 1 << ((columns if columns > 1 else rows) - 1).bit_length() - 1
        dy, dx = (0, part) if columns > 1 else (part, 0)
        rest = [_Wire(w.step, w.dy + dy, w.dx + dx) for w in patch(rows - dy, columns - dx)]
        return merge(patch(dy or rows, dx or columns), rest)

    needed = {patch(window, window)[window**2 // 2].step}
    program = []
    for number in range(len(steps), 0, -1):
        if number in needed:
            inputs = {wire.step for wire in steps[number - 1][1:]}
            program.append((number, steps[number - 1], inputs - needed))
            needed |= inputs
    return program[::-1]
