"""Seeded changes to grey tiles, for training and for tests of robustness.

Each function takes ``(..., H, W)`` and treats every tile apart. The work is done on the host, so
one seed gives the same samples for a NumPy and a CuPy array; the result goes back to the input's
device. ``seed`` is a number, or a ``numpy.random.Generator`` for fresh draws at each call.
"""

import math
from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from scipy import ndimage, special

from gputex.core.arrays import Array, to_host
from gputex.core.pixels import check_type, may_end_in_channels
from gputex.texture.tensors import as_array, like

__all__ = ["add_noise", "equalize", "resize", "rotate", "rotated_side", "scale_gray"]

Seed: TypeAlias = int | np.random.Generator
P = ParamSpec("P")


def _on_host(
    function: Callable[Concatenate[np.ndarray, P], np.ndarray],
) -> Callable[Concatenate[Array, P], Array]:
    """Check the tiles, run the function on the host, and return to the tiles' device."""

    @wraps(function)
    def wrapper(tiles: Array, /, *args: P.args, **kwargs: P.kwargs) -> Array:
        host = to_host(as_array(tiles))
        check_type(host)
        if host.ndim < 2 or 0 in host.shape[-2:]:
            raise ValueError(f"tiles must have the shape (..., H, W), not {host.shape}.")
        if may_end_in_channels(host.shape):
            raise ValueError(
                f"the last axis of an array of shape {host.shape} may be colour; convert it to "
                "grey, or move its channels to the front to change each apart."
            )
        if np.ma.is_masked(tiles):
            raise ValueError("a mask would be lost; pass tiles.astype(float).filled(numpy.nan).")
        return like(function(host, *args, **kwargs), tiles)

    return wrapper


def rotated_side(side: int) -> int:
    """The largest square that `rotate` can cut from a tile at every angle.

    Parameters
    ----------
    side : int
        The side of the tile.

    Returns
    -------
    int

    Examples
    --------
    >>> gputex.augment.rotated_side(92)
    64
    """
    size = int((side - 1) / math.sqrt(2)) + 1
    return size if (size - 1) * math.sqrt(2) <= side - 1 - (side - size) % 2 else size - 1


@_on_host
def rotate(
    tiles: np.ndarray, angle: ArrayLike | None = None, *, size: int | None = None, seed: Seed = 0
) -> np.ndarray:
    """Turn tiles anticlockwise and cut out the middle.

    Every pixel is interpolated bilinearly from real pixels, so no corner is padded, and quarter
    turns are exact.

    Parameters
    ----------
    tiles : array_like, shape (..., H, W)
        Grey tiles, on the host or a GPU.
    angle : float or array_like, optional
        Degrees: one for all tiles or one for each. By default each gets a random one.
    size : int, optional
        The side to cut out; by default the largest that fits at every angle.
    seed : int or numpy.random.Generator
        A number repeats its draws, and a generator gives fresh ones.

    Returns
    -------
    array, shape (..., size, size)
        Of the same type.

    Examples
    --------
    >>> gputex.augment.rotate([[1, 2], [3, 4]], 90, size=2).tolist()
    [[2, 4], [1, 3]]
    """
    if angle is None:
        angle = np.random.default_rng(seed).uniform(0, 360, tiles.shape[:-2])
    angles = _per_tile(angle, tiles, "angle")
    if not np.isfinite(angles).all():
        raise ValueError("angle must be a finite number of degrees.")
    size = rotated_side(min(tiles.shape[-2:])) if size is None else size
    half = (size - 1) / 2
    centre = (np.array(tiles.shape[-2:]) - size) // 2 + half  # keeps 0° on the pixel grid
    cos, sin = special.cosdg(angles), special.sindg(angles)
    if size < 1 or (half * (abs(cos) + abs(sin)) > centre.min()).any():
        raise ValueError(
            f"size {size} does not fit in a rotated tile of {tiles.shape[-2:]}; "
            f"1 to {rotated_side(min(tiles.shape[-2:]))} fit at every angle."
        )
    turned = np.empty((*tiles.shape[:-2], size, size), tiles.dtype)
    for at in np.ndindex(angles.shape):
        matrix = np.array([[cos[at], sin[at]], [-sin[at], cos[at]]])
        values = ndimage.affine_transform(
            tiles[at].astype(float),
            matrix,
            centre - matrix @ (half, half),
            (size, size),
            order=1 if angles[at] % 90 else 0,  # a NaN spreads even at a weight of 0
            mode="nearest",
        )
        turned[at] = nearest_of_type(values, tiles.dtype)
    return turned


@_on_host
def equalize(tiles: np.ndarray, strength: float = 1.0) -> np.ndarray:
    """Equalise each tile's histogram, leaving out NaN pixels.

    uint8 pixels spread over 0..255, and others over the tile's own minimum to maximum.

    Parameters
    ----------
    tiles : array_like, shape (..., H, W)
        Grey tiles, on the host or a GPU.
    strength : float
        Below 1, each pixel moves only this share of the way.

    Returns
    -------
    array, shape (..., H, W)
        Of the same type.

    Examples
    --------
    >>> gputex.augment.equalize(np.uint8([[1, 2], [3, 4]])).tolist()
    [[0, 85], [170, 255]]
    """
    if not 0 <= strength <= 1:
        raise ValueError(f"strength must be from 0 to 1, not {strength}.")
    result = tiles.copy()
    for at in np.ndindex(tiles.shape[:-2]):
        tile = tiles[at]
        if is_byte := tile.dtype == np.uint8:  # counting is several times as fast as sorting
            counts = np.bincount(tile.ravel())
            levels = np.flatnonzero(counts)
            counts = counts[levels]
        else:
            finite = np.isfinite(tile)
            levels, places, counts = np.unique(
                tile[finite], return_inverse=True, return_counts=True
            )
        if len(levels) < 2:
            continue
        old = levels.astype(float)
        low, high = (0, 255) if is_byte else (old[0], old[-1])
        below = counts.cumsum() - counts[0]
        new = low + (high - low) * below / below[-1]
        table = nearest_of_type((1 - strength) * old + strength * new, tiles.dtype)
        if is_byte:
            result[at] = table[np.searchsorted(levels, np.arange(levels[-1] + 1))].take(tile)
        else:
            result[at][finite] = table[places]
    return result


