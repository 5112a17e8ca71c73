"""One of tifffile's series as pages, each of which has all its channels."""

import math
from functools import partial
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element

import numpy as np

from gputex.core.pixels import may_end_in_channels
from gputex.files.read import arrays, tiff_metadata
from gputex.files.read.errors import UnusableError
from gputex.files.read.page import Fetch, Page, once
from gputex.files.read.reading import Reading
from gputex.files.read.tiff_page import is_plain, tiff_page
from gputex.files.read.units import PixelSize

_MISSING = -1


class Stack:
    """An array with named axes, each of whose planes is a picture.

    ``ome`` is its ``Pixels`` element, if it has one. ``covers`` are the file's masks of valid
    pixels.
    """

    def __init__(
        self, file: BinaryIO, series: Any, reading: Reading, ome: Element | None, covers: list[Any]
    ) -> None:
        self.file, self.series, self.ome, self.covers = file, series, ome, covers
        shape, picture = series.shape, series.keyframe
        self.tif = picture.parent
        given = None if "S" in picture.axes else arrays.given_axes(shape, reading)
        self.axes = given or series.axes
        if not given and self.axes in ("QYX", "IYX", "QQYX") and may_end_in_channels(shape):
            raise arrays.ambiguous(shape)
        # The axes that count pictures come first. Those of one picture are the rest.
        pictures, outer = series.size // picture.size, 0
        while math.prod(shape[:outer]) < pictures or shape[outer] == 1 < len(shape) - outer - 1:
            outer += 1
        self._outer = self.axes[:outer], shape[:outer]
        self.lies_in_pages = not {"Y", "X"} & set(self.axes[:outer]) and (
            not given or self.axes[outer:] == "YX"
        )
        is_array = series.kind in ("shaped", "imagej") and is_plain(picture)
        self._is_one_block = series.is_truncated or (is_array and series.dataoffset is not None)
        if self._is_one_block:  # the pictures follow the first one's pixels, and need no tags
            is_cut = picture.dataoffsets[0] + series.nbytes > self.tif.filehandle.size
        else:
            is_cut = series.kind != "ome" and pictures > len(self.tif.pages)
        if is_cut:
            raise UnusableError(f"is truncated: it lacks some of its {pictures:,} pictures.")
        self._index_pictures()

    def _index_pictures(self) -> None:
        """Find the pictures of each page. Of an OME data set, a file may hold only some."""
        axes, shape = self._outer
        numbers = np.arange(math.prod(shape))
        if self.series.kind == "ome":
            numbers[[picture is None for picture in self.series]] = _MISSING
        order = sorted(range(len(axes)), key=lambda k: axes[k] in "CS")
        self.page_axes = arrays.page_axes(axes, shape)
        self._pictures = (
            numbers.reshape(shape).transpose(order).reshape(math.prod(self.page_axes.values()), -1)
        )
        is_here = self._pictures != _MISSING
        self.pages: list[int] = np.flatnonzero(is_here.any(axis=1)).tolist()
        self._channels: list[int] = np.flatnonzero(is_here.any(axis=0)).tolist()
        if len(self.pages) < len(is_here):
            places = np.unravel_index(self.pages, list(self.page_axes.values()))
            pairs = zip(self.page_axes.items(), places, strict=True)
            self.page_axes = {axis: n for (axis, n), along in pairs if np.ptp(along)}

        names = tiff_metadata.channel_names(self.tif, self.series, self.ome)
        if len(self._channels) < (count := is_here.shape[1]):  # only a name can say which they are
            if len(set(filter(None, names))) != count:
                names = [f"ch{channel}" for channel in range(count)]
            names = [names[channel] for channel in self._channels]
        self._names = names

    def page(self, index: int) -> Page:
        """Return a page, by its number in the series."""
        numbers = self._pictures[index, self._channels].tolist()
        page = self._picture(numbers[0] if numbers[0] != _MISSING else max(numbers))
        if len(numbers) > 1:
            each = [once(partial(self._picture, number)) for number in numbers]
            page.planes = [_later(load, k) for load in each for k in range(len(page.planes))]
            page.samples *= len(numbers)
            page.calibration = [*page.calibration] * len(numbers)
            page.kind, page.palette, page.alpha, page.channel_names = "bands", None, None, ()
        page.name_channels(self._names)
        if page.channels == len(self._channels) < self._pictures.shape[1]:
            page.channel_names, page.channel_numbers = self._names, self._channels
        for cover in self.covers:
            if cover.shaped[2:4] == page.stored_shape:
                page.cover = tiff_page(self.file, cover).planes[0]
        axes, shape = self._outer
        return arrays.set_place(page, axes, arrays.page_position(axes, shape, index))

    def pixel_size(self, index: int) -> PixelSize | None:
        """Return the size of a page's pixels. In a plain TIFF, each page has its own."""
        picture = self.series.keyframe
        if index and self.series.kind in ("generic", "uniform"):
            picture = self.series[int(self._pictures[index, 0])].aspage()
        return tiff_metadata.pixel_size(self.tif, picture, self.ome)

    def _picture(self, number: int) -> Page:
        if number == _MISSING:
            raise UnusableError("lacks a channel at some depths or times; choose with `channel=`.")
        if self._is_one_block:
            first = self.series.keyframe
            return tiff_page(self.file, first, number * first.nbytes)
        picture = self.series[number]
        # An LSM file's tags give wrong offsets and lengths, which tifffile mends in its frames.
        return tiff_page(self.file, picture if self.series.kind == "lsm" else picture.aspage())


def _later(load: Any, plane: int) -> Fetch:
    return lambda rows, columns: load().planes[plane](rows, columns)
