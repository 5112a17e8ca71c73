"""OME-Zarr images, and bare Zarr arrays, read a chunk at a time."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gputex.files.read import arrays, ngff
from gputex.files.read.errors import UnusableError
from gputex.files.read.formats import zarr_attributes
from gputex.files.read.image import SLIDE_EXTRA, Image, check_page_count
from gputex.files.read.page import Page
from gputex.files.read.reading import Reading
from gputex.files.read.units import both

_MOST_SLABS = 16  # one for each channel and band of a page
_MOST_CHANNELS = 2**16 - 1
_MOST_PIXELS = 10**12  # of one page: a hundred times a large slide's


class _Level(NamedTuple):
    array: Any
    factors: dict[str, float]
    """How many pixels of the full resolution one of its own is long, along each axis."""


def ome_zarr(folder: str, reading: Reading) -> Image:
    try:
        import zarr
    except ImportError:
        raise UnusableError(
            'is a Zarr image, which needs the extra zarr: in a clone, pip install ".[zarr]".'
        ) from None

    about, root = zarr_attributes(folder), zarr.open(folder, mode="r")
    pyramid = about.get("multiscales", [{}])[0]
    stored: list[Any] = [root]
    if pyramid:
        stored = [_array(root, each["path"]) for each in pyramid["datasets"]]
    shape = stored[0].shape
    if any(0 in array.chunks for array in stored):
        raise UnusableError("is corrupt: its chunks have no size.")
    if stored[0].dtype.kind not in "buif" or len(shape) < 2:
        raise UnusableError(f"holds a {stored[0].dtype} array of shape {shape}, which is no image.")
    axes = arrays.given_axes(shape, reading) or _axes(about, pyramid, shape)
    pages = {axis: n for axis, n in arrays.page_axes(axes, shape).items() if n != 1}
    _check_size(dict(zip(axes, shape, strict=True)), math.prod(pages.values()))
    if reading.volume and (depth := max(axes.find("Z"), axes.find("P"))) >= 0:
        stored = [_InSlabs(array, depth) for array in stored]

    frames = [
        ngff.rulers(pyramid, level, len(axes)) if pyramid else [ngff.Ruler()] * len(axes)
        for level in range(len(stored))
    ]
    levels = [
        _Level(
            array, dict(zip(axes, map(_factor, shape, array.shape, frames[0], frame), strict=True))
        )
        for array, frame in zip(stored, frames, strict=True)
    ]
    # The pages are the slices of the level that is read, which may be fewer than the first one's.
    chosen = levels[min(reading.level or 0, len(levels) - 1)]
    channels = (about.get("omero") or {}).get("channels") or ()
    names = ["" if each.get("label") is None else str(each["label"]) for each in channels]
    makers = [partial(_page, level, chosen, axes, names) for level in levels]
    frame = dict(zip(axes, frames[0], strict=True))
    return Image(
        math.prod(arrays.page_axes(axes, chosen.array.shape).values()),
        makers[0],
        pages,
        makers[1:],
        pixel_size=both(frame["Y"].micrometres, frame["X"].micrometres),
        slice_step=frame["Z"].micrometres if "Z" in frame else None,
        convention="ome-zarr" if pyramid else "",
        uniform=True,
        frame=frame if pyramid else None,
    )


def is_slide_extra(folder: str) -> bool:
    """Whether a Zarr image is the label or overview of a slide, as bioformats2raw writes them."""
    match zarr_attributes(folder).get("multiscales"):
        case [{"name": str(name)}, *_]:
            return folder[-1].isdigit() and bool(SLIDE_EXTRA.fullmatch(name))
    return False


def _array(root: Any, path: str) -> Any:
    if path not in root:
        raise UnusableError(f"lacks the array {path!r}, which it lists as a level.")
    return root[path]


def _axes(about: dict[str, Any], pyramid: dict[str, Any], shape: tuple[int, ...]) -> str:
    """Return the axes that NGFF, Zarr or xarray declares, or else those that the shape implies."""
    if not pyramid:
        names = about.get("dimension_names") or about.get("_ARRAY_DIMENSIONS") or ()
        axes = ngff.letters([{"name": name} for name in names])
        return axes if {"Y", "X"} <= set(axes) else arrays.guess_axes(shape)
    declared = ngff.declared_axes(pyramid)
    axes = ngff.letters(declared) or "TCZYX"[-len(shape) :]  # as the first versions always had
    known = axes.replace("P", "")
    if len(axes) != len(shape) or not {"Y", "X"} <= set(axes) or len(set(known)) < len(known):
        said = ", ".join(str(each["name"]) for each in declared)
        raise UnusableError(
            f"declares the axes {said}, which are not those of an image of the shape {shape}; name "
            "them with `axes=`."
        )
    return axes


def _check_size(sizes: dict[str, int], pages: int) -> None:
    """Refuse a claim past the limits. Chunks may be left out, so nothing else bounds it."""
    check_page_count(pages)
    if 0 in sizes.values():
        raise UnusableError("has no pixels.")
    for count, limit, what in (
        (sizes.get("C", 1), _MOST_CHANNELS, "channels"),
        (sizes["Y"] * sizes["X"], _MOST_PIXELS, "pixels in a page"),
    ):
        if count > limit:
            raise UnusableError(f"claims {count:,} {what}, past the limit of {limit:,}.")


def _factor(full: int, length: int, first: ngff.Ruler, own: ngff.Ruler) -> float:
    """Return how much a level is shrunk: as it declares, unless its length belies that."""
    declared = round(own.step / first.step, 6) if first.step else 0
    fits = declared >= 1 and abs(full / declared - length) < 1 and length != full
    return declared if fits else full / length


def _page(level: _Level, chosen: _Level, axes: str, names: list[str], index: int) -> Page:
    """Return a level's page at the place of one of the chosen level's pages."""
    array, factors = level
    sizes, chunk = (dict(zip(axes, each, strict=True)) for each in (array.shape, array.chunks))
    position = arrays.page_position(axes, chosen.array.shape, index)
    at_full_size = list(position)
    for k, axis in enumerate(axes):
        if axis not in "YXC":
            place = position[k] * chosen.factors[axis] + 1e-6
            at_full_size[k] = int(place)
            position[k] = min(int(place / factors[axis]), array.shape[k] - 1)
    count, inner = sizes.get("C", 1), [axis for axis in axes if axis in "YXC"]

    def fetch(channels: slice, rows: slice, columns: slice) -> np.ndarray:
        window = {"C": channels, "Y": rows, "X": columns}
        found = array[tuple(window.get(axis, at) for axis, at in zip(axes, position, strict=True))]
        return np.atleast_3d(found.transpose([inner.index(a) for a in "YXC" if a in inner]))

    is_planar = chunk.get("C", 1) == 1
    groups = [slice(k, k + 1) for k in range(count)] if is_planar else [slice(None)]
    page = Page((sizes["Y"], sizes["X"]), [partial(fetch, g) for g in groups], array.dtype, count)
    page.block = min(chunk["Y"], sizes["Y"]), min(chunk["X"], sizes["X"])
    page.copies = 1 + math.prod(n for axis, n in chunk.items() if axis not in "YXC")
    page.scale = factors["Y"], factors["X"]
    page.slices = math.prod(factor for axis, factor in factors.items() if axis not in "YX")
    is_colour = count == 3 and array.dtype == np.uint8 and not any(names)
    page.kind = "grey" if count == 1 else "rgb" if is_colour else "bands"
    page.name_channels(names)
    # Writers add axes of length 1, which say nothing.
    real = "".join(axis if sizes[axis] * factors[axis] > 1 else "P" for axis in axes)
    return arrays.set_place(page, real, at_full_size)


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
