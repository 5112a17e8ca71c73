"""How accuracy on a user's own classes falls under rotation, equalisation and noise."""

from collections.abc import Iterator
from os import PathLike, fspath
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from gputex import augment
from gputex.descriptors import Features, FeatureSet, parse_features
from gputex.descriptors.columns import Columns
from gputex.experiments import figures
from gputex.experiments.figures import Picture
from gputex.experiments.measurements import Table
from gputex.experiments.results import Results, Run
from gputex.files.paths import printable
from gputex.learning.classify.fitting import Discriminant, fit_discriminants
from gputex.learning.classify.recipe import Recipe, histograms
from gputex.learning.common.changes import Change, Equalize, Noise, Rotate
from gputex.learning.common.measuring import measure_changed
from gputex.learning.common.tiles import SampleTiles
from gputex.learning.data.dataset import Dataset, load_dataset, load_splittable
from gputex.learning.data.labelled import open_labelled
from gputex.pipeline.options import check_flat
from gputex.pipeline.report import say


class _Sweep(NamedTuple):
    name: str
    key: str
    axis: str
    method: str
    strengths: dict[str, Change]
    """The changes by their labels, weakest first. The classifier is trained at the first."""


_SWEEPS = (
    _Sweep(
        "rotation",
        "angle",
        "angle (degrees)",
        "Training and test samples are cut to the middle square that fits at every angle, so no "
        "corner is padded. Angles other than 0° and 90° also bring the blur of interpolation.",
        {str(angle): Rotate(angle) for angle in range(0, 91, 15)},
    ),
    _Sweep(
        "equalisation",
        "strength",
        "strength (%)",
        "Each test sample moves this share of the way to its own equalised histogram.",
        {"0": Change()} | {str(percent): Equalize(percent / 100) for percent in (25, 50, 75, 100)},
    ),
    _Sweep(
        "noise",
        "SNR",
        "signal-to-noise ratio",
        "Gaussian noise. SNR is a test sample's own variance over the noise's.",
        {"clean": Change()} | {str(snr): Noise(snr) for snr in (1000, 100, 35, 15, 5)},
    ),
)


def robustness(
    folder: str | PathLike[str],
    features: Features = "riu2,oltp,ulbpm",
    *,
    tile: int | None = None,
    seed: int = 0,
    device: str = "auto",
    **options: Any,
) -> Results:
    """Accuracy against the strength of each change, for each of the features apart.

    ``folder`` holds a folder of images for each class. Samples are whole images, or tiles of side
    ``tile``. Classifiers learn from unchanged samples and are tested on changed ones from other
    images, in five folds. ``options`` are those of ``extract``, such as ``channel``.
    """
    check_flat(options)
    run = Run(seed, "cpu")  # if there is a card, it is the workers that use it
    chosen = parse_features(features)

    def load(tile: int | None) -> Dataset:
        if tile is not None:
            _check_side(tile, chosen, "tiles", "use a larger `tile=`")
        return load_dataset(labelled, chosen, tile, versions)

    versions = 2 + max(len(sweep.strengths) for sweep in _SWEEPS)
    with open_labelled(folder, device=device, **options) as labelled:
        return _sweep(load_splittable(labelled, load, tile), run)


def _sweep(data: Dataset, run: Run) -> Results:
    chosen, seed, folder = data.columns[0].features, run.seed, data.labelled.folder
    splits = data.splits(seed=seed)
    parts = {feature: Recipe.of(feature).among(data.columns) for feature in chosen}

    tables, trained_on = {}, np.empty(0)
    for sweep in _SWEEPS:
        values = _changed(data, sweep, chosen, seed)
        columns = {f: values[..., data.columns.places_of(part)] for f, part in parts.items()}
        if not np.array_equal(values[0], trained_on, equal_nan=True):
            trained_on = values[0].copy()
            models = {
                feature: [_fit(data, own[0], parts[feature], train, seed) for train, _ in splits]
                for feature, own in columns.items()
            }
        table = tables[sweep.axis] = Table(
            sweep.name,
            f"Accuracy (%) under {sweep.name}, by {sweep.axis}",
            sweep.method,
            ("feature", sweep.key),
        )
        for feature, own in columns.items():
            for model, (_, test) in zip(models[feature], splits, strict=True):
                named = np.array([model.probabilities(rows[test]).argmax(axis=1) for rows in own])
                table.add(
                    100 * (named == data.labels[test]).mean(axis=1), [feature], sweep.strengths
                )

    samples = "" if data.kind == "images" else f"{len(data):,} {data.kind} from "
    unit = "a group" if data.has("group") else "pixels"
    facts = {
        "Folder": printable(fspath(folder)),
        "Samples": f"{samples}{len(data.names):,} images",
        "Classes": ", ".join(data.classes),
        "Classifier": "the kernel classifier of gputex evaluate, fitted to unchanged samples",
        "Repeats": f"{len(splits)} folds, none of which tests on {unit} that it trained on",
    }
    facts |= run.facts()
    if data.labelled.pool.cards:
        facts["Device"] = ", ".join(sorted(data.labelled.pool.devices_used))
    notes = [f"Left out {name}: {reason}" for name, reason in data.report.failures]
    notes += data.report.warnings
    if single := data.lone_images:
        notes.append(
            f"These classes have one image, so are trained and tested on different parts of it, "
            f"which flatters them: {', '.join(single)}."
        )
    for note in notes:
        say(note)
    picture = Picture("curves", "Accuracy against strength", figures.curves(tables))
    return Results(
        "robustness",
        "Robustness to rotation, equalisation and noise",
        [picture, *tables.values()],
        facts,
        notes,
        headlines=tuple(sweep.name for sweep in _SWEEPS),
        complete=not data.report.failures,
    )


def _changed(data: Dataset, sweep: _Sweep, chosen: FeatureSet, seed: int) -> np.ndarray:
    """Return the ``(strengths, samples, columns)`` features of the changed samples."""

    def checked_stacks() -> Iterator[SampleTiles]:
        for stack in data.stacks():
            name = data.names[data.images[stack.rows[0]]]
            _check_side(min(stack.form.shape), chosen, name, "leave it out")
            yield stack

    rng, changes = np.random.default_rng(seed), list(sweep.strengths.values())
    values = np.empty((len(changes), *data.values.shape))
    with tqdm(desc=sweep.name, total=len(data), unit="sample", leave=False, disable=None) as bar:
        for found in measure_changed(data, checked_stacks(), len(data), changes, data.columns, rng):
            values[found.change, found.rows] = found.values
            if found.change == 0:
                bar.update(len(found.rows))
    return values


def _fit(
    data: Dataset, values: np.ndarray, columns: Columns, train: np.ndarray, seed: int
) -> Discriminant:
    return fit_discriminants(values, data.origins, histograms(columns), ["kernel"], seed, train)[0]


def _check_side(side: int, chosen: FeatureSet, what: str, fix: str) -> None:
    left, needed = augment.rotated_side(side), max(chosen.min_side, 5)
    if left < needed:
        raise ValueError(
            f"rotation leaves {left}×{left} pixels of {what}, and {needed}×{needed} are needed; "
            f"{fix}."
        )
