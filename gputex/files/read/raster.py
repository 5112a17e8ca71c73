"""Some channels of a page of any size, read a rectangle at a time."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from gputex.files.read.page import Channel, Page, Pixels
from gputex.slices import read_mirrored

_REGION = (512, 8192)


class Raster:
    """Each read gives a ``Pixels`` for each channel, in which NaN is among what is not valid.

    What was decoded last is kept for the next read.
    """

    def __init__(self, page: Page, channels: Sequence[Channel] = (None,)) -> None:
        self.page, self.channels, self.shape = page, channels, page.shape
        self.types = list(map(page.type_of, channels))
        page.check_window(1, 1)
        self._held, self._pixels = (0, 0, 0, 0), list[Pixels]()

    def read(self, rows: slice, columns: slice) -> list[Pixels]:
        """The part of a rectangle that is in the image. Rectangles within it then cost nothing."""
        (top, bottom), (left, right) = (
            (max(0, span.start), min(span.stop, length))
            for span, length in zip((rows, columns), self.shape, strict=True)
        )
        y0, y1, x0, x1 = self._held
        if not (y0 <= top and bottom <= y1 and x0 <= left and right <= x1):
            down, across = self.page.block_shape
            y0, y1 = top - top % down, min(bottom + -bottom % down, self.shape[0])
            x0, x1 = left - left % across, min(right + -right % across, self.shape[1])
            self._held, self._pixels = (0, 0, 0, 0), []  # frees them first
            found = self.page.read_channels(self.channels, slice(y0, y1), slice(x0, x1))
            self._held, self._pixels = (y0, y1, x0, x1), list(map(_without_nan, found))
        window = slice(top - y0, bottom - y0), slice(left - x0, right - x0)
        return [pixels.at(window) for pixels in self._pixels]

    def mirrored(self, top: int, left: int, height: int, width: int) -> list[Pixels]:
        """A rectangle that may pass the image's edges, where the image is mirrored."""
        window = slice(top, top + height), slice(left, left + width)
        found = read_mirrored(lambda *part: list(chain(*self.read(*part))), window, self.shape)
        return list(map(Pixels, found[::2], found[1::2]))

    def squares(self, corners: np.ndarray, side: int) -> list[Pixels]:
        """``(n, side, side)`` squares at ``(n, 2)`` corners, with each part decoded about once."""
        values = [np.empty((len(corners), side, side), dtype) for dtype in self.types]
        valid = np.ones((len(values), len(corners), side, side), bool)
        _, region = np.unique(corners // _REGION, axis=0, return_inverse=True)
        for rows in np.split(np.argsort(region, kind="stable"), np.bincount(region).cumsum())[:-1]:
            first, last = corners[rows].min(axis=0), corners[rows].max(axis=0) + side
            self.read(*map(slice, first.tolist(), last.tolist()))
            for row, (top, left) in zip(rows, corners[rows].tolist(), strict=True):
                for k, pixels in enumerate(self.mirrored(top, left, side, side)):
                    values[k][row] = pixels.values
                    if pixels.valid is not None:
                        valid[k, row] = pixels.valid
        return [Pixels(v, None if m.all() else m) for v, m in zip(values, valid, strict=True)]


def _without_nan(pixels: Pixels) -> Pixels:
    has_nan = pixels.values.dtype.kind == "f" and (missing := np.isnan(pixels.values)).any()
    return pixels.within(~missing) if has_nan else pixels
