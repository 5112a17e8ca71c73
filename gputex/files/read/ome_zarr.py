"""OME-Zarr images, and bare Zarr arrays, read a chunk at a time."""

import math
from functools import partial
from typing import Any

import numpy as np

from gputex.files.read import arrays
from gputex.files.read.errors import UnusableError
from gputex.files.read.formats import zarr_attributes
from gputex.files.read.image import Image
from gputex.files.read.page import Page
from gputex.files.read.reading import Reading

_MICROMETRES = {"nanometer": 1e-3, "micrometer": 1, "millimeter": 1e3, "centimeter": 1e4}
_MOST_SLABS = 16  # one for each channel and band of a page
_PLAIN_NAMES = ({"r", "g", "b"}, {"red", "green", "blue"}, set[str]())


def ome_zarr(folder: str, reading: Reading) -> Image:
    try:
        import zarr
    except ImportError:
        raise UnusableError(
            'is a Zarr image, which needs the extra zarr: in a clone, pip install ".[zarr]".'
        ) from None

    about, root = zarr_attributes(folder), zarr.open(folder, mode="r")
    pyramid = about.get("multiscales", [{}])[0]
    levels: list[Any] = [root[each["path"]] for each in pyramid["datasets"]] if pyramid else [root]
    shape = levels[0].shape
    if levels[0].dtype.kind not in "buif" or len(shape) < 2:
        raise UnusableError(f"holds a {levels[0].dtype} array of shape {shape}, which is no image.")
    declared = [
        each if isinstance(each, dict) else {"name": each} for each in pyramid.get("axes", ())
    ]
    axes = (
        arrays.given_axes(shape, reading) or "".join(each["name"][0] for each in declared).upper()
    )
    if not axes:  # the first versions had five axes, always in this order
        axes = "TCZYX"[-len(shape) :] if pyramid else arrays.guess_axes(shape)
    names = [each.get("label") or "" for each in about.get("omero", {}).get("channels", ())]
    if reading.volume and (depth := max(axes.find("Z"), axes.find("P"))) >= 0:
        levels = [_InSlabs(level, depth) for level in levels]
    sizes = _voxel_size(pyramid, declared, axes)
    makers = [partial(_page, level, axes, names if all(names) else []) for level in levels]
    pages = {axis: n for axis, n in arrays.page_axes(axes, shape).items() if n > 1}
    return Image(
        math.prod(pages.values()),
        makers[0],
        pages,
        makers[1:],
        pixel_size=(sizes["Y"], sizes["X"]) if {"Y", "X"} <= sizes.keys() else None,
        slice_step=sizes.get("Z"),
        convention="ome-zarr" if pyramid else "",
        uniform=True,
    )


def _page(array: Any, axes: str, names: list[str], index: int) -> Page:
    sizes, chunk = (dict(zip(axes, each, strict=True)) for each in (array.shape, array.chunks))
    position, count = arrays.page_position(axes, array.shape, index), sizes.get("C", 1)
    inner = [axis for axis in axes if axis in "YXC"]

    def fetch(channels: slice, rows: slice, columns: slice) -> np.ndarray:
        window = {"C": channels, "Y": rows, "X": columns}
        found = array[tuple(window.get(axis, at) for axis, at in zip(axes, position, strict=True))]
        return np.atleast_3d(found.transpose([inner.index(a) for a in "YXC" if a in inner]))

    is_planar = chunk.get("C", 1) == 1
    groups = [slice(k, k + 1) for k in range(count)] if is_planar else [slice(None)]
    page = Page((sizes["Y"], sizes["X"]), [partial(fetch, g) for g in groups], array.dtype, count)
    page.block = min(chunk["Y"], sizes["Y"]), min(chunk["X"], sizes["X"])
    page.copies = 1 + math.prod(n for axis, n in chunk.items() if axis not in "YXC")
    page.channel_names = names if len(names) == count else []
    is_colour = count == 3 and array.dtype == np.uint8 and {*map(str.lower, names)} in _PLAIN_NAMES
    page.kind = "grey" if count == 1 else "rgb" if is_colour else "bands"
    # Writers add axes of length 1, which say nothing.
    real = "".join(axis if sizes[axis] > 1 else "P" for axis in axes)
    return arrays.set_place(page, real, position)


class _InSlabs:
    """An array whose slices are read in order, with each chunk decoded once and not for each."""

    def __init__(self, array: Any, axis: int) -> None:
        self.shape, self.chunks, self.dtype = array.shape, array.chunks, array.dtype
        self._array, self._axis = array, axis
        self._start, self._slabs = 0, dict[str, np.ndarray]()

    def __getitem__(self, index: tuple[Any, ...]) -> np.ndarray:
        before, (z, *after) = index[: self._axis], index[self._axis :]
        start = z - z % self.chunks[self._axis]
        if start != self._start or len(self._slabs) > _MOST_SLABS:
            self._start, self._slabs = start, {}
        wanted = (*before, slice(start, start + self.chunks[self._axis]), *after)
        if (key := repr(wanted)) not in self._slabs:
            self._slabs[key] = self._array[wanted]
        return self._slabs[key].take(z - start, sum(isinstance(each, slice) for each in before))


def _voxel_size(
    pyramid: dict[str, Any], declared: list[dict[str, Any]], axes: str
) -> dict[str, float]:
    """Return the voxel size in micrometres, along each axis that has a size."""
    if not declared:
        return {}
    size = np.array([_MICROMETRES.get(each.get("unit", ""), np.nan) for each in declared])
    for holder in (pyramid, pyramid["datasets"][0]):
        for step in holder.get("coordinateTransformations", ()):
            size = size * step.get("scale", 1)
    return {axis: side for axis, side in zip(axes, size.tolist(), strict=True) if side > 0}
