"""Rotation, equalisation and noise at rising strengths, for the papers and for ``robustness``."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from gputex.experiments.measurements import Key, Table
from gputex.learning.classify.splits import Split
from gputex.learning.common.changes import Change, Equalize, Noise, Rotate

Scorer: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A fitted classifier. Given features and their true classes, it gives each row's score in %."""


class Sweep(NamedTuple):
    name: str
    key: str
    axis: str
    method: str
    strengths: dict[str, Change]
    """The changes by their labels, weakest first. The classifier is trained at the first."""


def rotations(angles: Iterable[int]) -> dict[str, Change]:
    """Return a turn by each of these numbers of degrees, by its label."""
    return {str(angle): Rotate(angle) for angle in angles}


def noises(levels: Iterable[int], decibels: bool = False) -> dict[str, Change]:
    """Return Gaussian noise at each of these signal-to-noise ratios, by its label."""
    return {str(level): Noise(10 ** (level / 10) if decibels else level) for level in levels}


SWEEPS = (
    Sweep(
        "rotation",
        "angle",
        "angle (degrees)",
        "Training and test samples are cut to the middle square that fits at every angle, so no "
        "corner is padded. Angles other than 0° and 90° also bring the blur of interpolation.",
        rotations(range(0, 91, 15)),
    ),
    Sweep(
        "equalisation",
        "strength",
        "strength (%)",
        "Each test sample moves this share of the way to its own equalised histogram.",
        {"0": Change()} | {str(percent): Equalize(percent / 100) for percent in (25, 50, 75, 100)},
    ),
    Sweep(
        "noise",
        "SNR",
        "signal-to-noise ratio",
        "Gaussian noise. SNR is a test sample's own variance over the noise's.",
        {"clean": Change()} | noises((1000, 100, 35, 15, 5)),
    ),
)


def changed(pictures: np.ndarray, change: Change, rng: np.random.Generator) -> np.ndarray:
    """Return ``(pictures, H, W)`` after a change, with fresh draws."""
    stack = pictures[:, None]
    return change.apply(stack, change.draw(stack.shape, rng))[:, 0]


def run_sweeps(
    keys: Sequence[str],
    measure: Callable[[Sweep], Mapping[Key, np.ndarray]],
    fit: Callable[[Key, np.ndarray, np.ndarray], Scorer],
    splits: Sequence[Split],
    labels: np.ndarray,
    units: np.ndarray,
) -> Iterator[Table]:
    """Yield a table for each sweep: train on unchanged samples, and test on changed ones.

    ``measure`` gives the ``(strengths, samples, ...)`` features for each row of the table, whose
    labels are those of ``keys``. ``fit`` takes a row's labels, the features of all the samples,
    and the numbers of those to train on.
    """
    trained_on: dict[Key, np.ndarray] = {}
    scorers: dict[Key, list[Scorer]] = {}
    for sweep in SWEEPS:
        title = f"Accuracy (%) under {sweep.name}, by {sweep.axis}"
        table = Table(sweep.name, title, sweep.method, (*keys, sweep.key))
        for row, values in measure(sweep).items():
            if not np.array_equal(values[0], trained_on.get(row, ()), equal_nan=True):
                trained_on[row] = values[0].copy()
                scorers[row] = [fit(row, values[0], train) for train, _ in splits]
            for score, (_, test) in zip(scorers[row], splits, strict=True):
                scores = score(np.concatenate(values[:, test]), np.tile(labels[test], len(values)))
                scores = scores.reshape(len(values), -1)
                for strength, own in zip(sweep.strengths, scores, strict=True):
                    table.add_scores((*row, strength), own, units[test])
        yield table


def by_axis(tables: Iterable[Table]) -> dict[str, Table]:
    """Return the sweeps' tables by the names of their x axes, for drawing."""
    return {sweep.axis: table for sweep, table in zip(SWEEPS, tables, strict=True)}
