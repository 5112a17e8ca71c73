"""Cross-validation that never tests on a training image's pixels, or on a training group."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np


class RowKind(IntEnum):
    """What a row of features is. All are learnt from."""

    SAMPLE = 0
    """A sample, or a changed copy that a user asked for. These are also tested."""
    COPY = 1
    TURNED = 2
    """A copy that is only turned. Testing it shows which classes differ only in direction."""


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
    side: float = 1
    groups: np.ndarray | None = None
    """The groups that a user named, as numbers that are equal wherever ``images`` are."""

    def __getitem__(self, rows: np.ndarray) -> "Origins":
        groups = None if self.groups is None else self.groups[rows]
        return Origins(self.labels[rows], self.images[rows], self.corners[rows], self.side, groups)

    @property
    def units(self) -> np.ndarray:
        """What stays on one side of a split."""
        return self.images if self.groups is None else self.groups

    def splits(self, folds: int, seed: int = 0) -> list[Split]:
        """Up to ``folds`` splits, each of which trains on every class.

        The samples of a group, or else of an image, stay on one side. With no groups, a class with
        one image is cut into bands, and tiles that overlap the band under test are not trained on.
        Each sample is tested once, unless that would leave a class nothing to train on.
        """
        if folds < 2:
            raise ValueError(f"folds must be at least 2, not {folds}.")
        _, units = np.unique(self.units, return_inverse=True)
        members = [np.flatnonzero(self.labels == label) for label in np.unique(self.labels)]
        holders = [np.unique(units[rows]) for rows in members]
        fold_of = _deal(holders, folds, np.random.default_rng(seed))
        if self.groups is not None:  # a class that has just one fold must always be trained on
            for own in holders:
                if len(np.unique(fold_of[own])) == 1:
                    fold_of[own[0]] = -1
        tested_in = fold_of[units]
        barred: dict[int, list[np.ndarray]] = {}
        for rows in members:
            if self.groups is None and len(np.unique(tested_in[rows])) == 1:
                tested_in[rows] = -1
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


def _deal(holders: list[np.ndarray], folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each unit's fold, given the units of each class, so that every class is spread evenly."""
    fold_of = np.full(1 + max(own[-1] for own in holders), -1)
    are_shared = sum(map(len, holders)) > len(fold_of)
    for own in sorted(holders, key=len) if are_shared else holders:  # the rare choose first
        free = own[fold_of[own] < 0]
        taken = np.bincount(fold_of[own] + 1, minlength=folds + 1)[1:]
        # A fold's n-th place is offered before any fold's (n + 1)-th.
        places = np.argsort(taken + np.arange(len(free))[:, None], axis=None, kind="stable")
        fold_of[free] = places[rng.permutation(len(free))] % folds
    return fold_of
