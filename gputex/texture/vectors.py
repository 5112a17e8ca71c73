"""Feature vectors of tiles, and their columns' names."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from gputex.backends import Backend
from gputex.core.arrays import Array
from gputex.core.docstrings import shared_parameters
from gputex.descriptors import DEFAULT_FEATURES, Features, FeatureSet, parse_features
from gputex.texture.lazy import over_chunks
from gputex.texture.ranges import check_range
from gputex.texture.stack import Stack, check_ndim


@shared_parameters
def feature_names(features: Features = DEFAULT_FEATURES, *, ndim: int = 2) -> list[str]:
    """The name of each column of `features`.

    Parameters
    ----------
    {features, ndim}

    Returns
    -------
    list of str
        One for each column. Options show only where a feature's name occurs twice.

    Examples
    --------
    >>> gputex.feature_names("oltp,ulbpm")[24:26]
    ['oltp_24', 'ulbpm_asm']
    >>> gputex.feature_names("riu2,riu2:radius=2")[9:11]
    ['riu2_09', 'riu2_radius2_00']
    """
    return list(features_for(features, ndim).names)


@over_chunks
@shared_parameters
def features(
    tiles: Any,
    features: Features = DEFAULT_FEATURES,
    *,
    mask: Any = None,
    border: str = "valid",
    channel_axis: int | None = None,
    ndim: int = 2,
    keep: Sequence[float] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Array:
    """A feature vector for each tile.

    A pattern's name gives its histogram, as fractions that sum to 1. In a volume, that joins the
    histograms of the three orthogonal planes.

    Parameters
    ----------
    {tiles, features, mask, border, channel_axis, ndim, keep, device, threads}

    Returns
    -------
    array of float64, shape (..., columns)
        The columns are named by `feature_names`. They are NaN where there is nothing to count.

    See Also
    --------
    OLTP, ULBPM, GLCM : Each feature's own definition and reference.

    Examples
    --------
    >>> gputex.features(np.zeros((10, 64, 64), np.uint8), "oltp,ulbpm").shape
    (10, 38)
    >>> gputex.features(np.zeros((10, 8, 8, 8), np.int16), "ibsi:width=25", ndim=3).shape
    (10, 136)
    """
    chosen, stack = features_for(features, ndim), Stack(tiles, mask, channel_axis, ndim, keep)
    for feature in chosen:
        stack.check_size(feature.reach, feature, border)
        check_range(stack, feature)
    job = partial(tile_features, stack=stack, chosen=chosen, border=border)
    return stack.run(job, device, threads, chosen.cost, chosen.kernels)


def features_for(features: Features, ndim: int) -> FeatureSet:
    """Features for tiles of so many axes."""
    chosen = parse_features(features)
    return chosen.in_volumes() if check_ndim(ndim) == 3 else chosen


def tile_features(backend: Backend, stack: Stack, chosen: FeatureSet, border: str = "valid") -> Any:
    """Return the features of a stack, for arguments that have been checked."""
    stack = stack.cropped(chosen.min_side) if stack.ndim == 3 else stack
    compute = partial(chosen.compute, border=border)
    return stack.apply(backend, compute, (chosen.width,), np.float64, chosen.scratch)
