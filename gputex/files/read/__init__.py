"""Reading image files, whole or in pieces, at full depth: one ``Image`` type for all formats.

Finding
    A file's content decides its format, so the extension may be wrong or missing; only TGA, NIfTI
    and Analyze need theirs. Hidden files and folders (``._*`` and ``__MACOSX`` too) are passed
    over. Links are followed, except to a folder that is read anyway or that holds the input.
Values
    8, 12, 16 or 32 bits, signed or float, are the stored values, whatever an ImageJ or OME display
    table says. 1, 2 or 4 bits, or a PNM maximum that divides 255, are stretched to 0..255. RGB,
    palette and CMYK turn grey by ITU-R 601 at full depth, with no colour profile or gamma.
    White-is-zero is inverted. EXIF and TIFF orientation are applied; in a PNG, that of ``eXIf``.
    GDAL's scale and offset, and ImageJ's straight-line calibration, are applied. No-data values and
    labels are the stored values.
Pixel sizes
    They come from the metadata of OME, NGFF, ImageJ, LSM and slide scanners. A plain TIFF
    resolution counts only below 20 µm, since larger ones are a printer's or a screen's.
Axes
    A bare array, in ``.npy`` or a plain TIFF, is (H, W), (pages, H, W), or colour if its last axis
    is at most 4. In a 4-D ``.npy``, the shorter of axes 1 and 3 is channels. The pages of a plain
    grey stack are its channels only if the axes are given as ``CYX``. Asking for the band that is
    tagged as alpha makes it data, and ``all`` includes it in a TIFF.
Scans
    A DICOM series is named by its folder or, if that is the one given or holds several, by its
    first file. Slices, frames and the tiles of a Siemens mosaic go by position. Where positions
    repeat, each visit is a time, in the order of the dimension index, temporal position,
    acquisition, echo, b-value, image type, gradient, trigger time and instance. A file of several
    frames is an image of its own, unless it is part of a concatenation.
DICOM values
    Each frame takes its real-world value mapping (the first, if there are several units), or else
    its modality table, or else its rescale or dose scaling. Only MONOCHROME1 that has none of them
    is inverted. Padding, and values that the real-world mapping leaves out, have no data.
Positions
    NIfTI lies where its sform says, or else its qform. With neither, as in Analyze without SPM's
    ``.mat``, NRRD without directions and MetaImage without an offset or matrix, there is no
    position. Labels that NIfTI's scaling has moved by up to half a step are made whole again.
Damage
    Truncation is found in every format. Altered bytes are sure to be found only where there is a
    checksum, as in PNG, ``.nii.gz`` and deflated TIFF. A baseline JPEG that has lost pixels in its
    middle is usually found out. Other changes are read as pixels.
Memory
    An 8-bit colour PNG or JPEG takes about 5 bytes a pixel. Progressive JPEG, WebP, 16-bit colour
    and masks take several times that. Compressed NIfTI, NRRD and MetaImage are unpacked to a
    temporary file. Deflated DICOM, a header's list of data files, and NRRD in text or with bytes to
    skip are decoded whole.
Unsupported
    TIFF volume tiles, YCbCr TIFFs that are not JPEG-compressed, 12-bit JPEG, animated 16-bit PNG,
    CIELAB, colour filter arrays, MD Gel, overlapping tiles, ImageJ's other calibrations, NGFF
    transforms besides scale and translation, images that claim over 1,000,000 pictures, DICOM video
    and tiled slides, CIFTI, NRRD in hexadecimal and MetaImage in text are reported as such.
"""

import os
import stat
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from typing import BinaryIO

import numpy as np

from gputex.files.paths import PathLike, printable
from gputex.files.read import formats
from gputex.files.read.errors import ImageError, UnusableError, errors_of
from gputex.files.read.image import Image
from gputex.files.read.page import ALL, MAX_PIXELS, Channel, Page, Pixels
from gputex.files.read.reading import AS_DECLARED, Reading

__all__ = ["ALL", "AS_DECLARED", "MAX_PIXELS", "Channel", "Image", "ImageError", "Page", "Pixels"]
__all__ += ["Reading", "open_image", "read_image"]

_BUFFER_BYTES = 1 << 14


def open_image(path: PathLike, reading: Reading = AS_DECLARED, series: Sequence[str] = ()) -> Image:
    """Open a file, whatever its extension says.

    Nothing is decoded until a page is read, and then only what the format needs for the window
    asked for. Every fault raises ``ImageError``. If the file is a slice of a DICOM series,
    ``series`` lists the files of all its slices.
    """
    name = printable(os.fspath(path))
    path = formats.header_of(os.fspath(path)) or os.fspath(path)
    with errors_of(name):
        file = _open(path)
        try:
            if series:
                image = import_module(f"{__name__}.dicom").series(series, reading)
            elif file:
                image = _adapter(formats.identify(file, path))(file, reading)
            else:
                image = import_module(f"{__name__}.ome_zarr").ome_zarr(path, reading)
            if not image.count:
                raise UnusableError("has no pixels.")
            if os.access(cover := formats.cover_of(path), os.F_OK):
                image.cover = open_image(cover)
            image.file, image.path, image.reading = file, name, reading
            return image
        except BaseException:
            if file:
                file.close()
            raise


def read_image(
    path: PathLike, channel: Channel = None, reading: Reading = AS_DECLARED
) -> np.ndarray:
    """The grey values, (H, W), or one channel of a file that holds one picture."""
    with open_image(path, reading) as image:
        return image.only_page().read(channel).values


def _open(path: str) -> BinaryIO | None:
    """Return the open file, or None for a Zarr image, which is a folder."""
    try:
        mode = os.stat(path).st_mode  # noqa: PTH116
    except OSError as error:
        if not os.path.islink(path):  # noqa: PTH114
            raise
        target = printable(os.readlink(path))  # noqa: PTH115
        raise UnusableError(
            f"is a link to {target}, which cannot be reached ({error.strerror})."
        ) from None
    if stat.S_ISDIR(mode):
        os.scandir(path).close()  # raises the reason, if it cannot be listed
        if formats.is_zarr_image(path):
            return None
    if not stat.S_ISREG(mode):  # opening a pipe would wait for ever
        raise UnusableError("is not a regular file.")
    return open(path, "rb", _BUFFER_BYTES)  # noqa: PTH123


@cache
def _adapter(kind: str) -> Callable[[BinaryIO, Reading], Image]:
    """The function that turns an open file into an image. Its library is loaded only now."""
    return getattr(import_module(f"{__name__}.{formats.FORMATS[kind].module}"), kind)
