"""What decides the rows of a table."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from gputex.core.checks import whole_number
from gputex.descriptors import FeatureSet
from gputex.files.paths import PathLike, printable
from gputex.files.read import AS_DECLARED, Channel, Page, Reading
from gputex.pipeline import channels
from gputex.pipeline.channels import Channels, Choice, Columns, Measure
from gputex.pipeline.listing import mask_root
from gputex.pipeline.ranges import GrayRanges
from gputex.texture.ranges import Range
from gputex.texture.vectors import features_for

KEYS = ("page", "y", "x", "object", "channel", "z", "t")
"""The numbers that lead every computed row, in the order that rows are sorted by."""
EXTENT = ("area", "centroid_y", "centroid_x")
"""What follows them in the rows of objects and masked tiles."""
VOLUME_EXTENT = ("area", "centroid_z", "centroid_y", "centroid_x")
NONE = -1
"""The ``z`` or ``t`` of a page that has none."""


def check_tile(reading: Reading, tile: int | None, stride: int | None = None) -> None:
    if reading.volume and (tile is not None or stride is not None):
        raise ValueError(
            "A volume is not cut into tiles; leave out `tile=` and `stride=`, and measure its "
            "parts with `masks=`."
        )


@dataclass(frozen=True)
class Settings:
    """Checked options, in a canonical form that can be stored and compared."""

    features: FeatureSet
    tile: int | None = None
    stride: int | None = None
    channel: Choice = None
    masks: str | None = None
    wide: bool = False
    reading: Reading = AS_DECLARED
    listed: tuple[Channel, ...] | None = (None,)
    """The channels to read. None is all that each page has."""
    extra: tuple[Measure, ...] = ()
    """More channels, with features of their own, that go in the same row."""
    ranges: GrayRanges | None = None
    """None until they have been chosen."""
    watched: tuple[Range | None, ...] = ()
    """Count each channel's pixels outside these, and not outside the grey ranges."""
    fingerprints: bool = False
    """Whether to tell which files are copies of each other."""

    @classmethod
    def check(
        cls,
        features: Any,
        tile: int | None = None,
        stride: int | None = None,
        channel: Channels = None,
        masks: PathLike | None = None,
        wide: bool = False,
        **more: Any,
    ) -> Self:
        reading = Reading.take(more)
        chosen = features_for(features, reading.ndim)
        chosen.stored()
        check_tile(reading, tile, stride)
        if tile is not None:
            tile = whole_number("tile", tile)
            if tile < chosen.min_side:
                widest = max(chosen, key=lambda feature: feature.reach)
                raise ValueError(
                    f"A tile of {tile} pixels is too small for {widest}; "
                    f"use a tile of at least {chosen.min_side}."
                )
            stride = tile if stride is None else whole_number("stride", stride)
        elif stride is not None:
            raise ValueError("A stride is the step between tiles; give `tile=` too.")
        choice = channels.parse_channels("all" if wide and channel is None else channel)
        listed = channels.listed(choice)
        reading = reading.for_channels(listed or (), wide and listed is None)
        return cls(chosen, tile, stride, choice, mask_root(masks), wide, reading, listed, **more)

    @cached_property
    def columns(self) -> Columns:
        """The features in a row."""
        each = self.listed if self.wide and self.listed else (self.listed or [None])[:1]
        return Columns([*Columns.of(each, self.features, self.wide), *self.extra])

    @property
    def has_channel_rows(self) -> bool:
        """Whether each channel has rows of its own."""
        return channels.is_several(self.channel) and not self.wide

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """The numbers before the features."""
        extent = VOLUME_EXTENT if self.reading.volume else EXTENT
        return KEYS + extent * bool(self.masks or self.reading.tissue)

    @cached_property
    def row_bytes(self) -> int:
        """The size of a computed row: its keys and its features, all as float64."""
        return 8 * (len(self.keys) + self.columns.width)

    def measures(self, page: Page) -> Columns:
        """What to compute of a page, channel by channel."""
        channels.check_all(page, self.channel, self.listed)
        if self.has_channel_rows:
            return Columns.of(self.listed or page.bands, self.features, False)
        return self.columns

    def given(self) -> dict[str, Any]:
        """What the user chose, with None for what they left out."""
        return {
            "features": str(self.features),
            "tile": self.tile,
            "stride": self.stride,
            "channel": channels.stored(self.channel),
            "wide": self.wide or None,
            "masks": self.masks and printable(Path(self.masks).name),
            **self.reading.recorded(),
        }

    def recorded(self) -> dict[str, Any]:
        """The settings that travel with a table."""
        several = channels.is_several(self.channel) and self.listed
        return self.given() | {
            "channels": list(several) if several else None,
            "gray_ranges": (self.ranges and list(self.ranges.ends)) or None,
        }
