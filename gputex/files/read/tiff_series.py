"""Which of tifffile's series are the specimen, its lower levels, or a slide's other pictures."""

import re
from typing import Any
from xml.etree import ElementTree

import tifffile

from gputex.files.read.errors import UnusableError
from gputex.files.read.image import SLIDE_EXTRA
from gputex.files.read.reading import Reading

NO_CONVENTION = ("generic", "uniform", "shaped")
# tifffile names these scanners' series itself.
_SCANNERS = ("svs", "ndpi", "qpi", "bif", "philips", "avs")
_EXTRAS = ("label", "macro", "overview", "preview", "thumbnail")
_OVERLAP = re.compile(rb'Overlap[XY]="-?[1-9]|OverlapsXY= *[1-9]')
_XMP = 700


def every_series(tif: Any) -> list[Any]:
    """Return all the series in a file, with their lower levels."""
    return [level for series in tif.series for level in series.levels]


def specimens(tif: Any, reading: Reading) -> list[Any]:
    """Return the series that show the specimen at full resolution."""
    kind = tif.series[0].kind
    tops = every_series(tif) if kind in NO_CONVENTION else tif.series
    extras = _extras(tops) if len(tops) > 1 else []
    macros = _leica_macros(tif) if kind == "scn" else set()
    kept: list[Any] = []
    for series in tops:
        page = series.keyframe
        is_part = page.is_mask or page.is_subifd or (page.is_reduced and len(tops) > 1)
        is_lower = kept and kind in NO_CONVENTION and _is_level(series, kept[-1])
        if not (is_part or is_lower or page.index in macros or series in extras):
            _check_is_plain(series)
            kept.append(series)
    if tif.pages.first.is_scanimage and kind in ("scanimage", "generic", "uniform"):
        return [_with_scanimage_channels(tif, series, reading) for series in kept]
    return kept or tops[:1]


def lower_levels(tif: Any, top: Any) -> list[Any]:
    """Return a series' lower levels, the largest first."""
    if top.kind not in NO_CONVENTION:
        return top.levels[1:]
    found = [each for each in every_series(tif) if _is_level(each, top)]
    return sorted(found, key=_area, reverse=True)


def thumbnail(tif: Any) -> Any:
    """Return a slide's small picture of the same area, or None."""
    named = (each for each in tif.series[1:] if each.name.lower().startswith("thumbnail"))
    return next((each.keyframe for each in named), None)


def _area(series: Any) -> int:
    return series.keyframe.imagelength * series.keyframe.imagewidth


def _extras(tops: list[Any]) -> list[Any]:
    """Return a slide's label and overviews. Outside slides, such names are the user's own."""
    if tops[0].kind in _SCANNERS:
        return [each for each in tops if each.name.lower() in (*_EXTRAS, "map")]
    is_slide = any(each.is_pyramidal or each.keyframe.is_tiled for each in tops)
    named = [
        each
        for each in tops
        if SLIDE_EXTRA.fullmatch(each.name)
        or (is_slide and each.name.lower().rpartition(" - ")[2] in _EXTRAS)
    ]
    sizes = {_area(each) for each in tops if each not in named}
    return [each for each in named if _area(each) not in sizes]  # or else it is a segmentation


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


def _check_is_plain(series: Any) -> None:
    """Refuse a series whose stored pictures are not yet the image."""
    page, fix = series.keyframe, "convert it with Bio-Formats: bfconvert IN OUT.ome.tif"
    if series.transform:
        raise UnusableError(f"stores its values on a scale of its own, as MD Gel files do; {fix}.")
    layout = page.tags.valueof(_XMP, b"") if series.kind == "bif" else page.description.encode()
    if page.is_tiled and _OVERLAP.search(layout):
        raise UnusableError(f"has tiles that overlap, which are not stitched; {fix}.")


def _leica_macros(tif: Any) -> set[int]:
    """Return the numbers of the pictures that show the whole glass in a Leica SCN file."""
    found = set()
    for glass in ElementTree.fromstring(tif.pages.first.description).iterfind("{*}collection"):
        for image in glass.iterfind("{*}image[{*}view]"):
            [view, *_] = image.iterfind("{*}view")
            if all(view.get(side) == glass.get(side) for side in ("sizeX", "sizeY")):
                found |= {int(each.attrib["ifd"]) for each in image.iterfind(".//{*}dimension")}
    return found


def _with_scanimage_channels(tif: Any, series: Any, reading: Reading) -> Any:
    """Return tifffile's series where its axes hold, and else one that knows only the channels.

    tifffile assumes a whole stack, taken slice by slice with no averaging, by ScanImage 2016 or
    later.
    """
    first, count = tif.pages.first, len(series)
    lines = re.findall(r"[\w.]+ ?=[^\r\n]*", f"{first.software}\n{first.description}")
    header = tif.scanimage_metadata.get("FrameData") or tifffile.matlabstr2py(
        "\n".join([*lines, "\n"])
    )
    said = {".".join(key.split(".")[-2:]): value for key, value in header.items()}
    is_interleaved = said.get("hFastZ.enable") or said.get("hScan2D.logAverageFactor", 1) != 1
    if series.axes[0] != "I" and series.size == count * first.size and not is_interleaved:
        return series
    saved = next((v for k, v in said.items() if re.search(r"\.channels?Save$", k)), None)
    channels = len(saved) if isinstance(saved, list) else said.get("acq.numberOfChannelsSave", 1)
    if count % channels:
        raise UnusableError(f"is truncated: it has {count} pictures for {channels} channels.")
    if reading.volume and not reading.axes:
        axes = "ZCYX" if channels > 1 else "ZYX"
        raise UnusableError(
            "is a ScanImage file whose pages may be times as well as depths; if they are one "
            f"stack of slices, pass `axes='{axes}'`."
        )
    shape = (count // channels, channels, *first.shape)
    return tifffile.TiffPageSeries(series[:], shape, first.dtype, "PCYX", kind="scanimage")
