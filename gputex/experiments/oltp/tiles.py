"""The OLTP paper's experiments 3 and 4: tiles of 20 textures, equalised, rotated and noisy."""

import math
from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gputex import augment
from gputex.core.pixels import tile_view
from gputex.experiments import figures
from gputex.experiments.figures import Picture
from gputex.experiments.measurements import Table
from gputex.experiments.oltp.paper import HELD_OUT, IMAGES, LARGE_TILE_SNRS, METHODS, SNRS, WHOLE
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.plates import ALBUM_SIDE, Images

TILE, LARGE_TILE = 64, 128
SURROUND = 92
"""The side of a square that holds a tile at any angle."""


def equalisation(setting: Setting, images: Images) -> Iterator[Table | Picture]:
    """Fig. 7 and Table 6."""
    plates = _stack(images)
    flattened = augment.equalize(plates)
    original, equalised = _counts(setting, plates, TILE), _counts(setting, flattened, TILE)
    surrounds = _surrounds(flattened)
    number = surrounds.shape[1]
    table = Table(
        "table6",
        "Table 6. Accuracy on original, equalised and rotated tiles (%)",
        f"Each repeat tests a random {number // 2} of each plate's {number} tiles of "
        f"{TILE}×{TILE}. A plate is equalised as a whole. Each tile turns by its own random angle, "
        "and takes its corners from the plate around it, not from padding. A “whole plate” model "
        "sums all the tiles, and so holds the test pixels. An “other tiles” model sums the rest, "
        "less any pixel that a rotated test tile can reach.",
        ("models", "method", "images"),
    )
    for rng in setting.generators("equalisation"):
        tested = _half(rng, *surrounds.shape[:2])
        angles = rng.uniform(0, 360, tested.shape)
        turned = augment.rotate(surrounds, angles, size=TILE)
        unseen = _unseen(plates.shape[-1], tested, angles)
        rotated = {method: setting.counts(turned, method) for method in METHODS}
        rest = _pick(turned, ~tested)
        versions = zip(IMAGES, (original, equalised, rotated), strict=True)
        for extent, method, (name, counts) in product((WHOLE, HELD_OUT), METHODS, versions):
            if counts is rotated and extent == HELD_OUT:
                model = setting.counts(rest, method, unseen).sum(axis=1)
            else:
                model = _model(counts[method], extent, tested)
            right = setting.accuracy(_pick(counts[method], tested), model)
            table.add(right.mean(), [extent], [method], [name])
    pictures = dict(zip(images, plates, strict=True))
    yield Picture("fig7", "Fig. 7. The textures of Tables 6 and 7", figures.gallery(pictures, 7))
    yield table


