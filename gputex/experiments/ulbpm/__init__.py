"""The experiment of the ULBPM paper."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from os import PathLike
from typing import TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from gputex.core.machine import cpu_count
from gputex.core.pixels import tile_view
from gputex.experiments import figures
from gputex.experiments.figures import Picture
from gputex.experiments.measurements import AVERAGE, Table, with_average
from gputex.experiments.plates import IMAGES_A_CLASS, Images, Overrides, Plates
from gputex.experiments.results import Results, Run, beside_paper
from gputex.experiments.ulbpm import paper
from gputex.experiments.ulbpm.paper import APART, CLASSIFIERS, JOINED, MEASURES, METHODS
from gputex.experiments.ulbpm.stand_ins import STAND_INS, stand_in_probabilities, weka_errors
from gputex.experiments.ulbpm.weka import Weka
from gputex.texture.vectors import features

SIDE, TILE = 512, 64
DIRECTIONS = 4

Classify: TypeAlias = Callable[[str, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""A classifier's name, training rows, their classes and test rows, to probabilities."""


def reproduce_ulbpm(
    data: str | PathLike[str] | None = None,
    *,
    choices: Overrides = None,
    weka: str | PathLike[str] | None = None,
    seed: int = 0,
    device: str = "auto",
) -> Results:
    """Measure Tables 1 to 4 and Figs. 4 to 6 of the ULBPM paper.

    ``data`` is a folder that holds the scans under their published names; without it the
    textures are synthetic. ``choices`` overrides ``choices.toml``. ``weka`` is the path of
    ``weka.jar``, to run Weka's classifiers in place of scikit-learn's stand-ins.
    """
    run = Run(seed, device)
    if weka is None:
        classify: Classify = partial(stand_in_probabilities, seed=seed)
        described = "; ".join(f"for {name}, {text}" for name, text in STAND_INS.items())
        classifiers = f"Stand-ins from scikit-learn, not Weka: {described}"
    else:
        real = Weka(weka)
        classify = partial(real.probabilities, seed=seed)
        classifiers = f"Weka {real.version}, with its default options"
    plates = Plates(data, choices)
    images = plates.load("plates", paper.TEXTURES, several=True)
    four = [name for name, own in images.items() if len(own) == IMAGES_A_CLASS]
    if 0 < len(four) < len(images):
        plates.notes.append(
            f"Not every texture has four images, so only the first is used of: {', '.join(four)}."
        )
        for name in four:
            del images[name][1:], plates.used["plates"][name][1:]
    plates.announce([("Tables 1 to 4", len(images), 2, len(paper.TEXTURES))])

    specs = {
        "ULBPM": "ulbpm:average=false",
        "CDTM": "cdtm:average=false",
        "GLCM": f"glcm:levels={plates.choices['steps']['glcm_levels']}:average=false",
        "TS": "spectrum",
    }
    tiles = np.array([_folds(own) for own in images.values()])
    rows = {method: features(tiles, specs[method], device=run.device) for method in METHODS}
    # Each Weka run is a process of its own; the stand-ins hold Python's lock.
    scores = _scores(rows, classify, workers=cpu_count() if weka else 1)
    parts = list(_parts(scores, images, "Weka" if weka else "scikit-learn's stand-ins for Weka"))

    held_out = "images" if len(four) == len(images) else "quadrants"
    facts = {
        "Paper": paper.CITATION,
        "Features": ", ".join(f"{method} is {spec}" for method, spec in specs.items()),
        "Classifiers": classifiers,
        "Repeats": f"4: each of a texture's four {held_out} is tested in turn, on "
        f"{tiles.shape[2]} tiles of {TILE}×{TILE}, after training on the other three",
    }
    results = Results("ulbpm", "The ULBPM paper's experiment", parts, facts | run.facts())
    results.headlines = ("averages",)
    return beside_paper(results, plates, paper.PRINTED, paper.CLAIMS)


