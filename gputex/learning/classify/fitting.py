"""Fitting classifiers, with their settings chosen by cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from gputex.backends.threads import spread
from gputex.core.machine import cpu_count
from gputex.learning.classify.discriminant import Discriminant, FeatureRows, check_method, damped
from gputex.learning.classify.projection import Projection
from gputex.learning.classify.recipe import Role
from gputex.learning.classify.splits import Origins, RowKind, Split
from gputex.learning.common.executor import one_thread

_RIDGES = (0.001, 0.03, 1.0)
_FAMILIAR = 0.6  # of the median winning score of held-out samples
_MEAN_ERROR = 0.02  # a cut in the error that is worth a loss of invariance
_CLASS_ERROR = 0.2  # the same for one class, which with so much error counts as confused
_TURNED_ERROR = 0.3  # between two classes' turned copies; at 0.5 only direction tells them apart
_STANDARD_ERRORS = 2


class _Selection(NamedTuple):
    """What a model learns from."""

    roles: tuple[Role, ...] = (Role.ALWAYS,)
    uncopied: tuple[int, ...] = ()
    """The classes whose changed copies are left out."""


class _Validation(NamedTuple):
    """How a setting did on held-out samples."""

    ridge: float
    familiar: float
    sharpness: float
    loss: float
    errors: np.ndarray
    """The error of each class; NaN if it was not tested."""
    confused: np.ndarray
    """The classes with much error, and those that they are taken for."""
    chances: np.ndarray
    """For each sample, the probability that its own class got."""
    alike: np.ndarray = np.empty(0, int)
    """The classes that are taken for each other once they are turned."""


def fit_discriminants(
    values: FeatureRows,
    origins: Origins,
    histograms: np.ndarray,
    methods: Sequence[str],
    seed: int = 0,
    rows: np.ndarray | None = None,
    roles: np.ndarray | Role = Role.ALWAYS,
    kinds: np.ndarray | RowKind = RowKind.SAMPLE,
) -> list[Discriminant]:
    """Fit ``(rows, F)`` features, or these rows of them, to labels 0 to K - 1, by each method.

    ``histograms`` and ``roles`` are a recipe's, and ``kinds`` tells which rows are copies.
    Cross-validation sets the ridge and the confidences, and lets in the columns of each role that
    helps. If no class can be split, the training rows stand in.
    """
    tried = [(m, r) for m in methods for r in (_RIDGES if check_method(m) == "kernel" else [0])]
    labels, every = origins.labels, np.arange(len(values)) if rows is None else rows
    kind = np.broadcast_to(kinds, len(values))
    splits = [Split(every[train], every[test]) for train, test in origins[every].splits(3, seed)]
    splits = [Split(a, b[kind[b] != RowKind.COPY]) for a, b in splits or [Split(every, every)]]
    tested = np.concatenate([split.test for split in splits])
    truth, is_sample = labels[tested], kind[tested] == RowKind.SAMPLE

    def project(rows: np.ndarray, selection: _Selection) -> Projection:
        rows = rows[(kind[rows] == RowKind.SAMPLE) | ~np.isin(labels[rows], selection.uncopied)]
        return Projection(values, labels, rows, histograms, np.isin(roles, selection.roles), seed)

    @cache
    def validations(selection: _Selection) -> dict[str, _Validation]:
        """Return the validation of the best ridge for each method."""

        def held_out(split: Split) -> list[np.ndarray]:
            fold = project(split.train, selection)
            points, lost = fold.plain.embed(values, split.test)
            return [model.scores(points @ model.whitening, lost) for model in fold.fit(tried)]

        found = []
        scores = np.concatenate(list(spread(held_out, splits, cpu_count(), "folds")), axis=1)
        for (method, ridge), held in zip(tried, scores, strict=True):
            validation = _judge(method, ridge, held[is_sample], truth[is_sample])
            found.append((method, validation._replace(alike=_alike(held, truth, is_sample))))
        return dict(sorted(found, key=lambda pair: -pair[1].loss))

    def choose(method: str) -> tuple[_Selection, _Validation]:
        selection, best = _Selection(), validations(_Selection())[method]
        for role in np.unique(roles).tolist():
            if role == Role.ALWAYS or not _may_help(role, best):
                continue
            wider = selection._replace(roles=(*selection.roles, role))
            if role == Role.FALLBACK:  # such classes may differ in just what the copies change
                wider = wider._replace(uncopied=tuple(np.union1d(best.confused, best.alike)))
            if _helps(role, best, validation := validations(wider)[method]):
                selection, best = wider, validation
        return selection, best

    with one_thread():
        selections, chosen = zip(*map(choose, methods), strict=True)
        projections = {selection: project(every, selection) for selection in set(selections)}
        return [
            replace(
                projections[selection].fit([(method, validation.ridge)])[0],
                sharpness=validation.sharpness,
                familiar=validation.familiar,
            )
            for method, selection, validation in zip(methods, selections, chosen, strict=True)
        ]


def _may_help(role: Role, validation: _Validation) -> bool:
    """Whether the columns of a role are worth trying."""
    if role == Role.CHROMA:
        return bool(np.nanmax(validation.errors) > 0)
    return _is_much(validation.errors) or (role == Role.FALLBACK and len(validation.alike) > 0)


def _helps(role: Role, before: _Validation, after: _Validation) -> bool:
    """Chroma costs next to no invariance, so any gain will do. The others must earn their place."""
    if role == Role.CHROMA:
        return after.loss < before.loss
    if role == Role.FALLBACK and len(before.alike) and after.loss < before.loss:
        return True
    gains = after.chances - before.chances
    is_sure = gains.mean() > _STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
    return bool(is_sure) and _is_much(before.errors - after.errors)


def _is_much(errors: np.ndarray) -> bool:
    """Whether the classes' errors, or cuts in them, are worth a loss of invariance."""
    mean = np.nanmean(errors)
    return bool(mean >= _MEAN_ERROR or (mean >= 0 and np.nanmax(errors) >= _CLASS_ERROR))


def _alike(scores: np.ndarray, truth: np.ndarray, is_sample: np.ndarray) -> np.ndarray:
    """The classes of the pairs whose turned copies are confused far more than their samples."""
    count, winners = scores.shape[1], scores.argmax(axis=1)

    def confusion(rows: np.ndarray) -> np.ndarray:
        counts = np.bincount(truth[rows] * count + winners[rows], minlength=count**2)
        shares = (
            counts.reshape(count, count) / np.bincount(truth[rows], None, count).clip(1)[:, None]
        )
        return np.triu(shares + shares.T, 1) / 2

    return np.unique(np.argwhere(confusion(~is_sample) - confusion(is_sample) >= _TURNED_ERROR))


def _judge(method: str, ridge: float, scores: np.ndarray, truth: np.ndarray) -> _Validation:
    """Calibrate held-out scores, with the factor on them that gives the least log loss.

    As in Platt's scaling the targets are softened, so few samples never yield certainty.
    """
    rows, classes = scores.shape
    counts, winners = np.bincount(truth, minlength=classes), scores.argmax(axis=1)
    errors = np.bincount(truth, winners != truth, classes) / np.where(counts, counts, np.nan)
    often = errors[truth] >= _CLASS_ERROR
    confused = np.union1d(truth[often], winners[often])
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
    return _Validation(ridge, familiar, sharpness, float(best.fun), errors, confused, chances)
