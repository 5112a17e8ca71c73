"""Pixel sizes and channel names, from wherever a TIFF's writer put them."""

import re
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

MICROMETRES = {"nm": 1e-3, "µm": 1, "um": 1, "\\u00b5m": 1, "micron": 1, "microns": 1}
MICROMETRES |= {"mm": 1e3, "cm": 1e4, "m": 1e6}
_CENTIMETRE = 3
_COARSEST_SCAN = 20
"""Micrometres. A plain resolution tag that gives larger pixels is about printing."""


def pixel_size(tif: Any) -> tuple[float, float] | None:
    """The height and width of a pixel in micrometres. Metadata that makes no sense gives None."""
    first = tif.pages.first
    with suppress(ValueError, TypeError, LookupError, ZeroDivisionError, ElementTree.ParseError):
        if first.is_ome:
            pixels = _ome_pixels(tif)[0]
            return _ome_size(pixels, "Y"), _ome_size(pixels, "X")
        if first.is_svs and (match := re.search(r"\bMPP = ([\d.]+)", first.description)):
            return float(match[1]), float(match[1])
        if first.is_imagej:
            unit = MICROMETRES[tif.imagej_metadata["unit"].lower()]
            return unit / first.resolution[1], unit / first.resolution[0]
        if first.resolutionunit == _CENTIMETRE and 1e4 / min(first.resolution) < _COARSEST_SCAN:
            return 1e4 / first.resolution[1], 1e4 / first.resolution[0]
    return None


def slice_step(tif: Any) -> float | None:
    """The distance between slices in micrometres."""
    first = tif.pages.first
    with suppress(ValueError, TypeError, LookupError, ElementTree.ParseError):
        if first.is_ome:
            return _ome_size(_ome_pixels(tif)[0], "Z")
        if first.is_imagej:  # ImageJ leaves out a spacing of 1
            about = tif.imagej_metadata
            unit = MICROMETRES[about.get("zunit", about["unit"]).lower()]
            return unit * abs(float(about.get("spacing", 1)))
    return None


def channel_names(tif: Any, series: Any) -> list[str]:
    """The names of a series' channels, if each has one."""
    names = []
    with suppress(ValueError, TypeError, LookupError, ElementTree.ParseError):
        if series.kind == "ome":
            channels = _ome_pixels(tif)[tif.series.index(series)].iterfind("{*}Channel")
            names = [channel.get("Name", "") for channel in channels]
        elif series.kind == "imagej" and "C" in series.axes:
            names = tif.imagej_metadata["Labels"][: series.shape[series.axes.index("C")]]
    return list(names) if all(names) else []


def _ome_size(pixels: ElementTree.Element, axis: str) -> float:
    key = f"PhysicalSize{axis}"
    return float(pixels.attrib[key]) * MICROMETRES[pixels.get(f"{key}Unit", "µm")]


def _ome_pixels(tif: Any) -> list[ElementTree.Element]:
    return ElementTree.fromstring(tif.ome_metadata).findall("{*}Image/{*}Pixels")
