"""TIFF files: which of their pictures are pages, channels, lower levels or none of these."""

import logging
import math
import re
import struct
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, BinaryIO

import numpy as np
import tifffile

from gputex.core.pixels import may_end_in_channels
from gputex.files.georeference import Georeference
from gputex.files.read import arrays, tiff_metadata
from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.page import Fetch, Page, once, past_the_limit
from gputex.files.read.reading import Reading
from gputex.files.read.tiff_page import is_plain, stored_type, tiff_page

_SMALL_BYTES = 1 << 18
_NO_CONVENTION = ("generic", "uniform", "shaped")
_NOT_THE_SPECIMEN = re.compile(r"(.*\W)?(label|macro|map|overview|preview|thumbnail)( image)?")
# With these, tifffile would open other files or guess at pages that the file does not list.
_THIS_FILE_ONLY: dict[str, Any] = dict.fromkeys(
    ("_multifile", "is_lsm", "is_scanimage", "is_mmstack", "is_ndtiff"), False
)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # faults that matter are raised


def tiff(file: BinaryIO, reading: Reading) -> Image:
    template = _Template.last
    if template and not reading.axes and template.fits(file):
        return template.image(file)
    file.seek(0)
    tif = tifffile.TiffFile(file, **_THIS_FILE_ONLY)
    count = len(tif.pages)
    file.seek(tif.pages.next_page_offset or 0)
    if not count or struct.unpack(tif.tiff.offsetformat, file.read(tif.tiff.offsetsize))[0]:
        raise UnusableError(f"is truncated or corrupt: its list of pages breaks off after {count}.")
    first = tif.pages.first
    place, is_measured = Georeference.read(file, first.tags), first.is_imagej or first.is_ome
    if count == 1 and not (is_measured or first.is_shaped or first.subifds or reading.axes):
        image = Image.of(tiff_page(file, first))
    else:
        image = _of_series(file, tif, reading, is_measured)
    image.place = place
    image.pixel_size = tiff_metadata.pixel_size(tif)
    image.slice_step = tiff_metadata.slice_step(tif) if count > 1 or is_measured else None
    if place.tags or place.nodata is not None:
        image.make = partial(_on_the_ground, image.make, place)
        image.lower_levels = [partial(_on_the_ground, make, place) for make in image.lower_levels]
    is_one_picture = count == len(image) == 1 and not image.lower_levels and not reading.axes
    is_small = tif.filehandle.size <= _SMALL_BYTES
    if is_one_picture and is_small and is_plain(first) and first.shaped[0] == 1:
        _Template.last = _Template(file, first, image)
    return image


def _on_the_ground(make: Any, place: Georeference, index: int) -> Page:
    """Return a GeoTIFF's page, with its no-data value. As in GDAL, it is never turned."""
    nodata = () if place.nodata is None or math.isnan(place.nodata) else (place.nodata,)
    return replace(make(index), orientation=1, nodata=nodata)


def _of_series(file: BinaryIO, tif: Any, reading: Reading, is_measured: bool) -> Image:
    every, first = [level for series in tif.series for level in series.levels], tif.pages.first
    convention = "" if every[0].kind in _NO_CONVENTION else every[0].kind
    promised = (tif.imagej_metadata or {}).get("images", 1)
    if not convention and promised > len(tif.pages):
        raise UnusableError(f"is truncated: it lacks some of its {promised:,} pictures.")
    covers = [series.keyframe for series in every if series.keyframe.is_mask]
    stacks = [_Stack(file, series, reading, is_measured, covers) for series in _main(tif, every)]
    if not all(stack.lies_in_pages for stack in stacks):
        return _whole(stacks, reading)
    for stack in stacks:
        stack.names = tiff_metadata.channel_names(tif, stack.series)
    pages = [(stack, index) for stack in stacks for index in stack.page_numbers()]
    if len(stacks) > 1 and every[0].kind == "generic":  # tifffile has sorted the pages by shape
        pages.sort(key=lambda page: page[0].series[page[1]].index)

    def make(level: int, index: int) -> Page:
        stack, number = pages[index]
        return (stack.lower[level - 1] if level else stack).page(number)

    for stack in stacks:
        for series in _lower_levels(stack.series, every):
            stack.lower.append(replace(stack, series=series, lower=[]))
    small = [each.keyframe for each in tif.series[1:] if each.name.lower().startswith("thumbnail")]
    levels = range(1, 1 + min(len(stack.lower) for stack in stacks))
    if not convention and first.is_imagej:
        convention = "imagej"
    return Image(
        len(pages),
        partial(make, 0),
        arrays.page_axes(stacks[0].axes, stacks[0].series.shape) if len(stacks) == 1 else {},
        [partial(make, level) for level in levels],
        partial(tiff_page, file, small[0]) if small else None,
        convention=convention,
        uniform=len(stacks) == 1 and every[0].is_truncated,
    )


