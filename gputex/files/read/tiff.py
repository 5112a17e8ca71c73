"""TIFF files, which tifffile parses: plain ones, OME, ImageJ, GeoTIFF and those of scanners."""

import logging
import math
import struct
from dataclasses import replace
from functools import partial
from typing import Any, BinaryIO

import tifffile

from gputex.files.georeference import Georeference
from gputex.files.read import arrays, ome_xml, tiff_metadata, tiff_series
from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.page import Page, once, past_the_limit
from gputex.files.read.reading import Reading
from gputex.files.read.tiff_page import is_plain, stored_type, tiff_page
from gputex.files.read.tiff_stack import Stack

_SMALL_BYTES = 1 << 18
# With these, tifffile would open other files or guess at pages that the file does not list.
_THIS_FILE_ONLY: dict[str, Any] = dict.fromkeys(
    ("_multifile", "is_scanimage", "is_mmstack", "is_ndtiff"), False
)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # faults that matter are raised


def tiff(file: BinaryIO, reading: Reading) -> Image:
    template = _Template.last
    if template and not reading.axes and template.fits(file):
        return template.image(file)
    tif = _parse(file)
    ome = ome_xml.describe(tif) if tif.pages.first.is_ome else ome_xml.NO_DESCRIPTION
    if ome.narrowed:
        tif = _parse(file, ome.narrowed)
    first, is_alone = tif.pages.first, len(tif.pages) == 1 and not reading.axes
    is_described = first.is_imagej or first.is_ome or first.is_shaped or first.is_stk
    if is_alone and not (is_described or first.subifds):
        image = Image.of(tiff_page(file, first))
        image.pixel_size = tiff_metadata.pixel_size(tif, first)
    else:
        image = _of_series(file, tif, ome, reading)
    image.place = place = Georeference.read(file, first.tags)
    if place.tags or place.nodata is not None:
        image.make = partial(_on_the_ground, image.make, place)
        image.lower_levels = [partial(_on_the_ground, make, place) for make in image.lower_levels]
    is_one_picture = is_alone and len(image) == 1 and not (image.lower_levels or ome.narrowed)
    is_small = tif.filehandle.size <= _SMALL_BYTES
    if is_one_picture and is_small and is_plain(first) and first.shaped[0] == 1:
        _Template.last = _Template(file, first, image)
    return image


def _parse(file: BinaryIO, ome: str | None = None) -> Any:
    """Return tifffile's view of a file whose list of pages is whole."""
    file.seek(0)
    tif: Any = tifffile.TiffFile(file, omexml=ome, **_THIS_FILE_ONLY)
    count = len(tif.pages)
    file.seek(tif.pages.next_page_offset or 0)
    if not count or struct.unpack(tif.tiff.offsetformat, file.read(tif.tiff.offsetsize))[0]:
        raise UnusableError(f"is truncated or corrupt: its list of pages breaks off after {count}.")
    tif.is_scanimage = tif.pages.first.is_scanimage  # now that its pages are known
    return tif


def _on_the_ground(make: Any, place: Georeference, index: int) -> Page:
    """Return a GeoTIFF's page, with its no-data value. As in GDAL, it is never turned."""
    nodata = () if place.nodata is None or math.isnan(place.nodata) else (place.nodata,)
    return replace(make(index), orientation=1, nodata=nodata)


def _of_series(file: BinaryIO, tif: Any, ome: ome_xml.Description, reading: Reading) -> Image:
    """Return the image whose pages are those of all the series that show the specimen."""
    kind, first = tif.series[0].kind, tif.pages.first
    convention = "" if kind in tiff_series.NO_CONVENTION else kind
    promised = (tif.imagej_metadata or {}).get("images", 1)
    if not convention and promised > len(tif.pages):
        raise UnusableError(f"is truncated: it lacks some of its {promised:,} pictures.")
    if kind == "ome" and len(ome.images) != len(tif.series):
        raise UnusableError("has an OME image whose size or planes are not those in the file.")
    covers = [each.keyframe for each in tiff_series.every_series(tif) if each.keyframe.is_mask]

    def levels_of(top: Any) -> list[Stack]:
        pixels = ome.images[tif.series.index(top)] if kind == "ome" else None
        if pixels is None and len(ome.images) == 1:
            pixels = ome.images[0]
        levels = [top, *tiff_series.lower_levels(tif, top)]
        return [Stack(file, series, reading, pixels, covers) for series in levels]

    pyramids = [levels_of(top) for top in tiff_series.specimens(tif, reading)]
    stacks = [levels[0] for levels in pyramids]
    if not all(stack.lies_in_pages for stack in stacks):
        return _whole(stacks, reading)
    pages = [(levels, number) for levels in pyramids for number in levels[0].pages]
    if len(stacks) > 1 and kind == "generic":  # tifffile has sorted the pages by shape
        pages.sort(key=lambda page: page[0][0].series[page[1]].index)
    if first.is_ome and kind in ("generic", "uniform") and len(pages) > 1 and not reading.axes:
        raise UnusableError(
            "has OME metadata that is damaged, is in a file that is missing, or does not fit its "
            "pages; say what they are with `axes='CYX'`, `axes='ZYX'` or the like."
        )

    def make(level: int, index: int) -> Page:
        levels, number = pages[index]
        return levels[level].page(number)

    def pixel_size(index: int) -> tuple[float, float] | None:
        levels, number = pages[index]
        return levels[0].pixel_size(number)

    small = tiff_series.thumbnail(tif)
    return Image(
        len(pages),
        partial(make, 0),
        stacks[0].page_axes if len(stacks) == 1 else {},
        [partial(make, level) for level in range(1, min(map(len, pyramids)))],
        partial(tiff_page, file, small) if small else None,
        pixel_size=pixel_size(0),
        page_pixel_size=pixel_size if len(stacks) > 1 or not convention else None,
        slice_step=tiff_metadata.slice_step(tif, stacks[0].ome),
        convention=convention or ("imagej" if first.is_imagej else ""),
        uniform=len(stacks) == 1 and stacks[0].series.is_truncated,
    )


def _whole(stacks: list[Stack], reading: Reading) -> Image:
    """An array such as (H, W, channels) that was saved as H pictures, so is read all at once."""
    series, axes = stacks[0].series, stacks[0].axes.replace("S", "C")
    if len(stacks) > 1 or not {"Y", "X"} <= set(axes) or axes.count("C") > 1:
        raise UnusableError(f"has the axes {axes} across its pages; save each array on its own.")
    if series.size > 4 * reading.max_pixels:
        height, width = (series.shape[axes.index(axis)] for axis in "YX")
        raise UnusableError(past_the_limit(height, width, reading.max_pixels))
    image = arrays.array_image(once(series.asarray), series.shape, series.dtype, axes)
    image.convention, image.pixel_size = "array", stacks[0].pixel_size(0)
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
