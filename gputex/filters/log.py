"""The Laplacian of a Gaussian."""

from functools import lru_cache
from typing import ClassVar

import numpy as np

from gputex.core.arrays import Array
from gputex.filters.base import Filter
from gputex.filters.field import Field, Passes, along, gaussian_margin, grown, relative
from gputex.filters.lengths import Length, Spacing, length
from gputex.patterns.spec import flag, option

_LEAST_SIGMA = 0.8  # in pixels; a narrower sampled kernel is far from summing to 0


class LoG(Filter):
    """The Laplacian of a Gaussian, which finds blobs and edges of about its size.

    It is sampled at the pixels, cut at 4σ, and not multiplied by σ². Derivatives are taken per
    pixel; where voxels are not cubes, per the length of their shortest side. A σ of under 0.8
    pixels along an axis lets part of the brightness through, so resample thick slices first, or
    give `normalize`.

    Parameters
    ----------
    sigma : length
        The Gaussian's standard deviation.
    normalize : bool
        Correct the kernel so that it lets no brightness through, and multiply by σ², so that
        scales compare. That is what pyradiomics's LoG approximates.
    """

    kind: ClassVar[str] = "log"
    example: ClassVar[str] = "log:sigma=1+2+3"
    needs: ClassVar[tuple[str, ...]] = ("sigma",)

    sigma: Length = option(length, default=None)
    normalize: bool = option(flag, default=False)

    def margins(self, ndim: int, spacing: Spacing) -> tuple[int, ...]:
        return tuple(map(gaussian_margin, self.sigma.in_pixels(ndim, spacing)))

    def widths(self, ndim: int, spacing: Spacing) -> tuple[int, ...]:
        return self.margins(ndim, spacing)  # from -2σ to 2σ, without the faint tails

    def apply(self, field: Field) -> Array:
        sigmas = self.sigma.in_pixels(field.ndim, field.spacing)
        source = grown(field.box, self.margins(field.ndim, field.spacing), field.sides)
        inner = relative(field.box, source)
        # Over the axes that are done: the smoothed values, and the sum of their second derivatives.
        smooth, laplacian = field.values[:, *source], None
        for axis, sigma in enumerate(sigmas):
            weight = sigma**2 if self.normalize else (sigma / max(sigmas)) ** 2
            bell, curvature = _kernels(sigma, weight, self.normalize)
            term = along(smooth, axis, curvature, inner[axis])
            if laplacian is not None:
                term += along(laplacian, axis, bell, inner[axis])
            laplacian = term
            if axis < field.ndim - 1:
                smooth = along(smooth, axis, bell, inner[axis])
        return laplacian

    def warning(self, ndim: int, spacing: Spacing) -> str | None:
        narrowest = min(self.sigma.in_pixels(ndim, spacing))
        if self.normalize or narrowest >= _LEAST_SIGMA:
            return None
        unit, finer = ("voxels", "resample with `spacing=`") if spacing else ("pixels", "a wider σ")
        return (
            f"The σ of {self} is only {narrowest:.2g} {unit} along one axis, so its response also "
            f"follows the brightness; give it normalize=true, or {finer}."
        )

    def cost(self, ndim: int) -> float:
        return 3 * (3 * ndim - 2)


@lru_cache(maxsize=256)
def _kernels(sigma: float, weight: float, is_corrected: bool) -> tuple[Passes, Passes]:
    """Return a Gaussian that sums to 1, and its second derivative times the weight."""
    margin = gaussian_margin(sigma)
    squares = np.square(np.arange(-margin, margin + 1) / sigma)
    bell = np.exp(-np.minimum(squares / 2, 300))  # so that the narrowest keeps some curvature
    bell /= bell.sum()
    curvature = (squares - 1) / sigma**2 * bell
    if is_corrected:  # to give 0 for a constant, and 2 for x²
        curvature = (squares - (squares * bell).sum()) * bell
        curvature *= 2 / (curvature * squares * sigma**2).sum()
    curvature *= weight
    return (tuple(bell.tolist()),), (tuple(curvature.tolist()),)
