"""Cubic splines through the voxels of a volume, as sums over a fixed number of neighbours.

A spline's value depends on the whole line of voxels, but each step away counts 3.7 times less.
Past ``REACH`` that is less than a float64 holds. So a box with this margin gives the values of the
whole volume, and they are the same to the last bit in every box.
"""

import math

import numpy as np

from gputex.core.slices import batches

REACH = 28
_POLE = math.sqrt(3) - 2
_VALUES_AT_ONCE = 1 << 18


def along(values: np.ndarray, positions: np.ndarray, start: int, axis: int) -> np.ndarray:
    """Return the spline's values at some positions along an axis, whose first voxel is ``start``.

    Past its ends, the edge is repeated.
    """
    from scipy import sparse

    before = np.floor(positions).astype(np.intp)
    taps = before[:, None] + np.arange(1 - REACH, 1 + REACH)
    under = (taps - start).clip(0, values.shape[axis] - 1)
    used = slice(int(under.min()), int(under.max()) + 1)
    rows = np.arange(0, taps.size + 1, 2 * REACH)
    weights = sparse.csr_array(
        (_weights(positions - before).ravel(), (under - used.start).ravel(), rows)
    )
    lines = np.moveaxis(values, axis, 0)[used]
    out = np.empty((len(positions), *lines.shape[1:]))
    for some in batches(lines.shape[1], _VALUES_AT_ONCE // lines[:, 0].size):
        part = np.ascontiguousarray(lines[:, some], float)
        out[:, some] = (weights @ part.reshape(len(part), -1)).reshape(-1, *part.shape[1:])
    return np.moveaxis(out, 0, axis)


def _weights(fractions: np.ndarray) -> np.ndarray:
    """Return the share of each neighbour in a position that lies so far past a voxel."""
    t, s = fractions[:, None], 1 - fractions[:, None]
    basis = s * s * s, 4 - 3 * t * t * (1 + s), 4 - 3 * s * s * (1 + t), t * t * t
    steps = np.arange(1 - REACH, 1 + REACH)
    shares = [each * _POLE ** abs(steps - knot) for knot, each in enumerate(basis, -1)]
    return np.sum(shares, axis=0) * (math.sqrt(3) / 6)
