"""The experiments of the OLTP paper, on its plates or on a user's classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

from gputex import augment
from gputex.descriptors import Features
from gputex.experiments.choices import Choices, Overrides, read_choices
from gputex.experiments.figures import Picture
from gputex.experiments.folder import ClassFolder, check_sources, open_classes
from gputex.experiments.leads import with_leads
from gputex.experiments.measurements import Key, Table
from gputex.experiments.methods import methods_text, own_methods
from gputex.experiments.oltp import labels, matching, paper, tiles, windows
from gputex.experiments.oltp.setting import Setting
from gputex.experiments.plates import ALBUM_SIDE, ANGLES, Images, Plates
from gputex.experiments.results import Results, Run, beside_paper, on_classes
from gputex.experiments.samples import Samples, TooFewSamplesError
from gputex.experiments.sweeps import changed, rotations
from gputex.files.paths import PathLike


def reproduce_oltp(
    data: PathLike | None = None,
    *,
    features: Features | None = None,
    classes: PathLike | None = None,
    tile: int | None = None,
    choices: Overrides = None,
    seed: int = 0,
    device: str = "auto",
    **options: Any,
) -> Results:
    """Measure every table and result figure of the OLTP paper, under each reading of it.

    Parameters
    ----------
    data : path, optional
        A folder that holds the scans under their published names. A part that lacks some runs on
        the rest, and is not compared with the paper. With neither this nor `classes`, the textures
        are synthetic.
    features : str, pattern, feature or a sequence of them, optional
        Each gets a row under its own name, and a paired test against each of the paper's methods.
        A histogram is matched by the G statistic, and anything else by Euclidean distance on
        standardised columns, with 0 for an undefined value.
    classes : path, optional
        A folder of images for each class, to run on in place of the scans. Each class gives up to
        100 squares, spread over its images, and each square is treated as a plate with one tile.
        Models and test samples come from different images, or groups; a class with only one image
        is split by region. Images too small for a square are left out and listed.
    tile : int, optional
        With `classes`, the side of the tiles. By default it is 64, or the largest that the images
        have room to rotate.
    choices : path or dict, optional
        Overrides of ``choices.toml``.
    seed : int
        The seed of every random draw.
    device : str
        ``auto``, ``cpu``, ``cuda`` or ``cuda:N``.
    **options
        With `classes`, how to read them, as in `gputex.extract`: ``channel``, ``match`` and so on.

    Returns
    -------
    Results
    """
    check_sources(data, classes, {"tile": tile, **options})
    own_methods(features)  # a mistyped name is refused before any file is read
    run = Run(seed, device)
    if classes is None:
        return _on_plates(run, Plates(data, choices), features)
    chosen = read_choices(choices)
    with open_classes(classes, seed, options) as folder:
        squares, large = _squares(folder, tile, chosen["classes"]["oltp_tiles"])
    return _on_classes(run, chosen, features, folder, squares, large)


def _squares(folder: ClassFolder, tile: int | None, most: int) -> tuple[Samples, Samples | None]:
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


def _on_classes(
    run: Run,
    choices: Choices,
    features: Features | None,
    folder: ClassFolder,
    squares: Samples,
    large: Samples | None,
) -> Results:
    tile, rng = augment.rotated_side(squares.side), np.random.default_rng(run.seed)
    setting = Setting(run, choices, features, squares.pictures, tile)
    folder.announce()
    turned = [changed(squares.pictures, turn, rng) for turn in rotations(ANGLES).values()]
    plan = [
        labels.spectra(setting, squares.by_class()),
        labels.shares(setting, squares.by_class()),
        windows.window_sizes(setting, squares),
        windows.small_windows(setting, {(): squares}),
        windows.rotation(setting, squares, np.stack(turned, axis=1)),
        tiles.equalisation(setting, squares, tile),
        tiles.noise(setting, squares, tile),
        tiles.noise_on_large_tiles(setting, large, large.side) if large else iter(()),
        labels.scaling(setting, squares),
        labels.small_noise(setting, squares),
        tiles.speed(setting, squares, tile),
    ]
    parts = [part for outputs in _progress(plan) for part in outputs]
    results = _results(run, setting, parts, setting.own or ["OLTP"], folder.units)
    return on_classes(results, folder, choices)


def _on_plates(run: Run, plates: Plates, features: Features | None) -> Results:
    choices, is_synthetic = plates.choices, plates.folder is None
    album, sipi, rotated = map(plates.load, ("plates", "table3", "rotated"))
    four = list(album)[: len(paper.FOUR)] if is_synthetic else paper.FOUR
    sources = {paper.ALBUM: album} if is_synthetic else {paper.ALBUM: album, paper.SIPI: sipi}
    eight_bit = np.zeros((1, 1, 1), np.uint8)  # as all scans are, so no grey range is needed
    setting = Setting(run, choices, features, eight_bit, tiles.TILE)
    scans = {
        source: _resized({name: images[name] for name in four if name in images})
        for source, images in sources.items()
        if source in setting.readings["scans"] and len(images.keys() & set(four)) > 1
    }
    complete = {source for source, own in scans.items() if len(own.classes) == len(four)}
    lacking = frozenset(setting.readings["scans"]) - complete

    def of_plates(part: Any, *sides: int) -> Iterator[Table | Picture]:
        yield from part(setting, _samples(album), *sides)

    # SIPI's pigskin ends in a black band.
    lit = {name: image[None, image.any(axis=1)] for name, (image,) in sipi.items()}
    shown = {name: np.array(album[name]) for name in four if name in album}
    most_of_four = max((len(own.classes) for own in scans.values()), default=0)
    by_reading: dict[Key, Samples] = {(source,): own for source, own in scans.items()}
    every, all_rotated = len(choices["plates"]), len(choices["rotated"])
    # Each part, its number of textures, the fewest that it runs on, and how many the paper used.
    plan = [
        ("Fig. 3", labels.spectra(setting, shown), len(shown), 1, 0),
        ("Table 3", labels.shares(setting, lit), len(lit), 1, 0),
        ("Table 4", windows.every_window(setting, scans), most_of_four, 2, len(four)),
        ("Fig. 4", windows.small_windows(setting, by_reading), most_of_four, 2, len(four)),
        ("Table 5 and Fig. 6", _rotated_scans(setting, rotated), len(rotated), 2, all_rotated),
        ("Table 6", of_plates(tiles.equalisation, tiles.TILE), len(album), 2, every),
        ("Table 7", of_plates(tiles.noise, tiles.TILE), len(album), 2, every),
        ("Fig. 8", of_plates(tiles.noise_on_large_tiles, 2 * tiles.TILE), len(album), 2, every),
        ("Fig. 9", of_plates(labels.scaling), len(album), 1, 0),
        ("Fig. 10", of_plates(labels.small_noise), len(album), 1, 0),
        ("the times", of_plates(tiles.speed, tiles.TILE), len(album), 2, 0),
    ]
    plates.announce([(title, found, least, full) for title, _, found, least, full in plan])
    parts = []
    for _, outputs, found, least, full in _progress(plan):
        for part in outputs if found >= least else ():
            if isinstance(part, Table):
                part.comparable, part.lacking = found >= full, lacking
            parts.append(part)
    results = _results(run, setting, parts, setting.own, "test tiles or windows")
    return beside_paper(results, plates, paper.PRINTED, paper.CLAIMS, paper.REMARKS)


def _results(
    run: Run, setting: Setting, parts: list[Table | Picture], leaders: list[str], units: str
) -> Results:
    baselines = [name for name in setting.features if name not in [*leaders, *setting.own]]
    facts = {
        "Paper": paper.CITATION,
        "Methods": methods_text(setting.features),
        "Classifier": matching.RULE,
        "Repeats": str(setting.repeats),
    }
    return Results(
        "oltp",
        "The OLTP paper's experiments",
        with_leads(parts, leaders, baselines, units),
        facts | run.facts(),
        remarks=setting.notes,
        headlines=("table6", "table6_leads", "leads"),
    )


def _progress(plan: list[Any]) -> Iterator[Any]:
    return iter(tqdm(plan, unit="part", leave=False, disable=None))


def _samples(images: Images) -> Samples:
    return Samples.of_plates({name: own[0] for name, own in images.items()}, ALBUM_SIDE)


def _resized(images: Images) -> Samples:
    side = windows.RESIZED
    return _samples({name: [augment.resize(image, side)] for name, (image,) in images.items()})


def _rotated_scans(setting: Setting, rotated: Images) -> Iterator[Table | Picture]:
    side = min(min(image.shape) for turns in rotated.values() for image in turns)
    turned = np.array([[image[:side, :side] for image in turns] for turns in rotated.values()])
    upright = Samples(list(rotated), turned[:, 0], np.arange(len(rotated)))
    yield from windows.rotation(setting, upright, turned)
