"""Files of named regions, which may overlap: RTSTRUCT, DICOM SEG, ``.seg.nrrd`` and GeoJSON.

Each region is an object with a number and a name. Polygons are cut off at the image's edge. A
region on slices that a volume lacks is refused, but an image of one slice takes its own part.
DICOM regions are refused on a DICOM image in another frame of reference.

RTSTRUCT
    The number and the name are the ROI's. A voxel is inside if its centre is inside an odd number
    of its slice's closed contours, so a contour within another is a hole. A contour that runs from
    centre to centre, as one traced round a mask does, takes in the voxels on it. The contours must
    lie in planes of the image's voxels, along any of its axes, and skip no slices at regular steps.
    Points and open lines are no regions.
DICOM SEG
    The number and the name are the segment's. Its frames must lie on the image's voxels. A
    fractional segment holds the voxels that have at least half the greatest possible value.
``.seg.nrrd``
    The number is the segment's label value or, if layers repeat those, its place in the list.
    In a file of one layer, labels that the header does not list are regions with no name.
GeoJSON
    Each feature that has an area is a region, and its number is its place in the file, from 1. The
    name is QuPath's class, or else the property ``class`` or ``name``. A pixel is inside if its
    centre is. Coordinates are pixels of the full resolution or, on a GeoTIFF, the raster's own.
    If any feature names its ``plane``, each lies in one slice and time, and otherwise in all.
"""

from collections.abc import Sequence
from importlib import import_module

from gputex.files.paths import printable
from gputex.files.read import formats
from gputex.files.read.errors import errors_of
from gputex.files.read.image import Image
from gputex.files.read.regions.names import RegionNames
from gputex.files.read.regions.pages import RegionFile, RegionPage, region_pages

__all__ = ["RegionPage", "open_regions", "region_names"]


def region_names(path: str) -> dict[int, str] | None:
    """Return the name of each region by its number, or None for any other kind of file."""
    with errors_of(printable(path)):
        file = _read(path)
    return file.names if file else None


def open_regions(path: str, image: Image, wanted: Sequence[str] = ()) -> Image | None:
    """Return a ``RegionPage`` for each page of an image, or None for any other kind of file.

    They hold the regions with the ``wanted`` names, or else all.
    """
    with errors_of(printable(path)):
        if (file := _read(path)) is None:
            return None
        numbers = RegionNames.of(file.names).chosen(wanted).numbers.tolist()
        return region_pages(printable(path), image, file.placed(image, numbers))


def _read(path: str) -> RegionFile | None:
    """The library that reads a kind of file is loaded only now."""
    kind = formats.region_format(path)
    return import_module(f"{__name__}.{kind}").read(path) if kind else None
