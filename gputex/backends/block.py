"""A block of grey tiles in one backend's memory, and the pieces that it is worked on in."""

import math
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gputex.arrays import Array, namespace


class Piece(NamedTuple):
    """Part of a block's labels: several whole tiles, or a rectangle of one."""

    tiles: slice
    rows: slice
    columns: slice

    def around(self, reach: int) -> "Piece":
        """The pixels that these labels depend on."""
        tiles, rows, columns = self
        return Piece(
            tiles,
            slice(rows.start, rows.stop + 2 * reach),
            slice(columns.start, columns.stop + 2 * reach),
        )


@dataclass(eq=False)
class Block:
    """``(tiles, H, W)`` pixels of any accepted type and strides, with the mask that came along."""

    pixels: Array
    mask: Array | None = None
    surveys: dict[Any, Any] = field(default_factory=dict)  # facts that several patterns share

    def __getitem__(self, where: Any) -> "Block":
        return Block(self.pixels[where], None if self.mask is None else self.mask[where])

    def shape(self, reach: int) -> tuple[int, int, int]:
        """The shape of the labels of a rule with this reach."""
        count, height, width = self.pixels.shape
        return count, height - 2 * reach, width - 2 * reach

    def pieces(self, reach: int, pixels: int) -> list[Piece]:
        """Cover the labels with pieces of about so many pixels."""
        count, height, width = self.shape(reach)
        area = (height + 2 * reach) * (width + 2 * reach)
        if 0 < count * area <= pixels:
            return [Piece(slice(0, count), slice(0, height), slice(0, width))]
        tiles, rows, columns = pixels // area, height, width
        if area > pixels:
            columns = even_share(
                width, max(pixels // (16 * reach + 16), pixels // height, 2 * reach, 64)
            )
            rows = even_share(height, max(pixels // columns, 2 * reach, 1))
        spans = batches(count, tiles), batches(height, rows), batches(width, columns)
        return [Piece(*slices) for slices in product(*spans)]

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

    def padded(self, reach: int) -> "Block":
        """The block with its borders mirrored about the edge pixels, so that all get a label."""
        xp, margins = namespace(self.pixels), ((0, 0), (reach, reach), (reach, reach))
        mask = None if self.mask is None else xp.pad(self.mask, margins, "reflect")
        return Block(xp.pad(self.pixels, margins, "reflect"), mask)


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


@cache
def working_type(dtype: np.dtype) -> np.dtype:
    """The first of uint8, uint16, float32 and float64 that holds every value of this type."""
    if dtype.kind in "bu" and dtype.itemsize <= 2:
        return np.dtype(f"u{dtype.itemsize}")
    return np.promote_types(dtype, np.float32)


def erode(mask: Array, reach: int) -> Array:
    """``(tiles, H - 2 reach, W - 2 reach)``: whether the whole square round each pixel is set."""
    xp, (count, height, width) = namespace(mask), mask.shape
    shared = count > 1 and not mask.strides[0]  # one mask for all tiles is eroded once
    mask, side, covered = mask[:1] if shared else mask, 2 * reach + 1, 1
    while covered < side:
        step = min(covered, side - covered)
        mask = mask[:, step:] & mask[:, :-step]
        mask = mask[:, :, step:] & mask[:, :, :-step]
        covered += step
    shape = count, height - 2 * reach, width - 2 * reach
    return xp.ascontiguousarray(xp.broadcast_to(mask, shape) if shared else mask)


def mark(labels: Array, valid: Array | None, label: int) -> Array:
    """The labels, with ``label``, which is above all others, wherever they do not count."""
    if valid is None:
        return labels
    marks = (~valid).view(np.uint8).astype(np.min_scalar_type(label), copy=False)
    marks *= label
    return namespace(labels).maximum(labels, marks)