def _folds(images: list[np.ndarray]) -> np.ndarray:
    """One texture's ``(4, tiles, TILE, TILE)``: a fold for each of four images, or quadrants."""
    squares = [image[:SIDE, :SIDE] for image in images]
    if len(squares) == 1:
        squares = [quadrant for row in tile_view(squares[0], SIDE // 2) for quadrant in row]
    return np.array([tile_view(square, TILE).reshape(-1, TILE, TILE) for square in squares])


def _scores(
    rows: dict[str, np.ndarray], classify: Classify, workers: int
) -> dict[tuple[str, str], np.ndarray]:
    """``(folds, textures, classifiers, measures)`` scores by directions and method."""
    sets = {}
    for method, values in rows.items():
        sets[JOINED, method] = [values]
        if method != "TS":  # whose features have no direction
            sets[APART, method] = np.split(values, DIRECTIONS, axis=-1)
    jobs = [
        (key, (values, fold, name))
        for key, columns in sets.items()
        for values in columns
        for fold, name in product(range(values.shape[1]), CLASSIFIERS)
    ]
    by_set: dict[tuple[str, str], list[np.ndarray]] = {key: [] for key in sets}
    with threadpool_limits(1), ThreadPoolExecutor(workers) as pool:
        done = pool.map(lambda job: _score(classify, *job[1]), jobs)
        bar = tqdm(done, total=len(jobs), unit="fit", leave=False, disable=None)
        for (key, _), score in zip(jobs, bar, strict=True):
            by_set[key].append(score)
    scores = {
        key: np.reshape(own, (len(sets[key]), -1, len(CLASSIFIERS), *own[0].shape))
        .mean(axis=0)
        .swapaxes(1, 2)
        for key, own in by_set.items()
    }
    return scores | {(APART, "TS"): scores[JOINED, "TS"]}


def _score(classify: Classify, values: np.ndarray, fold: int, name: str) -> np.ndarray:
    """``(textures, measures)`` for one fold of ``(textures, folds, tiles, features)`` values."""
    train, test = np.delete(values, fold, axis=1), values[:, fold]
    textures, width = len(values), values.shape[-1]
    labels = np.repeat(np.arange(textures), train[0].size // width)
    found = classify(name, train.reshape(-1, width), labels, test.reshape(-1, width))
    return np.array(
        [
            (
                100 * np.mean(own.argmax(axis=1) == truth),
                *weka_errors(own, np.full(len(own), truth)),
            )
            for truth, own in enumerate(np.split(found, textures))
        ]
    )


def _parts(
    scores: dict[tuple[str, str], np.ndarray], images: Images, source: str
) -> Iterator[Table | Picture]:
    table = partial(Table, comparable=len(images) == len(paper.TEXTURES))
    averages = table(
        "averages",
        f"Averages over textures and classifiers, with {source}",
        "“Apart” classifies each of the four directions alone and averages the results, as the "
        "paper does. “Joined” gives the classifier all four at once. TS has no directions.",
        ("directions", "method", "measure"),
    )
    classifiers = table(
        "classifiers",
        "Figs. 4 to 6 as numbers: averages over textures",
        f"With {source}.",
        ("directions", "method", "classifier", "measure"),
    )
    for directions, method in product((APART, JOINED), METHODS):
        for fold in scores[directions, method]:
            averages.add(fold.mean(axis=(0, 1)), [directions], [method], MEASURES)
            classifiers.add(fold.mean(axis=0), [directions], [method], CLASSIFIERS, MEASURES)

    pictures = {name: own[0][:SIDE, :SIDE] for name, own in images.items()}
    yield Picture("fig3", "Fig. 3. The textures", figures.gallery(pictures, len(paper.TEXTURES)))
    yield averages
    names = ("Classification rate", "Mean absolute error", "Root mean squared error")
    for number, (name, measure) in enumerate(zip(names, MEASURES, strict=True), 4):
        draw = figures.bars(
            classifiers, "classifier", "method", measure, directions=APART, measure=measure
        )
        yield Picture(f"fig{number}", f"Fig. {number}. {name}, with {source}", draw)
    yield classifiers
    for number, method in enumerate(METHODS, 1):
        by_texture = table(
            f"table{number}",
            f"Table {number}. {method} by texture and classifier",
            "The rate is the share of a texture's test tiles that were named rightly, and the "
            f"errors are taken over those tiles, directions apart. With {source}.",
            ("texture", "classifier", "measure"),
        )
        for fold in scores[APART, method]:
            by_texture.add(with_average(fold), [*images, AVERAGE], CLASSIFIERS, MEASURES)
        yield by_texture
