"""The experiment of the ULBPM paper, on its plates or on a user's classes."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gputex import augment
from gputex.core.machine import cpu_count
from gputex.core.pixels import tile_view
from gputex.descriptors import Feature, Features
from gputex.experiments import figures
from gputex.experiments.choices import IMAGES_A_CLASS, Choices, Overrides, read_choices
from gputex.experiments.figures import Picture
from gputex.experiments.folder import check_sources, open_classes
from gputex.experiments.leads import with_leads
from gputex.experiments.measurements import Table
from gputex.experiments.methods import fits, methods_text, one_feature, own_methods, prepared
from gputex.experiments.plates import Images, Plates
from gputex.experiments.results import Results, Run, beside_paper, on_classes
from gputex.experiments.samples import Samples
from gputex.experiments.ulbpm import paper
from gputex.experiments.ulbpm.experiment import Classify, Experiment, with_directions
from gputex.experiments.ulbpm.stand_ins import STAND_INS, stand_in_probabilities
from gputex.experiments.ulbpm.weka import Weka
from gputex.files.paths import PathLike
from gputex.learning.classify.splits import Split

SIDE, TILE = 512, 64
FOLDS = 4


class _Classifiers(NamedTuple):
    """Weka's four classifiers, or their stand-ins."""

    classify: Classify
    workers: int
    name: str
    description: str


class _Tiles(NamedTuple):
    """What the experiment runs on."""

    samples: Samples
    splits: list[Split]
    units: np.ndarray
    unit_name: str
    pictures: dict[str, np.ndarray]
    """One to show for each class."""


