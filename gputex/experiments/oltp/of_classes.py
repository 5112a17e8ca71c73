"""The OLTP paper's parts on a user's classes."""

from collections.abc import Iterator

import numpy as np
from tqdm import tqdm

from gputex import augment
from gputex.experiments.figures import Picture
from gputex.experiments.folder import ClassFolder
from gputex.experiments.measurements import Table
from gputex.experiments.oltp import labels, tiles, windows
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.plates import ANGLES
from gputex.experiments.samples import Samples, TooFewSamplesError
from gputex.experiments.sweeps import changed, rotations


def cut(folder: ClassFolder, tile: int | None, most: int) -> tuple[Samples, Samples | None]:
    """Return squares in which a tile can turn, and Fig. 8's large tiles if there are enough."""
    side = tiles.surround_side(tile or tiles.TILE)
    squares = folder.squares(side if tile else folder.fitting_side(side), most)
    if not tile:
        tile = augment.rotated_side(squares.side)
        folder.note_small_tiles(tile, tiles.TILE)
    large_side = folder.fitting_side(2 * tile, least=squares.side)
    try:
        return squares, folder.squares(large_side, most)
    except TooFewSamplesError:
        folder.notes.append(f"Fig. 8 is left out, for lack of tiles of {large_side}×{large_side}.")
        return squares, None


def measure(setting: Setting, squares: Samples, large: Samples | None) -> Iterator[Table | Picture]:
    """Yield every table and figure, given what `cut` returned."""
    tile, rng = augment.rotated_side(squares.side), np.random.default_rng(setting.seed)
    turned = [changed(squares.pictures, turn, rng) for turn in rotations(ANGLES).values()]
    parts = [
        labels.spectra(setting, squares.by_class()),
        labels.shares(setting, squares.by_class()),
        windows.window_sizes(setting, squares),
        windows.small_windows(setting, {(): squares}),
        windows.rotation(setting, squares, np.stack(turned, axis=1)),
        tiles.equalisation(setting, squares, tile),
        tiles.noise(setting, squares, tile),
        tiles.noise_on_large_tiles(setting, large, large.side) if large else (),
        labels.scaling(setting, squares),
        labels.small_noise(setting, squares),
        tiles.speed(setting, squares, tile),
    ]
    for part in tqdm(parts, unit="part", leave=False, disable=None):
        yield from part
