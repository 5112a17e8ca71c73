"""xarray's DataArrays: their no-data values going in, and their coordinates coming out.

xarray is never imported here. A program that passes a DataArray has imported it.
"""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gputex.core.arrays import to_host

_NO_DATA_ATTRIBUTES = ("_FillValue", "missing_value", "fill_value", "nodata")
_KEPT_ATTRIBUTES = ("crs", "grid_mapping", "AREA_OR_POINT")
_OF_THE_OLD_GRID = ("gcps", "rpcs")
_IMAGE_DIMENSIONS = ({"y", "x"}, {"lat", "lon"}, {"latitude", "longitude"})


class RasterWithGaps(np.ma.MaskedArray):
    """A raster whose no-data value is masked. As in a file, grey has data if one colour has."""


class Layout(NamedTuple):
    """What the axes of a function's result are, after those of the stack."""

    before: Mapping[str, Iterable[Any]] = {}
    """The axes that come before the image's, each with its coordinates."""
    grid: slice | None = None
    """Along each axis of the image, the pixels that have a result. None if a tile has one."""
    after: Mapping[str, Iterable[Any]] = {}
    no_data: int | None = None
    """The value that stands for no data in a result of integers."""


def is_labelled(value: object) -> bool:
    """Return whether this is a DataArray."""
    return isinstance(value, getattr(sys.modules.get("xarray"), "DataArray", ()))


def unlabelled(value: Any) -> Any:
    """Return a DataArray's data with its no-data masked, and anything else as it is.

    The data of a chunked one stays lazy.
    """
    if not is_labelled(value):
        return value
    no_data = _no_data_values(value)
    if not no_data:
        return value.data
    if value.chunks is None:
        return _masked(value.data, no_data)
    meta = _masked(np.empty((0,) * value.ndim, value.dtype), no_data)
    return value.data.map_blocks(_masked, no_data, meta=meta)


def _no_data_values(array: Any) -> list[Any]:
    """Return the values that the attributes declare, and rioxarray's if it has been imported."""
    if array.dtype.kind not in "uif":  # a comparison keeps the attributes of what was compared
        return []
    declared = [array.attrs.get(name) for name in _NO_DATA_ATTRIBUTES]
    if hasattr(array, "rio"):
        declared.append(array.rio.nodata)
    values = {float(each) for some in declared if some is not None for each in np.ravel(some)}
    return sorted(value for value in values if not np.isnan(value))


def _masked(data: Any, no_data: list[float]) -> RasterWithGaps:
    pixels = to_host(data)
    hidden = np.zeros(pixels.shape, bool)
    with np.errstate(over="ignore"):
        for value in no_data:
            hidden |= pixels == (
                int(value) if pixels.dtype.kind != "f" and value % 1 == 0 else value
            )
    return RasterWithGaps(pixels, hidden)


def channel_number(image: Any, channel_axis: int | str | None) -> int | None:
    """Return the number of the axis of channels, which for a DataArray may be given by name."""
    if not isinstance(channel_axis, str):
        return channel_axis
    if not is_labelled(image) or channel_axis not in image.dims:
        raise ValueError(
            f"channel_axis={channel_axis!r} names no dimension of a DataArray; give one that does, "
            "or the axis's number."
        )
    return image.dims.index(channel_axis)


def split_dimensions(
    image: Any, channel_axis: int | None, ndim: int
) -> tuple[list[str], list[str]]:
    """Return the dimensions of a DataArray that index its tiles, and those of one tile."""
    dims, bands = list(image.dims), []
    if channel_axis is not None and -len(dims) <= channel_axis < len(dims):
        channels = dims.pop(channel_axis)
        bands = [channels] if image.sizes[channels] > 4 else []  # fewer are colours
    names = [str(name).lower() for name in dims]
    for pair in _IMAGE_DIMENSIONS:
        if pair <= set(names) and len(pair & set(names[-ndim:])) == 1:
            order = ", ".join(repr(name) for name in dims if str(name).lower() in pair)
            raise ValueError(
                f"the image's axes come last, but the dimensions are {image.dims}; pass "
                f"array.transpose(..., {order}), or for colour name the channel_axis."
            )
    return dims[:-ndim] + bands, dims[-ndim:]


def aligned(mask: Any, image: Any, dims: Sequence[str]) -> Any:
    """Return a mask or a label image in the order of these dimensions of the image.

    One that is no DataArray, or whose dimensions have other names, goes by position.
    """
    if not is_labelled(mask) or not set(mask.dims) <= set(dims):
        return unlabelled(mask)
    for name in set(mask.indexes) & set(image.indexes) & set(mask.dims):
        if not _are_alike(mask[name].values, image[name].values):
            raise ValueError(
                f"the image and its mask or regions differ in their coordinate {name!r}; put "
                "them on one grid, or pass the mask's values to pair the pixels by position."
            )
    data = unlabelled(mask)
    order = [mask.dims.index(name) for name in dims if name in mask.dims]
    return data.transpose(order)[tuple(slice(None) if d in mask.dims else None for d in dims)]


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two coordinates are the same, to a hundredth of a pixel."""
    if first.shape != second.shape or first.dtype.kind != "f" or len(first) < 2:
        return np.array_equal(first, second)
    return np.allclose(first, second, rtol=0, atol=abs(np.diff(first)).min() / 100)


def labelled(values: Any, image: Any, front: list[str], tile: list[str], layout: Layout) -> Any:
    """Return a result as a DataArray, with those of the image's coordinates that apply to it."""
    new = {**layout.before, **layout.after}
    dims = [*front, *layout.before, *(tile if layout.grid else ()), *layout.after]
    if len(set(dims)) < len(dims):
        raise ValueError(f"the result would have the dimensions {dims}; rename the image's.")
    grid = layout.grid or slice(None)
    coords = {
        name: _moved(coordinate.isel(dict.fromkeys(tile, grid), missing_dims="ignore"), grid)
        for name, coordinate in image.coords.variables.items()
        if set(coordinate.dims) <= set(dims) - set(new)
    }
    attrs = {name: image.attrs[name] for name in _KEPT_ATTRIBUTES if name in image.attrs}
    if values.dtype.kind == "f":
        attrs["_FillValue"] = np.nan
    elif layout.no_data is not None and layout.no_data <= np.iinfo(values.dtype).max:
        attrs["_FillValue"] = values.dtype.type(layout.no_data)
    coords |= {name: (name, list(labels)) for name, labels in new.items()}
    result = sys.modules["xarray"].DataArray(values, coords, dims, attrs=attrs)
    if "grid_mapping" in image.encoding:
        result.encoding["grid_mapping"] = image.encoding["grid_mapping"]
    return result.rename(None)  # not the name of Dask's task


def _moved(coordinate: Any, grid: slice) -> Any:
    """Return a coordinate whose GDAL transform, if it holds one, is that of a grid of the pixels.

    Each new pixel is centred on the old one that it was computed for.
    """
    start, step = grid.start or 0, grid.step or 1
    if (start, step) == (0, 1):
        return coordinate
    moved = coordinate.copy(deep=False)
    moved.attrs = {k: v for k, v in coordinate.attrs.items() if k not in _OF_THE_OLD_GRID}
    if "GeoTransform" in moved.attrs:
        # A row for x and one for y: the corner, and the steps along a row and down a column.
        transform = np.array(moved.attrs["GeoTransform"].split(), float).reshape(2, 3)
        transform[:, 0] += (start + (1 - step) / 2) * transform[:, 1:].sum(1)
        transform[:, 1:] *= step
        moved.attrs["GeoTransform"] = " ".join(map(repr, transform.ravel().tolist()))
    return moved
