"""The size and form of one object, from its mask, as IBSI defines them."""

import math
from collections.abc import Sequence

import numpy as np

from gputex.core.slices import batches, bounding_box

_AXES = ("major_axis_length", "minor_axis_length", "least_axis_length")
COLUMNS = {
    2: (
        *("mesh_area", "pixel_area", "perimeter", "perimeter_to_area", "circularity"),
        *("maximum_diameter", *_AXES[:2], "elongation"),
    ),
    3: (
        *("mesh_volume", "voxel_volume", "surface_area", "surface_to_volume", "sphericity"),
        *("maximum_diameter", *_AXES, "elongation", "flatness"),
    ),
}
"""For each number of axes."""
_DISTANCES_AT_ONCE = 2**20


def measure(mask: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """Return the values of ``COLUMNS`` for a 2-D or 3-D mask; NaN if it is empty."""
    if not mask.any():
        return np.full(len(COLUMNS[mask.ndim]), np.nan)
    mask, steps = np.pad(mask[bounding_box(mask)], 1), np.array(spacing, float)
    if mask.ndim == 2:
        corners, inside, boundary = _contours(mask, steps)
        roundness = 2 * math.sqrt(math.pi * inside) / boundary
    else:
        corners, inside, boundary = _mesh(mask, steps)
        roundness = (36 * math.pi * inside**2) ** (1 / 3) / boundary
    counted = np.count_nonzero(mask) * steps.prod()
    axes = _axis_lengths(mask, steps)
    ratios = axes[1:] / (axes[0] or np.nan)
    return np.array(
        [
            inside,
            counted,
            boundary,
            boundary / inside,
            roundness,
            _diameter(corners),
            *axes,
            *ratios,
        ]
    )


def _contours(mask: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the corners, the area and the length of the outlines. Holes run the other way."""
    from skimage.measure import find_contours

    rings = [ring * steps for ring in find_contours(mask, 0.5)]
    start = np.concatenate([ring[:-1] for ring in rings])
    stop = np.concatenate([ring[1:] for ring in rings])
    area = abs((start[:, 0] * stop[:, 1] - start[:, 1] * stop[:, 0]).sum()) / 2
    return start, area, np.hypot(*(stop - start).T).sum()


def _mesh(mask: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return the corners, the volume and the area of the marching cubes' surface."""
    from skimage.measure import marching_cubes

    corners, faces, *_ = marching_cubes(mask, 0.5, method="lorensen")
    corners = corners * steps
    a, b, c = corners[faces.T]
    normals = np.cross(b - a, c - a)
    area = np.sqrt(np.einsum("ij,ij->i", normals, normals)).sum() / 2
    return corners, abs((a * normals).sum()) / 6, area


def _diameter(corners: np.ndarray) -> float:
    """Return the greatest distance between two corners, both of which lie on their hull."""
    from scipy.spatial import ConvexHull
    from scipy.spatial.distance import cdist

    hull = corners[ConvexHull(corners).vertices]
    parts = batches(len(hull), _DISTANCES_AT_ONCE // len(hull))
    return math.sqrt(max(cdist(hull[some], hull, "sqeuclidean").max() for some in parts))


def _axis_lengths(mask: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Return four deviations of the pixels' places along each principal axis, longest first."""
    places = np.array(mask.nonzero(), float)
    places -= places.mean(1, keepdims=True)
    covariance = np.einsum("in,jn->ij", places, places) / max(places.shape[1] - 1, 1)
    variances = np.linalg.eigvalsh(covariance * np.outer(steps, steps))[::-1]
    # What rounding leaves of a flat object's thickness would show in its square root.
    return 4 * np.sqrt(np.where(variances > 1e-14 * variances[0], variances, 0))
