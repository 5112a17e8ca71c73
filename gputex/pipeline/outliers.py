"""Dropping the values that lie far from the mean of their own object, tile or image."""

import math

import numpy as np

from gputex.core.pixels import Pixels


def without_outliers(
    samples: Pixels, most: float | None, objects: np.ndarray | None = None
) -> Pixels:
    """Return a stack of samples with no data over ``most`` standard deviations from the mean.

    Each sample is judged alone or, with ``objects``, each of the objects in it. As after
    ``keeping``, the outline is what had data before.
    """
    if most is None:
        return samples
    if samples.outline is None:
        samples = samples.keeping((-math.inf, math.inf))
    valid = samples.mask() & np.isfinite(samples.values)
    if objects is not None:
        valid &= objects != 0
    for k, counted in enumerate(valid):
        values = samples.values[k][counted].astype(float)
        if objects is None:
            owner = np.zeros(len(values), np.intp)
        else:
            owner = np.unique(objects[k][counted], return_inverse=True)[1]
        sizes = np.bincount(owner)
        values -= (np.bincount(owner, values) / sizes)[owner]
        values -= (np.bincount(owner, values) / sizes)[owner]  # so that a flat sample is exactly 0
        squares = np.square(values, out=values)
        counted[counted.copy()] = squares <= most**2 * (np.bincount(owner, squares) / sizes)[owner]
    return samples._replace(valid=valid)
