"""Every change that is made to tiles, whether to learn from them or to test a classifier.

A change first draws its random numbers, and is applied later. So the draws can be made in one
place and in a fixed order, while the tiles are changed in any order and in any process.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

from gputex import augment
from gputex.core.pixels import Pixels
from gputex.learning.common.tiles import Tiles, grey_of, middle

Draws = Any
"""A sequence with an entry for each tile, of which any slice serves the same slice of the tiles."""
Shape = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Change:
    """A change to ``(n, 1, h, w)`` tiles. This base class leaves them as they are.

    The second axis tells `gputex.augment` that narrow tiles are not channels.
    """

    by_channel: bool = False
    """Whether each channel gets draws of its own."""
    to_grey: bool = False
    """Whether red, green and blue all become the changed grey."""

    def draw(self, shape: Shape, rng: np.random.Generator) -> Draws:
        """Return the random numbers for tiles of this shape."""
        return range(shape[0])

    def apply(self, tiles: np.ndarray, draws: Draws) -> np.ndarray:
        """Return the changed tiles in their own type. They may have become smaller."""
        return tiles


@dataclass(frozen=True)
class Rotate(Change):
    """Turns tiles by an angle in degrees, or each by a random one."""

    angle: float | None = None

    def draw(self, shape: Shape, rng: np.random.Generator) -> Draws:
        if self.angle is None:
            return rng.uniform(0, 360, shape[:-2])
        return np.full(shape[:-2], self.angle)

    def apply(self, tiles: np.ndarray, draws: Draws) -> np.ndarray:
        return augment.rotate(tiles, draws)


@dataclass(frozen=True)
class RotateObliquely(Change):
    """Turns each tile far from the quarter turns, which leave invariant features as they are."""

    zoom: float | None = None
    """Enlarging the middle square first leaves room to turn it with no loss of size."""

    def draw(self, shape: Shape, rng: np.random.Generator) -> Draws:
        return rng.uniform(15, 75, shape[:-2]) + 90 * rng.integers(4, size=shape[:-2])

    def apply(self, tiles: np.ndarray, draws: Draws) -> np.ndarray:
        if self.zoom is None:
            return augment.rotate(tiles, draws)
        side = min(tiles.shape[-2:])
        enlarged = _resized(middle(tiles, side, side), self.zoom)
        return middle(augment.rotate(enlarged, draws), side, side)


@dataclass(frozen=True)
class Zoom(Change):
    """Resizes tiles by a factor. Enlarged tiles are cut back to their size."""

    factor: float

    def apply(self, tiles: np.ndarray, draws: Draws) -> np.ndarray:
        resized = _resized(tiles, self.factor)
        return middle(resized, *tiles.shape[-2:]) if self.factor > 1 else resized


@dataclass(frozen=True)
class Equalize(Change):
    """Moves each tile so much of the way to its equalised histogram."""

    strength: float = 1

    def apply(self, tiles: np.ndarray, draws: Draws) -> np.ndarray:
        return augment.equalize(tiles, self.strength)


@dataclass(frozen=True)
class Noise(Change):
    """Adds Gaussian noise at a signal-to-noise ratio, or at a random one from 3 to 100."""

    snr: float | None = None

    def draw(self, shape: Shape, rng: np.random.Generator) -> Draws:
        """Return each tile's ratio, and the generator's state, which is smaller than the noise."""
        count = shape[0]
        ratios = 10 ** rng.uniform(0.5, 2, count) if self.snr is None else [self.snr] * count
        draws = []
        for ratio in ratios:
            draws.append((ratio, rng.bit_generator.state))
            rng.standard_normal(math.prod(shape[1:]))
        return draws

    def apply(self, tiles: np.ndarray, draws: Draws) -> np.ndarray:
        ratios, states = zip(*draws, strict=True)
        rng = np.random.default_rng(0)
        rng.bit_generator.state = states[0]
        return augment.add_noise(tiles, np.array(ratios)[:, None], seed=rng)


@dataclass(frozen=True)
class EvenNoise(Change):
    """Adds Gaussian noise with one standard deviation for all the tiles."""

    deviation: float

    def draw(self, shape: Shape, rng: np.random.Generator) -> Draws:
        return rng.standard_normal(shape, np.float32)

    def apply(self, tiles: np.ndarray, draws: Draws) -> np.ndarray:
        return augment.nearest_of_type(tiles.astype(float) + self.deviation * draws, tiles.dtype)


@dataclass(frozen=True)
class WashOut(Change):
    """Puts each tile on a few coarse levels, as near black or white, where neighbours often tie."""

    widest_step: float

    def draw(self, shape: Shape, rng: np.random.Generator) -> Draws:
        return self.widest_step * rng.uniform(0.5, 1, (shape[0], 1, 1, 1))

    def apply(self, tiles: np.ndarray, draws: Draws) -> np.ndarray:
        values = tiles.astype(float)
        start = values[..., :1, :1]
        coarse = start + draws * np.rint((values - start) / draws)
        return augment.nearest_of_type(coarse, tiles.dtype)


@dataclass(frozen=True)
class Blur(Change):
    """Blurs tiles by a Gaussian with this standard deviation in pixels."""

    sigma: float

    def apply(self, tiles: np.ndarray, draws: Draws) -> np.ndarray:
        blurred = ndimage.gaussian_filter(tiles.astype(float), self.sigma, radius=2, axes=(2, 3))
        return augment.nearest_of_type(blurred, tiles.dtype)


AUGMENTATIONS: dict[str, list[Change]] = {
    "rotate": [Rotate(), Rotate()],
    "scale": [Zoom(3 / 4), Zoom(4 / 3)],
    "noise": [Noise(by_channel=True)],
    "equalize": [Equalize()],
}
"""The changes that a user can ask for."""
_USUAL = "rotate,scale"


def parse_changes(names: bool | str | Iterable[str]) -> list[Change]:
    """Return the changes that these names, or this text of names joined by commas, stand for."""
    if isinstance(names, bool):
        names = _USUAL if names else ""
    chosen = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    for name in chosen:
        if name and name not in AUGMENTATIONS:
            known = ", ".join(AUGMENTATIONS)
            raise ValueError(f"unknown augmentation {name!r}; choose from {known}.")
    return [change for name in AUGMENTATIONS if name in chosen for change in AUGMENTATIONS[name]]


def draw_for(tiles: Tiles, change: Change, rng: np.random.Generator) -> list[Draws]:
    """Return the draws for each channel of some tiles."""
    shape = tiles[0].values[:, None].shape
    if change.by_channel:
        return [change.draw(shape, rng) for _ in tiles]
    return [change.draw(shape, rng)] * len(tiles)


def apply_to(tiles: Tiles, change: Change, draws: Sequence[Draws]) -> Tiles:
    """Return the tiles after a change, with the draws that ``draw_for`` gave."""
    if change.to_grey:
        return [_changed(grey_of(tiles), change, draws[0])] * len(tiles)
    return [_changed(pixels, change, own) for pixels, own in zip(tiles, draws, strict=True)]


def changed(tiles: Tiles, change: Change, rng: np.random.Generator) -> Tiles:
    """Return the tiles after a change, with fresh draws."""
    return apply_to(tiles, change, draw_for(tiles, change, rng))


def _changed(pixels: Pixels, change: Change, draws: Draws) -> Pixels:
    if pixels.valid is None:
        return Pixels(change.apply(pixels.values[:, None], draws)[:, 0])
    # As NaN, what is no data stays out of every interpolation and histogram.
    values = change.apply(pixels.filled()[:, None], draws)[:, 0]
    valid = ~np.isnan(values)
    return Pixels(augment.nearest_of_type(np.where(valid, values, 0), pixels.values.dtype), valid)


def _resized(tiles: np.ndarray, factor: float) -> np.ndarray:
    height, width = tiles.shape[-2:]
    return augment.resize(tiles, (round(height * factor), round(width * factor)))
