"""Label volumes: the box that holds their objects, and their place in another scan's grid."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from gputex.core.slices import bounding_box
from gputex.files.read.errors import ImageError, errors_of
from gputex.files.read.grid import Turn
from gputex.files.read.image import Image
from gputex.files.read.page import Page


class LabelBox(NamedTuple):
    """The part of a label volume outside which all is background."""

    corner: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, pages: Iterable[Page]) -> Self:
        """Only one page at a time is whole in memory."""
        pieces, grey_code, has_colours = [], 1, False
        for z, page in enumerate(pages):
            labels = page.labels()
            # A page with only greys gives their values, but an object has one number in all pages.
            if page.kind == "rgb" and page.palette is None and page.dtype in (np.uint8, np.uint16):
                grey_code = sum(1 << 8 * page.dtype.itemsize * k for k in range(3))
                if labels.dtype == page.dtype:
                    labels = labels * np.int64(grey_code)
                else:
                    has_colours = True
            if labels.any():
                rows, columns = bounding_box(labels)
                piece = labels[rows, columns]
                least = np.min_scalar_type(piece.max()) if piece.min() >= 0 else np.int64
                pieces.append((np.array([z, rows.start, columns.start]), piece[None].astype(least)))
        if not pieces:
            return cls(np.zeros(3, int), np.zeros((0, 0, 0), np.uint8))
        corner = np.min([start for start, _ in pieces], axis=0)
        end = np.max([start + piece.shape for start, piece in pieces], axis=0)
        labels = np.zeros(end - corner, np.result_type(*{piece.dtype for _, piece in pieces}))
        for start, piece in pieces:
            labels[box_at(start - corner, piece.shape)] = piece
        if not has_colours:
            labels //= grey_code
        return cls(corner, labels)

    def at(self, box: tuple[slice, ...]) -> np.ndarray:
        """Any box of the whole volume."""
        start, stop = np.transpose([(side.start, side.stop) for side in box])
        out = np.zeros(stop - start, self.labels.dtype)
        first = np.maximum(start, self.corner)
        size = np.minimum(stop, self.corner + self.labels.shape) - first
        if size.min() > 0:
            out[box_at(first - start, size)] = self.labels[box_at(first - self.corner, size)]
        return out


def box_at(corner: Iterable[int], size: Iterable[int]) -> tuple[slice, ...]:
    return tuple(slice(int(a), int(a + n)) for a, n in zip(corner, size, strict=True))


def check_grid(image: Image) -> None:
    """Refuse slices that do not form a volume."""
    if image.grid and image.grid.flaw:
        raise ImageError(image.path, image.grid.flaw)


def placed_in(image: Image, masks: Image) -> Image:
    """The masks with the image's axes and size, if both say where they lie."""
    grid, own = image.grid, masks.grid
    if not (grid and own) or grid.is_flat != own.is_flat:
        return masks
    check_grid(image)
    with errors_of(masks.path):
        turn, corner = own.fit_into(grid)
    if turn == Turn() and own.shape == grid.shape:
        return masks
    depth, times = grid.shape[0], len(masks) // own.shape[0]

    @lru_cache(maxsize=1)
    def placed(t: int) -> LabelBox:
        start, labels = LabelBox.of(masks[t * own.shape[0] + z] for z in range(own.shape[0]))
        return LabelBox(corner + turn.corner(start, labels.shape, own.shape), turn.of(labels))

    def make(index: int) -> Page:
        t, z = divmod(index, depth)

        def fetch(rows: slice, columns: slice) -> np.ndarray:
            return placed(t).at((slice(z, z + 1), rows, columns))[0, ..., None]

        return Page((grid.shape[1], grid.shape[2]), [fetch], masks[0].dtype)

    axes = {"T": times, "Z": depth} if times > 1 else {"Z": depth}
    return Image(
        times * depth,
        make,
        axes,
        held_bytes=masks.held_bytes,
        path=masks.path,
        reading=masks.reading,
    )
