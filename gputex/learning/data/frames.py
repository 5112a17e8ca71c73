"""Images in memory, read by the same code as their files would be."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from gputex.backends import backend_of
from gputex.core.arrays import to_host
from gputex.core.colours import Channel
from gputex.core.pixels import Pixels, check_type, may_end_in_channels, tile_view, to_gray
from gputex.core.slices import batches
from gputex.files.read import AS_DECLARED, Image, ImageError, Page, Reading, views
from gputex.files.read.arrays import array_image, page_axes
from gputex.files.read.normalized import NormalizedImage
from gputex.learning.classify.images import as_images
from gputex.learning.common.tiles import SampleTiles, Tiles, grouped_by_form, joined
from gputex.pipeline.options import Options
from gputex.pipeline.outliers import without_outliers
from gputex.pipeline.rows.parts import tile_grid
from gputex.pipeline.source import Source
from gputex.texture.labelled import RasterWithGaps, channel_number, is_labelled, split_dimensions
from gputex.texture.stack import ChannelAxis, Stack, check_alpha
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
    page_axes: Mapping[str, int] = {}
    """The length of each named axis that the images run along."""

    @classmethod
    def of(
        cls, given: Any, channel_axis: ChannelAxis, ndim: int = 2, axes: str | None = None
    ) -> "Frames":
        """Take what a user passed. ``axes`` are those of a ``Reading``.

        With neither these nor a ``channel_axis``, a last axis of up to 4 is channels.
        """
        if getattr(given, "ndim", 0) < 2 and not (
            hasattr(given, "__dlpack__") or hasattr(given, "getbands")  # or Pillow's
        ):
            images = [_arranged(each, channel_axis, ndim, axes)[0] for each in given]
            if any(image.ndim != ndim + 1 for image in images):
                raise ValueError("a list holds one image in each place, and no stacks.")
            return cls(images, False, ndim, range(len(images)))
        array, front = _arranged(given, channel_axis, ndim, axes)
        is_one = array.ndim == ndim + 1
        stack = array[None] if is_one else array
        return cls(stack, is_one, ndim, range(len(stack)), front)

    def pages(self, channels: Sequence[Channel], reading: Reading = AS_DECLARED) -> Iterator[Page]:
        """Yield a page for each image, which has these channels."""
        return iter(_opened(self.images, self.page_axes, channels, reading))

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
        """Yield the images, or their tiles. Those are numbered by image, row and column.

        They still hold the values that ``counted`` drops.
        """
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
            stacks: Iterable[Tiles]
            if self.ndim == 3 and (tiling.reading.spacing or tiling.reading.normalize):
                stacks = [_prepared_volume(image, channels, tiling.reading)]
            elif tiling.tile:
                stacks = _tiles(page.read_channels(channels), tiling.tile, tiling.stride)
            else:
                shape = image.shape[:-1] if self.ndim == 3 else page.shape
                as_stack = methodcaller("reshape", 1, *shape)
                stacks = [[plane.changed(as_stack) for plane in page.read_channels(channels)]]
            for tiles in stacks:
                count = len(tiles[0].values)
                yield SampleTiles(np.arange(first, first + count), tiles)
                first += count


def counted(tiles: Pixels, reading: Reading) -> Pixels:
    """Return a stack of samples without the values that ``keep`` and then ``outliers`` drop."""
    with backend_of(tiles.values):
        return without_outliers(tiles.keeping(reading.keep), reading.outliers)


class _OpenSource(Source):
    """An image that is open already, and has no mask."""

    def __init__(self, image: Image) -> None:
        self.image, self.masks, self._page = image, None, None


def _prepared_volume(volume: Any, channels: Sequence[Channel], reading: Reading) -> Tiles:
    """Return a volume as a stack of one, normalised and resampled by slices as its file is."""
    every_value = reading._replace(keep=None, outliers=None)
    volumes = _OpenSource(_opened(volume, {"Z": len(volume)}, channels, every_value)).volumes
    volumes.need([volumes.whole], channels)  # refuses too many voxels
    [region] = volumes.regions(0, [volumes.whole], channels)
    return [pixels.at(None) for pixels in region.channels]


def _tiles(planes: Tiles, tile: int, stride: int | None) -> Iterator[Tiles]:
    """Yield an image's whole tiles, row by row, in stacks of a bounded size."""
    grids = [plane.changed(lambda array: tile_view(array, tile, stride)) for plane in planes]
    rows, columns = grids[0].values.shape[:2]
    for some in batches(rows, max(1, _PIXELS_AT_ONCE // (columns * tile**2))):
        yield [grid.at(some).changed(np.concatenate) for grid in grids]


def _arranged(
    given: Any, channel_axis: ChannelAxis, ndim: int, axes: str | None
) -> tuple[Any, dict[str, int]]:
    """Return an image or a stack with its channels last, and the named axes of a stack."""
    if is_picture(given):
        return _picture(given), {}
    channel_axis = channel_number(given, channel_axis)
    [array] = as_images([given])
    if channel_axis is None and not is_labelled(given) and (own := _own_axes(array.shape, axes)):
        return _in_order(array, own, ndim)
    if channel_axis is None and array.ndim > ndim and may_end_in_channels(array.shape):
        if array.shape[-1] > 4:
            raise ValueError(
                f"the last axis of an array of shape {array.shape} may be channels; pass "
                "channel_axis=-1, or a list if these are narrow images."
            )
        channel_axis = -1
    if is_labelled(given):
        split_dimensions(given, channel_axis, ndim)  # refuses an order such as (y, x, time)
    return _channels_last(array, channel_axis, ndim), {}


def _own_axes(shape: tuple[int, ...], axes: str | None) -> str | None:
    """Return the axes of an array that has these, or that is a stack of images that have them.

    A last axis of up to 4 is channels, even if the model learnt from files that had them first.
    """
    if axes and len(shape) == len(axes) + 1 and "C" in axes and "P" not in axes:
        axes = f"P{axes}"
    if not axes or len(axes) != len(shape) or (axes[-1] in "YX" and shape[-1] <= 4):
        return None
    return axes


def _in_order(array: Any, axes: str, ndim: int) -> tuple[Any, dict[str, int]]:
    """Return an array as an image or as one stack of its pages, and the axes of that stack."""
    if "C" not in axes:
        array, axes = array[..., None], f"{axes}C"
    inner = "YXC" if ndim == 2 else "ZYXC" if "Z" in axes else "PYXC"
    if inner[0] not in axes:
        raise ValueError(f"an array of the axes {axes} is no volume; name its Z in `axes=`.")
    outer = "".join(axis for axis in axes if axis not in inner)
    array = array.transpose([axes.index(axis) for axis in outer + inner])
    front = page_axes(outer, array.shape[: len(outer)])
    return (array.reshape(-1, *array.shape[len(outer) :]) if outer else array), front


def _channels_last(array: Any, channel_axis: int | None, ndim: int) -> Any:
    """Return an image or a stack with its channels last, and with one channel if it has none."""
    shape, axes = tuple(array.shape), "D, H, W" if ndim == 3 else "H, W"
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


def _opened(
    images: Any, axes: Mapping[str, int], channels: Sequence[Channel], reading: Reading
) -> Image:
    """Return images as the pages of one file, which run along these axes."""
    kind = NormalizedImage if reading.normalize else Image
    # The other options have been applied to each page already.
    rest = reading._replace(nodata=None, level=None, mpp=None, tissue=False)
    return kind(
        len(images),
        lambda index: _page(images[index], channels, reading),
        dict(axes),
        path=NAME,
        reading=rest,
    )


def _page(image: Any, channels: Sequence[Channel], reading: Reading) -> Page:
    """Return an image as a page. The slices of a volume lie one below the other.

    A raster's no-data values are like those that a file declares: each band has its own gaps.
    """
    check_type(image)
    hidden = image.mask.any(axis=-1) if np.ma.is_masked(image) else None
    if hidden is not None and isinstance(image, RasterWithGaps):
        hidden, declared = None, tuple(np.unique(image.data[image.mask]).tolist())
    else:
        declared = ()
    pixels = to_host(image.data if np.ma.isMaskedArray(image) else image)
    if None in channels and pixels.shape[-1] in (2, 4):
        check_alpha(pixels, -1)
        pixels = pixels[..., :-1]
    pixels = pixels.reshape(-1, *pixels.shape[-2:])
    stored = array_image(lambda: pixels, pixels.shape, pixels.dtype, "YXC").make(0)
    stored.nodata = declared
    page = Image(1, lambda _: stored, path=NAME, reading=reading)[0]
    if hidden is not None:
        known = ~hidden.reshape(pixels.shape[:2])
        mask = array_image(lambda: known, known.shape, known.dtype, "YX")[0]
        page = views.Within(page, lambda: mask)
    return page
