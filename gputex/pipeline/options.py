"""What a user says about a job on files. Each option means the same in every command."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from gputex.core.checks import whole_number
from gputex.files.annotations import Annotations
from gputex.files.manifest import Manifest
from gputex.files.paths import PathLike, absolute_paths, printable
from gputex.files.read import AS_DECLARED, Reading
from gputex.files.read.regions.names import as_text, parse_names
from gputex.filters import parse_filters
from gputex.pipeline.channels import Choice, is_several, parse_channels

_FOR_SAMPLES = ("tile", "stride", "wide", "match", "metadata", "key", "label", "group", "scheduler")


@dataclass(frozen=True)
class Options:
    """The keywords of ``extract``, checked and in a form that can be stored and compared."""

    reading: Reading = AS_DECLARED
    channel: Choice = None
    wide: bool = False
    """Whether the channels lie side by side in one row."""
    filter: str | None = None
    """The text of each response."""
    has_filter_columns: bool = False
    """Whether the responses lie side by side in one row."""
    masks: str | None = None
    roi: tuple[str, ...] = ()
    """The names of the masks' regions that count, or none for all."""
    truth: str | None = None
    """A second set of label images, which are paired with the images as masks are."""
    match: str | None = None
    metadata: PathLike | None = None
    manifest: Manifest | None = None
    key: str | None = None
    label: str | None = None
    group: str | None = None
    tile: int | None = None
    stride: int | None = None
    device: str = "auto"
    workers: int | None = None
    memory: int | str | None = None
    scheduler: Any = None
    progress: bool = False
    overwrite: bool = False
    joins_files: bool = True
    """Whether the slices of a series, or the files of some channels, are one image."""
    has_masks: bool = False
    """Whether each image has a mask, from ``masks`` or from the manifest."""

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        """Return the options of a job whose rows are images, tiles, objects or volumes."""
        reading, listed = Reading.take(keywords), keywords.pop("manifest", None)
        pairs_by_name = keywords.get("masks") is not None or keywords.get("truth") is not None
        manifest = None if listed is None else Manifest(listed, pairs_by_name)
        roi = keywords.pop("roi", None)
        given = cls(reading, roi=() if roi is None else parse_names(roi), **keywords)
        if isinstance(given.scheduler, str) and not given.scheduler.strip():  # an unset variable
            raise ValueError("The scheduler's address is empty; give one, such as tcp://HEAD:8786.")
        lists_masks = bool(manifest and manifest.has_masks)
        if lists_masks and given.masks is not None:
            raise ValueError("The manifest lists the masks; leave out `masks=`.")
        if given.roi and given.masks is None and not lists_masks:
            raise ValueError("`roi=` chooses among the named regions of masks; give `masks=` too.")
        filters = None if given.filter is None else str(parse_filters(given.filter, reading.ndim))
        channel, is_wide = parse_channels(given.channel), bool(given.wide)
        if channel is None and (is_wide or Annotations(given.match).has_channels):
            channel = "all"
        checked = replace(
            given,
            channel=channel,
            wide=is_wide,
            filter=filters,
            has_filter_columns=is_wide and bool(filters),
            masks=_existing(given.masks),
            truth=_existing(given.truth),
            device=str(given.device),
            manifest=manifest,
            has_masks=lists_masks or given.masks is not None,
        )
        return checked.with_tile(given.tile, given.stride)

    @classmethod
    def for_rasters(cls, **keywords: Any) -> Self:
        """Return the options of a job that makes one raster of all the channels of each file."""
        check_flat(keywords)
        for name in (*_FOR_SAMPLES, "filter"):
            if name in keywords:
                raise TypeError(f"this job takes no `{name}=`.")
        return replace(cls.of(**keywords).side_by_side(), joins_files=False)

    def annotations(self, root: str) -> Annotations:
        """Return the columns of the images whose names are relative to this folder."""
        return Annotations(
            self.match,
            self.metadata,
            manifest=self.manifest,
            key=self.key,
            label=self.label,
            group=self.group,
            root=root,
            has_masks=self.has_masks,
        )

    def recorded_reading(self) -> dict[str, Any]:
        """Return how the files were read and which regions counted, as an output records it."""
        return self.reading.recorded() | {"roi": as_text(self.roi) or None}

    @property
    def mask_source(self) -> str | None:
        """The path of the masks, or of the manifest that lists them."""
        return self.manifest.path if self.manifest and self.manifest.has_masks else self.masks

    def side_files(self) -> list[PathLike]:
        """Return the files that the options name, which no output may replace."""
        named = [self.masks, self.metadata, self.manifest and self.manifest.path]
        return [path for path in named if path]

    def side_by_side(self) -> Self:
        """Return the options with all the chosen channels and responses in one row or raster."""
        return replace(self, wide=is_several(self.channel), has_filter_columns=bool(self.filter))

    def with_tile(self, tile: int | None, stride: int | None = None) -> Self:
        """Return the options with this tile. The stride is the tile unless it is given."""
        if self.reading.volume and (tile is not None or stride is not None):
            raise ValueError(
                "A volume is not cut into tiles; leave out `tile=` and `stride=`, and measure its "
                "parts with `masks=`."
            )
        if tile is None:
            if stride is not None:
                raise ValueError("A stride is the step between tiles; give `tile=` too.")
            return replace(self, tile=None, stride=None)
        tile = whole_number("tile", tile)
        stride = tile if stride is None else whole_number("stride", stride)
        return replace(self, tile=tile, stride=stride)


def check_flat(keywords: dict[str, Any]) -> None:
    """Refuse the options for volumes and for rows, in a job that has no use for them."""
    if keywords.get("outliers") is not None:
        raise ValueError(
            "`outliers=` judges each object, tile or image of a table by its own mean, so it is "
            "for extract, evaluate, predict and training on class folders; here, use `keep=`."
        )
    for name in ("volume", "spacing", "interpolation"):
        if keywords.get(name) not in (None, False):
            raise ValueError(
                f"this job works on 2-D images; `{name}=` is for extract, evaluate, predict and "
                "training on class folders."
            )


def _existing(masks: PathLike | None) -> str | None:
    """Return the absolute path of a mask or of a folder of masks, which must exist."""
    if masks is None:
        return None
    [root] = absolute_paths([masks])
    if not Path(root).exists():
        raise FileNotFoundError(f"{printable(root)} is not a folder of masks; check it.")
    return root
