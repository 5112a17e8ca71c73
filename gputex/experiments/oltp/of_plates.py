"""The OLTP paper's parts on the published scans, as far as they are there."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from gputex import augment
from gputex.experiments.figures import Picture
from gputex.experiments.measurements import Key, Table
from gputex.experiments.oltp import labels, paper, tiles, windows
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.plates import ALBUM_SIDE, Images, Plates
from gputex.experiments.samples import Samples

Outputs = Iterator[Table | Picture]


class _Part(NamedTuple):
    title: str
    outputs: Outputs
    """Nothing is measured until this is gone through."""
    textures: int
    least: int
    """The fewest textures that it runs on."""
    full: int = 0
    """How many it takes to be compared with the paper."""


def measure(setting: Setting, plates: Plates) -> Outputs:
    """Yield every table and figure that has enough scans."""
    album, sipi, rotated = map(plates.load, ("plates", "table3", "rotated"))
    if plates.folder is None:
        four, sources = list(album)[: len(paper.FOUR)], {paper.ALBUM: album}
    else:
        four, sources = list(paper.FOUR), {paper.ALBUM: album, paper.SIPI: sipi}
    scans = {
        source: _resized({name: images[name] for name in four if name in images})
        for source, images in sources.items()
        if source in setting.readings["scans"] and len(images.keys() & set(four)) > 1
    }
    complete = {source for source, own in scans.items() if len(own.classes) == len(four)}
    by_reading: dict[Key, Samples] = {(source,): own for source, own in scans.items()}
    shown = {name: np.array(album[name]) for name in four if name in album}
    # SIPI's pigskin ends in a black band.
    lit = {name: image[None, image.any(axis=1)] for name, (image,) in sipi.items()}

    def of_album(part: Callable[..., Outputs], *sides: int) -> Outputs:
        yield from part(setting, _samples(album), *sides)

    of_four = max((len(own.classes) for own in scans.values()), default=0)
    every, all_rotated = len(plates.choices["plates"]), len(plates.choices["rotated"])
    tile = tiles.TILE
    parts = [
        _Part("Fig. 3", labels.spectra(setting, shown), len(shown), 1),
        _Part("Table 3", labels.shares(setting, lit), len(lit), 1),
        _Part("Table 4", windows.every_window(setting, scans), of_four, 2, len(four)),
        _Part("Fig. 4", windows.small_windows(setting, by_reading), of_four, 2, len(four)),
        _Part("Table 5 and Fig. 6", _rotation(setting, rotated), len(rotated), 2, all_rotated),
        _Part("Table 6", of_album(tiles.equalisation, tile), len(album), 2, every),
        _Part("Table 7", of_album(tiles.noise, tile), len(album), 2, every),
        _Part("Fig. 8", of_album(tiles.noise_on_large_tiles, 2 * tile), len(album), 2, every),
        _Part("Fig. 9", of_album(labels.scaling), len(album), 1),
        _Part("Fig. 10", of_album(labels.small_noise), len(album), 1),
        _Part("the times", of_album(tiles.speed, tile), len(album), 2),
    ]
    plates.announce([(part.title, part.textures, part.least, part.full) for part in parts])
    for part in tqdm(parts, unit="part", leave=False, disable=None):
        if part.textures < part.least:
            continue
        for output in part.outputs:
            if isinstance(output, Table):
                output.comparable = part.textures >= part.full
                output.lacking = frozenset(output.readings.get("scans", ())) - complete
            yield output


def _samples(images: Images) -> Samples:
    return Samples.of_plates({name: own[0] for name, own in images.items()}, ALBUM_SIDE)


def _resized(images: Images) -> Samples:
    side = windows.RESIZED
    return _samples({name: [augment.resize(image, side)] for name, (image,) in images.items()})


def _rotation(setting: Setting, rotated: Images) -> Outputs:
    side = min(min(image.shape) for turns in rotated.values() for image in turns)
    turned = np.array([[image[:side, :side] for image in turns] for turns in rotated.values()])
    upright = Samples(list(rotated), turned[:, 0], np.arange(len(rotated)))
    yield from windows.rotation(setting, upright, turned)
