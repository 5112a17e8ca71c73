"""The labelled images of a folder, as far as the files' names and headers tell."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from gputex.core.objects import Runs
from gputex.core.pixels import is_8_bit
from gputex.core.slices import spread_evenly
from gputex.files.annotations import Annotations
from gputex.files.find import Found, holds_images
from gputex.files.paths import PathLike, absolute_paths, printable
from gputex.files.read import Channel, Reading
from gputex.pipeline import channels
from gputex.pipeline.channels import Channels, Choice
from gputex.pipeline.choices import MOST_FILES, try_choices
from gputex.pipeline.listing import Listing, mask_root
from gputex.pipeline.source import Item, open_source
from gputex.pipeline.workers.pool import Failed, Pool, Room

TILE = 64
"""The largest tile that is chosen unasked."""
_MASKS_MEASURED = 8
_LAYOUT = (
    "put each class's images in a folder of its own, as in photos/wood/1.png, or give `match=` a "
    "group, or `metadata=` a column, that is named label."
)


class Header(NamedTuple):
    shapes: list[tuple[int, ...]]
    """The height and width of each page, or the sides of each volume."""
    scales: list[tuple[float, float]]
    dtype: np.dtype
    is_colour: bool


@dataclass
class Layout:
    folder: PathLike
    listing: Listing
    images: list[Found]
    """Those that have a class, or hold objects that do."""
    classes: dict[str, list[Found]]
    headers: dict[str, Header]
    """By path, of the files that can be opened. The others are reported with the features."""
    choice: Choice
    channels: tuple[Channel, ...]
    pool: Pool
    reading: Reading
    options: dict[str, Any]
    """The other options of ``extract`` that were given."""
    doubts: list[str]
    object_side: int | None = None
    """Of a square with a typical object's area; in volumes, the least side of a typical box."""

    def shapes(self, path: str) -> list[tuple[int, ...]]:
        return self.headers[path].shapes if path in self.headers else []

    @property
    def masks(self) -> str | None:
        return self.listing.masks.root if self.listing.masks else None

    @property
    def mixes_depths(self) -> bool:
        """Whether some images are 8-bit and others deeper."""
        return len({is_8_bit(header.dtype) for header in self.headers.values()}) > 1

    @property
    def is_colour(self) -> bool:
        """Whether all the images are, and their tints can be measured beside their grey."""
        if self.reading.volume or self.reading.keep:
            return False
        return self.choice is None and all(header.is_colour for header in self.headers.values())

    def sample_side(self, tile: int | None) -> int:
        """That of a tile, a typical object, or a typical image in the class of the smallest."""
        if sides := list(filter(None, [tile, self.object_side])):
            return min(sides)
        return min(
            median_low(min(shape) for image in images for shape in self.shapes(image.path))
            for images in self.classes.values()
        )

    @property
    def lone_images(self) -> list[str]:
        """The paths of the images that are alone in their class, and can be cut into tiles."""
        alone = [images[0].path for images in self.classes.values() if len(images) == 1]
        return [] if self.masks or self.reading.volume else alone

    def tile_for_splitting(self, paths: Iterable[str]) -> int | None:
        """A tile that cuts each of these images in two or more, if there are any."""
        shapes = [shape for path in paths for shape in self.shapes(path)[:1]]
        return min((min(*shape, max(shape) // 2, TILE) for shape in shapes), default=None)


@contextmanager
def open_layout(
    folder: PathLike,
    *,
    channel: Channels = None,
    wide: bool = False,
    masks: PathLike | None = None,
    match: str | None = None,
    metadata: PathLike | None = None,
    workers: int | None = None,
    memory: int | str | None = None,
    pool: Pool | None = None,
    **options: Any,
) -> Iterator[Layout]:
    """Look over the images and their classes, and keep the helpers running."""
    annotations = Annotations(match, metadata)
    choice = channels.parse_channels(
        "all" if (wide or annotations.has_channels) and channel is None else channel
    )
    listed = channels.listed(choice)
    reading = Reading.take(options).for_channels(listed or (), listed is None)
    is_wide = channels.is_several(choice)
    listing = Listing(absolute_paths(folder), mask_root(masks), annotations, is_wide)
    with pool or Pool(workers, memory) as pool:
        every = list(listing.images(pool))
        doubts = listing.check(image.name for image in every)
        images, classes = _classes(folder, listing, every)
        items = list(map(Item.of, images))
        listed = listed or listing.channel_names or None
        listed = try_choices(pool, lambda: spread_evenly(items, MOST_FILES), reading, listed)
        found = {
            image.path: Failed(image.problem) if image.problem else header
            for image, header in zip(
                images, pool.each(partial(_header, reading), items, 256), strict=True
            )
        }
        headers = {path: each for path, each in found.items() if not isinstance(each, Failed)}
        for name, (first, *others) in classes.items():
            if isinstance(failed := found[first.path], Failed) and not any(
                image.path in headers for image in others
            ):
                raise unusable_class(name, first.name, failed.reason)
        doubts += like_groups((image.name for image in images), annotations.columns)
        layout = Layout(
            folder,
            listing,
            images,
            classes,
            headers,
            choice,
            listed,
            pool,
            reading,
            options,
            doubts,
        )
        if masks:
            some = spread_evenly([item for item in items if item.mask], _MASKS_MEASURED)
            sides = pool.each(partial(_object_side, reading), some)
            known = [side for side in sides if isinstance(side, int)]
            layout.object_side = median_low(known) if known else None
        yield layout


def unusable_class(name: str, image: str, reason: str) -> ValueError:
    """The refusal of a class that has nothing to learn from, with one of its images' reason."""
    return ValueError(f"no image of the class {name!r} can be used; {image}: {reason}")


def like_groups(names: Iterable[str], columns: Sequence[str]) -> list[str]:
    """What to say if no column is the group, but another may be, or the classes' subfolders."""
    if "group" in columns:
        return []
    if unused := [column for column in columns if column != "label"]:
        return [
            f"Only the columns label and group are used, not {', '.join(unused)}. Call a specimen, "
            "patient or slide group, to keep it on one side of every split."
        ]
    if columns:
        return []
    folders = Counter("/".join(parts[:2]) for name in names if len(parts := name.split("/")) > 2)
    if max(folders.values(), default=0) < 2 or len(folders) == len(
        {f.split("/")[0] for f in folders}
    ):
        return []
    return [
        f"Subfolders such as {folders.most_common(1)[0][0]} look like groups. If each is one "
        "specimen, patient or slide, keep it on one side of every split with "
        "`match='/(?P<group>[^/]+)/'`."
    ]


def _classes(
    folder: PathLike, listing: Listing, every: list[Found]
) -> tuple[list[Found], dict[str, list[Found]]]:
    """The images that have a class, and those of each class."""
    shown, root = printable(os.fspath(folder)), Path(folder).expanduser()
    is_named = "label" in listing.annotations.columns
    images, classes = [], defaultdict(list)
    for image in every:
        labels = (
            listing.annotations.labels_of(image.name, listing.root) if is_named else {image.label}
        )
        for label in filter(None, labels):
            classes[label].append(image)
        if any(labels):
            images.append(image)
        else:
            listing.passed_over["with no label" if is_named else "outside the class folders"] += 1
    if not (is_named or holds_images(str(root))):
        raise ValueError(f"{shown} is a file, not a folder of classes; {_LAYOUT}")
    if not classes:
        raise ValueError(f"{shown} has no {'labels' if is_named else 'class folders'}; {_LAYOUT}")
    masks = listing.masks and Path(listing.masks.root)
    for entry in () if is_named else sorted(root.iterdir()):
        name = printable(entry.name)
        is_class = holds_images(str(entry)) and not name.startswith((".", "__MACOSX"))
        if is_class and name not in classes and not (masks and entry.samefile(masks)):
            raise ValueError(
                f"the class folder {printable(str(entry))} has no images; add some, or remove it."
            )
    if len(classes) == 1:
        raise ValueError(
            f"{shown} has only one class, {next(iter(classes))!r}, and a classifier needs two or "
            f"more; {_LAYOUT}"
        )
    return images, dict(sorted(classes.items()))


def _header(reading: Reading, item: Item, _: Room) -> Header:
    source = open_source(item._replace(mask=None), reading)
    image = source.image
    if reading.volume:
        count = len(volumes := source.volumes)
        return Header([volumes.whole.shape] * count, [(1, 1)] * count, image[0].dtype, False)
    shapes, scales = zip(*((page.shape, page.scale) for page in image), strict=True)
    return Header(list(shapes), list(scales), image[0].dtype, image[0].is_colour)


def _object_side(reading: Reading, item: Item, _: Room) -> int | None:
    """The median, in the first page's mask. That of a slide is not worth reading whole."""
    source = open_source(item, reading)
    if reading.volume:
        sides = [min(place.shape) for place in source.volumes.places(0)]
        return median_low(sides) if sides else None
    mask = source.mask(0)
    if mask is None or math.prod(mask.shape) > 1 << 24:
        return None
    runs = Runs.of(mask.labels())
    return math.isqrt(int(np.median(runs.sums(runs.ids)[:, 0]))) if len(runs.ids) else None
