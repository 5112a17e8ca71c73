"""The OME-XML of one TIFF file, whose data set may go on in others.

tifffile reads a data set whole or not at all. Here each file gives the planes that it holds, so
that a folder is measured once, and tifffile is handed a description of only those.
"""

import math
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import tifffile

from gputex.files.read.image import check_page_count

_PIXELS = "{*}Image/{*}Pixels"


class Description(NamedTuple):
    """What OME-XML says about the planes of one file."""

    images: list[Element]
    """The ``Pixels`` element of each image that has planes in the file."""
    narrowed: str | None = None
    """The XML for tifffile, if it is not the file's own."""


NO_DESCRIPTION = Description([])


def describe(tif: Any) -> Description:
    """Return the description of an OME-TIFF. It is empty if the XML is damaged or missing."""
    try:
        root = own = ElementTree.fromstring(tif.ome_metadata)
        if (stub := own.find("{*}BinaryOnly")) is not None:
            root = _companion(Path(tif.filehandle.dirname, Path(stub.attrib["MetadataFile"]).name))
    except (ElementTree.ParseError, OSError):
        return NO_DESCRIPTION
    files = {_file_of(link) for link in root.iterfind(_PIXELS + "/{*}TiffData/{*}UUID")}
    this_file = _this_file(files, own.get("UUID"), tif.filename)
    is_whole = root is own and files <= {this_file} and all(u == own.get("UUID") for u, _ in files)
    images = []
    for pixels in root.iterfind(_PIXELS):
        if not is_whole:
            pixels[:] = [each for each in pixels if _unlinked(each, this_file)]
        if planes := pixels.findall("{*}TiffData"):
            images.append(pixels)
            check_page_count(math.prod(int(pixels.attrib[f"Size{axis}"]) for axis in "TZC"))
            check_page_count(max(int(each.get("PlaneCount", 1)) for each in planes))
    return Description(images, None if is_whole else ElementTree.tostring(root, "unicode"))


def _companion(path: Path) -> Element:
    """Return the XML that a data set keeps in a file of its own, or in its first TIFF."""
    if path.suffix.lower() in (".ome", ".xml"):
        return ElementTree.parse(path).getroot()
    return ElementTree.fromstring(tifffile.tiffcomment(path) or "")


def _file_of(link: Element) -> tuple[str | None, str]:
    return link.text, Path(link.get("FileName", "")).name.casefold()


def _this_file(
    files: set[tuple[str | None, str]], uuid: str | None, name: str
) -> tuple[str | None, str] | None:
    """Return which of a data set's files this is: by its UUID, since it may have been renamed.

    Some writers give no UUID, or the same one to every file, and then its name decides.
    """
    fitting = [file for file in files if file[0] == uuid] or list(files)
    if len(fitting) > 1:
        fitting = [file for file in fitting if file[1] == name.casefold()]
    return fitting[0] if len(fitting) == 1 else None


def _unlinked(element: Element, this_file: tuple[str | None, str] | None) -> bool:
    """Remove an element's link to this file, and return whether it then names no file."""
    link = element.find("{*}UUID")
    if link is not None and _file_of(link) == this_file:
        element.remove(link)
        return True
    return link is None
