"""Dense maps: the features of the window round every pixel."""

import math
from typing import Any

import numpy as np

from gputex.arrays import Array, on_gpu
from gputex.backends.block import batches
from gputex.texture.lazy import is_lazy, with_channels
from gputex.texture.map_job import MapJob, Reader, map_shape, needs_range, pixels_under, span
from gputex.texture.pixels import to_gray
from gputex.texture.stack import Stack
from gputex.texture.tensors import like
from gputex.texture.vectors import DEFAULT_FEATURES, Features, parse_features


def feature_map(
    image: Any,
    features: Features = DEFAULT_FEATURES,
    *,
    window: int = 15,
    step: int = 1,
    mask: Any = None,
    channel_axis: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Array:
    """The features of a window at every ``step``-th pixel: ``(H / step, W / step, columns)``.

    Position ``(i, j)`` holds what :func:`gputex.features` gives for the window whose top left is
    pixel ``(i * step - window // 2, j * step - window // 2)``. The image is mirrored about its
    edge pixels, and its grey levels are binned once, over the whole image.

    >>> feature_map(np.zeros((40, 50), np.uint8), "glcm:levels=32", window=15, step=2).shape
    (20, 25, 13)
    """
    options: dict[str, Any] = {"window": window, "step": step, "device": device, "threads": threads}
    if is_lazy(image):
        return _lazy_map(*with_channels(image, mask, channel_axis), features, options)
    stack = Stack(image, mask, channel_axis)
    _check_one_image(stack.shape)
    job = MapJob(stack.shape, stack.dtype, _reader(stack), features, near=stack.pixels, **options)
    return like(job.compute(slice(None), slice(None), to_host=not on_gpu(stack.pixels)), image)


def _reader(stack: Stack, top: int = 0, left: int = 0) -> Reader:
    """Reads from an image, or from the part of one that starts at this corner."""

    def read(rows: slice, columns: slice) -> tuple[Array, Array | None]:
        where = np.s_[
            rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]
        pixels = to_gray(stack.pixels[where], -1) if stack.is_colour else stack.pixels[where]
        return pixels, None if stack.mask is None else stack.mask[where]

    return read


def _lazy_map(image: Any, mask: Any, features: Features, options: dict[str, Any]) -> Any:
    """A Dask map of an ``(H, W, channels)`` Dask image, in chunks like the image's."""
    import dask
    import dask.array as da

    size, dtype, chosen = image.shape[:-1], image.dtype, parse_features(features)
    _check_one_image(size)
    window, step = options["window"], options["step"]
    shape = map_shape(size, dtype, chosen, window, step)
    options = options | {"threads": options["threads"] or 1}  # Dask supplies the threads

    def cut(rows: slice, columns: slice) -> Any:
        kept = None if mask is None else mask[rows, columns, 0]
        return dask.delayed(Stack)(image[rows, columns], kept, -1)

    def part(rows: slice, columns: slice, extent: Any) -> Any:
        ys, xs = (
            span(pixels_under(p, n, window, step))
            for p, n in zip((rows, columns), size, strict=True)
        )
        task = dask.delayed(_part)(
            cut(ys, xs), ys.start, xs.start, size, chosen, options, extent, rows, columns
        )
        return da.from_delayed(
            task, (rows.stop - rows.start, columns.stop - columns.start, shape[2]), float
        )

    extent = None
    if any(needs_range(feature, dtype) for feature in chosen):
        ys, xs = (batches(n, most) for n, most in zip(size, image.chunksize, strict=False))
        extent = dask.delayed(_widest)([dask.delayed(_extent)(cut(y, x)) for y in ys for x in xs])
    side = math.isqrt(2**24 // shape[2])  # at most 128 MiB a chunk
    ys, xs = (batches(shape[k], min(side, -(-image.chunksize[k] // step))) for k in (0, 1))
    return da.block([[[part(y, x, extent)] for x in xs] for y in ys])


def _extent(stack: Stack) -> tuple[float, float]:
    return MapJob(
        stack.shape, stack.dtype, _reader(stack), "gray:low=0:high=1", window=1, threads=1
    ).extent()


def _widest(extents: list[tuple[float, float]]) -> tuple[float, float]:
    return min(low for low, _ in extents), max(high for _, high in extents)


def _part(
    stack: Stack,
    top: int,
    left: int,
    size: tuple[int, int],
    features: Features,
    options: dict[str, Any],
    extent: tuple[float, float] | None,
    rows: slice,
    columns: slice,
) -> np.ndarray:
    job = MapJob(size, stack.dtype, _reader(stack, top, left), features, extent=extent, **options)
    return job.compute(rows, columns)


def _check_one_image(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(f"a map is made of one (H, W) image, not of an array of shape {shape}.")
