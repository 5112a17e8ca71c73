"""Square pictures of some classes: a paper's plates, or cuts from a user's images."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from gputex.learning.classify.splits import Origins, Split


class TooFewSamplesError(ValueError):
    """A class cannot be both trained on and tested."""


@dataclass(frozen=True)
class Samples:
    """Pictures of one size, in the order of their classes."""

    classes: list[str]
    pictures: np.ndarray
    """``(pictures, side, side)``."""
    labels: np.ndarray
    """Each picture's place in ``classes``."""
    origins: Origins | None = None
    """Where a user's pictures were cut from. None if each picture is a class's whole plate."""

    @classmethod
    def of_plates(cls, plates: Mapping[str, np.ndarray], most: int) -> Self:
        """Return the plates' top-left squares, of the largest side up to ``most`` that all have."""
        side = min(most, *(min(plate.shape) for plate in plates.values()))
        pictures = np.array([plate[:side, :side] for plate in plates.values()])
        return cls(list(plates), pictures, np.arange(len(plates)))

    @property
    def side(self) -> int:
        return self.pictures.shape[-1]

    def by_class(self) -> dict[str, np.ndarray]:
        """Return each class's pictures."""
        starts = np.flatnonzero(np.diff(self.labels)) + 1
        return dict(zip(self.classes, np.split(self.pictures, starts), strict=True))

    def folds(self, most: int, seed: int) -> list[Split]:
        """Return as many folds of a user's pictures, up to ``most``, as can all test every class.

        The pictures of one image, of its copies, or of one group stay on one side.
        """
        assert self.origins is not None
        lacking = self._absent(np.arange(len(self.labels)))
        for count in () if lacking else range(most, 1, -1):
            splits = self.origins.splits(count, seed)
            sides = [side for split in splits for side in split] or [np.arange(0)]
            if not (lacking := [name for side in sides for name in self._absent(side)]):
                return splits
        raise TooFewSamplesError(
            f"the class {lacking[0]!r} has too few different images, or groups, with room for a "
            f"square of {self.side}×{self.side} to be both trained on and tested; add some, or use "
            "a smaller `tile=`."
        )

    def halves(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the pictures to make models from, and those to test.

        A user's are split at random by source image. A plate is its class's only picture, and so
        is on both sides.
        """
        if self.origins is None:
            every = np.arange(len(self.pictures))
            return every, every
        splits = self.folds(2, int(rng.integers(2**31)))
        return splits[rng.integers(len(splits))]

    def units(self, owners: np.ndarray) -> np.ndarray:
        """Return the independent unit of each of some samples, given the pictures that they are in.

        A unit is a user's source image or group. Where a class has only one, it is a picture, and
        on plates it is the sample itself.
        """
        if self.origins is None:
            return np.arange(len(owners))
        sources = self.origins.units
        is_lone = np.bincount(np.unique([self.labels, sources], axis=1)[0]) == 1
        own = sources.max() + 1 + np.arange(len(sources))
        return np.where(is_lone[self.labels], own, sources)[owners]

    def _absent(self, pictures: np.ndarray) -> list[str]:
        """Return the classes that have none of these pictures."""
        present = set(self.labels[pictures].tolist())
        return [name for label, name in enumerate(self.classes) if label not in present]