def noise(setting: Setting, images: Images) -> Iterator[Table | Picture]:
    """Table 7 and Fig. 8."""
    plates = _stack(images)
    small = Table(
        "table7",
        "Table 7. Accuracy under Gaussian noise (%)",
        "Tiles and models as in Table 6. SNR is the plate's variance over the noise's, and noisy "
        "pixels are rounded to 0..255. Noisy models share the test tiles' noise level; clean "
        "models have no noise.",
        ("models", "method", "SNR"),
    )
    large = Table(
        "fig8",
        f"Fig. 8 as numbers: accuracy under noise on {LARGE_TILE}×{LARGE_TILE} tiles (%)",
        f"All {(plates.shape[-1] // LARGE_TILE) ** 2} tiles of each plate are tested.",
        ("models", "method", "SNR"),
    )
    clean = {side: _counts(setting, plates, side) for side in (TILE, LARGE_TILE)}
    for rng in setting.generators("noise"):
        noisy: dict[int, dict[int, dict[str, np.ndarray]]] = {TILE: {}, LARGE_TILE: {}}
        for snr in dict.fromkeys(SNRS + LARGE_TILE_SNRS):
            stack = augment.add_noise(plates, snr, seed=rng)
            for side, snrs in ((TILE, SNRS), (LARGE_TILE, LARGE_TILE_SNRS)):
                if snr in snrs:
                    noisy[side][snr] = _counts(setting, stack, side)
        half = _half(rng, *clean[TILE]["OLTP"].shape[:2])
        every = np.ones(clean[LARGE_TILE]["OLTP"].shape[:2], bool)
        for table, side, snrs, tested, extents in (
            (small, TILE, SNRS, half, (WHOLE, HELD_OUT)),
            (large, LARGE_TILE, LARGE_TILE_SNRS, every, (WHOLE,)),
        ):
            for kind, extent, method, snr in product(("noisy", "clean"), extents, METHODS, snrs):
                counts = noisy[side][snr][method]
                model = _model(counts if kind == "noisy" else clean[side][method], extent, tested)
                right = setting.accuracy(_pick(counts, tested), model)
                table.add(right.mean(), [f"{kind}, {extent}"], [method], [snr])
    yield small
    draw = figures.bars(large, "SNR", "method", "accuracy (%)", panels="models")
    yield Picture("fig8", f"Fig. 8. Accuracy under noise on {LARGE_TILE}×{LARGE_TILE} tiles", draw)
    yield large


def _stack(images: Images) -> np.ndarray:
    """The plates' top-left squares, all of one size."""
    side = min(ALBUM_SIDE, *(min(image.shape) for (image,) in images.values()))
    return np.array([image[:side, :side] for (image,) in images.values()])


def _counts(setting: Setting, plates: np.ndarray, side: int) -> dict[str, np.ndarray]:
    """Each method's ``(plates, tiles, labels)`` counts."""
    tiles = np.array([tile_view(plate, side) for plate in plates])
    tiles = tiles.reshape(len(plates), -1, side, side)
    return {method: setting.counts(tiles, method) for method in METHODS}


def _half(rng: np.random.Generator, plates: int, tiles: int) -> np.ndarray:
    """``(plates, tiles)``: true for a random half of each plate's tiles."""
    return rng.permuted(np.tile(np.arange(tiles) < tiles // 2, (plates, 1)), axis=1)


def _pick(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """``(plates, tiles, ...)`` to ``(plates, chosen tiles, ...)``."""
    return values[chosen].reshape(len(values), -1, *values.shape[2:])


def _model(counts: np.ndarray, extent: str, tested: np.ndarray) -> np.ndarray:
    return (counts if extent == WHOLE else _pick(counts, ~tested)).sum(axis=1)


def _corners(side: int) -> np.ndarray:
    """The top-left corner of each tile's surround, moved inward at the plate's edge."""
    starts = np.arange(side // TILE) * TILE - (SURROUND - TILE) // 2
    return np.array(list(product(starts.clip(0, side - SURROUND), repeat=2)))


def _surrounds(plates: np.ndarray) -> np.ndarray:
    """``(plates, tiles, SURROUND, SURROUND)``."""
    windows = sliding_window_view(plates, (SURROUND, SURROUND), axis=(1, 2))
    return windows[:, *_corners(plates.shape[-1]).T]


def _unseen(side: int, tested: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """A mask for the untested tiles, once rotated: false where a test tile may share pixels."""
    # Interpolation reads up to a pixel's diagonal beyond the tile's corner.
    reach = ((TILE - 1) / 2 + 1) * math.sqrt(2)
    disc = np.hypot(*np.indices((SURROUND, SURROUND)) - (SURROUND - 1) / 2) <= reach
    seen = np.zeros((len(tested), side, side), np.float32)
    corners = _corners(side)
    for plate, tile in np.argwhere(tested):
        y, x = corners[tile]
        seen[plate, y : y + SURROUND, x : x + SURROUND] += disc
    return augment.rotate(_pick(_surrounds(seen), ~tested), _pick(angles, ~tested), size=TILE) == 0
