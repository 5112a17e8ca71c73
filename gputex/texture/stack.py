"""A user's ``(..., H, W)`` array, checked, and fed to a backend a batch at a time."""

import copy
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from gputex.backends import Backend, Counting, backend_of, run_on
from gputex.backends.block import Block
from gputex.core.arrays import Array, namespace, on_gpu, unbroadcast
from gputex.core.checks import kept_range
from gputex.core.pixels import (
    Pixels,
    channels_last,
    check_type,
    is_8_bit,
    may_end_in_channels,
    to_gray,
)
from gputex.core.slices import bounding_box
from gputex.filters import Bank, Box, grown, relative, whole
from gputex.texture.labelled import RasterWithGaps, channel_number
from gputex.texture.tensors import as_array, as_labels, is_picture, like, of_pictures, with_gaps

Result = TypeVar("Result")
ChannelAxis: TypeAlias = int | str | None
"""The number of an axis, or the name of a DataArray's dimension."""
BORDERS = ("valid", "reflect")
_OPAQUE = (1, 255, 65535)


class Stack:
    """Tiles and their mask. Nothing is copied or converted until a batch is asked for."""

    def __init__(
        self,
        tiles: Any,
        mask: Any = None,
        channel_axis: ChannelAxis = None,
        ndim: int = 2,
        keep: Sequence[float] | None = None,
    ) -> None:
        self.ndim, self.keep = check_ndim(ndim), None if keep is None else kept_range(keep)
        self.outline: Array = None
        self.known: Array = None
        """Where the pixels hold data, if a masked array or a file says that some do not."""
        self.ceiling = self.keep[1] if self.keep else math.inf
        if is_picture(tiles):  # they say themselves what their channels are
            tiles, channel_axis = of_pictures(tiles), None
        channel_axis, tiles = channel_number(tiles, channel_axis), with_gaps(tiles)
        self.source, pixels = tiles, as_array(tiles)
        check_type(pixels)
        mask = None if mask is None else as_labels(mask)
        self.pixels, mask, self.is_colour = arrange(pixels, mask, channel_axis, ndim)
        check_alpha(pixels, channel_axis)
        self.dtype, self.shape = pixels.dtype, self.pixels.shape[: -1 if self.is_colour else None]
        self.front, self.count = self.shape[:-ndim], math.prod(self.shape[:-ndim])
        self.mask = None if mask is None else self._fit(mask)
        if hasattr(tiles, "mask") and np.ma.is_masked(tiles):
            hidden = arrange(tiles.mask, None, channel_axis, ndim)[0]
            if self.is_colour and isinstance(tiles, RasterWithGaps):
                hidden = hidden[..., : 3 if hidden.shape[-1] >= 3 else 1].all(-1)
            elif self.is_colour:
                hidden = hidden.any(-1)
            self.known = ~hidden
            self.mask = self.known if self.mask is None else np.logical_and(self.known, self.mask)

    @classmethod
    def of_tiles(cls, tiles: Pixels, ceiling: float = math.inf, known: Array = None) -> Self:
        """Return ``(n, H, W)`` or ``(n, D, H, W)`` grey tiles as a stack, however narrow they are.

        Values above the ``ceiling`` have been dropped from them. Filters read the pixels that are
        ``known``: by default those that were valid before any were dropped.
        """
        check_type(tiles.values)
        stack = cls.__new__(cls)
        stack.pixels, stack.mask, stack.outline = tiles
        stack.source, stack.dtype, stack.shape = (
            tiles.values,
            tiles.values.dtype,
            tiles.values.shape,
        )
        stack.count, stack.front, stack.ndim = stack.shape[0], stack.shape[:1], len(stack.shape) - 1
        stack.is_colour, stack.keep, stack.ceiling = False, None, ceiling
        stack.known = with_data(tiles) if known is None else known
        return stack

    @property
    def sides(self) -> tuple[int, ...]:
        """The shape of one tile."""
        return self.shape[-self.ndim :]

    def _fit(self, mask: Array) -> Array:
        try:
            return namespace(mask).broadcast_to(mask, self.shape)
        except ValueError:
            raise ValueError(
                f"the mask has shape {mask.shape}; give it the tiles' shape, {self.shape}, "
                "or that of one tile."
            ) from None

    def check_size(self, reach: int, what: object, border: str) -> None:
        """Refuse an unknown border, and tiles too small to get a label."""
        if border not in BORDERS:
            raise ValueError(f"unknown border {border!r}; choose {' or '.join(BORDERS)}.")
        side = 2 * reach + 1 if border == "valid" else reach + 1
        if border != "valid" and self.ndim == 3 and reach:
            raise ValueError("the border of a volume is not mirrored; leave `border=` out.")
        if min(sides := self.sides) < side:
            raise ValueError(
                f"tiles of {'×'.join(map(str, sides))} are too small for {what}; "
                f"use at least {'×'.join([str(side)] * self.ndim)}."
            )

    def within(self, box: tuple[slice, ...]) -> Self:
        """Return the stack of one box of every tile."""
        part, where = copy.copy(self), (*[slice(None)] * len(self.front), *box)
        masks = self.mask, self.outline, self.known
        cut = {id(each): None if each is None else each[where] for each in masks}  # one may be two
        part.mask, part.outline, part.known = (cut[id(each)] for each in masks)
        part.pixels = self.pixels[where]
        part.shape = part.pixels.shape[: len(self.shape)]
        return part

    def around(self, box: Box, margins: Sequence[int]) -> tuple[Self, Box]:
        """Return the stack of a box with a margin, and where the box lies in it."""
        outer = grown(box, margins, self.sides)
        return self.within(outer), relative(box, outer)

    def bounds(self, least: int) -> Box:
        """Return the box that holds all that a mask on the host does, with sides of ``least``."""
        if self.mask is None or on_gpu(self.mask) or not self.count:
            return whole(self.sides)
        masks = unbroadcast(self.mask if self.outline is None else self.outline)
        masks = masks.reshape(-1, *masks.shape[-self.ndim :])
        joint = np.broadcast_to(masks[0] if len(masks) == 1 else masks.any(0), self.sides)
        return bounding_box(joint, least)

    @property
    def may_lack_data(self) -> bool:
        return self.known is not None or self.dtype.kind == "f"

    def has_gaps(self) -> bool:
        """Whether there is a mask, or a NaN."""
        if self.mask is not None:
            return True
        if self.dtype.kind != "f" or not self.pixels.size:
            return False
        with backend_of(self.pixels):
            return math.isnan(self.pixels.min())

    def run(
        self,
        job: Callable[[Backend], Result],
        device: str,
        threads: int | None = None,
        cost: float = 1,
        kernels: int = 10,
    ) -> Result:
        """Return ``job(backend)``, for a job of ``cost`` times the work of a 3×3 pattern."""
        work = math.prod(self.shape) * cost
        return run_on(
            device, job, self.pixels, mask=self.mask, work=work, kernels=kernels, threads=threads
        )

    def block(self, backend: Backend, batch: slice) -> Block:
        """Return a batch of the tiles, grey, in the backend's memory."""
        pixels = backend.put(self._take(self.pixels, batch))
        if self.is_colour:
            pixels = to_gray(pixels, -1)
        masks = self.mask, self.outline, self.known
        distinct = {id(each): each for each in masks if each is not None}
        put = {key: self._masks(backend, each, batch) for key, each in distinct.items()}
        mask, outline, known = (put.get(id(each)) for each in masks)
        if self.keep:
            pixels, mask, outline = Pixels(pixels, mask, outline).keeping(self.keep)
        return Block(pixels, mask, outline, self.ceiling, known=known)

    def _masks(self, backend: Backend, masks: Array, batch: slice) -> Array:
        """Return some tiles' masks in the backend's memory. One for all tiles is copied once."""
        masks = self._take(masks, batch)
        counted = backend.put(unbroadcast(masks)).astype(bool, copy=False)
        return backend.xp.broadcast_to(counted, masks.shape)

    def _take(self, array: Array, batch: slice) -> Array:
        """Tiles by their number. A reshape is made only if it would not copy the stack."""
        axes = len(self.front)
        if axes <= 1:
            return array[batch] if axes else array[None]
        sized = [(n, step) for n, step in zip(self.front, array.strides, strict=False) if n > 1]
        if all(outer == n * inner for (_, outer), (n, inner) in pairwise(sized)):
            return array.reshape(self.count, *array.shape[axes:])[batch]
        with backend_of(array) as own:
            return array[own.xp.unravel_index(own.xp.arange(batch.start, batch.stop), self.front)]

    def scratch_for(self, bank: Bank, backend: Backend) -> int:
        """Return the 8-byte values that filtering a tile is to count for, in the size of a batch.

        A CPU's batch must fit its cache. A card's must be large, and is halved if it does not fit.
        """
        copies = max(each.working_bytes for each in bank) // 8 if backend.xp is np else 1
        return copies * math.prod(self.sides)

    def apply(
        self,
        backend: Backend,
        function: Callable[[Counting, Block], Array],
        shape: tuple[int, ...],
        dtype: Any,
        scratch: int = 0,
    ) -> Any:
        """``(..., *shape)``: the function's result for every tile, where the tiles were.

        ``scratch`` is how many 8-byte values the function holds for a tile, besides its result.
        """
        dtype, pixels = np.dtype(dtype), self.pixels
        tile_bytes = pixels.nbytes // (self.count or 1)
        item_bytes = max(tile_bytes, math.prod(shape) * dtype.itemsize + 8 * scratch)
        to_host = backend.xp is np or not on_gpu(pixels)

        def compute(batch: slice) -> Array:
            return function(backend.counting, self.block(backend, batch))

        with backend:
            out = backend.gather(compute, (self.count, *shape), dtype, item_bytes, to_host)
            return like(out.reshape(self.front + shape), self.source)


