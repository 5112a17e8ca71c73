"""The Gabor filter."""

import math
from dataclasses import replace
from functools import lru_cache, partial
from itertools import combinations, product
from typing import Any, ClassVar, Self

import numpy as np

from gputex.core.arrays import Array
from gputex.filters.base import Filter
from gputex.filters.field import Field, gaussian_margin
from gputex.filters.lengths import Length, Spacing, length
from gputex.filters.planar import PlanarKernel, convolved_in_plane
from gputex.patterns.spec import flag, number, option, whole

_OCTAVE = 3 / math.pi * math.sqrt(math.log(2) / 2)
"""σ over the wavelength, for a bandwidth of one octave."""
_GAMMA = number("from 0.1 to 10", lambda gamma: 0.1 <= gamma <= 10)
_ANGLE_DIGITS = 9  # so that an angle and its mirror image are known for a pair


class Gabor(Filter):
    """The modulus of the response to a wave under a Gaussian.

    The kernel is exp(−(u² + γ²v²) / 2σ² + 2πiu / λ), with u = x cos θ + y sin θ and v across it.
    It is cut at four times its longer deviation, and not normalised: scikit-image's is this over
    2πσ²/γ. In a volume, the response is the mean over the three orthogonal planes.

    Parameters
    ----------
    sigma : length, optional
        The Gaussian's deviation along the wave; by default 0.56 wavelengths, which is one octave.
    wavelength : length
        λ, in the same unit.
    gamma : float
        The deviation along the wave over that across it.
    angle : float
        θ in degrees, from the x axis towards the y axis.
    angles : int
        Take so many angles, evenly spread over a half turn from `angle`.
    average : bool
        Give the mean over those angles, or else a response for each.
    """

    kind: ClassVar[str] = "gabor"
    example: ClassVar[str] = "gabor:wavelength=4+8:angles=8"
    needs: ClassVar[tuple[str, ...]] = ("wavelength",)
    working_bytes: ClassVar[int] = 112

    sigma: Length | None = option(length, default=None)
    wavelength: Length = option(length, default=None)
    gamma: float = option(_GAMMA, default=1)
    angle: float = option(number("a number of degrees"), default=0)
    angles: int = option(whole(1, 180), default=1)
    average: bool = option(flag, default=True)

    def expanded(self, ndim: int) -> list[Self]:
        if self._sigma.unit != self.wavelength.unit:
            raise ValueError("gabor: give sigma and wavelength in the same unit.")
        if self.average:
            return [self]
        return [replace(self, angle=each, angles=1, average=True) for each in self._angles]

    @property
    def _sigma(self) -> Length:
        return self.sigma or self.wavelength._replace(value=_OCTAVE * self.wavelength.value)

    @property
    def _angles(self) -> list[float]:
        angles = (self.angle + 180 * k / self.angles for k in range(self.angles))
        return [number()(round(angle % 180, _ANGLE_DIGITS)) for angle in angles]

    def margins(self, ndim: int, spacing: Spacing) -> tuple[int, ...]:
        self.wavelength.steps(ndim, spacing)  # so that a refusal names the length that was given
        sigmas = self._sigma.in_pixels(ndim, spacing)
        return tuple(gaussian_margin(sigma / min(self.gamma, 1)) for sigma in sigmas)

    def widths(self, ndim: int, spacing: Spacing) -> tuple[int, ...]:
        return self.margins(ndim, spacing)  # from -2σ to 2σ, without the faint tails

    def apply(self, field: Field) -> Array:
        steps = self.wavelength.steps(field.ndim, field.spacing)
        margins = self.margins(field.ndim, field.spacing)
        planes = list(combinations(range(field.ndim), 2))
        total: Array = None
        for plane, angle in product(planes, sorted(self._angles, key=_acute)):
            form = self._sigma.value, self.wavelength.value, self.gamma, _acute(angle)
            grid = tuple((margins[axis], steps[axis]) for axis in plane)
            make = partial(_moduli, field, plane, _parts(*form, grid))
            modulus = field.shared("moduli", (plane, form, grid), make)[angle > 90]
            if total is None:
                total = modulus.copy()
            else:
                total += modulus
        if (count := len(planes) * self.angles) > 1:
            total /= count
        return total

    def precision(self, ndim: int, spacing: Spacing) -> float:
        gain = 2 * math.pi * max(self._sigma.in_pixels(ndim, spacing)) ** 2 / self.gamma
        return super().precision(ndim, spacing) * max(gain, 1)

    @property
    def turn(self) -> tuple[Any, ...]:
        return self._sigma, self.wavelength, self.gamma, _acute(self._angles[0])

    def cost(self, ndim: int) -> float:
        return 4 * self.angles * math.comb(ndim, 2)


def _acute(angle: float) -> float:
    """Return whichever of an angle and its mirror image is at most 90°."""
    return round(min(angle, 180 - angle), _ANGLE_DIGITS)


@lru_cache(maxsize=256)
def _parts(
    sigma: float, wavelength: float, gamma: float, angle: float, grid: tuple[tuple[int, float], ...]
) -> list[PlanarKernel]:
    """Return the kernel as parts that are even or odd along y and x.

    They are the real and the imaginary part that are even along x, and then those that are odd.
    ``grid`` has the margin and the step along y and x.
    """
    y, x = np.ix_(*(np.arange(-margin, margin + 1) * step for margin, step in grid))
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    u, v = x * cos + y * sin, y * cos - x * sin
    kernel = np.exp(-(u**2 + (gamma * v) ** 2) / (2 * sigma**2) + 2j * math.pi * u / wavelength)
    even, odd = (kernel + kernel[:, ::-1]) / 2, (kernel - kernel[:, ::-1]) / 2
    return [
        PlanarKernel.of(even.real, is_odd=(False, False)),
        PlanarKernel.of(even.imag, is_odd=(True, False)),
        PlanarKernel.of(odd.real, is_odd=(True, True)),
        PlanarKernel.of(odd.imag, is_odd=(False, True)),
    ]


def _moduli(field: Field, plane: tuple[int, int], parts: list[PlanarKernel]) -> list[Array]:
    """Return the modulus at an angle and at its mirror image, whose odd parts change sign."""
    real, imaginary, odd_real, odd_imaginary = (
        convolved_in_plane(field, plane, part) for part in parts
    )
    return [
        _modulus(real + odd_real, imaginary + odd_imaginary),
        _modulus(real - odd_real, imaginary - odd_imaginary),
    ]


def _modulus(real: Array, imaginary: Array) -> Array:
    """Return ``hypot``, several times sooner, in the memory of its arguments."""
    real *= real
    imaginary *= imaginary
    real += imaginary
    real **= 0.5
    return real
