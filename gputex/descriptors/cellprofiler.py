"""The measurements of CellProfiler's MeasureTexture module."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from gputex.backends import Counting
from gputex.backends.block import Block
from gputex.backends.cells import Offsets, pair_up
from gputex.backends.families import Request, directions
from gputex.backends.sums import dot, row_totals
from gputex.backends.tile_stats import per_tile
from gputex.core.arrays import Array, join, namespace
from gputex.descriptors import formulas
from gputex.descriptors.cooccurrence import haralick_of
from gputex.descriptors.feature import Feature
from gputex.descriptors.steps import or_nan
from gputex.patterns.rules import Bins
from gputex.patterns.spec import flag, number, option, several, whole

_DIRECTIONS: dict[int, Offsets] = {
    2: ((0, 1), (1, 1), (1, 0), (1, -1)),
    3: (
        *((1, 0, 0), (1, 1, 0), (0, 1, 0), (1, -1, 0), (0, 0, 1), (1, 0, 1), (0, 1, 1)),
        *((1, 1, 1), (1, -1, 1), (1, 0, -1), (0, 1, -1), (1, 1, -1), (1, -1, -1)),
    ),
}
"""In CellProfiler's order, for images and for volumes."""
_OUR_NAMES = {
    "AngularSecondMoment": "asm",
    "Contrast": "contrast",
    "Correlation": "correlation",
    "Variance": "variance",
    "InverseDifferenceMoment": "idm",
    "SumAverage": "sum_average",
    "SumVariance": "sum_variance",
    "SumEntropy": "sum_entropy",
    "Entropy": "entropy",
    "DifferenceVariance": "difference_variance",  # only holds the place: theirs is another number
    "DifferenceEntropy": "difference_entropy",
    "InfoMeas1": "information_correlation_1",
    "InfoMeas2": "information_correlation_2",
}
_DIFFERENCE_VARIANCE = list(_OUR_NAMES).index("DifferenceVariance")