def with_data(pixels: Pixels) -> Array:
    """Return where pixels were valid before any values were dropped, or None for everywhere."""
    return pixels.valid if pixels.outline is None else pixels.outline


def check_ndim(ndim: int) -> int:
    if ndim not in (2, 3):
        raise ValueError(f"`ndim=` must be 2 for tiles or 3 for volumes, not {ndim!r}.")
    return ndim


def check_alpha(pixels: Array, channel_axis: int | None, may_read: bool = True) -> None:
    """Refuse two or four channels whose last, which grey leaves out, could as well be a band."""
    if channel_axis is None or (count := pixels.shape[channel_axis]) not in (2, 4):
        return
    if is_8_bit(pixels.dtype) and channel_axis in (-1, pixels.ndim - 1):  # a picture
        return
    if may_read and _is_opaque(channels_last(pixels, channel_axis)[..., -1]):
        return
    raise ValueError(
        f"the last of the {count} channels of these {pixels.dtype} pixels may be alpha or a band. "
        f"If it is alpha, pass only the first {'three' if count == 4 else 'one'}. If they are "
        "bands, pass them as a stack, (..., bands, H, W), with no channel_axis; or one at a time "
        "to region_features and the estimators."
    )


def _is_opaque(alpha: Array) -> bool:
    if not alpha.size:
        return True
    with backend_of(alpha):
        least, most = float(alpha.min()), float(alpha.max())
    return least == most and most in _OPAQUE


