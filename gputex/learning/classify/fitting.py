"""Fitting classifiers, with their settings chosen by cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from gputex.backends.threads import spread
from gputex.learning.classify.discriminant import (
    Discriminant,
    Projection,
    Rows,
    check_method,
    damped,
    one_thread,
)
from gputex.learning.classify.recipe import Role
from gputex.learning.data.splits import Origins, Split
from gputex.machine import cpu_count

_RIDGES = (0.001, 0.03, 1.0)
_FAMILIAR = 0.6  # of the median winning score of held-out samples
_MEAN_ERROR = 0.02  # a cut in the error that is worth a loss of invariance
_CLASS_ERROR = 0.2  # the same for one class, which with so much error counts as confused
_STANDARD_ERRORS = 2


class _Plan(NamedTuple):
    """What a model learns from."""

    roles: tuple[Role, ...] = (Role.ALWAYS,)
    uncopied: tuple[int, ...] = ()
    """The classes whose changed copies are left out."""


class _Trial(NamedTuple):
    """How a setting did on held-out samples."""

    plan: _Plan
    ridge: float
    familiar: float
    sharpness: float
    loss: float
    errors: np.ndarray
    """For each class; NaN if it was not tested."""
    confused: tuple[int, ...]
    """The classes with much error, and those that they are taken for."""
    chances: np.ndarray
    """For each sample, the probability that its own class got."""


def fit_discriminants(
    values: Rows,
    origins: Origins,
    histograms: np.ndarray,
    methods: Sequence[str],
    seed: int = 0,
    rows: np.ndarray | None = None,
    roles: np.ndarray | Role = Role.ALWAYS,
    samples: int | None = None,
) -> list[Discriminant]:
    """Fit ``(rows, F)`` features, or these rows of them, to labels 0 to K - 1, by each method.

    ``histograms`` and ``roles`` are a recipe's. Rows from number ``samples`` on are changed copies,
    with the origins of their sources; they are learnt from but never tested. Cross-validation sets
    the ridge and the confidences, and lets in each reserve of columns that helps. If no class can
    be split, the training rows stand in.
    """
    tried = [(m, r) for m in methods for r in (_RIDGES if check_method(m) == "kernel" else [0])]
    labels, every = origins.labels, np.arange(len(values)) if rows is None else rows
    is_copy = np.arange(len(values)) >= (samples or len(values))
    splits = [Split(every[train], every[test]) for train, test in origins[every].splits(3, seed)]
    splits = [Split(train, test[~is_copy[test]]) for train, test in splits or [Split(every, every)]]
    truth = np.concatenate([labels[split.test] for split in splits])

    def project(rows: np.ndarray, plan: _Plan) -> Projection:
        rows = rows[~(is_copy[rows] & np.isin(labels[rows], plan.uncopied))]
        return Projection(values, labels, rows, histograms, np.isin(roles, plan.roles), seed)

    @cache
    def trials(plan: _Plan) -> dict[str, _Trial]:
        """The best for each method."""

        def held_out(split: Split) -> list[np.ndarray]:
            fold = project(split.train, plan)
            points, lost = fold.plain.embed(values, split.test)
            return [model.scores(points @ model.whitening, lost) for model in fold.fit(tried)]

        scores = np.concatenate(list(spread(held_out, splits, cpu_count(), "folds")), axis=1)
        found = [
            (method, _judge(plan, method, ridge, held, truth))
            for (method, ridge), held in zip(tried, scores, strict=True)
        ]
        return dict(sorted(found, key=lambda pair: -pair[1].loss))

    def choose(method: str) -> _Trial:
        best = trials(_Plan())[method]
        for role in Role:
            # Chroma costs next to no invariance, so any gain will do.
            is_enough = _is_any if role is Role.CHROMA else _is_much
            if role in best.plan.roles or not np.any(roles == role) or not is_enough(best.errors):
                continue
            plan = best.plan._replace(roles=(*best.plan.roles, role))
            if role is Role.FALLBACK and is_copy.any():
                # Confused classes may differ in just what the copies change.
                plan = plan._replace(uncopied=best.confused)
            trial = trials(plan)[method]
            if role is Role.CHROMA:
                helps = trial.loss < best.loss
            else:
                helps = _is_much(best.errors - trial.errors) and _is_sure(best, trial)
            best = trial if helps else best
        return best

    with one_thread():
        chosen = list(map(choose, methods))
        projections = {plan: project(every, plan) for plan in {trial.plan for trial in chosen}}
        return [
            replace(
                projections[trial.plan].fit([(method, trial.ridge)])[0],
                sharpness=trial.sharpness,
                familiar=trial.familiar,
            )
            for method, trial in zip(methods, chosen, strict=True)
        ]


def _is_any(errors: np.ndarray) -> bool:
    return bool(np.nanmax(errors) > 0)


def _is_much(errors: np.ndarray) -> bool:
    """Whether the classes' errors, or cuts in them, are worth a loss of invariance."""
    mean = np.nanmean(errors)
    return bool(mean >= _MEAN_ERROR or (mean >= 0 and np.nanmax(errors) >= _CLASS_ERROR))


def _is_sure(before: _Trial, after: _Trial) -> bool:
    """Whether the samples' own classes gain more probability than chance would give them."""
    gains = after.chances - before.chances
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains)))


def _judge(plan: _Plan, method: str, ridge: float, scores: np.ndarray, truth: np.ndarray) -> _Trial:
    """Calibrate held-out scores, with the factor on them that gives the least log loss.

    As in Platt's scaling the targets are softened, so few samples never yield certainty.
    """
    rows, classes = scores.shape
    counts, winners = np.bincount(truth, minlength=classes), scores.argmax(axis=1)
    errors = np.bincount(truth, winners != truth, classes) / np.where(counts, counts, np.nan)
    often = errors[truth] >= _CLASS_ERROR
    confused = tuple(np.union1d(truth[often], winners[often]).tolist())
    familiar = _FAMILIAR * float(np.median(scores.max(axis=1))) if method == "kernel" else 0.0
    scores = damped(scores, familiar)
    targets = np.full(scores.shape, 1 / (rows + 2) / (classes - 1))
    targets[np.arange(rows), truth] = (rows + 1) / (rows + 2)
    targets /= counts[truth, None]

    def loss(exponent: float) -> float:
        return -(targets * special.log_softmax(np.exp(exponent) * scores, axis=1)).sum()

    best = optimize.minimize_scalar(loss, bounds=(-3, 12))
    sharpness = float(np.exp(best.x))
    chances = special.softmax(sharpness * scores, axis=1)[np.arange(rows), truth]
    return _Trial(plan, ridge, familiar, sharpness, float(best.fun), errors, confused, chances)
