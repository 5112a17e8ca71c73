"""Feature vectors of tiles, and their columns' names."""

from functools import partial
from typing import Any

import numpy as np

from gputex.arrays import Array
from gputex.backends import Backend
from gputex.descriptors import DEFAULT_FEATURES, Features, FeatureSet, parse_features
from gputex.docstrings import shared_parameters
from gputex.texture.lazy import over_chunks
from gputex.texture.ranges import check_range
from gputex.texture.stack import Stack


@shared_parameters
def feature_names(features: Features = DEFAULT_FEATURES) -> list[str]:
    """The name of each column of `features`.

    Parameters
    ----------
    {features}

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
    return list(parse_features(features).names)


@over_chunks
@shared_parameters
def features(
    tiles: Any,
    features: Features = DEFAULT_FEATURES,
    *,
    mask: Any = None,
    border: str = "valid",
    channel_axis: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Array:
    """A feature vector for each tile.

    A pattern's name gives its histogram, as fractions that sum to 1.

    Parameters
    ----------
    {tiles, features, mask, border, channel_axis, device, threads}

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
    """
    chosen, stack = parse_features(features), Stack(tiles, mask, channel_axis)
    for feature in chosen:
        stack.check_size(feature.reach, feature, border)
        check_range(stack, feature)
    backend = stack.backend(device, threads, chosen.cost, chosen.kernels)
    return tile_features(backend, stack, chosen, border)


def tile_features(backend: Backend, stack: Stack, chosen: FeatureSet, border: str = "valid") -> Any:
    """The same, for arguments that have been checked."""
    compute = partial(chosen.compute, backend.counting, border=border)
    return stack.apply(backend, compute, (chosen.width,), np.float64, chosen.scratch)
