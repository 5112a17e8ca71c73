"""Undecimated wavelets, with PyWavelets's coefficients."""

import re
from dataclasses import replace
from functools import lru_cache
from itertools import combinations_with_replacement, product
from typing import ClassVar, Self

from gputex.core.arrays import Array
from gputex.filters.base import Filter
from gputex.filters.field import Field, Passes, Separable, Taps, margin_of
from gputex.filters.lengths import Spacing
from gputex.filters.rotations import rotations
from gputex.patterns.spec import flag, option, whole


def _wavelet_name(text: str) -> str:
    import pywt

    if text not in pywt.wavelist(kind="discrete"):
        raise ValueError("a discrete wavelet of PyWavelets, such as haar, db3, sym4 or coif1")
    return text


def _band(text: str) -> str:
    if not re.fullmatch("[LH]+", text.upper()):
        raise ValueError("L or H for each axis, as in LH")
    return text.upper()


class Wavelet(Filter):
    """One band of the undecimated wavelet transform.

    Away from the borders it is PyWavelets's ``swtn``, whose ``a`` is L and whose ``d`` is H.

    Parameters
    ----------
    name : str
        A discrete wavelet of PyWavelets, such as ``haar``, ``db3`` or ``coif1``.
    band : str, optional
        L for low-pass or H for high-pass along each of x, y and z, as in ``LH``. By default every
        band gives a response.
    level : int
        From 1 to 8. Each level filters the all-L band of the one before, with taps twice as far
        apart.
    invariant : bool
        Take the mean over the kernel's right-angle rotations.
    """

    kind: ClassVar[str] = "wavelet"
    example: ClassVar[str] = "wavelet:name=coif1"
    needs: ClassVar[tuple[str, ...]] = ("name",)

    name: str = option(_wavelet_name, default=None)
    band: str = option(_band, default="")
    level: int = option(whole(1, 8), default=1)
    invariant: bool = option(flag, default=False)

    def expanded(self, ndim: int) -> list[Self]:
        if not self.band:
            choices = combinations_with_replacement("LH", ndim)
            every = choices if self.invariant else product("LH", repeat=ndim)
            return [replace(self, band="".join(letters)) for letters in every]
        if len(self.band) != ndim:
            raise ValueError(
                f"wavelet: a band in {ndim}-D has {ndim} letters, as in {'LLH'[-ndim:]}; "
                f"not {self.band}."
            )
        return [self]

    @property
    def _separable(self) -> Separable:
        return tuple(_passes(self.name, letter, self.level) for letter in reversed(self.band))

    def margins(self, ndim: int, spacing: Spacing) -> tuple[int, ...]:
        return tuple(map(margin_of, self._separable))

    def apply(self, field: Field) -> Array:
        if not self.invariant:
            return field.convolved(self._separable)
        turned = rotations(self._separable)
        # Each different rotation occurs equally often.
        responses = map(field.convolved, turned)
        total = next(responses)
        for response in responses:
            total += response
        total /= len(turned)
        return total

    def precision(self, ndim: int, spacing: Spacing) -> float:
        gain = 2 ** (ndim * (self.level - 1) / 2)  # of the levels before the last
        return super().precision(ndim, spacing) * gain

    def cost(self, ndim: int) -> float:
        return 3 * self.level * (len(rotations(self._separable)) if self.invariant else 1)


@lru_cache(maxsize=256)
def _passes(name: str, letter: str, level: int) -> Passes:
    import pywt

    wavelet = pywt.Wavelet(name)
    kernels = [wavelet.dec_lo] * (level - 1) + [wavelet.dec_lo if letter == "L" else wavelet.dec_hi]
    return tuple(_spread(taps, 2**k) for k, taps in enumerate(kernels))


def _spread(taps: list[float], step: int) -> Taps:
    """Return the taps so far apart, with zeros after each, and one more if the length is even."""
    spread = [0.0] * (len(taps) * step // 2 * 2 + 1)
    spread[: len(taps) * step : step] = taps
    return tuple(spread)
