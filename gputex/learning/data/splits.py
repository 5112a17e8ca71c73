"""Cross-validation that never tests on a training image's pixels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Split(NamedTuple):
    """The numbers of the samples on each side."""

    train: np.ndarray
    test: np.ndarray


@dataclass
class Origins:
    """Where each sample comes from. Arrays have a row for each."""

    labels: np.ndarray
    images: np.ndarray
    corners: np.ndarray
    """``(samples, 2)``: y and x."""
    side: int = 1

    def __getitem__(self, rows: np.ndarray) -> "Origins":
        return Origins(self.labels[rows], self.images[rows], self.corners[rows], self.side)

    def splits(self, folds: int, seed: int = 0) -> list[Split]:
        """Up to ``folds`` splits, each of which trains on every class.

        The samples of an image stay on one side. A class with one image is cut into bands, and
        tiles that overlap the band under test are not trained on. Each sample is tested once,
        unless its class is too small to split.
        """
        if folds < 2:
            raise ValueError(f"folds must be at least 2, not {folds}.")
        rng = np.random.default_rng(seed)
        tested_in = np.full(len(self.labels), -1)
        barred: dict[int, list[np.ndarray]] = {}
        for label in np.unique(self.labels):
            rows = np.flatnonzero(self.labels == label)
            images, image_of = np.unique(self.images[rows], return_inverse=True)
            if len(images) > 1:
                tested_in[rows] = (rng.permutation(len(images)) % folds)[image_of]
                continue
            for fold, (inside, near) in enumerate(self._bands(rows, folds)):
                tested_in[rows[inside]] = fold
                barred.setdefault(fold, []).append(rows[near])
        splits = []
        for fold in np.unique(tested_in[tested_in >= 0]).tolist():
            trained = tested_in != fold
            for rows in barred.get(fold, ()):
                trained[rows] = False
            splits.append(Split(np.flatnonzero(trained), np.flatnonzero(tested_in == fold)))
        return splits

    def _bands(self, rows: np.ndarray, folds: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each band across an image's longer side, the tiles in it and those that touch it."""
        corners = self.corners[rows]
        along = corners[:, np.ptp(corners, axis=0).argmax()]
        steps = np.unique(along)
        bands = [
            (np.isin(along, band), (along > band[0] - self.side) & (along < band[-1] + self.side))
            for band in np.array_split(steps, min(folds, len(steps)))
        ]
        return [] if any(near.all() for _, near in bands) else bands