def arrange(
    pixels: Array, mask: Any, channel_axis: int | None, ndim: int = 2
) -> tuple[Array, Any, bool]:
    """The pixels as ``(..., H, W)`` or, if they are colour, ``(..., H, W, channels)``.

    Also their mask, and whether they are colour. More than four channels become tiles.
    """
    shape = pixels.shape
    if len(shape) < ndim + (channel_axis is not None and ndim > 2):
        noun, axes = ("volume", "D, H, W") if ndim > 2 else ("image", "H, W")
        raise ValueError(f"an array of shape {shape} is no {noun}; pass ({axes}) or (..., {axes}).")
    if channel_axis is not None:
        pixels = channels_last(pixels, channel_axis)
        if pixels.shape[-1] <= 4:
            return pixels, mask, True
        if mask is not None and ndim < mask.ndim < pixels.ndim:
            mask = mask[(..., None, *[slice(None)] * ndim)]
        *order, last = range(pixels.ndim)
        return pixels.transpose([*order[:-ndim], last, *order[-ndim:]]), mask, False
    if may_end_in_channels(shape[:-ndim] + shape[-2:]):
        raise ValueError(
            f"the last axis of an array of shape {shape} may be channels; pass channel_axis=-1, or "
            f"array[..., None{', :' * ndim}] if these are tiles {shape[-1]} pixels wide."
        )
    return pixels, mask, False
