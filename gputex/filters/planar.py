"""Convolution with a large 2-D kernel that is even or odd along each axis.

Such a kernel is a short sum of products of a column and a row. A card takes two passes for each
product. On a CPU those passes are several times slower than the cosine transform, which mirrors
the tiles just as the passes do, and turns the convolution into a product.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from gputex.core.arrays import Array, on_gpu
from gputex.filters.field import Field, along

_NEGLIGIBLE = 1e-13
"""The size of a product that is left out, in a kernel whose greatest value is about 1."""


@dataclass(frozen=True, eq=False)
class PlanarKernel:
    factors: tuple[np.ndarray, np.ndarray]
    """For each axis of the plane, the ``(products, taps)`` along it."""
    is_odd: tuple[bool, bool]

    @classmethod
    def of(cls, kernel: np.ndarray, is_odd: tuple[bool, bool]) -> Self:
        columns, sizes, rows = np.linalg.svd(kernel, full_matrices=False)
        kept = sizes > _NEGLIGIBLE * max(1, sizes[0])
        return cls(((columns * sizes).T[kept], rows[kept]), is_odd)


def convolved_in_plane(field: Field, plane: tuple[int, int], kernel: PlanarKernel) -> Array:
    """Return the response in the field's box, along two axes of its tiles."""
    if not len(kernel.factors[0]):
        return field.xp.zeros(field.values[:, *field.box].shape)
    return (by_passes if on_gpu(field.values) else by_cosines)(field, plane, kernel)


def by_passes(field: Field, plane: tuple[int, int], kernel: PlanarKernel) -> Array:
    values, total = _slab(field, plane), 0
    for factors in zip(*kernel.factors, strict=True):
        product = values
        for axis, taps in zip(plane, factors, strict=True):
            product = along(product, axis, (tuple(taps.tolist()),), field.box[axis])
        product += total
        total = product
    return total


def by_cosines(field: Field, plane: tuple[int, int], kernel: PlanarKernel) -> np.ndarray:
    from scipy import fft

    lengths = tuple(
        _quick_length(field.sides[axis], taps.shape[1] // 2)
        for axis, taps in zip(plane, kernel.factors, strict=True)
    )
    spectra = field.shared("spectra", (plane, lengths), partial(_spectra, field, plane, lengths))
    gains = np.einsum("ki,kj->ij", *map(_gains, kernel.factors, kernel.is_odd, lengths))
    others = [axis + 1 for axis in range(-1, field.ndim) if axis not in plane]
    values = spectra[kernel.is_odd] * np.expand_dims(gains, others)
    for axis, is_odd in zip(plane, kernel.is_odd, strict=True):
        values = (fft.idst if is_odd else fft.idct)(values, axis=axis + 1, overwrite_x=True)
        values = values[(*[slice(None)] * (axis + 1), field.box[axis])]
    return values


def _slab(field: Field, plane: tuple[int, int]) -> Array:
    """Return the planes that cross the field's box."""
    spans = [slice(None) if axis in plane else span for axis, span in enumerate(field.box)]
    return field.values[:, *spans]


def _quick_length(side: int, margin: int) -> int:
    """Return a side if it is quick to transform, or else a quick length that holds a margin too."""
    from scipy.fft import next_fast_len

    return side if next_fast_len(side) == side else next_fast_len(side + margin, real=True)


def _spectra(
    field: Field, plane: tuple[int, int], lengths: tuple[int, ...]
) -> dict[tuple[bool, bool], np.ndarray]:
    """Return the cosine transform of the planes, for kernels that are odd along either axis.

    An odd kernel turns cosines into sines, whose frequencies are numbered from 1 and not from 0.
    """
    from scipy import fft

    values, (first, second) = _slab(field, plane), (axis + 1 for axis in plane)
    extra, more = [(0, 0)] * values.ndim, [(0, 0)] * values.ndim
    for axis, length in zip((first, second), lengths, strict=True):
        extra[axis], more[axis] = (0, length - values.shape[axis]), (0, 1)
    spectrum = np.pad(fft.dctn(np.pad(values, extra, "symmetric"), axes=(first, second)), more)
    spectra = {}
    for is_odd in ((False, False), (False, True), (True, False), (True, True)):
        spans = [slice(None)] * values.ndim
        spans[first], spans[second] = (slice(1, None) if odd else slice(-1) for odd in is_odd)
        spectra[is_odd] = spectrum[tuple(spans)]
    return spectra


def _gains(taps: np.ndarray, is_odd: bool, length: int) -> np.ndarray:
    """Return what ``(products, taps)`` multiply each frequency of a line by."""
    margin = taps.shape[1] // 2
    frequencies = np.arange(length) + is_odd
    phases = np.outer(np.arange(-margin, margin + 1), frequencies) * (np.pi / length)
    return np.einsum("kt,tf->kf", taps, np.sin(phases) if is_odd else np.cos(phases))
