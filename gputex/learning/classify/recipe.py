"""The default features, and what the classifiers need to know about any features."""

import math
from typing import NamedTuple, Self

import numpy as np

from gputex.descriptors import Feature, Features, FeatureSet, parse_features
from gputex.pipeline.channels import Columns

INVARIANT = (
    "clbp,clbp:points=24:radius=5,mrelbp,"
    "ulbpf,ulbpf:points=16:radius=2,ulbpf:points=24:radius=3,ulbpf:points=24:radius=5"
)
"""Fine to coarse scales, none of which depends on rotation, brightness, contrast or bit depth."""
FALLBACK = "ulbp,ulbp:radius=3,oltp:sigma=0.015,oltp,oltp:sigma=0.2"
"""Orientation and contrast, which count only where the classes cannot be told apart without."""
RECIPE = f"{INVARIANT},{FALLBACK}"


class Recipe(NamedTuple):
    """Features, and those among them that count only if cross-validation shows the need."""

    features: FeatureSet
    fallback: tuple[Feature, ...] = ()

    @classmethod
    def of(cls, features: Features | None, side: int | None = None) -> Self:
        """Features that a user chose, which all count; or, for None, the default.

        That leaves out the scales that would label under a quarter of a sample of this side.
        """
        if features is not None:
            return cls(parse_features(features))
        reach = max(1, side // 4) if side else math.inf
        chosen = FeatureSet(each for each in parse_features(RECIPE) if each.reach <= reach)
        return cls(chosen, parse_features(FALLBACK))

    def among(self, every: Columns) -> Columns:
        """Its own part of some columns, in their order."""
        return Columns(
            each._replace(features=FeatureSet(f for f in each.features if f in self.features))
            for each in every
        )

    def is_fallback(self, columns: Columns) -> np.ndarray:
        """For each column."""
        return columns.each_column(lambda _, feature: feature in self.fallback)


def histograms(columns: Columns) -> np.ndarray:
    """For each column, how many histograms its feature joins; 0 if it is no histogram."""
    return columns.each_column(lambda _, feature: feature.histograms)
