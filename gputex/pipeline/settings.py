"""What decides the rows of a table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gputex.descriptors import FeatureSet, parse_features
from gputex.files.paths import PathLike, absolute_paths, printable
from gputex.files.read import AS_DECLARED, Reading
from gputex.options import whole_number
from gputex.pipeline.ranges import GrayRanges
from gputex.pipeline.source import Channel
from gputex.texture.ranges import Range

KEYS = ("page", "y", "x", "object", "channel", "z", "t")
"""The numbers that lead every computed row, in the order that rows are sorted by."""
NONE = -1
"""The ``z`` or ``t`` of a page that has none."""


@dataclass(frozen=True)
class Settings:
    """Checked options, in a canonical form that can be stored and compared."""

    features: FeatureSet
    tile: int | None = None
    stride: int | None = None
    channel: Channel = None
    masks: str | None = None
    reading: Reading = AS_DECLARED
    ranges: GrayRanges | None = None
    """None until they have been chosen."""
    watched: Range | None = None
    """Count each file's pixels outside this, and not outside its channels' ranges."""
    fingerprints: bool = False
    """Whether to tell which files are copies of each other."""

    @classmethod
    def check(
        cls,
        features: Any,
        tile: int | None = None,
        stride: int | None = None,
        channel: Channel = None,
        masks: PathLike | None = None,
        **more: Any,
    ) -> Self:
        chosen = parse_features(features)
        chosen.stored()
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
        if channel not in (None, "all"):
            channel = whole_number("channel", channel, least=0)
        if masks is not None:
            [masks] = absolute_paths([masks])
            if not Path(masks).is_dir():
                raise FileNotFoundError(f"{printable(masks)} is not a folder of masks; check it.")
        return cls(chosen, tile, stride, channel, masks, **more)

    @property
    def row_bytes(self) -> int:
        """The size of a computed row: its keys and its features, all as float64."""
        return 8 * (len(KEYS) + self.features.width)

    def given(self) -> dict[str, Any]:
        """What the user chose. The pixel limit changes no row."""
        return {
            "features": str(self.features),
            "tile": self.tile,
            "stride": self.stride,
            "channel": self.channel,
            "masks": self.masks and printable(Path(self.masks).name),
            "axes": self.reading.axes,
            "nodata": self.reading.nodata,
        }

    def recorded(self) -> dict[str, Any]:
        """The settings that travel with a table."""
        return self.given() | {"gray_ranges": (self.ranges and list(self.ranges.ends)) or None}
