"""``graycomatrix`` and ``graycoprops``."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from gputex.backends import sums
from gputex.backends.cells import Offsets, layout
from gputex.backends.cpu.matrices import has_few_pairs, scatter_pairs, small_matrices
from gputex.core.arrays import Array, namespace, to_host
from gputex.descriptors import formulas
from gputex.patterns import Gray
from gputex.texture.counts import cooccurrence
from gputex.texture.tensors import as_array, like

SMALL_PIXELS = 2**15
"""An image up to this size is counted in one go, with none of the planning that stacks need."""

_PROPERTIES = {
    "contrast": "contrast",
    "dissimilarity": "dissimilarity",
    "homogeneity": "idm",
    "ASM": "asm",
    "energy": "energy",
    "correlation": "correlation",
    "mean": "joint_average",
    "variance": "variance",
    "std": "variance",
    "entropy": "entropy",
}


def graycomatrix(
    image: Any,
    distances: Sequence[float],
    angles: Sequence[float],
    levels: int | None = None,
    symmetric: bool = False,
    normed: bool = False,
) -> Array:
    """The grey-level co-occurrence matrices of an image.

    Parameters
    ----------
    image : array_like of integers, shape (H, W)
        On the host or a GPU.
    distances : sequence of float
        Between the pixels of a pair.
    angles : sequence of float
        In radians. Positive ones point down the image.
    levels : int, optional
        One more than the greatest value; 256 for 8-bit images. More than 256 run on the CPU.
    symmetric : bool
        Whether each pair counts both ways.
    normed : bool
        Whether to give fractions.

    Returns
    -------
    array, shape (levels, levels, distances, angles)
        uint32 counts, or float64 fractions.

    See Also
    --------
    skimage.feature.graycomatrix : The function that this stands in for.

    Examples
    --------
    >>> graycomatrix(np.array([[0, 0, 1]], np.uint8), [1], [0], levels=2)[:, :, 0, 0]
    array([[1, 1],
           [0, 0]], dtype=uint32)
    """
    pixels = as_array(image)
    levels = _check_levels(pixels, levels)
    try:
        offsets = _offsets(tuple(distances), tuple(angles))
    except (TypeError, OverflowError):
        raise ValueError("distances and angles must each be a list of finite numbers.") from None
    if not 2 <= levels <= 256 or (pixels.size <= SMALL_PIXELS and type(pixels) is np.ndarray):
        counts = _count_directly(to_host(pixels), offsets, levels)
    else:
        pattern = Gray(levels, 0, levels - 1)
        narrow = pixels.astype(np.uint8, copy=False)
        counts = cooccurrence(narrow, pattern, offsets=offsets, symmetric=False).astype(np.uint32)
    if symmetric:
        counts = counts + counts.swapaxes(1, 2)
    if normed:
        counts = counts / namespace(counts).maximum(counts.sum((1, 2), keepdims=True), 1)
    shape = len(distances), len(angles), levels, levels
    return like(counts.reshape(shape).transpose(2, 3, 0, 1), image)


def _check_levels(pixels: Array, levels: int | None) -> int:
    if pixels.ndim != 2 or not pixels.size:
        raise ValueError(f"the image must be 2-D and not empty, but has shape {pixels.shape}.")
    kind, size = pixels.dtype.kind, pixels.itemsize
    if kind not in "bui":
        raise ValueError(f"the image is {pixels.dtype}; convert it to an unsigned integer type.")
    if levels is None and (size > 1 or kind == "b"):
        raise ValueError(f"levels is required for {pixels.dtype} images; give the maximum + 1.")
    levels = 256 if levels is None else int(levels)
    if kind == "i" and pixels.min() < 0:
        raise ValueError("the image has negative values; subtract its minimum.")
    if levels < 256**size and _greatest(pixels) >= levels:
        raise ValueError(f"the image's maximum is {pixels.max()}; levels must be above that.")
    return levels


def _greatest(pixels: Array) -> int:
    if pixels.size <= SMALL_PIXELS and type(pixels) is np.ndarray:
        return pixels.item(pixels.argmax())  # which starts sooner than max
    return int(pixels.max())


@lru_cache(maxsize=256)
def _offsets(distances: tuple[float, ...], angles: tuple[float, ...]) -> Offsets:
    """``(dy, dx)``, rounded half away from zero."""

    def whole(value: float) -> int:
        return int(value + math.copysign(0.5, value))

    if not distances or not angles:
        raise TypeError
    return tuple(
        (whole(math.sin(a) * float(d)), whole(math.cos(a) * float(d)))
        for d in distances
        for a in angles
    )


def _count_directly(pixels: np.ndarray, offsets: Offsets, levels: int) -> np.ndarray:
    """``(offsets, levels, levels)`` uint32, for any number of levels."""
    if levels <= 2**15 and has_few_pairs(pixels.shape, offsets):  # its cells fit in int32
        return small_matrices(pixels, offsets, levels, False, np.uint32)
    counts = np.zeros((1, len(offsets), levels, levels), np.uint32)
    scatter_pairs(counts, pixels[None], None, offsets, both_ways=False)
    return counts[0]


def graycoprops(P: Any, prop: str = "contrast") -> Array:
    """One property of co-occurrence matrices.

    Parameters
    ----------
    P : array_like, shape (levels, levels, distances, angles)
        From `graycomatrix`.
    prop : str
        contrast, dissimilarity, homogeneity, ASM, energy, correlation, mean, variance, std or
        entropy (in nats).

    Returns
    -------
    array of float64, shape (distances, angles)
        An empty matrix gives 0, or a correlation of 1.

    See Also
    --------
    skimage.feature.graycoprops : The function that this stands in for.

    Examples
    --------
    >>> graycoprops(graycomatrix(np.uint8([[0, 3, 0]]), [1], [0]), "contrast")
    array([[9.]])
    """
    matrices = as_array(P)
    if matrices.ndim != 4 or matrices.shape[0] != matrices.shape[1] or not matrices.size:
        raise ValueError(f"P must be (levels, levels, distances, angles), not {matrices.shape}.")
    if prop not in _PROPERTIES:
        raise ValueError(f"{prop} is an invalid property; choose from {', '.join(_PROPERTIES)}.")
    xp, levels = namespace(matrices), len(matrices)
    dtype = matrices.dtype if matrices.dtype.kind in "iu" else np.float64
    counts = xp.ascontiguousarray(matrices.transpose(2, 3, 0, 1), dtype).reshape(-1, levels**2)
    steps = formulas.steps((_PROPERTIES[prop],), False)
    found = sums.of_counts(counts, layout(levels, False), steps.sums)
    (values,) = steps.columns(found)
    values = xp.where(found["pairs"] > 0, values, float(prop == "correlation"))
    if prop == "std":
        values **= 0.5
    elif prop == "entropy":
        values *= math.log(2)
    return like(values.reshape(matrices.shape[2:]), P)
