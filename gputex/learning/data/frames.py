"""Images in memory, read by the same code as their files would be."""

from collections.abc import Iterator, Sequence
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from gputex.backends import backend_of
from gputex.core.arrays import to_host
from gputex.core.colours import Channel
from gputex.core.pixels import Pixels, check_type, may_end_in_channels, tile_view, to_gray
from gputex.core.slices import batches
from gputex.files.read import AS_DECLARED, ImageError, Page, Reading, views
from gputex.files.read.arrays import array_image
from gputex.files.read.normalized import normalized
from gputex.learning.classify.images import as_images
from gputex.learning.common.tiles import SampleTiles, Tiles, grouped_by_form, joined
from gputex.pipeline.options import Options
from gputex.pipeline.rows.parts import tile_grid
from gputex.texture.stack import Stack, check_alpha
from gputex.texture.tensors import is_picture

NAME = "the array"
"""What messages call an image that has no file."""
_PIXELS_AT_ONCE = 1 << 22


class Frames(NamedTuple):
    """One image, a stack or a list of them, each with a last axis of channels."""

    images: Any
    """An array whose first axis counts the images, or a list."""
    is_one: bool
    ndim: int
    numbers: Sequence[int]
    """What warnings call each image."""

    @classmethod
    def of(cls, given: Any, channel_axis: int | None, ndim: int = 2) -> "Frames":
        """Take what a user passed. With no ``channel_axis``, a last axis of up to 4 is channels."""
        if not (hasattr(given, "__dlpack__") or hasattr(given, "getbands")):  # or Pillow's
            images = [_channels_last(each, channel_axis, ndim) for each in given]
            if any(image.ndim != ndim + 1 for image in images):
                raise ValueError("a list holds one image in each place, and no stacks.")
            return cls(images, False, ndim, range(len(images)))
        array = _channels_last(given, channel_axis, ndim)
        is_one = array.ndim == ndim + 1
        stack = array[None] if is_one else array
        return cls(stack, is_one, ndim, range(len(stack)))

    def pages(self, channels: Sequence[Channel], reading: Reading = AS_DECLARED) -> Iterator[Page]:
        """Yield a page for each image, which has these channels."""
        return (_page(image, channels, reading) for image in self.images)

    def grid(self, channels: Sequence[Channel], tiling: Options) -> tuple[int, ...]:
        """Return the rows and columns of tiles that each image has, or nothing with no tile."""
        if not tiling.tile:
            return ()
        grids = {tile_grid(page.shape, tiling) for page in self.pages(channels, tiling.reading)}
        if any(0 in grid for grid in grids):
            raise ImageError(NAME, f"is smaller than the tile of {tiling.tile}; give `tile=0`.")
        if len(grids) > 1:
            raise ValueError("the images differ in their number of tiles; pass one at a time.")
        return min(grids, default=(0, 0))

    def stacks(self, channels: Sequence[Channel], tiling: Options) -> Iterator[SampleTiles]:
        """Yield the images, or their tiles. Those are numbered by image, row and column."""
        if tiling.reading.outliers:
            raise ValueError(
                "`outliers=` is for files, as is a model that has it; use `gputex predict`."
            )
        changes_pixels = tiling.reading._replace(axes=None, keep=None, volume=False) != AS_DECLARED
        is_stack = not isinstance(self.images, list) and self.images.shape[-1] <= 4
        if is_stack and tuple(channels) == (None,) and not (changes_pixels or tiling.tile):
            yield self._grey()
            return
        for alike in grouped_by_form(self._numbered(channels, tiling)):
            rows = np.concatenate([stack.rows for stack in alike])
            yield SampleTiles(rows, joined(stack.tiles for stack in alike))

    def _grey(self) -> SampleTiles:
        """Return the whole stack in grey. One that is on a card stays there."""
        stack = Stack(self.images, None, -1, self.ndim)
        with backend_of(stack.pixels):
            grey = to_gray(stack.pixels, -1)
        return SampleTiles(np.arange(stack.count), [Pixels(grey, stack.mask)])

    def _numbered(self, channels: Sequence[Channel], tiling: Options) -> Iterator[SampleTiles]:
        """Yield each image as a stack of one, or as some stacks of tiles."""
        first = 0
        for image, page in zip(self.images, self.pages(channels, tiling.reading), strict=True):
            planes = page.read_channels(channels)
            shape = image.shape[:-1] if self.ndim == 3 else page.shape
            whole = [plane.changed(methodcaller("reshape", 1, *shape)) for plane in planes]
            for tiles in _tiles(planes, tiling.tile, tiling.stride) if tiling.tile else [whole]:
                count = len(tiles[0].values)
                yield SampleTiles(np.arange(first, first + count), tiles)
                first += count