def _main(tif: Any, every: list[Any]) -> list[Any]:
    """The series that show the specimen at full resolution."""
    tops = every if every[0].kind in _NO_CONVENTION else tif.series
    kept: list[Any] = []
    for series in tops:
        page, name = series.keyframe, series.name.lower()
        is_extra = page.is_mask or page.is_subifd or (page.is_reduced and len(tops) > 1)
        is_lower = kept and series.kind in _NO_CONVENTION and _is_level(series, kept[-1])
        if not (is_extra or is_lower or _NOT_THE_SPECIMEN.fullmatch(name)):
            kept.append(series)
    return kept or tops[:1]


def _lower_levels(top: Any, every: list[Any]) -> list[Any]:
    if top.kind not in _NO_CONVENTION:
        return top.levels[1:]
    return sorted((each for each in every if _is_level(each, top)), key=lambda each: -each.size)


def _is_level(series: Any, top: Any) -> bool:
    """Whether this is the same picture at half the size or less. Not every writer says so."""
    page, full = series.keyframe, top.keyframe
    factor = full.imagewidth / page.imagewidth
    return (
        (page.is_reduced or page.is_subifd or (page.is_tiled and full.is_tiled))
        and factor > 1.9
        and abs(full.imagelength / factor - page.imagelength) <= 2
        and (len(series), page.dtype, page.is_mask) == (len(top), full.dtype, False)
        and page.samplesperpixel == full.samplesperpixel
    )


