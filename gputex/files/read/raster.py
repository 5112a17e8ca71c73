"""One channel of a page of any size, read a rectangle at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from gputex.files.georeference import NOWHERE
from gputex.files.paths import PathLike
from gputex.files.read import Reading, open_image
from gputex.files.read.page import Page, Pixels
from gputex.slices import read_mirrored

_REGION = (512, 8192)


class Raster:
    """What was decoded last is kept for the next read. NaN pixels are among those not valid."""

    def __init__(self, page: Page, channel: int | None = None) -> None:
        page.check_channel(channel)
        page.check_window(1, 1)
        self.page, self.channel, self.shape, self.dtype = page, channel, page.shape, page.dtype
        self.place = NOWHERE
        self._held, self._pixels = (0, 0, 0, 0), Pixels(np.empty((0, 0)))

    def read(self, rows: slice, columns: slice) -> Pixels:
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
            self._held, self._pixels = (0, 0, 0, 0), Pixels(np.empty((0, 0)))  # frees them first
            self._pixels = self._decode(slice(y0, y1), slice(x0, x1))
            self._held = y0, y1, x0, x1
        values, valid = self._pixels
        window = slice(top - y0, bottom - y0), slice(left - x0, right - x0)
        return Pixels(values[window], None if valid is None else valid[window])

    def mirrored(self, top: int, left: int, height: int, width: int) -> Pixels:
        """A rectangle that may pass the image's edges, where the image is mirrored."""
        window = slice(top, top + height), slice(left, left + width)
        return Pixels(*read_mirrored(self.read, window, self.shape))

    def squares(self, corners: np.ndarray, side: int) -> Pixels:
        """``(n, side, side)`` squares at ``(n, 2)`` corners, with each part decoded about once."""
        values = np.empty((len(corners), side, side), self.dtype)
        valid = np.ones(values.shape, bool)
        _, region = np.unique(corners // _REGION, axis=0, return_inverse=True)
        for rows in np.split(np.argsort(region, kind="stable"), np.bincount(region).cumsum())[:-1]:
            first, last = corners[rows].min(axis=0), corners[rows].max(axis=0) + side
            self.read(*map(slice, first.tolist(), last.tolist()))
            for row, (top, left) in zip(rows, corners[rows].tolist(), strict=True):
                values[row], known = self.mirrored(top, left, side, side)
                if known is not None:
                    valid[row] = known
        return Pixels(values, None if valid.all() else valid)

    def _decode(self, rows: slice, columns: slice) -> Pixels:
        pixels = self.page.read(self.channel, rows, columns)
        has_nan = self.dtype.kind == "f" and (missing := np.isnan(pixels.values)).any()
        return pixels.within(~missing) if has_nan else pixels


@contextmanager
def open_raster(path: PathLike, channel: int | None, reading: Reading) -> Iterator[Raster]:
    """Open a file that holds one picture."""
    with open_image(path, reading) as image:
        raster = Raster(image.only_page(), channel)
        raster.place = image.place
        if reading.nodata is not None:
            raster.place = replace(image.place, nodata=next(iter(raster.page.nodata), None))
        yield raster
