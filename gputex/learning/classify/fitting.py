"""Fitting classifiers, with their settings chosen by cross-validation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from gputex.backends.threads import spread
from gputex.learning.classify.discriminant import Discriminant, Projection, check_method, one_thread
from gputex.learning.data.splits import Origins, Split
from gputex.machine import cpu_count

_RIDGES = (0.001, 0.03, 1.0)


class _Trial(NamedTuple):
    """How a setting did on held-out rows."""

    loss: float
    sharpness: float
    error: float
    ridge: float
    uses_fallback: bool


def fit_discriminants(
    values: np.ndarray,
    origins: Origins,
    histograms: np.ndarray,
    methods: Sequence[str],
    seed: int = 0,
    rows: np.ndarray | None = None,
    fallback: np.ndarray | bool = False,
) -> list[Discriminant]:
    """Fit ``(samples, F)`` features, or these rows of them, to labels 0 to K - 1, by each method.

    ``histograms`` and ``fallback`` are a recipe's. Cross-validation sets the ridge and the
    confidences, and lets in the fallback columns if they cut the error by more than chance would.
    If no class can be split, the training rows stand in.
    """
    tried = [(m, r) for m in methods for r in (_RIDGES if check_method(m) == "kernel" else [0])]
    labels, every = origins.labels, np.arange(len(values)) if rows is None else rows
    splits = [Split(every[train], every[test]) for train, test in origins[every].splits(3, seed)]
    splits = splits or [Split(every, every)]
    truth = np.concatenate([labels[split.test] for split in splits])

    def project(rows: np.ndarray, uses_fallback: bool) -> Projection:
        return Projection(
            values, labels, rows, histograms, uses_fallback | ~np.asarray(fallback), seed
        )

    def best_trials(uses_fallback: bool) -> list[_Trial]:
        def held_out(split: Split) -> list[np.ndarray]:
            fold = project(split.train, uses_fallback)
            points, lost = fold.plain.embed(values, split.test)
            return [model.scores(points @ model.whitening, lost) for model in fold.fit(tried)]

        scores = np.concatenate(list(spread(held_out, splits, cpu_count(), "folds")), axis=1)
        trials = defaultdict(list)
        for (method, ridge), held in zip(tried, scores, strict=True):
            trials[method].append(_Trial(*_calibrate(held, truth), ridge, uses_fallback))
        return [min(trials[method]) for method in methods]

    def to_beat(trial: _Trial) -> float:
        return trial.error - max(0.02, 2 * np.sqrt(trial.error * (1 - trial.error) / len(truth)))

    with one_thread():
        best = best_trials(False)
        if np.any(fallback) and max(map(to_beat, best)) > 0:
            pairs = zip(best, best_trials(True), strict=True)
            best = [more if more.error < to_beat(plain) else plain for plain, more in pairs]
        projections = {
            used: project(every, used) for used in {trial.uses_fallback for trial in best}
        }
        return [
            replace(projections[t.uses_fallback].fit([(method, t.ridge)])[0], sharpness=t.sharpness)
            for method, t in zip(methods, best, strict=True)
        ]


def _calibrate(scores: np.ndarray, truth: np.ndarray) -> tuple[float, float, float]:
    """The least log loss, the factor on the scores that gives it, and the mean class's error.

    As in Platt's scaling the targets are softened, so few samples never yield certainty.
    """
    rows, classes = scores.shape
    targets = np.full(scores.shape, 1 / (rows + 2) / (classes - 1))
    targets[np.arange(rows), truth] = (rows + 1) / (rows + 2)
    shares = 1 / np.bincount(truth)[truth]
    targets *= shares[:, None]

    def loss(exponent: float) -> float:
        return -(targets * special.log_softmax(np.exp(exponent) * scores, axis=1)).sum()

    error = np.average(scores.argmax(axis=1) != truth, weights=shares)
    best = optimize.minimize_scalar(loss, bounds=(-3, 12))
    return float(best.fun), float(np.exp(best.x)), float(error)
