"""Images whose values are given in standard deviations from their own mean."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from gputex.core.pixels import Pixels
from gputex.core.slices import batches
from gputex.files.read.image import Image
from gputex.files.read.page import ALL, Channel, Page
from gputex.files.read.views import SameChannels

_WINDOW_SIDE = 1024


class Moments(NamedTuple):
    """How many values there are, their mean, and the sum of their squared distances from it."""

    size: int = 0
    mean: float = 0
    squares: float = 0

    def including(self, values: np.ndarray) -> "Moments":
        """Return the moments with these values too (Chan, Golub and LeVeque, 1979)."""
        if not values.size:
            return self
        mean = self.mean if self.size else float(values[0])  # so that a flat image's is exact
        distances = values.astype(float) - mean
        shift, size = distances.mean(), self.size + values.size
        squares = np.square(distances - shift).sum() + shift**2 * self.size * values.size / size
        return Moments(size, mean + shift * (values.size / size), self.squares + squares)

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Return the values in deviations from the mean. Those of a flat image are all 0."""
        deviation = math.sqrt(self.squares / self.size) if self.squares else 1
        return (values.astype(float) - self.mean) / deviation


@dataclass
class NormalizedImage(Image):
    """Each channel of each picture is scaled alone. The slices of a volume are one picture."""

    moments: dict[tuple[range, Channel], Moments] = field(default_factory=dict)

    @classmethod
    def like(cls, image: Image) -> Self:
        return cls(**vars(image))

    def page(self, index: int, level: int | None = None) -> Page:
        page = super().page(index, level)
        if level is not None:
            return page
        moments = partial(self._moments, self._slices_with(range(self.count)[index]))
        return _Normalized(page, moments, self.reading.normalize or 1)

    def _slices_with(self, index: int) -> range:
        """Return the pages of the volume that a page lies in, or else the page alone."""
        axes = self.page_axes or {"P": self.count}
        depths = [axis for axis in ("ZP" if self.reading.volume else "Z") if axes.get(axis, 1) > 1]
        if not depths or math.prod(axes.values()) != self.count:
            return range(index, index + 1)
        depth, step = axes[depths[0]], math.prod([*axes.values()][[*axes].index(depths[0]) + 1 :])
        first = index - index // step % depth * step
        return range(first, first + depth * step, step)

    def _moments(self, pages: range, chosen: Sequence[Channel]) -> list[Moments]:
        if new := [channel for channel in chosen if (pages, channel) not in self.moments]:
            found = _moments_of((Image.page(self, index) for index in pages), tuple(new))
            self.moments |= {(pages, c): each for c, each in zip(new, found, strict=True)}
        return [self.moments[pages, channel] for channel in chosen]


def _moments_of(pages: Iterable[Page], chosen: tuple[Channel, ...]) -> list[Moments]:
    found = [Moments()] * len(chosen)
    for read in _windows(pages, chosen):
        found = [own.including(new.counted()) for own, new in zip(found, read, strict=True)]
    return found


def _windows(pages: Iterable[Page], chosen: Sequence[Channel]) -> Iterator[list[Pixels]]:
    """Yield all the pixels of some pages, a few whole blocks at a time."""
    for page in pages:
        side, (tall, wide) = min(_WINDOW_SIDE, math.isqrt(page.max_pixels)), page.block_shape
        wide *= max(1, side // wide)
        tall *= max(1, side**2 // (tall * wide))
        for window in product(batches(page.shape[0], tall), batches(page.shape[1], wide)):
            yield page.read_channels(chosen, *window)


class _Normalized(SameChannels):
    def __init__(
        self, base: Page, moments: Callable[[Sequence[Channel]], list[Moments]], factor: float
    ) -> None:
        super().__init__(base)
        self.moments, self.factor, self.is_normalized = moments, factor, True

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(float)

    def type_of(self, channel: Channel) -> np.dtype:
        self.find_channel(channel)
        return self.dtype

    def sources_of(self, derived: Sequence[Channel]) -> list[Channel]:
        return list(derived)  # it is their own values that are scaled, and not the colours'

    def read_channels(
        self, chosen: Sequence[Channel], rows: slice = ALL, columns: slice = ALL
    ) -> list[Pixels]:
        moments = self.moments(chosen)
        return [
            pixels._replace(values=self.factor * own.scores(pixels.values))
            for pixels, own in zip(
                self.base.read_channels(chosen, rows, columns), moments, strict=True
            )
        ]
