"""NIfTI-1, NIfTI-2 and Analyze files, whose headers nibabel interprets."""

import gzip
import logging
import math
from contextlib import suppress
from typing import Any, BinaryIO

import nibabel
import numpy as np

from gputex.files.read import formats, medical
from gputex.files.read.errors import UnusableError
from gputex.files.read.grid import Grid
from gputex.files.read.image import Image
from gputex.files.read.reading import Reading

_HEADERS: Any = nibabel.Nifti1Header, nibabel.Nifti2Header, nibabel.Spm2AnalyzeHeader
_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by the code of the unit; all others are taken as millimetres
_TO_PATIENT = np.array([-1, -1, 1])  # NIfTI's x and y run to the right and the front
_CIFTI_INTENTS = range(3000, 3100)
_COLOUR_INTENTS = (2003, 2004)
_SILENT = logging.Logger(__name__, logging.CRITICAL + 1)


def nifti(file: BinaryIO, reading: Reading) -> Image:
    unpack = gzip.open if file.read(2) == b"\x1f\x8b" else None
    file.seek(0)
    header = _header((unpack(file) if unpack else file).read(nibabel.Nifti2Header.sizeof_hdr))
    file.seek(0)
    unit = _MILLIMETRES.get(int(header.get("xyzt_units", 0)) % 8, 1)
    sizes = unit * header["pixdim"][1:4].astype(float)
    header.check_fix(_SILENT)  # among other things, this makes 1 of a size that is not given
    voxels = _voxels(header, file, unpack)
    lengths = [voxels.shape[voxels.axes.index(axis)] for axis in "XYZ" if axis in voxels.axes]
    voxels.sizes = sizes[: len(lengths)].tolist()
    voxels.grid = _grid(header, file.name, lengths, unit, all(voxels.sizes))
    return medical.scan_image(voxels, reading)


def _header(block: bytes) -> Any:
    kind = next((each for each in _HEADERS if each.may_contain_header(block)), None)
    if kind is None:
        raise UnusableError("is truncated, or has no NIfTI or Analyze header.")
    header = kind(block[: kind.sizeof_hdr], check=False)
    if int(header.get("intent_code", 0)) in _CIFTI_INTENTS:
        raise UnusableError("is CIFTI, a table of places in the brain; export a volume of it.")
    return header


def _voxels(header: Any, file: BinaryIO, unpack: Any) -> medical.Voxels:
    lengths, components = _lengths(header)
    stored, start = header.get_data_dtype(), header.get_data_offset()
    if colours := stored.names:
        if components > 1:
            raise UnusableError("has several components of colours; save each on its own.")
        components, stored = len(colours), np.dtype(np.uint8)
    shape, axes = lengths[::-1], medical.default_axes(len(lengths))
    if components > 1:
        shape, axes = (*shape, components), axes + "C"
    if data_files := formats.data_files_of(file.name):
        data = medical.OnDisk(data_files[0], None, start, stored, math.prod(shape))
    else:
        start = max(start, header.sizeof_hdr + 4)  # some writers leave it at 0
        data = medical.OnDisk(file, unpack, start, stored, math.prod(shape))

    def read() -> np.ndarray:
        if colours or components == 1:
            return data.read().reshape(shape)
        return np.moveaxis(data.read().reshape(components, *shape[:-1]), 0, -1)

    voxels = medical.Voxels(read, shape, stored, axes, close=data.close)
    if colours or int(header.get("intent_code", 0)) in _COLOUR_INTENTS:
        voxels.colour = True
    slope, intercept = header.get_slope_inter()
    if slope is not None and not colours:
        voxels.slope, voxels.intercept = slope, intercept or 0
    return voxels


def _lengths(header: Any) -> tuple[tuple[int, ...], int]:
    """Return the lengths along x, y and any of z and time, and the number of components."""
    lengths, components = [*header.get_data_shape()], 1
    while len(lengths) > 3 and lengths[-1] == 1:
        lengths.pop()
    if len(lengths) == 5:
        components = lengths.pop()
        while len(lengths) > 2 and lengths[-1] == 1:
            lengths.pop()
    if min(*lengths, components) < 1:
        raise UnusableError("has no pixels.")
    return tuple(lengths), components


def _grid(header: Any, path: str, lengths: list[int], unit: float, has_sizes: bool) -> Grid | None:
    """Return the grid of the sform, or else of the qform. A file with neither has no position."""

    def grid_of(affine: np.ndarray) -> Grid | None:
        *steps, origin = unit * _TO_PATIENT * affine[:3].T
        return Grid.of(lengths, origin, steps)

    if not isinstance(header, nibabel.Nifti1Header):
        has_place = any(each.endswith(".mat") for each in formats.data_files_of(path))
        return grid_of(nibabel.Spm2AnalyzeImage.from_filename(path).affine) if has_place else None
    has_qform = header["qform_code"] and has_sizes
    if not (header["sform_code"] or has_qform):
        return None
    grid = grid_of(header.get_best_affine())
    if grid and header["sform_code"] and has_qform:
        with suppress(ValueError):  # a qform that is no rotation
            grid = grid._replace(qform=grid_of(header.get_qform()))
    return grid
