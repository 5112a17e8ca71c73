"""The form of a table's rows: the numbers that lead each, and its columns of features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gputex.descriptors import FeatureSet
from gputex.descriptors.columns import Columns, Measure
from gputex.files.paths import printable
from gputex.files.read import Page
from gputex.filters import Bank
from gputex.pipeline import channels
from gputex.pipeline.options import Options
from gputex.pipeline.plan import Plan
from gputex.texture.vectors import features_for

KEYS = ("page", "y", "x", "object", "channel", "z", "t")
"""The numbers that lead every computed row, in the order that rows are sorted by."""
EXTENT = ("area", "centroid_y", "centroid_x")
"""What follows them in the rows of objects and masked tiles."""
VOLUME_EXTENT = ("area", "centroid_z", "centroid_y", "centroid_x")
NONE = -1
"""The ``z`` or ``t`` of a page that has none."""


def checked_features(features: Any, options: Options) -> FeatureSet:
    """Return features of the responses that can be stored by name, and that fit in the tile."""
    ndim = options.reading.ndim
    chosen = features_for(features, ndim)
    if not chosen.is_filtered:
        chosen = features_for(chosen, ndim, options.filter)
    chosen.stored()
    if options.tile is not None and options.tile < chosen.min_side:
        widest = max(chosen, key=lambda feature: feature.reach)
        raise ValueError(
            f"A tile of {options.tile} pixels is too small for {widest}; "
            f"use a tile of at least {chosen.min_side}."
        )
    return chosen


def given_settings(features: FeatureSet, options: Options) -> dict[str, Any]:
    """Return what the user chose for a table, with None for what they left out."""
    masks = options.mask_source
    return {
        "features": str(features),
        "filter": options.filter,
        "tile": options.tile,
        "stride": options.stride,
        "channel": channels.stored(options.channel),
        "wide": options.wide or options.has_filter_columns or None,
        "masks": masks and printable(Path(masks).name),
        **options.recorded_reading(),
    }


@dataclass(frozen=True)
class RowForm:
    """The rows that some features give for the images of a plan."""

    plan: Plan
    features: FeatureSet
    extra: tuple[Measure, ...] = ()
    """More channels, with features of their own, that go in the same row."""

    @cached_property
    def columns(self) -> Columns:
        """The features in a row."""
        listed, wide = self.plan.channels, self.plan.options.wide
        own = Columns.of(listed if wide else listed[:1], self.features, wide)
        return Columns([*own, *self.extra])

    @cached_property
    def has_channel_rows(self) -> bool:
        """Whether each channel has rows of its own."""
        return channels.is_several(self.plan.options.channel) and not self.plan.options.wide

    @cached_property
    def filter_rows(self) -> Bank:
        """The filters, if each has rows of its own in the table. A computed row holds them all."""
        options = self.plan.options
        return (
            self.features.filters if options.filter and not options.has_filter_columns else Bank()
        )

    @cached_property
    def table_columns(self) -> Columns:
        """The features in a row of the table."""
        return self._by_response[0] if self.filter_rows else self.columns.in_a_table

    @property
    def response_places(self) -> np.ndarray:
        """``(filter_rows, table_columns)``: where each lies among the computed columns."""
        return self._by_response[1]

    @cached_property
    def _by_response(self) -> tuple[Columns, np.ndarray]:
        return self.columns.by_response(self.plan.reading.ndim)

    @cached_property
    def has_extents(self) -> bool:
        """Whether a row says how many pixels count, and where they lie."""
        return self.plan.options.has_masks or self.plan.reading.tissue

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The numbers before the features."""
        if not self.has_extents:
            return KEYS
        return KEYS + (VOLUME_EXTENT if self.plan.reading.volume else EXTENT)

    @cached_property
    def row_bytes(self) -> int:
        """The size of a computed row: its keys and its features, all as float64."""
        return 8 * (len(self.keys) + self.columns.width)

    def measures(self, page: Page) -> Columns:
        """Return what to compute of a page, channel by channel."""
        chosen = self.plan.channels_of(page)
        return Columns.of(chosen, self.features, False) if self.has_channel_rows else self.columns

    def channel_numbers(self, page: Page) -> Sequence[int]:
        """Return the number in the plan of each of a page's measures."""
        if self.has_channel_rows:
            return list(self.plan.numbered_channels(page))
        return range(len(self.columns))

    def recorded(self) -> dict[str, Any]:
        """Return the settings that travel with a table."""
        plan = self.plan
        several = channels.is_several(plan.options.channel) and plan.channels
        return {
            **given_settings(self.features, plan.options),
            "channels": list(several) if several else None,
            "gray_ranges": list(plan.ranges.ends) or None,
            "zeros": list(plan.ranges.zeros) or None,
            "response_ranges": list(plan.ranges.responses) or None,
            **plan.listing.annotations.recorded(),
        }
