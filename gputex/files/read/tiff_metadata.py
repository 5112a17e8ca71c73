"""Pixel sizes, channel names and calibrations, from wherever a TIFF's writer put them."""

import re
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.sax.saxutils import unescape

import numpy as np
import tifffile

from gputex.files.read.errors import UnusableError
from gputex.files.read.page import Page
from gputex.files.read.units import PixelSize, both, micrometres

_RESOLUTION_UNITS = {2: "inch", 3: "cm", 4: "mm", 5: "um"}
_COARSEST_SCAN = 20
"""Micrometres. A plain resolution tag that gives larger pixels is about printing."""
_PHILIPS_SCAN = './/DataObject[@ObjectType="DPScannedImage"][Attribute="WSI"]'
_PHILIPS_LEVEL = './/DataObject[@ObjectType="PixelDataRepresentation"]'
_PHILIPS_SPACING = '/Attribute[@Name="DICOM_PIXEL_SPACING"]'
# What Bio-Formats puts on each slice that it hands to ImageJ, and the name of a slice's file.
_SLICE_LABEL = re.compile(r"[czt]:\d+.*|.*\.(tiff?|png|jpe?g|bmp)", re.IGNORECASE)
_X_RESOLUTION, _GDAL_METADATA = 282, 42112
_TRANSPOSED = (5, 6, 7, 8)
_STRAIGHT_LINE = 0


def pixel_size(tif: Any, picture: Any, ome: Element | None = None) -> PixelSize | None:
    """Return the size of a picture's upright pixels, or None if nothing sensible is said."""
    first, size = tif.pages.first, None
    if ome is not None:
        size = both(_ome_length(ome, "Y"), _ome_length(ome, "X"))
    elif first.is_svs:
        side = micrometres(
            tifffile.tifffile.svs_description_metadata(first.description).get("MPP"), "um"
        )
        size = both(side, side)
    elif first.is_philips:
        size = _philips_size(_xml(first.description))
    elif first.is_lsm:
        size = both(*(micrometres(tif.lsm_metadata[f"VoxelSize{axis}"], "m") for axis in "YX"))
    if not size and first.is_imagej:
        unit = tif.imagej_metadata.get("unit")
        size = _from_resolution(first, tif.imagej_metadata.get("yunit", unit), unit)
        if unit == "inch":  # which ImageJ takes from any resolution
            size = _unless_for_print(size)
    if (
        not size
        and (unit := _RESOLUTION_UNITS.get(picture.resolutionunit))
        and _X_RESOLUTION in picture.tags
    ):
        size = _from_resolution(picture, unit, unit)
        if picture.software != "gputex":  # a map's pixels may be of any size
            size = _unless_for_print(size)
    if size and picture.tags.valueof("Orientation") in _TRANSPOSED and not first.is_geotiff:
        return size[::-1]
    return size


def slice_step(tif: Any, ome: Element | None) -> float | None:
    """Return the distance between slices in micrometres."""
    if ome is not None:
        return _ome_length(ome, "Z")
    if tif.is_lsm:
        return micrometres(tif.lsm_metadata["VoxelSizeZ"], "m")
    if about := tif.imagej_metadata:  # ImageJ leaves out a spacing of 1
        step = str(about.get("spacing", 1)).removeprefix("-")
        return micrometres(step, about.get("zunit", about.get("unit")))
    return None


def channel_names(tif: Any, series: Any, ome: Element | None) -> list[str]:
    """Return a name, which may be empty, for each of a series' channels that is described."""
    if ome is not None:
        return [channel.get("Name", "") for channel in ome.iterfind("{*}Channel")]
    if series.kind == "lsm":
        return list(tif.lsm_metadata.get("ChannelColors", {}).get("ColorNames", ()))
    if series.kind == "imagej" and "C" in series.axes:
        return _imagej_names(tif.imagej_metadata.get("Labels", ()), series)
    return []


def describe_bands(page: Page, picture: Any) -> None:
    """Give a page the names, scales and offsets that GDAL or ImageJ declares for its samples."""
    first = picture.parent.pages.first
    tags = (first if picture.is_reduced else picture).tags
    if _GDAL_METADATA in tags and "role=" in str(tags[_GDAL_METADATA].value):
        items = _xml(tags[_GDAL_METADATA].value).iterfind("Item[@role]")
        said = {(item.get("role"), item.get("sample")): item.text for item in items}
        names, scales, offsets = (
            [said.get((role, str(band))) for band in range(page.samples)]
            for role in ("description", "scale", "offset")
        )
        if any(names) and page.palette is None:  # GDAL escapes the text twice
            entities = {"&quot;": '"'}
            page.name_channels([unescape(n or f"ch{k}", entities) for k, n in enumerate(names)])
        page.rescale([(float(a or 1), float(b or 0)) for a, b in zip(scales, offsets, strict=True)])
    elif first.is_imagej and "cf" in (about := picture.parent.imagej_metadata):
        if about["cf"] != _STRAIGHT_LINE:
            raise UnusableError(
                "has an ImageJ calibration that is no straight line, which is not applied; "
                "convert it with Image > Type > 32-bit, or remove it with Analyze > Calibrate."
            )
        page.rescale([(float(about["c1"]), float(about["c0"]))] * page.samples)


def _imagej_names(labels: Any, series: Any) -> list[str]:
    """ImageJ labels slices, so a channel has a name only if all its labels agree."""
    axis = series.axes.index("C")
    count, run = (
        series.shape[axis],
        np.prod(series.shape[axis + 1 : series.axes.index("Y")], dtype=int),
    )
    found: list[set[str]] = [set() for _ in range(count)]
    for index, label in enumerate([labels] if isinstance(labels, str) else labels):
        if name := label.partition("\n")[0].strip():
            found[index // run % count].add(name)
    names = [each.pop() if len(each) == 1 else "" for each in found]
    return [] if any(map(_SLICE_LABEL.fullmatch, names)) else names


def _from_resolution(picture: Any, y_unit: Any, x_unit: Any) -> PixelSize | None:
    across, down = picture.resolution
    if not (across and down):
        return None
    return both(micrometres(1 / down, y_unit), micrometres(1 / across, x_unit))


def _philips_size(root: Element) -> PixelSize | None:
    """Return the scan's pixel size, as OpenSlide does, or else that of its first level."""
    said = root.findtext(_PHILIPS_SCAN + _PHILIPS_SPACING)
    sides = re.findall(r'[^"\s]+', said or root.findtext(_PHILIPS_LEVEL + _PHILIPS_SPACING, ""))
    return both(*(micrometres(side, "mm") for side in sides)) if len(sides) == 2 else None


def _unless_for_print(size: PixelSize | None) -> PixelSize | None:
    return size if size and max(size) < _COARSEST_SCAN else None


def _ome_length(pixels: Element, axis: str) -> float | None:
    key = f"PhysicalSize{axis}"
    return micrometres(pixels.get(key), pixels.get(f"{key}Unit", "µm"))


def _xml(text: str) -> Element:
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise UnusableError(f"has metadata whose XML is damaged ({error}).") from None
