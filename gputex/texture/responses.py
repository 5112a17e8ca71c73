"""The responses of filters, as arrays."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputex.backends import Backend, Counting
from gputex.backends.block import Block
from gputex.core.arrays import Array
from gputex.core.docstrings import shared_parameters
from gputex.filters import Filters, checked_spacing, parse_filters
from gputex.texture.in_kind import tiles_in_kind
from gputex.texture.labelled import Layout
from gputex.texture.lazy import over_chunks
from gputex.texture.stack import ChannelAxis, Stack, check_ndim


@shared_parameters
def filter_names(filter: Filters, *, ndim: int = 2) -> list[str]:
    """The text of each response that some filters give, in the order of `filtered`.

    Parameters
    ----------
    {filter, ndim}

    Returns
    -------
    list of str
        Each is a filter that gives just that response.

    See Also
    --------
    filtered

    Examples
    --------
    >>> gputex.filter_names("none,log:sigma=1+2")
    ['none', 'log:sigma=1', 'log:sigma=2']
    >>> len(gputex.filter_names("wavelet:name=coif1", ndim=3))
    8
    """
    return list(map(str, parse_filters(filter, check_ndim(ndim))))


def _layout(filter: Filters, ndim: int, **_: Any) -> Layout:
    names = filter_names(filter, ndim=ndim)
    return Layout(before={"filter": names} if len(names) > 1 else {}, grid=slice(None))


@tiles_in_kind(_layout)
@over_chunks
@shared_parameters
def filtered(
    tiles: Any,
    filter: Filters,
    *,
    mask: Any = None,
    channel_axis: ChannelAxis = None,
    ndim: int = 2,
    spacing: float | Sequence[float] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> NDArray[np.float64]:
    """The responses of each tile to some filters.

    A tile is filtered alone, and mirrored with its edge pixels twice. In place of NaN, infinity
    and what a masked array hides, a filter reads the nearest pixel that holds data. A response is
    rounded to about 12 digits of its tile's largest value, so that a flat patch stays flat.

    Parameters
    ----------
    {tiles, filter, mask, channel_axis, ndim, spacing, device, threads}

    Returns
    -------
    array of float64, shape (..., H, W) or (..., responses, H, W)
        Several responses have an axis of their own, which `filter_names` names. They are NaN where
        a pixel does not count.

    See Also
    --------
    features : Measures the responses one at a time, without holding them all.

    References
    ----------
    .. [1] A. Depeursinge et al., "Standardised convolutional filtering for radiomics",
       arXiv:2006.05470.

    Examples
    --------
    >>> volumes = np.zeros((2, 10, 32, 32), np.int16)
    >>> gputex.filtered(volumes, "log:sigma=1.5", ndim=3, spacing=(3, 1, 1)).shape
    (2, 10, 32, 32)
    >>> gputex.filtered(volumes[0, 0], "wavelet:name=haar").shape
    (4, 32, 32)
    """
    stack = Stack(tiles, mask, channel_axis, ndim)
    bank, steps = parse_filters(filter, ndim), checked_spacing(spacing, ndim)
    bank.check(stack.sides, steps)
    shape = (len(bank), *stack.sides) if len(bank) > 1 else stack.sides

    def compute(counting: Counting, block: Block) -> Array:
        out = counting.xp.empty((block.count, len(bank), *stack.sides))
        for index, response in bank.responses(block.pixels, block.known, steps):
            out[:, index] = (
                response
                if block.mask is None
                else counting.xp.where(block.mask, response, math.nan)
            )
        return out.reshape(block.count, *shape)

    def job(backend: Backend) -> Array:
        return stack.apply(backend, compute, shape, np.float64, stack.scratch_for(bank, backend))

    return stack.run(job, device, threads, bank.cost(ndim), bank.kernels(ndim))
