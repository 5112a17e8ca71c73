"""Some channels of a page of any size, read a rectangle at a time."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gputex.core.colours import TINTS
from gputex.core.slices import read_mirrored
from gputex.files.read.page import Channel, Page, Pixels

_REGION = (512, 8192)


class Raster:
    """Each read gives a ``Pixels`` for each channel, in which NaN is among what is not valid.

    What was decoded last is kept for the next read. That may be the whole page, so for the tints
    it is the colours that are kept, which take far less memory.
    """

    def __init__(self, page: Page, channels: Sequence[Channel] = (None,)) -> None:
        self.page, self.channels, self.shape = page, channels, page.shape
        self.types = list(map(page.type_of, channels))
        self._found = list(map(page.find_channel, channels))
        page.check_window(1, 1)
        tints = [each for each in self._found if each in TINTS]
        others = [each for each in self._found if each not in TINTS]
        self._kept = list(dict.fromkeys([*others, *page.sources_of(tints)]))
        self._held, self._pixels = (0, 0, 0, 0), list[Pixels]()

    def read(self, rows: slice, columns: slice) -> list[Pixels]:
        """The part of a rectangle that is in the image. Rectangles within it are not decoded."""
        return self._chosen(self._read(rows, columns))

    def mirrored(self, top: int, left: int, height: int, width: int) -> list[Pixels]:
        """A rectangle that may pass the image's edges, where the image is mirrored."""
        return self._chosen(self._mirrored(slice(top, top + height), slice(left, left + width)))

    def squares(self, corners: np.ndarray, side: int) -> list[Pixels]:
        """``(n, side, side)`` squares at ``(n, 2)`` corners, with each part decoded about once."""
        values = [np.empty((len(corners), side, side), self.page.type_of(c)) for c in self._kept]
        valid = np.ones((len(values), len(corners), side, side), bool)
        _, region = np.unique(corners // _REGION, axis=0, return_inverse=True)
        for rows in np.split(np.argsort(region, kind="stable"), np.bincount(region).cumsum())[:-1]:
            first, last = corners[rows].min(axis=0), corners[rows].max(axis=0) + side
            places = tuple((corners[rows] - first).T)
            for k, pixels in enumerate(self._mirrored(*map(slice, first.tolist(), last.tolist()))):
                for out, plane in zip((values[k], valid[k]), pixels[:2], strict=True):
                    if plane is not None:
                        out[rows] = sliding_window_view(plane, (side, side))[places]
        return self._chosen(
            [Pixels(v, None if m.all() else m) for v, m in zip(values, valid, strict=True)]
        )

    def _read(self, rows: slice, columns: slice) -> list[Pixels]:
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
            found = self.page.read_channels(self._kept, slice(y0, y1), slice(x0, x1))
            self._held, self._pixels = (y0, y1, x0, x1), [_plain(each) for each in found]
        window = slice(top - y0, bottom - y0), slice(left - x0, right - x0)
        return [pixels.at(window) for pixels in self._pixels]

    def _mirrored(self, *window: slice) -> list[Pixels]:
        found = read_mirrored(lambda *part: list(chain(*self._read(*part))), window, self.shape)
        return list(map(Pixels, found[::3], found[1::3]))

    def _chosen(self, kept: list[Pixels]) -> list[Pixels]:
        """The channels that were asked for, from those that are kept."""
        read = dict(zip(self._kept, kept, strict=True))
        found = zip(self._found, self.page.derived(self._found, read), strict=True)
        return [pixels if channel in read else _plain(pixels) for channel, pixels in found]


def _plain(pixels: Pixels) -> Pixels:
    """Return the pixels with one mask, which also leaves out NaN."""
    return Pixels(pixels.values, pixels.valid).without_nan()
