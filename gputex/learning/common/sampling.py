"""Choosing some of many labelled rows."""

import numpy as np


def balanced_sample(labels: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return up to ``most`` rows, drawn from the classes in turn, but at least one of each."""
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    rank = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(rank, kind="stable")[: max(most, (rank == 0).sum())]])
