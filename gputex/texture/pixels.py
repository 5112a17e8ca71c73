"""Arrays as users have them: their types, their colours, and their tiles."""

import numpy as np

from gputex.arrays import Array, namespace, on_gpu
from gputex.backends.block import chunks

_LUMA = (19595, 38470, 7471)  # ITU-R 601, in 65536ths


def check_type(pixels: Array) -> None:
    """Refuse pixels that cannot be compared exactly."""
    dtype = pixels.dtype
    if dtype.kind == "c":
        raise ValueError("the pixels are complex; pass abs(array) or array.real.")
    if dtype.kind not in "buif" or dtype.itemsize > 8:
        raise ValueError(f"the pixels are {dtype}; pass an array of bool, integers or floats.")
    is_long = dtype.kind in "iu" and dtype.itemsize == 8 and pixels.size
    if is_long and (int(pixels.min()) < -(2**31) or int(pixels.max()) >= 2**32):
        raise ValueError("the integer pixels need more than 32 bits; convert them to float64.")


def channels_last(pixels: Array, channel_axis: int) -> Array:
    """A view with the channels (grey or RGB, with or without alpha) on the last axis."""
    if pixels.ndim < 3 or not -pixels.ndim <= channel_axis < pixels.ndim:
        raise ValueError(
            f"channel_axis={channel_axis} does not suit an array of shape {pixels.shape}; "
            "leave it out for grey images."
        )
    if not 1 <= (channels := pixels.shape[channel_axis]) <= 4:
        raise ValueError(
            f"axis {channel_axis} has {channels} channels, which is neither grey nor colour; "
            "move it to the front and leave out channel_axis for features of each channel."
        )
    axes = list(range(pixels.ndim))
    axes.append(axes.pop(channel_axis))
    return pixels.transpose(axes)


def to_gray(pixels: Array, channel_axis: int) -> Array:
    """Grey by ITU-R 601, in the pixels' own type and rounded as Pillow does. Alpha is ignored."""
    pixels = channels_last(pixels, channel_axis)
    if pixels.shape[-1] < 3:
        return pixels[..., 0]
    out = namespace(pixels).empty(pixels.shape[:-1], pixels.dtype.newbyteorder("="))
    for where in chunks(out.shape, 2**24 if on_gpu(pixels) else 2**16):
        _mix(pixels[where], out[where])
    return out


def _mix(colour: Array, out: Array) -> None:
    is_float = out.dtype.kind == "f"
    small = out.dtype.kind in "bu" and out.dtype.itemsize <= 2
    wide = np.float64 if is_float else np.uint32 if small else np.int64
    red, green, blue = (colour[..., k].astype(wide) for k in range(3))
    if is_float:  # written as a change of green, so that grey stays exactly as it is
        out[...] = green + ((red - green) * _LUMA[0] + (blue - green) * _LUMA[2]) / 65536
        return
    red *= _LUMA[0]
    red += green * _LUMA[1]
    red += blue * _LUMA[2]
    red += 32768
    red >>= 16
    out[...] = red


def tile_view(image: Array, tile: int, stride: int | None = None) -> Array:
    """The ``(..., rows, columns, tile, tile)`` view of the whole tiles of ``(..., H, W)``."""
    stride = stride or tile
    *front, height, width = image.shape
    *front_strides, down, across = image.strides
    grid = [max(0, (side - tile) // stride + 1) for side in (height, width)]
    return namespace(image).lib.stride_tricks.as_strided(
        image,
        (*front, *grid, tile, tile),
        (*front_strides, down * stride, across * stride, down, across),
    )
