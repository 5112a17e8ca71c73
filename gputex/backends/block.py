"""A block of grey tiles in one backend's memory, and the pieces that it is worked on in."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gputex.core.arrays import Array, namespace
from gputex.core.slices import batches, even_share, read_mirrored


class Piece(tuple[slice, ...]):
    """Part of a block's labels: a slice of its tiles, and then one of each axis of a tile."""

    @property
    def tiles(self) -> slice:
        return self[0]

    def around(self, reach: int) -> "Piece":
        """The pixels that these labels depend on."""
        return Piece([self[0], *[slice(each.start, each.stop + 2 * reach) for each in self[1:]]])


class Objects(NamedTuple):
    """The objects in one tile."""

    regions: Array
    """int32, in the tile's shape and memory."""
    ids: np.ndarray
    corners: np.ndarray
    sizes: np.ndarray
    """``(objects, axes)``, like the corners: their boxes."""
    areas: np.ndarray
    """The areas of the tiles that they would be cut out as, which set the steps of their means."""


@dataclass(eq=False)
class Block:
    """``(tiles, ..., H, W)`` pixels of any accepted type and strides, and their mask."""

    pixels: Array
    mask: Array | None = None
    outline: Array | None = None
    """The mask as it was, if some values have been dropped from it."""
    ceiling: float = math.inf
    """Values above this have been dropped."""
    objects: Objects | None = None
    """If given, there is one tile, and a result is wanted for each of these."""
    stats: dict[Any, Any] = field(default_factory=dict)  # what several patterns need of the tiles
    known: Array | None = None
    """Where the pixels hold data, which a filter reads even outside the mask. None is all."""

    @property
    def count(self) -> int:
        """The tiles, or the objects: how many rows a result has."""
        return len(self.objects.ids if self.objects else self.pixels)

    def __getitem__(self, where: Any) -> "Block":
        return self.changed(lambda array: array[where])

    def changed(self, change: Callable[[Array], Array]) -> "Block":
        """Return a block with one change made to the pixels and to their masks."""
        mask, outline, known = self.mask, self.outline, self.known
        return Block(
            change(self.pixels),
            None if mask is None else change(mask),
            None if outline is None else change(outline),
            self.ceiling,
            known=None if known is None else change(known),
        )

    def shape(self, reach: int) -> tuple[int, ...]:
        """The shape of the labels of a rule with this reach."""
        count, *sides = self.pixels.shape
        return count, *[side - 2 * reach for side in sides]

    def pieces(self, reach: int, pixels: int) -> list[Piece]:
        """Cover the labels with pieces of about so many pixels: whole tiles, or boxes of one."""
        shape, area = self.shape(reach), math.prod(self.pixels.shape[1:])
        if 0 < shape[0] * area <= pixels:
            return [Piece([slice(0, length) for length in shape])]
        sizes = [pixels // area, *shape[1:]]
        if area > pixels:  # wide rows, but enough of them to outweigh those that the reach adds
            wide = max(pixels // (16 * reach + 16), pixels // math.prod(shape[1:-1]), 64)
            for axis in range(len(shape) - 1, 0, -1):
                most = wide if axis == len(shape) - 1 else pixels // math.prod(sizes[axis + 1 :])
                sizes[axis] = even_share(shape[axis], max(most, 2 * reach, 1))
        return list(map(Piece, product(*map(batches, shape, sizes))))

    def read(self, reach: int, piece: Piece | None = None) -> tuple[Array, Array | None]:
        """The pixels that a piece's labels depend on, and which of those labels count.

        The pixels are contiguous and of a :func:`working_type`. None means that all labels count.
        """
        pixels, mask = self.pixels, self.mask
        if piece:
            where = piece.around(reach)
            pixels, mask = pixels[where], None if mask is None else mask[where]
        xp = namespace(pixels)
        may_lack_data = pixels.dtype.kind == "f"
        pixels = xp.ascontiguousarray(pixels, working_type(pixels.dtype))
        if may_lack_data and (missing := xp.isnan(pixels)).any():
            mask = ~missing if mask is None else mask & ~missing
        return pixels, None if mask is None else erode(mask, reach)

    def bordered(self, reach: int, border: str) -> "Block":
        """The block that a rule is applied to. ``reflect`` mirrors it, so all get a label."""
        if border != "reflect" or not reach:
            return self
        sides = self.pixels.shape[1:]
        window = [slice(-reach, side + reach) for side in sides]
        return self.changed(lambda array: read_mirrored(lambda *_: [array], window, sides)[0])


@cache
def working_type(dtype: np.dtype) -> np.dtype:
    """The first of uint8, uint16, float32 and float64 that holds every value of this type."""
    if dtype.kind in "bu" and dtype.itemsize <= 2:
        return np.dtype(f"u{dtype.itemsize}")
    return np.promote_types(dtype, np.float32)


def erode(mask: Array, reach: int) -> Array:
    """Whether the whole square or cube round each pixel is set. Each side loses ``2 * reach``."""
    xp, count = namespace(mask), len(mask)
    is_shared = count > 1 and not mask.strides[0]  # one mask for all tiles is eroded once
    mask, side, covered = mask[:1] if is_shared else mask, 2 * reach + 1, 1
    while covered < side:
        step = min(covered, side - covered)
        for axis in range(1, mask.ndim):
            front = (slice(None),) * axis
            mask = mask[(*front, slice(step, None))] & mask[(*front, slice(-step))]
        covered += step
    return xp.ascontiguousarray(
        xp.broadcast_to(mask, (count, *mask.shape[1:])) if is_shared else mask
    )


def mark(labels: Array, valid: Array | None, label: int) -> Array:
    """The labels, with ``label``, which is above all others, wherever they do not count."""
    if valid is None:
        return labels
    marks = (~valid).view(np.uint8).astype(np.min_scalar_type(label), copy=False)
    marks *= label
    return namespace(labels).maximum(labels, marks)
