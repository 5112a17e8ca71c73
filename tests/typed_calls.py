"""The types that users' checkers see. mypy reads this file, and nothing runs it.

mypy reports an ``ignore`` that is not needed, so each one marks a call that must be refused.
"""

from typing import Any, assert_type

import dask.array as da
import numpy as np
import xarray as xr
from numpy.typing import NDArray
from PIL import Image

import gputex

Floats = NDArray[np.float64]


class Tensor:
    """What PyTorch's is known by."""

    is_cuda: bool


def on_the_host(tiles: NDArray[np.uint8], picture: Image.Image, untyped: np.ndarray) -> None:
    assert_type(gputex.features(tiles), Floats)
    assert_type(gputex.features(untyped, "oltp", mask=tiles), Floats)
    assert_type(gputex.features(tiles=[picture], features=[gputex.OLTP()]), Floats)
    assert_type(gputex.encode([[1, 2], [3, 4]], "gray"), NDArray[np.unsignedinteger[Any]])
    assert_type(gputex.histogram(picture, "lbp"), NDArray[np.int64])
    assert_type(gputex.cooccurrence(tiles, "ulbp"), NDArray[np.int64])
    assert_type(gputex.haralick(tiles, "ulbp", full=True), Floats)
    assert_type(gputex.feature_map(image=tiles, window=7), Floats)
    assert_type(gputex.filtered(tiles, "log:sigma=1"), Floats)
    assert_type(gputex.g_statistic(tiles, tiles), Floats)
    ids, values = gputex.region_features(tiles, untyped)
    assert_type(ids, NDArray[np.integer[Any]])
    assert_type(values, Floats)


def in_kind(raster: xr.DataArray, lazy: da.Array, tensor: Tensor) -> None:
    assert_type(gputex.features(raster, channel_axis="band"), xr.DataArray)
    assert_type(gputex.feature_map(raster, step=2), xr.DataArray)
    assert_type(gputex.region_features(raster, raster).values, xr.DataArray)
    assert_type(gputex.histogram(lazy, "lbp"), da.Array)
    assert_type(gputex.feature_map(lazy), da.Array)
    assert_type(gputex.region_features(lazy, lazy).values, Floats)
    assert_type(gputex.encode(tensor, "lbp"), Tensor)
    assert_type(gputex.region_features(tensor, tensor).ids, Tensor)


def refused(tiles: NDArray[np.uint8]) -> None:
    gputex.features(tiles, window=7)  # type: ignore[call-overload]
    gputex.feature_map(tiles, window="7")  # type: ignore[call-overload]
    gputex.histogram(tiles)  # type: ignore[call-overload]
    gputex.region_features(tiles)  # type: ignore[call-overload]
