"""Stacks of tiles in memory, and joining those that are alike."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from gputex.core.colours import with_one_mask
from gputex.core.pixels import Pixels, to_gray

Tiles = list[Pixels]
"""``(n, h, w)`` for each channel."""

_GROUP_VALUES = 1 << 23


class TileForm(NamedTuple):
    """What stacks must share to be joined."""

    shape: tuple[int, ...]
    types: tuple[np.dtype, ...]
    are_masked: tuple[bool, ...]

    @classmethod
    def of(cls, tiles: Tiles) -> "TileForm":
        types = tuple(each.values.dtype for each in tiles)
        are_masked = tuple(each.valid is not None for each in tiles)
        return cls(tiles[0].values.shape[1:], types, are_masked)


class SampleTiles(NamedTuple):
    """The pixels of some samples of one size."""

    rows: np.ndarray
    """The number of each sample."""
    tiles: Tiles

    @property
    def form(self) -> TileForm:
        return TileForm.of(self.tiles)


class _OfOneForm(Protocol):
    @property
    def rows(self) -> np.ndarray: ...

    @property
    def form(self) -> TileForm: ...


Stacked = TypeVar("Stacked", bound=_OfOneForm)


def count_values(tiles: Tiles) -> int:
    """Return the number of pixels in all the channels."""
    return sum(each.values.size for each in tiles)


def middle(tiles: np.ndarray, height: int, width: int) -> np.ndarray:
    """Return a view of the middle of each tile."""
    top, left = (tiles.shape[-2] - height) // 2, (tiles.shape[-1] - width) // 2
    return tiles[..., top : top + height, left : left + width]


def grey_of(colours: Tiles) -> Pixels:
    """Return the grey of red, green and blue."""
    grey = to_gray(np.stack([each.values for each in colours]), 0)
    return Pixels(grey, with_one_mask(colours)[0].valid)


def joined(stacks: Iterable[Sequence[Pixels]]) -> Tiles:
    """Return stacks of tiles of one size as one stack."""
    return list(map(Pixels.joined, zip(*stacks, strict=True)))


def grouped_by_form(stacks: Iterable[Stacked]) -> Iterator[list[Stacked]]:
    """Yield lists of stacks that can be joined, holding a bounded number of pixels meanwhile.

    The order decides which random draws a sample gets, and so is a part of what a seed means.
    """
    waiting: dict[TileForm, list[Stacked]] = defaultdict(list)
    size = 0
    for stack in stacks:
        form = stack.form
        waiting[form].append(stack)
        size += len(stack.rows) * len(form.types) * math.prod(form.shape)
        if size > _GROUP_VALUES:
            yield from waiting.values()
            waiting, size = defaultdict(list), 0
    yield from waiting.values()


def in_few_calls(
    function: Callable[[Tiles], np.ndarray], stacks: Sequence[Tiles]
) -> list[np.ndarray]:
    """Return ``function(stack)`` for each stack, from one call for all those of one form.

    The function must give a row for each tile.
    """
    numbers_by_form = defaultdict(list)
    for number, tiles in enumerate(stacks):
        numbers_by_form[TileForm.of(tiles)].append(number)
    found: dict[int, np.ndarray] = {}
    for numbers in numbers_by_form.values():
        ends = np.cumsum([len(stacks[number][0].values) for number in numbers])
        rows = function(joined(stacks[number] for number in numbers))
        found.update(zip(numbers, np.split(rows, ends[:-1]), strict=True))
    return [found[number] for number in range(len(stacks))]
