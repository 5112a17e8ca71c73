"""The changed copies of training samples that ``augment`` asks for."""

import copy
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from gputex import augment
from gputex.files.read import Pixels
from gputex.learning.data.cuts import Tiles

Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]
USUAL = "rotate,scale"
_ZOOM = 4 / 3


def middle(tiles: np.ndarray, height: int, width: int) -> np.ndarray:
    top, left = (tiles.shape[-2] - height) // 2, (tiles.shape[-1] - width) // 2
    return tiles[..., top : top + height, left : left + width]


def zoomed(tiles: np.ndarray, factor: float) -> np.ndarray:
    height, width = tiles.shape[-2:]
    return augment.resize(tiles, (round(height * factor), round(width * factor)))


def _turned(tiles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return augment.rotate(tiles, seed=rng)


def noisy(tiles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return augment.add_noise(tiles, 10 ** rng.uniform(0.5, 2, tiles.shape[:-2]), seed=rng)


CHANGES: dict[str, list[Change]] = {
    "rotate": [_turned, _turned],
    "scale": [
        lambda tiles, _: zoomed(tiles, 1 / _ZOOM),
        lambda tiles, _: middle(zoomed(tiles, _ZOOM), *tiles.shape[-2:]),
    ],
    "noise": [noisy],
    "equalize": [lambda tiles, _: augment.equalize(tiles)],
}


def parse_changes(names: bool | str | Iterable[str]) -> list[Change]:
    """The changes that these names, or this text of names joined by commas, stand for."""
    if isinstance(names, bool):
        names = USUAL * names
    chosen = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    for name in filter(None, chosen):
        if name not in CHANGES:
            raise ValueError(f"unknown augmentation {name!r}; choose from {', '.join(CHANGES)}.")
    return [change for name, changes in CHANGES.items() if name in chosen for change in changes]


def variants(tiles: Tiles, changes: list[Change], rng: np.random.Generator) -> Iterator[Tiles]:
    """The tiles after each change, which may shrink them. Only noise differs by channel."""
    for change in changes:
        draws = [*(rng if change is noisy else copy.deepcopy(rng) for _ in tiles[1:]), rng]
        yield [_changed(pixels, change, each) for pixels, each in zip(tiles, draws, strict=True)]


def _changed(pixels: Pixels, change: Change, rng: np.random.Generator) -> Pixels:
    # The extra axis says that narrow tiles are not channels.
    if pixels.valid is None:
        return Pixels(change(pixels.values[:, None], rng)[:, 0])
    # As NaN, what is no data stays out of every interpolation and histogram.
    values = change(pixels.filled()[:, None], rng)[:, 0]
    valid = ~np.isnan(values)
    return Pixels(augment.nearest_of_type(np.where(valid, values, 0), pixels.values.dtype), valid)
