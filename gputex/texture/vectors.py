"""Feature vectors of tiles, and their columns' names."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputex.backends import Backend
from gputex.core.docstrings import shared_parameters
from gputex.descriptors import DEFAULT_FEATURES, Features, FeatureSet, parse_features
from gputex.filters import Filters, checked_spacing, parse_filters
from gputex.texture.in_kind import tiles_in_kind
from gputex.texture.labelled import Layout
from gputex.texture.lazy import over_chunks
from gputex.texture.ranges import check_range, check_responses
from gputex.texture.stack import ChannelAxis, Stack, check_ndim


@shared_parameters
def feature_names(
    features: Features = DEFAULT_FEATURES, *, filter: Filters | None = None, ndim: int = 2
) -> list[str]:
    """The name of each column of `features`.

    Parameters
    ----------
    {features, filter, ndim}

    Returns
    -------
    list of str
        One for each column. Options show only where a feature's name occurs twice. The
        columns of a response start with its filter.

    Examples
    --------
    >>> gputex.feature_names("oltp,ulbpm")[24:26]
    ['oltp_24', 'ulbpm_asm']
    >>> gputex.feature_names("riu2,riu2:radius=2")[9:11]
    ['riu2_09', 'riu2_radius2_00']
    >>> gputex.feature_names("firstorder", filter="none,log:sigma=2")[::41]
    ['firstorder_mean', 'log_sigma2_firstorder_mean']
    """
    return list(features_for(features, ndim, filter).names)


def _layout(features: Features, filter: Filters | None, ndim: int, **_: Any) -> Layout:
    return Layout(after={"feature": feature_names(features, filter=filter, ndim=ndim)})


@tiles_in_kind(_layout)
@over_chunks
@shared_parameters
def features(
    tiles: Any,
    features: Features = DEFAULT_FEATURES,
    *,
    mask: Any = None,
    border: str = "valid",
    channel_axis: ChannelAxis = None,
    ndim: int = 2,
    keep: Sequence[float] | None = None,
    filter: Filters | None = None,
    spacing: float | Sequence[float] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> NDArray[np.float64]:
    """A feature vector for each tile.

    A pattern's name gives its histogram, as fractions that sum to 1. In a volume, that joins the
    histograms of the three orthogonal planes. With `filter`, each response is measured in turn.

    Parameters
    ----------
    {tiles, features, mask, border, channel_axis, ndim, keep, filter, spacing, device, threads}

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
    chosen = features_for(features, ndim, filter, spacing)
    stack = Stack(tiles, mask, channel_axis, ndim, keep)
    for feature in chosen:
        stack.check_size(feature.reach, feature, border)
        check_range(stack, feature)
    check_responses(stack, chosen)
    job = partial(tile_features, stack=stack, chosen=chosen, border=border)
    return stack.run(job, device, threads, chosen.cost, chosen.kernels)


def features_for(
    features: Features, ndim: int, filter: Filters | None = None, spacing: Any = None
) -> FeatureSet:
    """Features for tiles of so many axes, of the responses to some filters."""
    chosen = parse_features(features)
    if check_ndim(ndim) == 3:
        chosen = chosen.in_volumes()
    if filter is not None:
        chosen = chosen.through(parse_filters(filter, ndim), ndim)
    return chosen if spacing is None else chosen.with_spacing(checked_spacing(spacing, ndim))


def tile_features(backend: Backend, stack: Stack, chosen: FeatureSet, border: str = "valid") -> Any:
    """Return the features of a stack, for arguments that have been checked."""
    box, scratch = None, chosen.scratch
    if stack.ndim == 3 or (chosen.is_filtered and border == "valid"):
        margins = chosen.margins(stack.ndim, stack.may_lack_data)
        stack, box = stack.around(stack.bounds(chosen.min_side), margins)
    if chosen.is_filtered:
        scratch += stack.scratch_for(chosen.filters, backend)
    compute = partial(chosen.compute, border=border, box=box)
    return stack.apply(backend, compute, (chosen.width,), np.float64, scratch)
