"""Regions as the pages of a mask, which are drawn a window at a time."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from gputex.core.slices import bounding_box
from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.labels import LabelBox, box_at
from gputex.files.read.page import ALL, Page


class Piece(NamedTuple):
    """Some pixels of one region, on one page."""

    number: int
    corner: tuple[int, int]
    inside: np.ndarray

    def within(self, rows: slice, columns: slice) -> tuple[slice, ...]:
        """Return its place in a window that holds it."""
        top, left = self.corner
        return box_at((top - rows.start, left - columns.start), self.inside.shape)


Draw = Callable[[Page, slice, slice, int | None], Iterable[Piece]]
"""Gives the piece of each region, or of one, that lies in a window of an image's page."""


class RegionFile(Protocol):
    """What each format's ``read`` gives."""

    names: dict[int, str]

    def placed(self, image: Image, numbers: Sequence[int]) -> Draw:
        """Return how to draw these regions on an image. A file that misses it is refused."""


class RegionPage(Page):
    """The regions on a page of an image. Where they overlap, ``labels`` has the last one's."""

    def __init__(self, onto: Page, draw: Draw) -> None:
        planes = [lambda *window: self.labels(*window)[..., None]]
        super().__init__(onto.shape, planes, np.dtype(np.uint32), scale=onto.scale, block=(1, 1))
        self._draw = partial(draw, onto)

    def pieces(self, rows: slice = ALL, columns: slice = ALL) -> Iterable[Piece]:
        """Yield what each region has in a window, in ascending order of their numbers."""
        return self._draw(*self._clipped(rows, columns), None)

    def labels(self, rows: slice = ALL, columns: slice = ALL) -> np.ndarray:
        window = self._clipped(rows, columns)
        labels = self._blank(*window)
        for piece in self.pieces(*window):
            labels[piece.within(*window)][piece.inside] = piece.number
        return labels

    def layers(self, rows: slice = ALL, columns: slice = ALL) -> list[np.ndarray]:
        window = self._clipped(rows, columns)
        layers = [self._blank(*window)]
        for piece in self.pieces(*window):
            box = piece.within(*window)
            layer = next((each for each in layers if not each[box][piece.inside].any()), None)
            if layer is None:
                layers.append(layer := self._blank(*window))
            layer[box][piece.inside] = piece.number
        return layers

    def inside(self, number: int, rows: slice = ALL, columns: slice = ALL) -> np.ndarray:
        window = self._clipped(rows, columns)
        inside = self._blank(*window, bool)
        for piece in self._draw(*window, number):
            inside[piece.within(*window)] = piece.inside
        return inside

    def _clipped(self, rows: slice, columns: slice) -> tuple[slice, slice]:
        return slice(*rows.indices(self.shape[0])[:2]), slice(*columns.indices(self.shape[1])[:2])

    def _blank(self, rows: slice, columns: slice, dtype: type | None = None) -> np.ndarray:
        shape = max(rows.stop - rows.start, 0), max(columns.stop - columns.start, 0)
        self.check_window(*shape)
        return np.zeros(shape, dtype or self.stored_type)


def region_pages(path: str, image: Image, draw: Draw) -> Image:
    """Return the masks of an image."""
    axes = image.page_axes or {"P": len(image)}

    def make(index: int) -> Page:
        onto = image.page(index)
        if "Z" not in axes and "P" in axes:  # pages that have no name are taken as slices
            onto.z = index // math.prod([*axes.values()][[*axes].index("P") + 1 :]) % axes["P"]
        return RegionPage(onto, draw)

    return Image(len(image), make, image.page_axes, path=path, reading=image.reading.for_labels())


def check_space(own: Any, image: Image) -> None:
    """Refuse regions that name another frame of reference than their image does."""
    if own and image.space and own != image.space:
        raise UnusableError(
            "was drawn on another scan: its Frame of Reference UID is not the image's."
        )


def from_boxes(parts: Mapping[int, Sequence[LabelBox]]) -> Draw:
    """Return how to draw regions whose voxels are in these boolean boxes of a scan."""
    boxes = {number: _joined(own) for number, own in sorted(parts.items()) if own}
    if not boxes:
        raise UnusableError("has no region with any voxel in the image; check that it is its own.")

    def draw(onto: Page, rows: slice, columns: slice, only: int | None) -> Iterator[Piece]:
        z = onto.z or 0
        # The stored voxel under each pixel's centre, for a page that may have been shrunk.
        ys, xs = (
            ((np.arange(span.start, span.stop) + 0.5) * step).astype(np.intp)
            for span, step in zip((rows, columns), onto.scale, strict=True)
        )
        for number in boxes if only is None else boxes.keys() & {only}:
            (first, top, left), voxels = boxes[number]
            if first <= z < first + len(voxels):
                y0, y1 = ys.searchsorted([top, top + voxels.shape[1]])
                x0, x1 = xs.searchsorted([left, left + voxels.shape[2]])
                part = voxels[z - first].take(ys[y0:y1] - top, 0).take(xs[x0:x1] - left, 1)
                if part.any():
                    yield Piece(number, (rows.start + y0, columns.start + x0), part)

    return draw


def cropped(corner: Sequence[int] | np.ndarray, inside: np.ndarray) -> list[LabelBox]:
    """Return the least box round the voxels inside a box at this corner, or none if it is empty."""
    if not inside.any():
        return []
    box = bounding_box(inside)
    return [LabelBox(np.add(corner, [side.start for side in box]), inside[box].copy())]


def _joined(parts: Sequence[LabelBox]) -> LabelBox:
    corner = np.min([part.corner for part in parts], axis=0)
    end = np.max([part.corner + part.labels.shape for part in parts], axis=0)
    voxels = np.zeros(end - corner, bool)
    for start, inside in parts:
        voxels[box_at(start - corner, inside.shape)] |= inside
    return LabelBox(corner, voxels)
