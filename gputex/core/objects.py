"""Label images, in which each value but 0 is an object: their type, their boxes and their edges."""

from typing import NamedTuple, Self

import numpy as np


def whole_labels(values: np.ndarray) -> np.ndarray | None:
    """The values as integers, with NaN as background; None if some are fractions."""
    if values.dtype.kind != "f":
        return values.astype(np.uint8) if values.dtype == bool else values
    values = np.where(np.isnan(values), 0, values)
    is_whole = (values == np.rint(values)) & (abs(values) < np.inf)
    return values.astype(np.int64) if is_whole.all() else None


class Runs(NamedTuple):
    """The runs of one label along the rows of an image, without those of background."""

    ids: np.ndarray
    """The labels that occur, ascending."""
    owner: np.ndarray
    """Each run's index in ``ids``."""
    y: np.ndarray
    """In a volume, the rows of all the planes are numbered in turn."""
    start: np.ndarray
    stop: np.ndarray
    is_step: np.ndarray
    """Whether the run is at most 2 long, and its label lies between those on either side."""
    shape: tuple[int, ...]

    @classmethod
    def of(cls, labels: np.ndarray) -> Self:
        shape, labels = labels.shape, labels.reshape(-1, labels.shape[-1])
        height, width = labels.shape
        fresh = np.ones((height, width + 1), bool)  # a run starts here; the last column ends a row
        np.not_equal(labels[:, 1:], labels[:, :-1], out=fresh[:, 1:-1])
        y, x = np.divmod(np.flatnonzero(fresh), width + 1)
        runs = np.flatnonzero(x < width)
        runs = runs[labels[y[runs], x[runs]] != 0]
        y, start, stop = y[runs], x[runs], x[runs + 1]
        own = labels[y, start]
        is_step = (stop - start <= 2) & (start > 0) & (stop < width)
        [short] = is_step.nonzero()
        before, after = labels[y[short], start[short] - 1], labels[y[short], stop[short]]
        is_step[short] = (before < own[short]) == (own[short] < after)
        ids, owner = np.unique(own, return_inverse=True)
        return cls(ids, owner, y, start, stop, is_step, shape)

    @property
    def _rows(self) -> tuple[np.ndarray, ...]:
        """Each run's place on every axis but the last."""
        return np.unravel_index(self.y, self.shape[:-1]) if len(self.shape) > 2 else (self.y,)

    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """The ``(objects, axes)`` corners and sizes of the objects' boxes."""
        start = np.full((len(self.shape), len(self.ids)), np.iinfo(np.int64).max)
        stop = np.zeros(start.shape, np.int64)
        spans = [*((row, row + 1) for row in self._rows), (self.start, self.stop)]
        for axis, (first, last) in enumerate(spans):
            np.minimum.at(start[axis], self.owner, first)
            np.maximum.at(stop[axis], self.owner, last)
        return start.T, (stop - start).T

    def sums(self, ids: np.ndarray) -> np.ndarray:
        """``(ids, 1 + axes)``: the number of each object's pixels, and the sums of their places."""
        owner, length = np.searchsorted(ids, self.ids)[self.owner], self.stop - self.start
        means = 1, *self._rows, (self.start + self.stop - 1) / 2
        return np.column_stack([np.bincount(owner, length * mean, len(ids)) for mean in means])

    def problem(self) -> str | None:
        """Why these are not objects, if they are not."""
        if len(self.ids) and self.ids[0] < 0:
            return (
                f"holds the label {self.ids[0]}; number the objects from 1, with 0 for background."
            )
        # Smooth resizing turns an edge into steps, and each step into a label of its own.
        steps = np.bincount(self.owner[self.is_step], minlength=len(self.ids))
        blends = int(np.count_nonzero(2 * steps > np.bincount(self.owner)))
        if blends >= 3 and 2 * blends > len(self.ids):
            return (
                f"has a soft edge: {blends:,} of its {len(self.ids):,} values lie only between "
                "others; threshold it, or resize it by the nearest neighbour."
            )
        return None
