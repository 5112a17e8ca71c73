"""``local_binary_pattern``."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from gputex.backends import Counting
from gputex.backends.block import Block
from gputex.core.arrays import Array, namespace
from gputex.patterns import rules
from gputex.patterns.circle import UNIT, Taps, sample, taps
from gputex.texture.stack import Stack
from gputex.texture.tensors import as_array, like

_METHODS = {"default": 32, "ror": 32, "uniform": 250, "nri_uniform": 250, "var": 250}
"""The most points that each takes."""


def local_binary_pattern(image: Any, P: int, R: float, method: str = "default") -> Array:
    """The local binary pattern of each pixel, with zeros outside the image.

    A sample that equals the centre always sets its bit here; in scikit-image, rounding decides.

    Parameters
    ----------
    image : array_like, shape (H, W)
        On the host or a GPU.
    P : int
        The number of points on the circle: at most 32 for ``"default"`` and ``"ror"``, and else
        250. More than 32 run on the CPU.
    R : float
        Its radius.
    method : {"default", "ror", "uniform", "nri_uniform", "var"}
        How the points become a code.

    Returns
    -------
    array of float64, shape (H, W)

    See Also
    --------
    skimage.feature.local_binary_pattern : The function that this stands in for.

    Examples
    --------
    >>> local_binary_pattern(np.ones((3, 3), np.uint8), 8, 1, "uniform")
    array([[3., 5., 3.],
           [5., 8., 5.],
           [3., 5., 3.]])
    """
    pixels, method = as_array(image), method.lower()
    if pixels.ndim != 2 or not pixels.size:
        raise ValueError(f"the image must be 2-D and not empty, but has shape {pixels.shape}.")
    if method not in _METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(_METHODS)}.")
    if not (1 <= P <= _METHODS[method] and 0 <= R <= 1000):
        raise ValueError(f"{method} takes P from 1 to {_METHODS[method]}, and R from 0 to 1000.")
    xp, rule = namespace(pixels), _rule(int(P), float(R), method)
    missing = xp.isnan(pixels) if pixels.dtype.kind == "f" and method != "var" else None
    if missing is not None:  # in scikit-image, no comparison with NaN sets a bit
        pixels = xp.where(missing, -np.inf, pixels)
    padded = xp.zeros(tuple(n + 2 * rule.reach for n in pixels.shape), pixels.dtype)
    padded[rule.reach : rule.reach + pixels.shape[0], rule.reach : rule.reach + pixels.shape[1]] = (
        pixels
    )
    stack = Stack(padded)

    def compute(counting: Counting, block: Block) -> Array:
        out = counting.xp.empty(block.shape(rule.reach))
        if method == "var":
            pieces = counting.over_pieces(
                block,
                rule.reach,
                lambda p: _variance(block[p.around(rule.reach)].pixels, rule.taps),
            )
            for piece, values in pieces:
                out[piece] = values
            return out
        codes = counting.labels(block, rule, rule.label_type(masked=False))
        out[...] = _least_turn(codes, int(P)) if method == "ror" else codes
        return out

    job = partial(stack.apply, function=compute, shape=pixels.shape, dtype=np.float64)
    codes = stack.run(job, "auto" if P <= 32 else "cpu", cost=P)
    return like(codes if missing is None else xp.where(missing, 0, codes), image)


@lru_cache(maxsize=64)
def _rule(points: int, radius: float, method: str) -> rules.Circle:
    ring = taps(points, radius)
    if method in ("default", "ror"):
        return rules.Circle(2**points, ring.reach, ring, "bits")
    if method != "nri_uniform":
        return rules.Circle(points + 2, ring.reach, ring, "ones")
    # By the number of ones, and then by how far back the arc starts.
    ones, start = np.divmod(np.arange(points**2 + 2), points)
    table = np.maximum(0, 1 + (ones - 1) * points + -start % points)
    table[-2:] = points * (points - 1) + 1, points * (points - 1) + 2
    return rules.Circle(
        int(table[-1]) + 1, ring.reach, ring, "arc", table.astype(np.min_scalar_type(table[-1]))
    )


def _least_turn(codes: Array, points: int) -> Array:
    least = codes
    for _ in range(points - 1):
        codes = (codes >> 1) | (codes & 1) * 2 ** (points - 1)
        least = namespace(codes).minimum(least, codes)
    return least


def _variance(pixels: Array, ring: Taps) -> Array:
    """The variance of each circle's samples; NaN where it is 0."""
    pixels, r = pixels.astype(np.float64), ring.reach
    _, height, width = pixels.shape

    def at(dy: int, dx: int) -> Array:
        return pixels[:, r + dy : height - r + dy, r + dx : width - r + dx]

    xp = namespace(pixels)
    # An origin on the circle keeps a flat one at exactly 0.
    first = at(*ring.offsets[0, 0].tolist())
    total, squares = xp.zeros((2, *first.shape))
    for offsets, weights in zip(ring.offsets.tolist(), ring.weights, strict=True):
        values = sample([at(*offset) for offset in offsets], weights, first)
        total += values
        squares += values * values
    variance = (squares - total * total / ring.points) / (ring.points * float(UNIT) ** 2)
    return xp.where(variance > 0, variance, np.nan)