def _tiles(planes: Tiles, tile: int, stride: int | None) -> Iterator[Tiles]:
    """Yield an image's whole tiles, row by row, in stacks of a bounded size."""
    grids = [plane.changed(lambda array: tile_view(array, tile, stride)) for plane in planes]
    rows, columns = grids[0].values.shape[:2]
    for some in batches(rows, max(1, _PIXELS_AT_ONCE // (columns * tile**2))):
        yield [grid.at(some).changed(np.concatenate) for grid in grids]


def _channels_last(given: Any, channel_axis: int | None, ndim: int) -> Any:
    """Return an image or a stack with its channels last, and with one channel if it has none."""
    if is_picture(given):
        return _picture(given)
    [array] = as_images([given])
    shape, axes = tuple(array.shape), "D, H, W" if ndim == 3 else "H, W"
    if len(shape) > ndim and channel_axis is None and may_end_in_channels(shape):
        if shape[-1] > 4:
            raise ValueError(
                f"the last axis of an array of shape {shape} may be channels; pass "
                "channel_axis=-1, or a list if these are narrow images."
            )
        channel_axis = -1
    if channel_axis is None or len(shape) == ndim:
        array, channel_axis = array[..., None], -1
    if not (ndim < array.ndim <= ndim + 2 and -array.ndim <= channel_axis < array.ndim):
        raise ValueError(
            f"an array of shape {shape} is no {'volume' if ndim == 3 else 'image'} here; pass "
            f"({axes}), (n, {axes}) or a list, and name an axis of channels with channel_axis=."
        )
    order = list(range(array.ndim))
    order.append(order.pop(channel_axis))
    return array.transpose(order)


def _picture(picture: Any) -> np.ndarray:
    """Return a Pillow image as its file is read, in colour if it has that."""
    from gputex.files.read.pillow import opened_page

    page = opened_page(picture)
    planes = page.read_channels((0, 1, 2) if page.is_colour else (None,))
    return np.ma.dstack([np.ma.array(plane.values, mask=~plane.mask()) for plane in planes])


def _page(image: Any, channels: Sequence[Channel], reading: Reading) -> Page:
    """Return an image as a page. The slices of a volume lie one below the other."""
    check_type(image)
    hidden = image.mask.any(axis=-1) if np.ma.is_masked(image) else None
    pixels = to_host(image.data if np.ma.isMaskedArray(image) else image)
    if None in channels and pixels.shape[-1] in (2, 4):
        check_alpha(pixels, -1)
        pixels = pixels[..., :-1]
    pixels = pixels.reshape(-1, *pixels.shape[-2:])
    opened = array_image(lambda: pixels, pixels.shape, pixels.dtype, "YXC")
    opened.path, opened.reading = NAME, reading
    page = opened[0]
    if hidden is not None:
        known = ~hidden.reshape(pixels.shape[:2])
        mask = array_image(lambda: known, known.shape, known.dtype, "YX")[0]
        page = views.Within(page, lambda: mask)
    return normalized(page, reading.normalize) if reading.normalize else page
