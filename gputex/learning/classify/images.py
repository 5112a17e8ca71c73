"""The images that an estimator is given, as stacks of one size."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gputex.core.arrays import namespace, on_gpu, to_host
from gputex.core.colours import Channel
from gputex.core.pixels import Pixels, to_gray
from gputex.core.slices import batches, spread_evenly
from gputex.learning.common.executor import LocalExecutor
from gputex.learning.common.tiles import SampleTiles
from gputex.texture.channel_ranges import GrayRanges
from gputex.texture.stack import Stack
from gputex.texture.tensors import as_array, is_picture, of_pictures, with_gaps

_STACKED_PIXELS = 1 << 26
_PIXELS_AT_ONCE = 1 << 22


class ImageArrays:
    """What ``as_images`` gives, as a ``SampleSource``."""

    def __init__(self, images: Any, channel_axis: int | None, ndim: int, device: str) -> None:
        self.images, self.channel_axis, self.ndim = images, channel_axis, ndim
        self.executor, self.ranges = LocalExecutor(device), GrayRanges()

    @property
    def side(self) -> int:
        """The side of a square with the mean area of a few of the images."""
        shapes = [self.images[k].shape for k in spread_evenly(range(len(self.images)), 16)]
        areas = [math.prod(sorted(shape)[-2:]) for shape in shapes]  # channels are the shortest
        return math.isqrt(sum(areas) // max(len(areas), 1))

    def least_side_and_colour(self) -> tuple[int, bool]:
        """Return the least side of any image, and whether all are 2-D and in colour."""
        sides, is_colour = [], self.ndim == 2
        for _, batch, axis in alike_images(self.images, self.channel_axis, self.ndim):
            stack = Stack(batch, None, axis, self.ndim)
            sides.append(min((stack.within(stack.bounds(1)) if self.ndim == 3 else stack).sides))
            is_colour = is_colour and stack.is_colour and stack.pixels.shape[-1] >= 3
        return min(sides), is_colour

    def stacks(self, rows: np.ndarray, channels: Sequence[Channel]) -> Iterator[SampleTiles]:
        """Yield these images on the host, in grey or as some of their colours."""
        chosen = self.images
        if len(rows) < len(chosen):
            chosen = [chosen[k] for k in rows] if isinstance(chosen, list) else chosen[rows]
        for places, batch, axis in alike_images(chosen, self.channel_axis):
            stack = Stack(batch, None, axis)
            for some in batches(stack.count, max(1, _PIXELS_AT_ONCE // math.prod(stack.shape[1:]))):
                pixels = to_host(stack.pixels[some])
                pixels = pixels if stack.is_colour else pixels[..., None]
                valid = None if stack.mask is None else to_host(stack.mask[some])
                tiles = [Pixels(_channel_of(pixels, channel), valid) for channel in channels]
                yield SampleTiles(rows[places][some], tiles)


def _channel_of(pixels: np.ndarray, channel: Channel) -> np.ndarray:
    """Return grey, or one colour. The one channel of a grey image serves as each colour."""
    if channel is None:
        return to_gray(pixels, -1)
    return pixels[..., int(channel) if pixels.shape[-1] >= 3 else 0]


def alike_images(
    images: Any, channel_axis: int | None, ndim: int = 2
) -> Iterator[tuple[Any, Any, int | None]]:
    """Yield some rows, their images as one array, and its channel axis."""
    noun, axes = ("volume", "D, H, W") if ndim == 3 else ("image", "H, W")
    wanted = f"pass a stack of shape (n, {axes}) or a list of {noun}s"
    if not isinstance(images, list):
        if images.ndim <= ndim:
            raise ValueError(f"X has the shape {tuple(images.shape)}; {wanted}.")
        axis = _axis_in(images, channel_axis, ndim)
        yield slice(None), images, axis
        return
    alike = defaultdict(list)
    for row, image in enumerate(images):
        if image.ndim not in (ndim, ndim + 1):
            raise ValueError(
                f"sample {row} has the shape {image.shape} and is no {noun}; {wanted}. "
                "For files, use gputex.extract."
            )
        alike[image.shape, image.dtype, type(image), on_gpu(image)].append(row)
    for rows in alike.values():
        first = images[rows[0]]
        join = np.ma.stack if np.ma.isMaskedArray(first) else namespace(first).stack
        for some in batches(len(rows), _STACKED_PIXELS // max(1, first.size)):
            stack = join([images[row] for row in rows[some]])
            if first.ndim == ndim:  # with an axis of one channel, narrow images are not refused
                yield rows[some], stack[..., None], -1
            else:
                axis = _axis_in(stack, channel_axis, ndim)
                yield rows[some], stack, axis


def _axis_in(stack: Any, channel_axis: int | None, ndim: int) -> int | None:
    axis = channel_axis if stack.ndim > ndim + 1 else None
    if axis is None and stack.ndim == ndim + 2:
        # One channel is grey, whether it is first, as in PyTorch, or last, as in Keras.
        axis = next((place for place in (-1, 0) if stack.shape[1:][place] == 1), None)
    if axis is not None and 0 <= axis <= ndim and (axis == 0 or stack.shape[axis + 1] <= 4):
        axis += 1  # it was counted in one image
    if stack.ndim > ndim + (1 if axis is None else 2) or (
        axis is not None and stack.shape[axis] > 4
    ):
        message = (
            f"images of shape {tuple(stack.shape[1:])} are not grey; for colour, pass "
            "channel_axis=-1, and of more channels, pass one."
        )
        if ndim == 2:
            message += " For volumes, pass ndim=3."
        raise ValueError(message)
    return axis


def _as_image(value: Any) -> Any:
    """Return an array, which keeps its mask if it has one."""
    if is_picture(value):
        return of_pictures(value)
    value = with_gaps(value)
    return value if np.ma.isMaskedArray(value) else as_array(value)


def as_images(X: Any) -> Any:
    """Return one stack, or a list of images."""
    if hasattr(X, "columns"):  # as a ColumnTransformer passes it
        X = np.asarray(X).squeeze(1) if len(X.columns) == 1 else np.asarray(X)
    if hasattr(X, "__dlpack__") or getattr(X, "ndim", 0) >= 3:
        X = _as_image(X)
        if X.ndim >= 3 and X.dtype != object:
            return X
    return list(map(_as_image, X))
