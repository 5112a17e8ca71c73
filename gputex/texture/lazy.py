"""Lets the array functions take Dask arrays, and return them."""

import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from gputex.texture.labelled import channel_number, unlabelled
from gputex.texture.stack import ChannelAxis, arrange, check_alpha, check_ndim
from gputex.texture.tensors import has_masked_chunks, is_lazy

Function = TypeVar("Function", bound=Callable[..., Any])


def over_chunks(function: Function) -> Function:
    """Make a function of ``(tiles, ..., mask=, channel_axis=)`` run on chunks of whole tiles."""

    @functools.wraps(function)
    def wrapper(tiles: Any, *args: Any, **options: Any) -> Any:
        if not is_lazy(tiles):
            return function(tiles, *args, **options)
        ndim = check_ndim(options.get("ndim", 2))
        tiles, mask = with_channels(
            tiles, options.pop("mask", None), options.pop("channel_axis", None), ndim
        )
        front = tiles.ndim - ndim - 1
        tiles = tiles.rechunk(dict.fromkeys(range(front, tiles.ndim), -1))
        options = {"threads": 1, **options, "channel_axis": -1}  # Dask supplies the threads
        # An empty stack checks the arguments and gives the result's type, whatever NaN turn up.
        may_have_gaps = mask is not None or tiles.dtype.kind == "f" or has_masked_chunks(tiles)
        gaps = True if may_have_gaps else None
        model = function(
            np.empty((0, *tiles.shape[front:]), tiles.dtype), *args, mask=gaps, **options
        )

        def compute(chunk: Any, chunk_mask: Any) -> Any:
            chunk_mask = None if chunk_mask is None else chunk_mask[..., 0]
            return function(chunk, *args, mask=chunk_mask, **options).astype(
                model.dtype, copy=False
            )

        return tiles.map_blocks(
            compute,
            None if mask is None else mask.rechunk((*tiles.chunks[:-1], 1)),
            drop_axis=range(front, tiles.ndim),
            new_axis=range(front, front + model.ndim - 1),
            chunks=(*tiles.chunks[:front], *model.shape[1:]),
            meta=np.empty((0,) * (front + model.ndim - 1), model.dtype),
        )

    return cast(Function, wrapper)


def with_channels(
    tiles: Any, mask: Any, channel_axis: ChannelAxis, ndim: int = 2
) -> tuple[Any, Any]:
    """Dask tiles and their mask, each as ``(..., H, W, channels)``."""
    da = sys.modules["dask.array"]
    channel_axis = channel_number(tiles, channel_axis)
    if mask is not None:
        mask = da.asanyarray(unlabelled(mask))
        mask = da.ma.filled(mask, 0) if has_masked_chunks(mask) else mask
    arranged, mask, is_colour = arrange(tiles, mask, channel_axis, ndim)
    check_alpha(tiles, channel_axis, may_read=False)
    tiles = arranged if is_colour else arranged[..., None]
    if mask is not None:
        mask = da.broadcast_to(mask, tiles.shape[:-1])[..., None]
    return tiles, mask
