"""Which patterns a stored segmenter needs, by cross-validation."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from gputex.learning.segment.patches import Codebook
from gputex.learning.segment.segmenter import Segmenter, fit_segmenter

Candidate = tuple[Codebook, np.ndarray]
"""A codebook, and its codes of the training patches."""

_TOLERATED_OVERLAP = 0.4  # between the patches of two classes, before they are pooled into regions
_LEAST_OVERLAP = 0.2  # which is tolerated however few the patches are
_FOLD = 0.4  # of a class's patches, at each end


def least_sensitive(
    candidates: Iterator[Candidate], labels: np.ndarray, distinct: int, tested: np.ndarray
) -> Segmenter:
    """Fit the first candidate, or a later one if two classes can hardly be told apart without it.

    Each adds something that changes with the lighting, such as contrast or colour. Those that
    are not needed are never asked for. ``tested`` marks the patches to cross-validate on.
    """
    rows = np.flatnonzero(tested)
    rows = rows[np.argsort(labels[rows], kind="stable")]
    _, truth, counts = np.unique(labels[rows], return_inverse=True, return_counts=True)
    # A class's patches come area by area and from the top down, so its two ends barely overlap.
    place = (np.arange(len(rows)) - np.searchsorted(truth, truth)) / (counts[truth] - 1).clip(1)
    learnt, held = place < _FOLD, place > 1 - _FOLD
    # Few patches can seem to differ by chance: this is three standard errors of an overlap.
    chance = 0.85 / math.sqrt(_FOLD * distinct / len(counts))
    tolerated = np.clip(0.5 - chance, _LEAST_OVERLAP, _TOLERATED_OVERLAP)

    def overlap_with(codebook: Codebook, codes: np.ndarray) -> float:
        model = fit_segmenter(codebook, codes[rows[learnt]], truth[learnt], distinct // 2 + 1)
        return _worst_overlap(model.scores(codes[rows[held]]), truth[held])

    chosen = next(candidates)
    overlap = overlap_with(*chosen) if len(counts) > 1 and counts.min() > 1 else 0
    while overlap > tolerated and (candidate := next(candidates, None)):
        if (less := overlap_with(*candidate)) < overlap / 2:
            chosen, overlap = candidate, less
    return fit_segmenter(*chosen, labels, distinct)


def _worst_overlap(scores: np.ndarray, labels: np.ndarray) -> float:
    """The error between the two most alike classes at the best threshold, for Gaussian scores.

    It is a half for classes that look the same. Unlike a count of mistakes, it stays low when a
    class has only drifted toward another.
    """
    leads = [scores[labels == k, k, None] - scores[labels == k] for k in range(scores.shape[1])]
    means = np.array([lead.mean(axis=0) for lead in leads])
    spreads = np.array([lead.std(axis=0) for lead in leads])
    gaps = (means + means.T) / (spreads + spreads.T + 1e-6)
    return float(special.ndtr(-gaps[np.triu_indices(len(gaps), 1)].min()))