class CellProfiler(Feature, name="cellprofiler"):
    """The values of CellProfiler's MeasureTexture.

    52 columns for each scale: 13 Haralick features in 4 directions, named as in
    ``Contrast_3_00_256`` by their scale, direction and levels. The directions 00 to 03 are the
    ``(dy, dx)`` (0, 1), (1, 1), (1, 0) and (1, −1). A volume has CellProfiler's 13 directions.

    As in CellProfiler, pixels are first rounded to 8 bits: integers over their type's whole range,
    and floats from 0 to 1. So a dim 16-bit image keeps few levels. ``DifferenceVariance`` is the
    variance of the differences' probabilities, and not Haralick's. If a direction has no pair, all
    the columns of its scale are NaN, where CellProfiler writes 0.

    Parameters
    ----------
    scales : sequence of int
        The distances between the pixels of a pair, as in ``scales=3+5+10``.
    levels : int
        The number of grey levels, from 2 to 256.
    high : float, optional
        The value of full intensity, in place of the type's. It is CellProfiler's "Maximum
        intensity", which CellProfiler may also take from a file: 4095 for some 12-bit cameras.
        Greater values are clipped. Floats beyond 1 are refused without it.
    zeros : bool
        Count the pixels at level 0, as CellProfiler does in a whole image. By default they are
        left out, as it does in objects.
    ndim : {2, 3}
        The axes of a tile. It becomes 3 by itself wherever volumes are measured.

    References
    ----------
    .. [1] The module MeasureTexture of CellProfiler 4, and its port in cp_measure 0.5.

    Examples
    --------
    >>> stripes = np.tile(np.uint16([257, 2570]), (8, 4))
    >>> gputex.feature_names("cellprofiler")[1], gputex.features(stripes, "cellprofiler")[1].item()
    ('cellprofiler_Contrast_3_00_256', 81.0)
    """

    dimensions: ClassVar[tuple[int, ...]] = (2, 3)

    scales: Sequence[int] = option(several(whole(1, 10**6)), default=(3,))
    levels: int = option(whole(2, 256), default=256)
    high: float | None = option(number("above 0", lambda value: value > 0), default=None)
    zeros: bool = option(flag, default=False)
    ndim: int = option(whole(2, 3), default=2)

    def in_volumes(self) -> Feature:
        return replace(self, ndim=3)

    @property
    def columns(self) -> list[str]:
        return [
            f"{name}_{scale}_{direction:02}_{self.levels}"
            for scale in self.scales
            for direction in range(len(_DIRECTIONS[self.ndim]))
            for name in _OUR_NAMES
        ]

    def check(self, dtype: np.dtype) -> None:
        if self.high is None and dtype.kind in "iu" and dtype.itemsize == 8:
            raise ValueError(
                f"{self} scales integers by their type's range, which is no use for {dtype}; "
                f"convert them to uint8 or uint16, or give the full intensity as {self}:high=255."
            )

    def compute(self, counting: Counting, block: Block, border: str) -> Array:
        if block.pixels.ndim - 1 != self.ndim:
            raise ValueError(f"{self} is for volumes, and these are images; leave its ndim out.")
        levels = self._levels_of(block)
        return join([self._at_scale(counting, levels, scale) for scale in self.scales])

    def _levels_of(self, block: Block) -> Block:
        """Return the grey levels as uint8, with 0 wherever a pixel does not count."""
        self.check(block.pixels.dtype)
        xp, pixels, counted = namespace(block.pixels), block.pixels, block.mask
        if pixels.dtype.kind == "f":
            counted = pixels == pixels if counted is None else counted & (pixels == pixels)
            pixels = xp.where(counted, pixels, pixels.dtype.type(0))
        if pixels.dtype != np.uint8 or self.high is not None:
            pixels = xp.rint(self._intensities(pixels).clip(0, 1) * 255).astype(np.uint8)
        if self.levels != 256:
            pixels = (pixels / 255 * (self.levels - 1)).astype(np.uint8)
        if counted is not None:
            pixels = pixels * counted
        return Block(pixels, counted if self.zeros else pixels > 0)

    def _intensities(self, pixels: Array) -> Array:
        """Return the pixels with 1 for full intensity, in the precision that CellProfiler has."""
        if self.high is not None:
            with np.errstate(over="ignore"):
                return pixels.astype(np.float32) / np.float32(self.high)
        if pixels.dtype.kind in "iu":
            limits = np.iinfo(pixels.dtype)
            above = pixels.astype(np.int64) - limits.min if limits.min else pixels
            return above.astype(np.float32) / np.float32(limits.max - limits.min)
        if pixels.dtype.kind == "b":
            return pixels.astype(np.float32)
        if (most := float(abs(pixels).max())) > 1:
            raise ValueError(
                f"{self} takes floats from 0 to 1, as CellProfiler does, and these reach "
                f"{most:.6g} or more; give the full intensity of all your images, as in "
                f"{self}:high=VALUE."
            )
        return pixels

    def _at_scale(self, counting: Counting, levels: Block, scale: int) -> Array:
        offsets = tuple(tuple(scale * k for k in step) for step in _DIRECTIONS[self.ndim])
        bins, xp = Bins(self.levels, 0, 0, self.levels), counting.xp
        if self.ndim == 2:
            values = haralick_of(counting, levels, bins, offsets, tuple(_OUR_NAMES.values()))
        else:
            values = _haralick_of_volumes(counting, levels, bins, scale)
        values[..., _DIFFERENCE_VARIANCE] = _difference_variances(counting, levels, bins, offsets)
        values = values.reshape(levels.count, -1)
        return xp.where(xp.isnan(values).any(1, keepdims=True), np.nan, values)

    @property
    def cost(self) -> float:
        return 1 + self.length / 8

    @property
    def kernels(self) -> int:
        return 40

    @property
    def scratch(self) -> int:
        return 3 * self.length + self.levels

    def working_bytes(self, ndim: int) -> int:
        return 20


def _haralick_of_volumes(counting: Counting, levels: Block, bins: Bins, scale: int) -> Array:
    """Return ``(volumes, directions, features)``, with the directions in CellProfiler's order."""
    steps = formulas.steps(tuple(_OUR_NAMES.values()), True)
    request = Request("pairs", distances=(scale,), sums=frozenset(steps.sums))
    values = steps.features(counting.family_sums(levels, bins, (request,))["pairs"])
    return values[:, counting.xp.asarray(list(map(directions(3).index, _DIRECTIONS[3])))]


def _difference_variances(counting: Counting, levels: Block, bins: Bins, offsets: Offsets) -> Array:
    """Return ``(tiles, offsets)``: the variance among the probabilities of the pairs' differences.

    There is a probability for each difference from 0 to the tile's highest level.
    """
    xp, lengths = counting.xp, per_tile("max", levels.pixels).astype(float) + 1
    out = xp.full((levels.count, len(offsets)), np.nan)
    for k, offset in enumerate(offsets):
        first, second = pair_up(levels.pixels, offset)
        if not first.size:
            continue
        both = None if levels.mask is None else xp.logical_and(*pair_up(levels.mask, offset))
        gaps = Block(xp.maximum(first, second) - xp.minimum(first, second), both)
        gaps = gaps.changed(lambda array: array.reshape(levels.count, -1, array.shape[-1]))
        counts = counting.histogram(gaps, bins).astype(float)
        squares = dot(counts, counts) / or_nan(row_totals(counts)) ** 2
        out[:, k] = abs(squares - 1 / lengths) / lengths
    return out