@dataclass
class _Stack:
    """One of tifffile's series: an array with named axes, each of whose planes is a picture."""

    file: BinaryIO
    series: Any
    reading: Reading
    is_measured: bool
    covers: list[Any]
    names: list[str] = field(default_factory=list)
    lower: list["_Stack"] = field(default_factory=list)

    def __post_init__(self) -> None:
        shape, picture = self.series.shape, self.series.keyframe
        given = None if "S" in picture.axes else arrays.given_axes(shape, self.reading)
        self.axes = given or self.series.axes
        if not given and self.axes in ("QYX", "IYX", "QQYX") and may_end_in_channels(shape):
            raise arrays.ambiguous(shape)
        # The axes that count pictures come first. Those of one picture are the rest.
        planes, self.outer = self.series.size // picture.size, 0
        while (
            math.prod(shape[: self.outer]) < planes
            or shape[self.outer] == 1 < len(shape) - self.outer - 1
        ):
            self.outer += 1
        self.lies_in_pages = not {"Y", "X"} & set(self.axes[: self.outer]) and (
            not given or self.axes[self.outer :] == "YX"
        )

    def page_numbers(self) -> list[int]:
        """Return the pages that are in this file. A data set of several files names others too."""
        count = math.prod(arrays.page_axes(*self._outer()).values())
        return [index for index in range(count) if self.series.kind != "ome" or self._planes(index)]

    def page(self, index: int) -> Page:
        planes = self._planes(index)
        page = self._picture(next(iter(planes.values())))
        if len(planes) > 1:
            rest = [once(partial(self._picture, plane)) for plane in planes.values()]
            page.planes = [_later(load, k) for load in rest for k in range(len(page.planes))]
            page.samples *= len(planes)
            page.kind, page.palette, page.alpha = "bands", None, None
        if len(self.names) > max(planes) and page.channels == len(planes):
            page.channel_names = [self.names[channel] for channel in planes]
        for cover in self.covers:
            if cover.shaped[2:4] == page.stored_shape:
                page.cover = tiff_page(self.file, cover).planes[0]
        axes, shape = self._outer()
        return arrays.set_place(page, axes, arrays.page_position(axes, shape, index))

    def _outer(self) -> tuple[str, tuple[int, ...]]:
        return self.axes[: self.outer], self.series.shape[: self.outer]

    def _planes(self, index: int) -> dict[int, int]:
        """The number in the series of each of a page's channels."""
        axes, shape = self._outer()
        numbers = self._numbers[tuple(arrays.page_position(axes, shape, index))]
        return {
            channel: number
            for channel, number in enumerate(np.ravel(numbers).tolist())
            if self._is_one_block or self.series[number] is not None
        }

    @cached_property
    def _is_one_block(self) -> bool:
        """Whether the pictures follow the first one's pixels, so that only its tags are needed."""
        series = self.series
        if series.is_truncated:
            return True
        is_array = series.kind in ("shaped", "imagej") and is_plain(series.keyframe)
        return is_array and series.dataoffset is not None

    @cached_property
    def _numbers(self) -> np.ndarray:
        shape = self._outer()[1]
        return np.arange(math.prod(shape)).reshape(shape)

    def _picture(self, number: int) -> Page:
        if self._is_one_block:
            source = self.series.keyframe
            return tiff_page(self.file, source, number * source.nbytes, self.is_measured)
        return tiff_page(self.file, self.series[number].aspage(), 0, self.is_measured)


def _later(load: Any, plane: int) -> Fetch:
    return lambda rows, columns: load().planes[plane](rows, columns)


def _whole(stacks: list[_Stack], reading: Reading) -> Image:
    """An array such as (H, W, channels) that was saved as H pictures, so is read all at once."""
    series, axes = stacks[0].series, stacks[0].axes.replace("S", "C")
    if len(stacks) > 1 or not {"Y", "X"} <= set(axes) or axes.count("C") > 1:
        raise UnusableError(f"has the axes {axes} across its pages; save each array on its own.")
    if series.size > 4 * reading.max_pixels:
        height, width = (series.shape[axes.index(axis)] for axis in "YX")
        raise UnusableError(past_the_limit(height, width, reading.max_pixels))
    image = arrays.array_image(once(series.asarray), series.shape, series.dtype, axes)
    image.convention = "array"
    return image


class _Template:
    """A small, uncompressed file without its pixels.

    Tiles cut by one program differ in nothing else, and parsing one costs more than its features.
    """

    last: "_Template | None" = None

    def __init__(self, file: BinaryIO, source: Any, image: Image) -> None:
        file.seek(0)
        data = file.read()
        start = source.dataoffsets[0]
        self.page = {name: value for name, value in vars(image.make(0)).items() if name != "planes"}
        self.layout = start, stored_type(source), source.shaped[2:]
        self.facts = {name: getattr(image, name) for name in ("pixel_size", "place", "convention")}
        self.size, self.before, self.after = len(data), data[:start], data[start + source.nbytes :]

    def fits(self, file: BinaryIO) -> bool:
        """Whether a file that is open at its start differs from this one only in its pixels."""
        data = file.read(self.size + 1)
        return len(data) == self.size and data.startswith(self.before) and data.endswith(self.after)

    def image(self, file: BinaryIO) -> Image:
        """Return the image of a file that fits."""
        planes = [arrays.stored_rows(file, *self.layout)]
        return Image(1, lambda _: Page(**self.page, planes=planes), **self.facts)