@_on_host
def add_noise(tiles: np.ndarray, snr: ArrayLike, *, seed: Seed = 0) -> np.ndarray:
    """Add zero-mean Gaussian noise. Integers are rounded and clipped.

    Parameters
    ----------
    tiles : array_like, shape (..., H, W)
        Grey tiles, on the host or a GPU.
    snr : float or array_like
        A tile's variance over the noise's, not decibels: one for all tiles or one for each.
    seed : int or numpy.random.Generator
        A number repeats its draws, and a generator gives fresh ones.

    Returns
    -------
    array, shape (..., H, W)
        Of the same type.

    Examples
    --------
    >>> gputex.augment.add_noise(np.eye(8), snr=15).shape
    (8, 8)
    """
    ratios = _per_tile(snr, tiles, "snr")
    if not (ratios > 0).all():
        raise ValueError("snr must be above 0: it is a ratio of variances, not decibels.")
    rng = np.random.default_rng(seed)
    result = np.empty(tiles.shape, tiles.dtype)
    for at in np.ndindex(ratios.shape):
        tile = tiles[at]
        pixels = tile[np.isfinite(tile)] if tile.dtype.kind == "f" else tile
        variance = pixels.var(dtype=float) if pixels.size else 0
        noisy = rng.standard_normal(tile.shape)
        noisy *= math.sqrt(variance / ratios[at])
        noisy += tile
        result[at] = nearest_of_type(noisy, tiles.dtype)
    return result


@_on_host
def scale_gray(tiles: np.ndarray, factor: ArrayLike) -> np.ndarray:
    """Multiply pixels by a factor. Nothing wraps round or is clipped.

    Parameters
    ----------
    tiles : array_like, shape (..., H, W)
        Grey tiles, on the host or a GPU.
    factor : float or array_like
        One for all tiles or one for each.

    Returns
    -------
    array of float64, shape (..., H, W)

    Examples
    --------
    >>> gputex.augment.scale_gray(np.uint8([[100, 200]]), 2).tolist()
    [[200.0, 400.0]]
    """
    factors = _per_tile(factor, tiles, "factor")
    if not (np.isfinite(factors) & (factors > 0)).all():
        raise ValueError("factor must be a finite number above 0.")
    return tiles.astype(float) * factors[..., None, None]


@_on_host
def resize(tiles: np.ndarray, size: int | tuple[int, int]) -> np.ndarray:
    """Resize by Pillow's bicubic filter, which smooths when it shrinks.

    Parameters
    ----------
    tiles : array_like, shape (..., H, W)
        Grey tiles, on the host or a GPU.
    size : int or (int, int)
        A side, or the height and width.

    Returns
    -------
    array, shape (..., height, width)
        Of the same type.

    Examples
    --------
    >>> gputex.augment.resize(np.eye(8), (4, 6)).shape
    (4, 6)
    """
    height, width = np.broadcast_to(size, 2).tolist()
    if not all(isinstance(side, int) and side > 0 for side in (height, width)):
        raise ValueError(f"size must be whole numbers of pixels above 0, not {size}.")

    def bicubic(tile: np.ndarray) -> np.ndarray:
        return np.asarray(Image.fromarray(tile).resize((width, height), Image.Resampling.BICUBIC))

    result = np.empty((*tiles.shape[:-2], height, width), tiles.dtype)
    for at in np.ndindex(tiles.shape[:-2]):
        if tiles.dtype == np.uint8:
            result[at] = bicubic(tiles[at])
            continue
        # Pillow's widest type is float32, so spend its digits on the tile's own range.
        tile = tiles[at].astype(float)
        finite = tile[np.isfinite(tile)]
        low, span = (finite.min(), np.ptp(finite) or 1) if finite.size else (0, 1)
        unit = bicubic(((tile - low) / span).astype(np.float32))
        result[at] = nearest_of_type(low + span * unit.astype(float), tiles.dtype)
    return result


def _per_tile(values: ArrayLike, tiles: np.ndarray, name: str) -> np.ndarray:
    numbers = to_host(as_array(values)).astype(float)
    try:
        return np.broadcast_to(numbers, tiles.shape[:-2])
    except ValueError:
        raise ValueError(
            f"{name} must be one number or one for each tile, of shape {tiles.shape[:-2]}, "
            f"not {numbers.shape}."
        ) from None


def nearest_of_type(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest values that the type holds. Overwrites ``values``."""
    if dtype.kind == "b":
        return values >= 0.5
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        np.rint(values, out=values).clip(limits.min, limits.max, out=values)
    return values.astype(dtype)
