"""The default features, and what the classifiers need to know about any features."""

import math
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from gputex.core.colours import TINTS, Channel
from gputex.descriptors import OF_RESPONSES, Feature, Features, FeatureSet, parse_features
from gputex.descriptors.columns import Columns
from gputex.filters import Filters
from gputex.texture.vectors import features_for

INVARIANT = (
    "clbp:radius=1,clbp:radius=2,clbp:radius=3,clbp:points=16:radius=4,"
    "mrelbp:radius=2,mrelbp:radius=4,ulbpf,ulbpf:points=16:radius=2,ulbpf:points=16:radius=5"
)
"""Fine to coarse scales, none of which depends on rotation, brightness, contrast or bit depth."""
FALLBACK = "ulbp,ulbp:radius=3,oltp:sigma=0.015,oltp,oltp:sigma=0.2"
"""Orientation and contrast, which count only where the classes cannot be told apart without."""
RECIPE = f"{INVARIANT},{FALLBACK}"
"""All that is computed on the grey image."""
CHROMA = "clbp:radius=2,oltp:sigma=0.005,oltp:sigma=0.015,oltp"
"""On each tint: how colour varies from pixel to pixel, which the light's colour hardly changes."""
HUE = "gray:levels=25:low=0:high=1,gray:levels=127:low=0:high=1"
"""On each tint: the colours themselves. Odd levels keep neutral off the edge of a bin."""


class Role(IntEnum):
    """When a column counts. Cross-validation tries the optional features in this order."""

    ALWAYS = 0
    CHROMA = 1
    FALLBACK = 2
    HUE = 3


class Recipe(NamedTuple):
    """The features of the chosen channels, and those of the tints."""

    features: FeatureSet
    is_default: bool = False
    """If so, some features count only where they help, and in 2-D it learns from changed copies."""
    tints: Columns = Columns()

    @classmethod
    def of(
        cls,
        features: Features | None,
        side: int | None = None,
        colour: bool = False,
        ndim: int = 2,
        filter: Filters | None = None,
    ) -> Self:
        """Features that a user chose, which all count; or, for None, the default.

        That leaves out the scales that would label under a quarter of a sample of this side. The
        responses of a filter have a default of their own.
        """
        if features is not None or filter is not None:
            return cls(features_for(OF_RESPONSES if features is None else features, ndim, filter))
        reach = max(1, side // 4) if side else math.inf

        def fitting(text: str) -> FeatureSet:
            return FeatureSet(each for each in features_for(text, ndim) if each.reach <= reach)

        tints = Columns.of(TINTS if colour else (), fitting(f"{CHROMA},{HUE}"), are_named=True)
        return cls(fitting(RECIPE), True, tints)

    def among(self, chosen: Columns) -> Columns:
        """Return the recipe's part of the chosen channels' columns, and then its tints."""
        return Columns([*chosen.only(lambda _, feature: feature in self.features), *self.tints])

    def roles(self, columns: Columns) -> np.ndarray:
        """The ``Role`` of each column."""
        return columns.each_column(self._role)

    def in_use(self, columns: Columns, counts: np.ndarray) -> Columns:
        """Return the columns without the optional features of any role that does not count."""
        roles = {Role.ALWAYS, *self.roles(columns)[counts].tolist()}
        return columns.only(lambda *pair: self._role(*pair) in roles)

    def _role(self, channel: Channel, feature: Feature) -> Role:
        if channel in self.tints.channels:
            return Role.HUE if feature in parse_features(HUE) else Role.CHROMA
        optional_features = map(str, parse_features(FALLBACK))
        is_optional = self.is_default and str(feature) in optional_features
        return Role.FALLBACK if is_optional else Role.ALWAYS


def histograms(columns: Columns) -> np.ndarray:
    """For each column, how many histograms its feature joins; 0 if it is no histogram."""
    return columns.each_column(lambda _, feature: feature.histograms)
