"""The changed copies of training samples that ``augment`` asks for."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from gputex import augment
from gputex.files.read import Pixels

Change = Callable[[np.ndarray, np.random.Generator], np.ndarray]
USUAL = "rotate,scale"
_ZOOM = 4 / 3


def middle(tiles: np.ndarray, height: int, width: int) -> np.ndarray:
    top, left = (tiles.shape[-2] - height) // 2, (tiles.shape[-1] - width) // 2
    return tiles[..., top : top + height, left : left + width]


def _zoomed(tiles: np.ndarray, factor: float) -> np.ndarray:
    height, width = tiles.shape[-2:]
    return augment.resize(tiles, (round(height * factor), round(width * factor)))


def _turned(tiles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return augment.rotate(tiles, seed=rng)


CHANGES: dict[str, list[Change]] = {
    "rotate": [_turned, _turned],
    "scale": [
        lambda tiles, _: _zoomed(tiles, 1 / _ZOOM),
        lambda tiles, _: middle(_zoomed(tiles, _ZOOM), *tiles.shape[-2:]),
    ],
    "noise": [
        lambda tiles, rng: augment.add_noise(tiles, 10 ** rng.uniform(0.5, 2, len(tiles)), seed=rng)
    ],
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


def variants(tiles: Pixels, changes: list[Change], rng: np.random.Generator) -> Iterator[Pixels]:
    """A changed ``(n, h, w)`` stack for each change. Rotated and shrunk tiles are smaller."""
    for change in changes:
        if tiles.valid is None:
            yield Pixels(change(tiles.values, rng))
            continue
        # As NaN, what is no data stays out of every interpolation and histogram.
        values = change(tiles.filled(), rng)
        valid = ~np.isnan(values)
        yield Pixels(augment.nearest_of_type(np.where(valid, values, 0), tiles.values.dtype), valid)
