"""Pages that are made of other pages: shrunk, stretched, masked, or joined as channels."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from gputex.core.pixels import Pixels
from gputex.core.slices import batches
from gputex.files.read.errors import ImageError
from gputex.files.read.page import ALL, Channel, Page

Window = tuple[slice, slice]
_BAND_PIXELS = 1 << 22


class View(Page):
    """An upright page that reads from another, and is like it in whatever it does not set."""

    def __init__(self, base: Page, shape: tuple[int, int]) -> None:
        vars(self).update(vars(base))
        self.base, self.stored_shape, self.orientation = base, shape, 1
        self.block = base.block_shape

    @property
    def may_lack_data(self) -> bool:
        return self.base.may_lack_data

    @property
    def block_bytes(self) -> int:
        return self.base.block_bytes

    def check_window(self, height: int, width: int, advice: str = "") -> None:
        self.base.check_window(height, width, advice)

    def _clipped(self, rows: slice, columns: slice) -> Window:
        return slice(*rows.indices(self.shape[0])[:2]), slice(*columns.indices(self.shape[1])[:2])


class SameChannels(View):
    """A view of the size and the channels of its base, which ``read_channels`` alters."""

    def __init__(self, base: Page) -> None:
        super().__init__(base, base.shape)

    @property
    def dtype(self) -> np.dtype:
        return self.base.dtype

    def type_of(self, channel: Channel) -> np.dtype:
        return self.base.type_of(channel)


class Shrunk(View):
    """Each pixel is the mean of the area that it covers, and counts if all of that does."""

    def __init__(self, base: Page, factors: tuple[float, float]) -> None:
        height, width = (
            max(1, int(n / f + 1e-6)) for n, f in zip(base.shape, factors, strict=True)
        )
        super().__init__(base, (height, width))
        self.factors, (tall, wide) = factors, base.block_shape
        self.block = math.ceil(tall / factors[0]), math.ceil(wide / factors[1])
        self.scale = base.scale[0] * factors[0], base.scale[1] * factors[1]

    def _read(self, chosen: Sequence[int | None], rows: slice, columns: slice) -> list[Pixels]:
        rows, columns = self._clipped(rows, columns)
        height, width = rows.stop - rows.start, columns.stop - columns.start
        self.check_window(height, width)
        values = np.empty((len(chosen), height, width), self.dtype)
        valid = np.ones(values.shape, bool)
        # In squares, so that little of the larger page is held, and little is decoded twice.
        side = math.isqrt(_BAND_PIXELS) / max(self.factors)
        is_tiled = self.base.block_shape[1] < self.base.shape[1]
        wide = math.ceil(side) if is_tiled else max(width, 1)
        for ys in batches(height, int(side * side / wide)):
            down, under_rows = self._weights(0, rows.start + ys.start, ys.stop - ys.start)
            for xs in batches(width, wide):
                across, under = self._weights(1, columns.start + xs.start, xs.stop - xs.start)
                for k, pixels in enumerate(self.base.read_channels(chosen, under_rows, under)):
                    means = _mix(_mix(pixels.values, down, 0), across, 1)
                    values[k, ys, xs] = means if self.dtype.kind == "f" else np.rint(means)
                    if pixels.valid is not None:
                        valid[k, ys, xs] = _mix(_mix(~pixels.valid, down, 0), across, 1) == 0
        return [Pixels(v, None if m.all() else m) for v, m in zip(values, valid, strict=True)]

    def _weights(self, axis: int, first: int, count: int) -> tuple[np.ndarray, slice]:
        """``(2, taps, count)``: the pixels under each new one and their shares; and their span."""
        factor, length = self.factors[axis], self.base.shape[axis]
        edges = ((first + np.arange(count + 1)) * factor).round(6).clip(max=length)
        starts, stops = edges[:-1], edges[1:]
        under = np.floor(starts) + np.arange((np.ceil(stops) - np.floor(starts)).max())[:, None]
        shares = (np.minimum(under + 1, stops) - np.maximum(under, starts)).clip(0)
        span = slice(int(starts[0]), math.ceil(stops[-1]))
        under = np.minimum(under, np.ceil(stops) - 1) - span.start
        return np.stack([under, shares / (stops - starts)]), span


def _mix(values: np.ndarray, weights: np.ndarray, axis: int) -> Any:
    """Sums in a fixed order, so that a pixel is the same in whichever window it is read."""
    exact = np.result_type(values.dtype, np.float32)
    return sum(
        values.take(under.astype(np.intp), axis) * np.expand_dims(shares.astype(exact), 1 - axis)
        for under, shares in zip(*weights, strict=True)
    )


class Stretched(View):
    """Labels of another resolution, fitted to a page by the nearest neighbour.

    They cover the page, unless a ``corner`` says where they start, in pixels of the full
    resolution. All round them is then background.
    """

    def __init__(self, base: Page, onto: Page, corner: tuple[float, float] | None = None) -> None:
        super().__init__(base, onto.shape)
        self.scale, self.corner = onto.scale, corner

    def labels(self, rows: slice = ALL, columns: slice = ALL) -> np.ndarray:
        ys, xs = (self._nearest(*pair) for pair in enumerate(self._clipped(rows, columns)))
        has_row, has_column = (
            (ys >= 0) & (ys < self.base.shape[0]),
            (xs >= 0) & (xs < self.base.shape[1]),
        )
        if has_row.all() and has_column.all():
            return self._at(ys, xs)
        if not (has_row.any() and has_column.any()):
            return np.zeros((len(ys), len(xs)), np.uint8)
        found = self._at(ys[has_row], xs[has_column])
        return np.pad(found, [(has.argmax(), has[::-1].argmax()) for has in (has_row, has_column)])

    def _nearest(self, axis: int, span: slice) -> np.ndarray:
        """Return the stored label under the centre of each pixel, along one axis."""
        step = self.scale[axis] / self.base.scale[axis]
        centres = (np.arange(span.start, span.stop) + 0.5) * step
        if self.corner is None:
            return centres.astype(np.intp).clip(max=self.base.shape[axis] - 1)
        return np.floor(centres - self.corner[axis] / self.base.scale[axis]).astype(np.intp)

    def _at(self, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
        bands, across = [], slice(xs[0], xs[-1] + 1)
        stored_per_row = (xs[-1] - xs[0] + 1) * self.scale[0] / self.base.scale[0]
        for some in batches(len(ys), int(_BAND_PIXELS / stored_per_row)):
            down = ys[some]
            band = self.base.labels(slice(down[0], down[-1] + 1), across)
            bands.append(band.take(xs - xs[0], 1).take(down - down[0], 0))
        return bands[0] if len(bands) == 1 else np.concatenate(bands)


class Within(SameChannels):
    """A page that has no data where a mask of its size is 0. Such blocks are never decoded."""

    def __init__(self, base: Page, mask: Callable[[], Page]) -> None:
        super().__init__(base)
        self.mask = mask

    @property
    def may_lack_data(self) -> bool:
        return True

    def sources_of(self, derived: Sequence[Channel]) -> list[Channel]:
        return self.base.sources_of(derived)

    def read_channels(
        self, chosen: Sequence[Channel], rows: slice = ALL, columns: slice = ALL
    ) -> list[Pixels]:
        window = self._clipped(rows, columns)
        inside = self.mask().labels(*window) != 0
        found = read_where(self.base, chosen, window, inside)
        return found if inside.all() else [pixels.within(inside) for pixels in found]


class Kept(SameChannels):
    """A page that has no data where its values lie outside a closed range."""

    def __init__(self, base: Page, ends: tuple[float, float]) -> None:
        super().__init__(base)
        self.ends = ends

    @property
    def may_lack_data(self) -> bool:
        return True

    def sources_of(self, derived: Sequence[Channel]) -> list[Channel]:
        return list(derived)  # it is their own values that are kept, and not the colours'

    def read_channels(
        self, chosen: Sequence[Channel], rows: slice = ALL, columns: slice = ALL
    ) -> list[Pixels]:
        return [each.keeping(self.ends) for each in self.base.read_channels(chosen, rows, columns)]


class Joined(View):
    """Pages of one size and type, each of which gives its grey values as one channel."""

    def __init__(self, pages: Sequence[Page], names: Sequence[str] = ()) -> None:
        first = pages[0]
        super().__init__(first, first.shape)
        for page in pages:
            if (page.shape, page.dtype) != (first.shape, first.dtype):
                reason = (
                    f"differs in size or pixel type from {first.path}, another of its channels."
                )
                raise ImageError(page.path, reason)
        self.pages, self.channel_names, self.stored_type = pages, names, first.dtype
        self.samples, self.kind, self.palette, self.alpha = len(pages), "bands", None, None
        self.calibration, self.channel_numbers = (), ()

    @property
    def may_lack_data(self) -> bool:
        return any(page.may_lack_data for page in self.pages)

    @property
    def block_bytes(self) -> int:
        return sum(page.block_bytes for page in self.pages)

    def _read(self, chosen: Sequence[int | None], rows: slice, columns: slice) -> list[Pixels]:
        return [self.pages[channel or 0].read(None, rows, columns) for channel in chosen]


def read_where(
    page: Page, chosen: Sequence[Channel], window: Window, needed: np.ndarray
) -> list[Pixels]:
    """A window of a page, of which only the stored tiles that hold a needed pixel are decoded.

    The rest is 0.
    """
    tall, wide = page.block_shape
    if needed.any() if wide >= page.shape[1] else needed.all():
        return page.read_channels(chosen, *window)
    top, left = window[0].start or 0, window[1].start or 0
    outs = [Pixels(np.zeros(needed.shape, page.type_of(channel))) for channel in chosen]
    if page.may_lack_data:
        outs = [out.within(np.ones(needed.shape, bool)) for out in outs]
    if isinstance(page, Kept):
        outs = [out._replace(outline=np.ones(needed.shape, bool)) for out in outs]
    if not needed.any():
        return outs
    ys, xs = (
        np.unique(np.arange(-(start % step), length + step, step).clip(0, length)).tolist()
        for start, step, length in zip((top, left), (tall, wide), needed.shape, strict=True)
    )
    for y0, y1 in pairwise(ys):
        wanted = np.logical_or.reduceat(needed[y0:y1].any(axis=0), xs[:-1])
        changes = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
        for x0, x1 in np.take(xs, changes).reshape(-1, 2).tolist():
            part = slice(top + y0, top + y1), slice(left + x0, left + x1)
            for out, pixels in zip(outs, page.read_channels(chosen, *part), strict=True):
                for whole, piece in zip(out, pixels, strict=True):
                    if whole is not None and piece is not None:
                        whole[y0:y1, x0:x1] = piece
    return outs


def scale_between(full: tuple[int, int], level: tuple[int, int]) -> tuple[float, float]:
    """How many pixels of the full resolution one of a level is high and wide.

    Writers round the sides of a level, so a whole number that fits both is taken as exact.
    """
    factor = max(1, round(max(full) / max(level)))
    if all(abs(a / factor - b) < 1 for a, b in zip(full, level, strict=True)):
        return factor, factor
    return full[0] / level[0], full[1] / level[1]


def is_level_of(full: tuple[int, int], level: tuple[int, int]) -> bool:
    """Whether this is the same shape at a resolution that is no higher."""
    factor = max(full) / max(level)
    return factor >= 1 and all(abs(a / factor - b) <= 2 for a, b in zip(full, level, strict=True))
