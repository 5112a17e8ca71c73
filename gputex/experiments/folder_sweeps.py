"""How accuracy on a user's own classes falls under rotation, equalisation and noise."""

from collections.abc import Iterator
from os import PathLike
from typing import Any

import numpy as np
from tqdm import tqdm

from gputex import augment
from gputex.descriptors import Features, FeatureSet, parse_features
from gputex.descriptors.columns import Columns
from gputex.experiments import figures
from gputex.experiments.figures import Picture
from gputex.experiments.folder import folder_facts, folder_notes
from gputex.experiments.measurements import Key
from gputex.experiments.results import Results, Run
from gputex.experiments.sweeps import SWEEPS, Scorer, Sweep, by_axis, run_sweeps
from gputex.learning.classify.fitting import fit_discriminants
from gputex.learning.classify.recipe import Recipe, histograms
from gputex.learning.common.measuring import measure_changed
from gputex.learning.common.tiles import SampleTiles
from gputex.learning.data.dataset import Dataset, load_dataset, load_splittable
from gputex.learning.data.labelled import open_labelled
from gputex.pipeline.options import check_flat
from gputex.pipeline.report import say


def robustness(
    folder: str | PathLike[str] | None = None,
    features: Features = "riu2,oltp,ulbpm",
    *,
    tile: int | None = None,
    seed: int = 0,
    device: str = "auto",
    **options: Any,
) -> Results:
    """Accuracy against the strength of each change, for each of the features apart.

    ``folder`` holds a folder of images for each class, unless a ``manifest`` lists them.
    Samples are whole images, or tiles of side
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

    versions = 2 + max(len(sweep.strengths) for sweep in SWEEPS)
    with open_labelled(folder, device=device, **options) as labelled:
        return _sweep(load_splittable(labelled, load, tile), run)


def _sweep(data: Dataset, run: Run) -> Results:
    chosen, seed = data.columns[0].features, run.seed
    splits = data.splits(seed=seed)
    parts: dict[Key, Columns] = {(str(f),): Recipe.of(f).among(data.columns) for f in chosen}

    def measure(sweep: Sweep) -> dict[Key, np.ndarray]:
        values = _changed(data, sweep, chosen, seed)
        return {row: values[..., data.columns.places_of(part)] for row, part in parts.items()}

    def fit(row: Key, values: np.ndarray, train: np.ndarray) -> Scorer:
        kinds = histograms(parts[row])
        model = fit_discriminants(values, data.origins, kinds, ["kernel"], seed, train)[0]
        return lambda rows, truth: 100.0 * (model.probabilities(rows).argmax(axis=1) == truth)

    tables = list(run_sweeps(["feature"], measure, fit, splits, data.labels, data.origins.units))

    samples = "" if data.kind == "images" else f"{len(data):,} {data.kind} from "
    unit = "a group" if data.has("group") else "pixels"
    facts = folder_facts(data) | {
        "Samples": f"{samples}{len(data.names):,} images",
        "Classifier": "the kernel classifier of gputex evaluate, fitted to unchanged samples",
        "Repeats": f"{len(splits)} folds, none of which tests on {unit} that it trained on",
    }
    facts |= run.facts()
    if data.labelled.pool.cards:
        facts["Device"] = ", ".join(sorted(data.labelled.pool.devices_used))
    notes = folder_notes(data)
    for note in notes:
        say(note)
    picture = Picture("curves", "Accuracy against strength", figures.curves(by_axis(tables)))
    return Results(
        "robustness",
        "Robustness to rotation, equalisation and noise",
        [picture, *tables],
        facts,
        notes,
        headlines=tuple(sweep.name for sweep in SWEEPS),
        complete=not data.report.failures,
    )


def _changed(data: Dataset, sweep: Sweep, chosen: FeatureSet, seed: int) -> np.ndarray:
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


def _check_side(side: int, chosen: FeatureSet, what: str, fix: str) -> None:
    left, needed = augment.rotated_side(side), max(chosen.min_side, 5)
    if left < needed:
        raise ValueError(
            f"rotation leaves {left}×{left} pixels of {what}, and {needed}×{needed} are needed; "
            f"{fix}."
        )
