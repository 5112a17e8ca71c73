"""What a classifier learns from: the rows of samples, and those of their changed copies."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from gputex.descriptors.columns import Columns
from gputex.learning.classify.copies import RowBlock, asked_copies, usual_copies
from gputex.learning.classify.discriminant import Discriminant
from gputex.learning.classify.fitting import fit_discriminants
from gputex.learning.classify.recipe import Recipe, histograms
from gputex.learning.classify.splits import Origins, RowKind
from gputex.learning.common.changes import Change
from gputex.learning.common.measuring import SampleSource


class TrainingSet:
    """The rows of the samples, and after them those of their copies."""

    def __init__(
        self,
        recipe: Recipe,
        columns: Columns,
        values: np.ndarray,
        origins: Origins,
        copies: Sequence[RowBlock] = (),
    ) -> None:
        self.recipe, self.columns = recipe, columns
        samples = RowBlock(values, np.arange(len(values)), np.full(len(values), RowKind.SAMPLE))
        self._blocks, sources, kinds = zip(samples, *copies, strict=True)
        self._starts = np.cumsum([0, *map(len, self._blocks)])
        self._sources, self._kinds = np.concatenate(sources), np.concatenate(kinds)
        self._origins = origins[self._sources]  # so a copy is held out with its source

    @classmethod
    def with_copies(
        cls,
        recipe: Recipe,
        columns: Columns,
        values: np.ndarray,
        origins: Origins,
        source: SampleSource,
        seed: int = 0,
        changes: Sequence[Change] = (),
    ) -> Self:
        """Return the samples with the copies that the recipe calls for, and one for each change."""
        copies = []
        if recipe.is_default and source.ndim == 2:
            copies += usual_copies(source, origins.labels, columns, seed)
        if changes:
            copies += asked_copies(source, len(values), changes, columns, seed)
        return cls(recipe, columns, values, origins, copies)

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """Return some rows. The blocks are never joined, which would double their memory."""
        found = np.empty((len(rows), self.columns.width))
        blocks = np.searchsorted(self._starts, rows, side="right") - 1
        for k in np.unique(blocks).tolist():
            found[blocks == k] = self._blocks[k][rows[blocks == k] - self._starts[k]]
        return found

    def fit(
        self, methods: Sequence[str], seed: int = 0, samples: np.ndarray | None = None
    ) -> list[Discriminant]:
        """Return a classifier for each method, from all samples or from these, and their copies."""
        rows = None if samples is None else np.flatnonzero(np.isin(self._sources, samples))
        joined, roles = histograms(self.columns), self.recipe.roles(self.columns)
        return fit_discriminants(
            self, self._origins, joined, methods, seed, rows, roles, self._kinds
        )

    def model(self, method: str, seed: int = 0) -> tuple[Discriminant, Columns]:
        """Return one classifier, and the columns that it needs."""
        [fitted] = self.fit([method], seed)
        used = self.recipe.in_use(self.columns, fitted.scale != 0)
        return fitted.of_columns(self.columns.places_of(used)), used
