"""Arrays as users have them: their types, their colours, and their tiles."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from gputex.core.arrays import Array, namespace, on_gpu
from gputex.core.slices import chunks

_LUMA = (19595, 38470, 7471)  # ITU-R 601, in 65536ths
_LUMA_FRACTIONS = np.array(_LUMA, np.float32) / 65536


class Pixels(NamedTuple):
    """Values of any shape, and which of them count."""

    values: np.ndarray
    valid: np.ndarray | None = None
    """False where there is no data; None if there is data everywhere."""
    outline: np.ndarray | None = None
    """What was valid before `keeping` dropped some values; None if it has not been called."""

    @classmethod
    def joined(cls, parts: Sequence["Pixels"]) -> "Pixels":
        """Return stacks of one size, one after another. All or none must have an outline."""
        values, valid, outline = np.concatenate([part.values for part in parts]), None, None
        if any(part.valid is not None for part in parts):
            valid = np.concatenate([part.mask() for part in parts])
        if parts[0].outline is not None:
            outline = np.concatenate([cast(np.ndarray, part.outline) for part in parts])
        return cls(values, valid, outline)

    def mask(self) -> np.ndarray:
        """Return where the values are valid, as an array even if all are."""
        return np.ones(self.values.shape, bool) if self.valid is None else self.valid

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> "Pixels":
        """Return the pixels with the same change to the values and their masks."""
        values, valid, outline = self
        return Pixels(
            change(values),
            None if valid is None else change(valid),
            None if outline is None else change(outline),
        )

    def at(self, index: Any) -> "Pixels":
        """Return a part of the pixels."""
        return self.changed(itemgetter(index))

    def within(self, mask: np.ndarray | None) -> "Pixels":
        """Return the pixels with no data outside a mask."""
        if mask is None:
            return self
        valid = mask if self.valid is None else mask & self.valid
        return Pixels(self.values, valid, None if self.outline is None else mask & self.outline)

    def without_nan(self) -> "Pixels":
        """Return the pixels with NaN marked as no data."""
        if self.values.dtype.kind == "f" and (missing := np.isnan(self.values)).any():
            return self.within(~missing)
        return self

    def keeping(self, ends: tuple[float, float] | None) -> "Pixels":
        """Return the pixels with no data outside a closed range. NaN is not in their outline."""
        if ends is None:
            return self
        outline = self.values == self.values
        if self.valid is not None:
            outline &= self.valid
        with np.errstate(over="ignore"):
            valid = outline & (self.values >= ends[0]) & (self.values <= ends[1])
        return Pixels(self.values, valid, outline)

    def filled(self) -> np.ndarray:
        """The values as float64, with NaN where there is no data."""
        values = self.values.astype(float)
        return values if self.valid is None else np.where(self.valid, values, np.nan)

    def counted(self) -> np.ndarray:
        """The finite values that are data, in a line."""
        values = self.values.reshape(-1) if self.valid is None else self.values[self.valid]
        return values[np.isfinite(values)] if values.dtype.kind == "f" else values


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


def is_8_bit(dtype: np.dtype) -> bool:
    """Whether pixels of this type have a range that goes without saying."""
    return dtype.kind in "biu" and dtype.itemsize == 1


@cache
def pixel_type(dtype: np.dtype) -> str:
    """The type as users think of it: ``uint8``, ``int16`` or ``float``."""
    if dtype.kind == "f":
        return "float"
    return f"{'int' if dtype.kind == 'i' else 'uint'}{8 * dtype.itemsize}"


def may_end_in_channels(shape: tuple[int, ...]) -> bool:
    """Whether an array could as well be ``(H, W, channels)`` as a stack of narrow tiles."""
    if len(shape) < 3 or shape[-3] <= 1:
        return False
    return (shape[-1] in (3, 4) and shape[-2] > 4) or 0 < 4 * shape[-1] <= min(shape[-3:-1])


def channels_last(pixels: Array, channel_axis: int) -> Array:
    """A view with the channels on the last axis."""
    if (
        pixels.ndim < 3
        or not -pixels.ndim <= channel_axis < pixels.ndim
        or not pixels.shape[channel_axis]
    ):
        raise ValueError(
            f"channel_axis={channel_axis} does not suit an array of shape {pixels.shape}; "
            "leave it out for grey images."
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
    for where in chunks(out.shape, 2**24 if on_gpu(pixels) else 2**15):
        _mix(pixels[where], out[where])
    return out


def _mix(colour: Array, out: Array) -> None:
    """Fill ``out`` with the grey values of ``colour``, whose channels are on its last axis."""
    is_packed_rgb = colour.dtype == np.uint8 and colour.shape[-1] == 3 and colour.strides[-2] == 3
    if is_packed_rgb and not on_gpu(colour):
        # No product or sum needs more than the 24 bits of a float32, so this is exact.
        grey = colour.astype(np.float32).reshape(-1, 3) @ _LUMA_FRACTIONS
        grey += 0.5
        out[...] = grey.reshape(out.shape)
        return
    is_float = out.dtype.kind == "f"
    small = out.dtype.kind in "bu" and out.dtype.itemsize <= 2
    wide = np.float64 if is_float else np.uint32 if small else np.int64
    red, green, blue = (colour[..., k].astype(wide) for k in range(3))
    if is_float:  # written as a change of green, so that grey stays exactly as it is
        with np.errstate(invalid="ignore"):  # infinite colours have no grey, and become NaN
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
