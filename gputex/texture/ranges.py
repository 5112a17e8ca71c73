"""One robust grey range for a data set, from a fixed sample of its pixels."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gputex.backends import select
from gputex.core.arrays import to_host
from gputex.core.docstrings import shared_parameters
from gputex.core.pixels import Pixels, to_gray
from gputex.core.slices import batches, chunks, spread_evenly
from gputex.descriptors import FeatureSet
from gputex.filters import Bank, Filter, Spacing
from gputex.texture.labelled import channel_number, is_labelled, unlabelled
from gputex.texture.lazy import with_channels
from gputex.texture.stack import ChannelAxis, Stack
from gputex.texture.tensors import as_array, is_lazy, is_picture

Range = tuple[float, float]
SAMPLE_VALUES = 1 << 22
"""About how many values a range is taken from."""
MOST_OUTSIDE = 0.01
"""If a larger share of the pixels falls outside a range that was chosen, users are told."""
_PERCENTILES = (0.1, 99.9)
_CHUNKS = 64
_FILTERED_SIDE = {2: 256, 3: 64}  # of the boxes in which responses are sampled
_FILTERED_AT_ONCE = 1 << 14  # pixels of small tiles


class Sample(NamedTuple):
    """Some values, which stand for so many ``pixels``."""

    values: np.ndarray
    pixels: float

    @classmethod
    def of(cls, values: np.ndarray, most: int) -> "Sample":
        """Draw at most so many of the values, at random: a step would follow stripes."""
        count = values.size
        if values.size > most:
            values = values[np.random.default_rng(0).integers(values.size, size=most)]
        return cls(values, count)

    def times(self, factor: float) -> "Sample":
        """Return a sample of these values that stands for so many times the pixels."""
        return Sample(self.values, self.pixels * factor)


@shared_parameters
def gray_range(images: Any, mask: Any = None, *, channel_axis: ChannelAxis = None) -> Range:
    """One grey range for a whole data set, so that all its features are binned alike.

    It runs from the 0.1th to the 99.9th percentile of the pixels that count, so a few hot pixels
    do not stretch it. Large data sets are sampled, always in the same way.

    Parameters
    ----------
    images : array_like, shape (..., H, W), or a list of such arrays
        The images, which in a list may differ in size.
    mask : array_like or a list of them, optional
        Nonzero where a pixel counts: one for all the images, or one for each.
    {channel_axis}

    Returns
    -------
    low, high : float
        The values for the options of ``gray`` and ``glcm``. `high` is always above `low`.

    References
    ----------
    .. [1] A. Zwanenburg et al., "Image biomarker standardisation initiative", arXiv:1612.07003,
       on discretisation.

    Examples
    --------
    >>> tiles = np.arange(4000, dtype=np.uint16).reshape(10, 20, 20)
    >>> low, high = gputex.gray_range(tiles)
    >>> low, high
    (3.0, 3996.0)
    >>> gputex.features(tiles, f"glcm:levels=32:low={low}:high={high}").shape
    (10, 13)
    """
    if is_labelled(images):
        images, channel_axis = unlabelled(images), channel_number(images, channel_axis)
    if is_lazy(images):
        return _lazy_range(*with_channels(images, mask, channel_axis))
    if not (isinstance(images, list | tuple) and images and _is_image(images[0])):
        images, masks = [images], [mask]
    elif _is_one_for_each(mask, len(images)):
        masks = list(mask)
    else:
        masks = [mask] * len(images)
    chosen = spread_evenly(list(zip(images, masks, strict=True)), 4096)
    return range_of([Stack(image, kept, channel_axis) for image, kept in chosen])


def range_of(stacks: Sequence[Stack]) -> Range:
    """Return one grey range for all the counted pixels of some stacks."""
    most = SAMPLE_VALUES // len(stacks)
    return percentile_range([sample for stack in stacks for sample in samples_of(stack, most)])


def percentile_range(samples: Sequence[Sample]) -> Range:
    """The range of all that the samples stand for. With nothing to go by, it is 0 to 1."""
    samples = [sample for sample in samples if sample.values.size]
    if not samples:
        return 0.0, 1.0
    values = np.concatenate([sample.values for sample in samples], dtype=float)
    weights = np.concatenate([np.full(len(v), count / len(v)) for v, count in samples])
    low, high = np.percentile(values, _PERCENTILES, weights=weights, method="inverted_cdf")
    if low == high:  # nearly all are background, so the few others are what there is to see
        low, high = values.min(), values.max()
    return float(low), float(high if low < high else low + max(1, abs(low)))


def count_outside(pixels: Pixels, ends: Range) -> tuple[int, int]:
    """How many pixels count, and how many of those fall outside the range."""
    values = pixels.counted()
    with np.errstate(over="ignore"):
        return values.size, int(np.count_nonzero((values < ends[0]) | (values > ends[1])))


def outside_warning(counted: int, outside: int) -> list[str]:
    """What to tell users if too many pixels fell outside a range that they did not give."""
    if outside <= MOST_OUTSIDE * counted:
        return []
    return [
        f"{outside / counted:.1%} of the pixels fall outside the grey range, and count as its "
        "ends; to set another, give the features low and high."
    ]


def check_range(stack: Stack, what: Any) -> None:
    """Refuse to guess the grey range of a pattern or feature, and say what to use."""
    if not what.lacks_range(stack.dtype):
        return
    ends, seen = (0.0, 1.0), ""
    if stack.pixels.size:
        low, high = (float(f"{end:.7g}") for end in range_of([stack]))
        ends = low, max(high, np.nextafter(low, np.inf))
        seen = f", which here run from about {ends[0]:g} to {ends[1]:g}"
    raise ValueError(
        f"{what} needs a grey range for {stack.dtype} pixels{seen}; use {what.with_range(ends)} "
        "with the ends that gputex.gray_range gives for all your images, or "
        f"{what.with_range(None)} for each tile's own."
    )


def check_responses(stack: Stack, chosen: FeatureSet) -> None:
    """Refuse filters that do not fit the tiles, and responses whose grey range is left open."""
    chosen.check_filters(stack.sides)
    if not chosen.unbinned_responses:
        return
    first = Bank(chosen.unbinned_responses[:1])
    what = next(feature for feature in chosen.unfiltered if feature.lacks_range(np.dtype(float)))
    samples = response_samples(stack, first, chosen.spacing, SAMPLE_VALUES // 16)
    low, high = (float(f"{end:.4g}") for end in percentile_range(samples[first[0]]))
    raise ValueError(
        f"{what} needs a grey range for the response of {first}, which here runs from about "
        f"{low:g} to {high:g}; use {what.with_range((low, max(high, np.nextafter(low, np.inf))))} "
        f"for all the responses, {what.with_range(None)} for each tile's and response's own, or "
        "gputex.TextureFeatures, which chooses one for each response."
    )


def response_samples(
    stack: Stack, bank: Bank, spacing: Spacing, most: int
) -> dict[Filter, list[Sample]]:
    """Return about so many counted values of all the responses together, from all over a stack.

    They are computed on the CPU, so that a chosen range does not depend on the device.
    """
    found: dict[Filter, list[Sample]] = defaultdict(list)
    side = _FILTERED_SIDE[stack.ndim]
    spans = [
        [slice(start, min(start + side, span.stop)) for start in range(span.start, span.stop, side)]
        for span in stack.bounds(1)
    ]
    runs = batches(stack.count, _FILTERED_AT_ONCE // math.prod(stack.sides))
    parts, wanted = list(product(runs, product(*spans))), max(1, _CHUNKS * most // SAMPLE_VALUES)
    margins, cpu = bank.margins(stack.ndim, spacing), select("cpu", threads=1)
    each, seen = max(most // (len(bank) * min(wanted, len(parts) or 1)), 256), 0
    for number in np.random.default_rng(0).permutation(len(parts)):
        tiles, box = parts[number]
        part, inner = stack.around(box, margins)
        block, seen = part.block(cpu, tiles), seen + 1
        counted = None if block.mask is None else block.mask[:, *inner]
        if counted is None or counted.any():
            for index, response in bank.responses(block.pixels, block.known, spacing, inner):
                found[bank[index]].append(Sample.of(Pixels(response, counted).counted(), each))
        if len(found[bank[0]]) == wanted:
            break
    return {of: [sample.times(len(parts) / seen) for sample in found[of]] for of in bank}


def sampled_pixels(stack: Stack) -> Iterator[tuple[Pixels, float]]:
    """Parts from all over the stack, on the host, each with how many parts it stands for."""
    if not stack.pixels.size:
        return
    parts = chunks(stack.shape, SAMPLE_VALUES // 4)
    chosen = spread_evenly(parts, _CHUNKS)
    for where in chosen:
        values = to_host(stack.pixels[where])
        valid = None if stack.mask is None else to_host(stack.mask[where]).astype(bool)
        if stack.is_colour:
            values = to_gray(values.reshape(1, -1, values.shape[-1]), -1).reshape(values.shape[:-1])
        yield Pixels(values, valid).keeping(stack.keep), len(parts) / len(chosen)


def samples_of(stack: Stack, most: int) -> Iterator[Sample]:
    """About so many of the stack's counted values."""
    each = max(most // min(_CHUNKS, -(-4 * stack.pixels.size // SAMPLE_VALUES) or 1), 1024)
    for pixels, weight in sampled_pixels(stack):
        yield Sample.of(pixels.counted(), each).times(weight)


def _lazy_range(images: Any, mask: Any) -> Range:
    """Return the range of Dask's ``(..., H, W, channels)``, computing only the sampled parts."""
    parts = spread_evenly(chunks(images.shape[:-1], SAMPLE_VALUES // 4), _CHUNKS)
    stacks = []
    for where in parts:
        kept = None if mask is None else np.asarray(mask[where]).reshape(1, -1)
        stacks.append(Stack(images[where].compute().reshape(1, -1, images.shape[-1]), kept, -1))
    return range_of(stacks)


def _is_image(value: Any) -> bool:
    if is_labelled(value):
        return value.ndim > 1
    return is_picture(value) or (hasattr(value, "__dlpack__") and as_array(value).ndim > 1)


def _is_one_for_each(mask: Any, count: int) -> bool:
    if isinstance(mask, list | tuple):
        return len(mask) == count and _is_image(mask[0])
    return getattr(mask, "ndim", 0) > 2 and len(mask) == count
