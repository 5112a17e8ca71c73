"""Arrays with axes of any order: ``.npy`` files, and what other adapters find to be one."""

import math
import os
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from gputex.core.pixels import may_end_in_channels
from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.page import Fetch, Page
from gputex.files.read.reading import Reading


def npy(file: BinaryIO, reading: Reading) -> Image:
    layout = np.lib.format
    version = layout.read_magic(file)
    read = layout.read_array_header_1_0 if version == (1, 0) else layout.read_array_header_2_0
    shape, fortran, dtype = read(file)
    start = file.tell()
    if dtype.hasobject:
        raise UnusableError(
            "is a pickle, which could run code and is never loaded. If it is Cellpose's _seg.npy, "
            "export the mask with cellpose --save_png, or with File > Save masks as PNG."
        )
    if dtype.kind not in "buif" or len(shape) < 2:
        raise UnusableError(
            f"holds a {dtype} array of shape {shape}; images are real arrays of shape (H, W) or "
            "(pages, H, W), with or without an axis of channels."
        )
    check_length(file, start + math.prod(shape) * dtype.itemsize)
    axes = given_axes(shape, reading) or guess_axes(shape)

    def array() -> np.ndarray:
        if fortran:
            return mapped(file, start, dtype, shape[::-1]).T
        return mapped(file, start, dtype, shape)

    image = array_image(array, shape, dtype, axes)
    make, is_in_order = image.make, not fortran and axes.lstrip("TZP") in ("YX", "YXC")

    def make_in_rows(index: int) -> Page:
        page = make(index)
        page.block, stored = (1, page.stored_shape[1]), (*page.stored_shape, page.samples)
        if is_in_order:
            offset = start + index * math.prod(stored) * dtype.itemsize
            page.planes = [stored_rows(file, offset, dtype, stored)]
        return page

    image.make = make_in_rows
    return image


def given_axes(shape: tuple[int, ...], reading: Reading) -> str | None:
    """The axes that the user named, if there are as many as this array has."""
    return reading.axes if reading.axes and len(reading.axes) == len(shape) else None


def guess_axes(shape: tuple[int, ...]) -> str:
    """The axes of an array that nothing describes. A shape that leaves a doubt is refused."""
    if len(shape) == 2:
        return "YX"
    if len(shape) == 4:
        return "PYXC" if shape[3] <= max(4, shape[1]) else "PCYX"
    if len(shape) == 3 and shape[2] <= 4:
        return "YXC"
    if len(shape) > 3 or may_end_in_channels(shape):
        raise ambiguous(shape)
    return "PYX"


def ambiguous(shape: tuple[int, ...]) -> UnusableError:
    """The refusal of an array whose axes must be named."""
    front = "T" * (len(shape) - 3)
    fix = f"`axes='{front}YXC'` if the last is channels, or else `axes='{front}PYX'`"
    if len(shape) > 4:
        fix = "`axes='TZCYX'`, or whatever their order is"
    sides = "×".join(map(str, shape))
    return UnusableError(f"is an array of {sides}, and does not say what its axes are; pass {fix}.")


def page_axes(axes: str, shape: tuple[int, ...]) -> dict[str, int]:
    """The lengths of the axes that pages run along. Those that are not T or Z count as one, P."""
    found: dict[str, int] = {}
    for axis, length in zip(axes, shape, strict=True):
        if axis not in "CSYX":
            axis = axis if axis in "TZ" else "P"
            found[axis] = found.get(axis, 1) * length
    return found


def page_position(axes: str, shape: tuple[int, ...], index: int) -> list[Any]:
    """Where a page lies in the array: a number for each axis of pages, and a slice for the rest."""
    position: list[Any] = [slice(None)] * len(axes)
    for k in reversed(range(len(axes))):
        if axes[k] not in "CSYX":
            index, position[k] = divmod(index, shape[k])
    return position


def set_place(page: Page, axes: str, position: list[Any]) -> Page:
    """Give a page its depth and time, where it has them."""
    page.z, page.t = (position[axes.index(axis)] if axis in axes else None for axis in "ZT")
    return page


def array_image(
    array: Callable[[], np.ndarray], shape: tuple[int, ...], dtype: np.dtype, axes: str
) -> Image:
    """The image in an array that is got when it is needed. Three or four channels are colour."""
    sizes, pages = dict(zip(axes, shape, strict=True)), page_axes(axes, shape)
    inner = [axis for axis in axes if axis in "YXC"]
    order = [inner.index(axis) for axis in "YXC" if axis in inner]

    def make(index: int) -> Page:
        position, channels = page_position(axes, shape, index), sizes.get("C", 1)

        def fetch(rows: slice, columns: slice) -> np.ndarray:
            return np.atleast_3d(array()[tuple(position)].transpose(order))[rows, columns]

        page = Page((sizes["Y"], sizes["X"]), [fetch], dtype, channels)
        if channels != 1:
            page.kind = "rgb" if channels in (3, 4) else "bands"
        return set_place(page, axes, position)

    return Image(math.prod(pages.values()), make, pages, uniform=True)


def stored_rows(file: BinaryIO, start: int, dtype: np.dtype, shape: tuple[int, int, int]) -> Fetch:
    """Fetch windows of an (H, W, samples) array that lies in a file from byte ``start``."""
    _, width, samples = shape
    pixel_bytes = samples * dtype.itemsize

    def fetch(rows: slice, columns: slice) -> np.ndarray:
        out = np.empty((rows.stop - rows.start, columns.stop - columns.start, samples), dtype)
        runs = [out] if out.shape[1] == width else out  # whole rows follow each other in the file
        for row, run in enumerate(runs, rows.start):
            file.seek(start + (row * width + columns.start) * pixel_bytes)
            if file.readinto(run) != run.nbytes:  # type: ignore[attr-defined]
                raise ValueError("the file ends too soon")
        return out

    return fetch


def mapped(file: BinaryIO, start: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
    """A map that callers drop at once, since every page touched stays in memory while it lives."""
    return np.asarray(np.memmap(file, dtype, "r", start, shape))


def file_size(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def check_length(file: BinaryIO, needed: int) -> None:
    if file_size(file) < needed:
        raise UnusableError(f"is truncated: it has {file_size(file):,} of {needed:,} bytes.")
