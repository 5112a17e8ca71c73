"""Dense maps: the features of the window round every pixel."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gputex.backends import Backend
from gputex.core.arrays import Array, on_gpu
from gputex.core.docstrings import shared_parameters
from gputex.core.pixels import Pixels, to_gray
from gputex.core.slices import mirror_source
from gputex.descriptors import DEFAULT_FEATURES, Features, FeatureSet
from gputex.descriptors.sets import Ranges
from gputex.filters import Filters, grown
from gputex.texture.in_kind import image_in_kind
from gputex.texture.labelled import Layout
from gputex.texture.lazy import with_channels
from gputex.texture.map_job import MapJob, MapPlan, Reader, Rectangle, joint_extent
from gputex.texture.ranges import check_range, check_responses
from gputex.texture.stack import ChannelAxis, Stack
from gputex.texture.tensors import is_lazy, like
from gputex.texture.vectors import feature_names, features_for


def _layout(features: Features, filter: Filters | None, step: int, **_: Any) -> Layout:
    return Layout(
        grid=slice(0, None, step), after={"feature": feature_names(features, filter=filter)}
    )


@image_in_kind(_layout)
@shared_parameters
def feature_map(
    image: Any,
    features: Features = DEFAULT_FEATURES,
    *,
    window: int = 15,
    step: int = 1,
    mask: Any = None,
    channel_axis: ChannelAxis = None,
    filter: Filters | None = None,
    spacing: float | Sequence[float] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> NDArray[np.float64]:
    """The features of a square window at every pixel, or at every `step`-th.

    Position ``(i, j)`` holds what `features` gives for the window whose top left is pixel
    ``(i * step - window // 2, j * step - window // 2)``. The image is mirrored about its edge
    pixels, and its grey levels are binned once: ``range=tile`` means the whole image's range.
    Filters too run on the whole image, and the windows are those of their responses.

    The cost of a position hardly grows with the window for contrast, IDM, correlation and other
    features that are linear in the matrix. For pattern histograms it grows with the bins, and for
    entropies, ASM and energy with the window's side. For the rest, such as ``clbp``, ``spectrum``,
    runs, zones and very long histograms, it grows with the window's area.

    Parameters
    ----------
    image : array_like, shape (..., H, W)
        As the tiles of `features`. Each image of a stack, such as each band, gets its own map.
    {features}
    window : int
        The side of the window, up to 1,024.
    step : int
        The distance between positions.
    {mask, channel_axis, filter, spacing, device, threads}

    Returns
    -------
    array of float64, shape (..., ceil(H / step), ceil(W / step), columns)
        The columns are named by `feature_names`. A DataArray keeps its CRS, and each position has
        the coordinates of the pixel ``(i * step, j * step)``, as in the files of ``gputex map``.

    See Also
    --------
    features : The feature vectors of whole tiles.

    Examples
    --------
    >>> image = np.zeros((40, 50), np.uint8)
    >>> gputex.feature_map(image, "glcm:levels=32", window=15, step=2).shape
    (20, 25, 13)
    >>> bands = np.zeros((4, 40, 50), np.uint16)
    >>> gputex.feature_map(bands, "riu2", step=10).shape
    (4, 4, 5, 10)
    """
    chosen = features_for(features, 2, filter, spacing)
    if is_lazy(image):
        image, mask = with_channels(image, mask, channel_axis)
        _check(Stack(np.empty((0, *image.shape[-3:]), image.dtype)[..., :1], None, -1), chosen)
        return _lazy_map(
            image, mask, MapPlan(image.shape[-3:-1], chosen, window, step), device, threads
        )
    stack = Stack(image, mask, channel_axis)
    plan = MapPlan(stack.shape[-2:], chosen, window, step)
    _check(stack, chosen)

    def compute(backend: Backend) -> Array:
        with backend:
            out = (backend.xp if on_gpu(stack.pixels) else np).empty(stack.front + plan.shape)
        for index in np.ndindex(stack.front):
            job = MapJob(plan, _reader(stack, index=index), backend)
            binned = chosen.with_own_range(job.extent()) if chosen.has_own_range else chosen
            job.compute(binned, plan.whole, out=out[index])
        return out

    return like(plan.run(compute, device, threads, stack.pixels, stack.mask, stack.count), image)


def _check(stack: Stack, chosen: FeatureSet) -> None:
    for feature in chosen:
        check_range(stack, feature)
    check_responses(stack, chosen)
    for feature in chosen:
        feature.check(stack.dtype)


def _reader(stack: Stack, top: int = 0, left: int = 0, index: tuple[int, ...] = ()) -> Reader:
    """Reads from the image at an index, or from the part of one that starts at this corner."""

    def read(rows: slice, columns: slice) -> Pixels:
        where = np.s_[
            *index, rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]
        pixels = to_gray(stack.pixels[where], -1) if stack.is_colour else stack.pixels[where]
        if stack.mask is None:
            return Pixels(pixels)
        known = np.broadcast_to(True, pixels.shape) if stack.known is None else stack.known[where]
        return Pixels(pixels, stack.mask[where], known)

    return read


def _lazy_map(image: Any, mask: Any, plan: MapPlan, device: str, threads: int | None) -> Any:
    """A Dask map of ``(..., H, W, channels)`` Dask images, in chunks like an image's."""
    import dask
    import dask.array as da

    if not image.size:
        return da.empty(image.shape[:-3] + plan.shape)
    if image.ndim > 3:
        pairs = zip(image, [None] * len(image) if mask is None else mask, strict=True)
        return da.stack([_lazy_map(each, kept, plan, device, threads) for each, kept in pairs])

    def task(function: Any, pixels: Rectangle, *more: Any) -> Any:
        read = grown(pixels, plan.features.margins(2), plan.size)
        kept = None if mask is None else mask[(*read, 0)]
        return dask.delayed(partial(function, plan, read))(image[read], kept, *more)

    def chunk(part: Rectangle) -> Any:
        rows, columns = map(mirror_source, plan.under(part), plan.size)
        # Dask supplies the threads.
        values = task(_chunk, (rows, columns), part, extents, device, threads or 1)
        return da.from_delayed(values, (*(s.stop - s.start for s in part), plan.shape[2]), float)

    extents = None
    if plan.features.has_own_range:
        every_pixel = slice(0, plan.size[0]), slice(0, plan.size[1])
        blocks = plan.cut(every_pixel, *image.chunksize[:2])
        extents = dask.delayed([task(_extent, block, block) for block in blocks])
    side = math.isqrt(2**24 // plan.shape[2])  # at most 128 MiB a chunk
    tall, wide = (min(side, -(-length // plan.step)) for length in image.chunksize[:2])
    bands = plan.cut(plan.whole, tall, plan.shape[1])
    return da.block([[[chunk(part)] for part in plan.cut(band, tall, wide)] for band in bands])


def _extent(
    plan: MapPlan, where: Rectangle, pixels: Array, mask: Array | None, part: Rectangle
) -> Ranges:
    read = _reader(Stack(pixels, mask, -1), where[0].start, where[1].start)
    return plan.run(lambda backend: MapJob(plan, read, backend).extent(part), "cpu", 1)


def _chunk(
    plan: MapPlan,
    where: Rectangle,
    pixels: Array,
    mask: Array | None,
    part: Rectangle,
    extents: list[Ranges] | None,
    device: str,
    threads: int,
) -> np.ndarray:
    chosen, read = plan.features, _reader(Stack(pixels, mask, -1), where[0].start, where[1].start)
    if extents:
        chosen = chosen.with_own_range(joint_extent(extents))
    return plan.run(lambda on: MapJob(plan, read, on).compute(chosen, part), device, threads)