def reproduce_ulbpm(
    data: PathLike | None = None,
    *,
    features: Features | None = None,
    classes: PathLike | None = None,
    tile: int | None = None,
    choices: Overrides = None,
    weka: PathLike | None = None,
    seed: int = 0,
    device: str = "auto",
    **options: Any,
) -> Results:
    """Measure the ULBPM paper's tables and figures, its methods' robustness and their speed.

    Parameters
    ----------
    data : path, optional
        A folder that holds the scans under their published names. With neither this nor `classes`,
        the textures are synthetic.
    features : str, pattern, feature or a sequence of them, optional
        Each gets a row under its own name, and a paired test against each of the paper's methods.
        Haralick features are classified direction by direction, as the paper's are. An undefined
        value counts as 0.
    classes : path, optional
        A folder of images for each class, to run on in place of the scans. Each class gives up to
        256 tiles, spread over its images. Up to four folds keep each image, or group, on one side;
        a class with only one image is split by region. Images too small for a tile are left out
        and listed.
    tile : int, optional
        With `classes`, the side of the tiles. By default it is 64, or the largest that fits.
    choices : path or dict, optional
        Overrides of ``choices.toml``.
    weka : path, optional
        ``weka.jar``, to run Weka's classifiers in place of scikit-learn's stand-ins.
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
    measure = partial(_measure, Run(seed, device), _classifiers(weka, seed), own_methods(features))
    if classes is None and "manifest" not in options:
        plates = Plates(data, choices)
        tiles = _of_plates(_load(plates))
        results = measure(plates.choices, tiles)
        for name, table in results.measurements.items():
            table.comparable = name == "speed" or len(tiles.pictures) == len(paper.TEXTURES)
        return beside_paper(results, plates, paper.PRINTED, paper.CLAIMS, paper.REMARKS)
    chosen = read_choices(choices)
    with open_classes(classes, seed, options) as folder:
        side = tile or folder.fitting_side(TILE)
        samples = folder.squares(side, chosen["classes"]["ulbpm_tiles"])
    if not tile:
        folder.note_small_tiles(side, TILE)
    folder.announce()
    return on_classes(measure(chosen, _of_classes(samples, folder.units, seed)), folder, chosen)


def _classifiers(weka: PathLike | None, seed: int) -> _Classifiers:
    # Each Weka run is a process of its own; the stand-ins hold Python's lock.
    if weka is not None:
        real = Weka(weka)
        description = f"Weka {real.version}, with its default options"
        return _Classifiers(
            partial(real.probabilities, seed=seed), cpu_count(), "Weka", description
        )
    described = "; ".join(f"for {name}, {text}" for name, text in STAND_INS.items())
    return _Classifiers(
        partial(stand_in_probabilities, seed=seed),
        1,
        "scikit-learn's stand-ins for Weka",
        f"Stand-ins from scikit-learn, not Weka: {described}",
    )


def _load(plates: Plates) -> Images:
    """Return four images of every texture, or else one of each."""
    images = plates.load("plates", paper.TEXTURES, several=True)
    four = [name for name, own in images.items() if len(own) == IMAGES_A_CLASS]
    if 0 < len(four) < len(images):
        plates.notes.append(
            f"Not every texture has four images, so only the first is used of: {', '.join(four)}."
        )
        for name in four:
            del images[name][1:], plates.used["plates"][name][1:]
    plates.announce([("Tables 1 to 4", len(images), 2, len(paper.TEXTURES))])
    return images


def _of_plates(images: Images) -> _Tiles:
    """Return the tiles with a fold for each of a texture's four images, or quadrants."""
    squares = np.array([[image[:SIDE, :SIDE] for image in own] for own in images.values()])
    are_quadrants = squares.shape[1] == 1
    parts = tile_view(squares, SIDE // 2) if are_quadrants else squares
    tiles = tile_view(parts, TILE).reshape(len(images), FOLDS, -1, TILE, TILE)
    labels, folds, _ = np.indices(tiles.shape[:3]).reshape(3, -1)
    return _Tiles(
        Samples(list(images), tiles.reshape(-1, TILE, TILE), labels),
        [Split(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(FOLDS)],
        labels * FOLDS + folds,
        "quadrants" if are_quadrants else "images",
        dict(zip(images, squares[:, 0], strict=True)),
    )


def _of_classes(samples: Samples, unit_name: str, seed: int) -> _Tiles:
    units = samples.units(np.arange(len(samples.pictures)))
    pictures = {name: own[0] for name, own in samples.by_class().items()}
    return _Tiles(samples, samples.folds(FOLDS, seed), units, unit_name, pictures)


def _measure(
    run: Run, classifiers: _Classifiers, own: dict[str, Feature], choices: Choices, tiles: _Tiles
) -> Results:
    samples, side = tiles.samples, tiles.samples.side
    papers = {
        "ULBPM": one_feature("ulbpm"),
        "CDTM": one_feature("cdtm"),
        "GLCM": one_feature(f"glcm:levels={choices['steps']['glcm_levels']}"),
        "TS": one_feature("spectrum"),
    }
    ready = prepared(papers | own, samples.pictures, side)
    methods = {name: with_directions(feature) for name, feature in ready.items()}
    experiment = Experiment(samples, tiles.splits, tiles.units, methods, run.device)
    found = experiment.probabilities(classifiers.classify, classifiers.workers)
    parts: list[Table | Picture] = [
        Picture("fig3", "The textures", figures.gallery(tiles.pictures, len(paper.TEXTURES))),
        *experiment.tables(found, classifiers.name),
        *experiment.sweeps(choices["readings"]["directions"], run.seed),
        experiment.speed(),
    ]
    leaders = list(own) or ([] if samples.origins is None else ["ULBPM"])
    baselines = [name for name in papers if name not in leaders]
    turned = augment.rotated_side(side)
    held_out = "one of every texture's four" if samples.origins is None else "some of each class's"
    facts = {
        "Paper": paper.CITATION,
        "Methods": methods_text(methods),
        "Classifiers": classifiers.description,
        "Repeats": f"{len(tiles.splits)} folds of {len(samples.pictures):,} tiles of "
        f"{side}×{side}. Each holds out {held_out} {tiles.unit_name}",
    }
    return Results(
        "ulbpm",
        "The ULBPM paper's experiment",
        with_leads(parts, leaders, baselines, tiles.unit_name),
        facts | run.facts(),
        remarks=[
            f"{name} does not fit in turned tiles of {turned}×{turned}, so has no row there."
            for name, feature in methods.items()
            if not fits(feature, turned)
        ],
        headlines=("averages", "averages_leads", "leads"),
    )
