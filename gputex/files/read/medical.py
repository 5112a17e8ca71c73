"""NIfTI, NRRD and MetaImage files."""

import gzip
import math
import re
import shutil
import struct
from collections.abc import Callable
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import numpy as np

from gputex.files.read import arrays, formats
from gputex.files.read.errors import UnusableError
from gputex.files.read.grid import Grid
from gputex.files.read.image import Image
from gputex.files.read.itk import Scan
from gputex.files.read.page import Page, once, windows_of
from gputex.files.read.reading import Reading
from gputex.files.read.tiff_metadata import MICROMETRES

_NIFTI_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4"}
_NIFTI_TYPES |= {1024: "i8", 1280: "u8", 128: "u1", 2304: "u1"}
_NIFTI_COLOURS = (128, 2304)
_NIFTI_HEADER = 348


def nrrd(file: BinaryIO, reading: Reading) -> Image:
    scan, header = Scan(file.name, "Nrrd"), formats.text_header(file)
    unit = re.search(r'^(?:space )?units:.*"(.+?)"', header, re.MULTILINE)
    millimetres = MICROMETRES.get(unit[1] if unit else "mm", 1e3) / 1e3
    has_size = re.search(r"^(space directions|spacings):", header, re.MULTILINE)
    return whole_scan(scan, scan.grid(millimetres) if has_size else None, reading)


def metaimage(file: BinaryIO, reading: Reading) -> Image:
    scan, header = Scan(file.name, "Meta"), formats.text_header(file)
    grid = scan.grid() if re.search(r"^\s*Element(Spacing|Size)\b", header, re.MULTILINE) else None
    is_packed = re.search(r"^\s*CompressedData\s*=\s*[Tt1]", header, re.MULTILINE)
    if is_packed or len(scan.shape) < 3 or reading.axes:
        return whole_scan(scan, grid, reading)

    def read_slice(index: int) -> np.ndarray:
        return scan.voxels(tuple(map(int, np.unravel_index(index, scan.shape[:-2]))))

    return in_slices(whole_scan(scan, grid, reading), read_slice)


def nifti(file: BinaryIO, reading: Reading) -> Image:
    """The voxels are read here. SimpleITK turns NaN, and what a short file lacks, into 0."""
    scan, is_packed = Scan(file.name, "Nifti"), file.read(2) == b"\x1f\x8b"
    file.seek(0)
    stream: Any = gzip.GzipFile(fileobj=file) if is_packed else file
    header, opened = stream.read(_NIFTI_HEADER), ExitStack()
    order = "<" if header[:4] == _NIFTI_HEADER.to_bytes(4, "little") else ">"
    code, *spacing, start, slope, intercept = struct.unpack_from(f"{order}h8x3f16x3f", header, 70)
    stored, count = np.dtype(order + _NIFTI_TYPES[code]), math.prod(scan.shape) * scan.channels

    @once
    def unpacked() -> BinaryIO:
        """On the disk, so that memory holds only the part that is measured."""
        data = file
        if is_packed:
            stream.seek(0)
            data = opened.enter_context(TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, data, 1 << 20)
            data.flush()
        arrays.check_length(data, int(start) + count * stored.itemsize)
        return data

    def voxels() -> np.ndarray:
        flat = arrays.mapped(unpacked(), int(start), stored, (count,))
        if code in _NIFTI_COLOURS or scan.channels == 1:
            return flat.reshape(_full_shape(scan))
        return np.moveaxis(flat.reshape(-1, *scan.shape), 0, -1)

    has_size = all(0 < abs(side) < math.inf for side in spacing[: len(scan.shape)])
    image = _image(scan, voxels, stored, scan.grid() if has_size else None, reading)
    image.close_more = opened.close
    is_set = math.isfinite(slope + intercept) and slope != 0 and code not in _NIFTI_COLOURS
    return _rescaled(image, stored, slope, intercept) if is_set else image


def whole_scan(scan: Scan, grid: Grid | None, reading: Reading) -> Image:
    """The image of a file that is decoded at once."""

    def voxels() -> np.ndarray:
        if (count := math.prod(scan.shape) * scan.channels) > 4 * reading.max_pixels:
            raise UnusableError(
                f"needs {count:,} voxels decoded at once; save it as NIfTI, or raise `max_pixels=`."
            )
        return scan.voxels()

    image = _image(scan, once(voxels), scan.dtype, grid, reading)
    image.held_bytes = math.prod(scan.shape) * scan.channels * scan.dtype.itemsize
    return image


def in_slices(image: Image, read_slice: Callable[[int], np.ndarray]) -> Image:
    """Return an image whose pages are each decoded on their own."""
    make = image.make

    def make_alone(index: int) -> Page:
        page = make(index)
        page.planes = [windows_of(lambda: read_slice(index))]
        return page

    image.make, image.held_bytes = make_alone, 0
    return image


def with_grid(image: Image, grid: Grid | None) -> Image:
    """The image as a medical one, which lies there."""
    image.convention, image.grid = "medical", grid
    if grid:
        depth, height, width = (1e3 * grid.spacing).tolist()
        image.pixel_size, image.slice_step = (height, width), depth
    return image


def _image(
    scan: Scan,
    voxels: Callable[[], np.ndarray],
    dtype: np.dtype,
    grid: Grid | None,
    reading: Reading,
) -> Image:
    shape = _full_shape(scan)
    if not 2 <= len(scan.shape) <= 4:
        raise UnusableError(f"has {len(scan.shape)} axes; scans have two, three or four.")
    axes = "TZYX"[-len(scan.shape) :] + ("C" if scan.channels > 1 else "")
    if len(scan.shape) == 3 and scan.shape[0] == 1:  # one slice has no depth to number
        axes = axes.replace("Z", "P")
    given = arrays.given_axes(shape, reading) or axes
    image = arrays.array_image(voxels, shape, dtype, given)
    # 3D Slicer keeps segments that overlap in layers, which are no colours.
    make, is_colour = image.make, dtype == np.uint8 and not scan.tag("Segment0_Layer")

    def make_measured(index: int) -> Page:
        page = make(index)
        page.kind = "bands" if page.kind == "rgb" and not is_colour else page.kind
        return page

    image.make = make_measured
    in_space = slice(max(0, len(scan.shape) - 3), len(scan.shape))
    return with_grid(image, grid if given[in_space] == axes[in_space] else None)


def _full_shape(scan: Scan) -> tuple[int, ...]:
    return (*scan.shape, scan.channels) if scan.channels > 1 else scan.shape


def _rescaled(image: Image, stored: np.dtype, slope: float, intercept: float) -> Image:
    if (slope, intercept) == (1, 0):
        return image
    make, dtype = image.make, np.result_type(stored, np.float32)

    def make_rescaled(index: int) -> Page:
        page = make(index)
        [fetch], page.stored_type = page.planes, dtype
        page.planes = [lambda *at: (fetch(*at).astype(float) * slope + intercept).astype(dtype)]
        return page

    image.make = make_rescaled
    return image
