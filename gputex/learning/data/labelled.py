"""The labelled images of a folder, as far as their names and a first look at them tell."""

import math
import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median_low

import numpy as np

from gputex.core.objects import Runs
from gputex.core.pixels import is_8_bit
from gputex.files.find import holds_images
from gputex.files.paths import PathLike, printable
from gputex.files.read import Channel, Reading
from gputex.learning.data.groups import check_groups
from gputex.learning.data.headers import ImageHeader, read_headers
from gputex.learning.data.stray_masks import list_without_masks
from gputex.pipeline.inputs import Input
from gputex.pipeline.listing import Listing, list_images
from gputex.pipeline.options import Options
from gputex.pipeline.plan import Plan, make_plan
from gputex.pipeline.runner import open_pool
from gputex.pipeline.source import open_source
from gputex.pipeline.workers.pool import Failed, Pool
from gputex.pipeline.workers.worker import Worker

TILE = 64
"""The largest tile that is chosen unasked."""
_MASKS_MEASURED = 8
_LAYOUT = (
    "put each class's images in a folder of its own, as in photos/wood/1.png, or give `match=` a "
    "group, or `metadata=` a column, that is named label, or choose a column with `label=`."
)


@dataclass(frozen=True)
class LabelledImages:
    folder: PathLike
    """The folder, or the manifest."""
    plan: Plan
    """The plan for the images that have a class, or objects that do. It has no tile or ranges."""
    stride: int | None
    classes: dict[str, list[Input]]
    headers: dict[str, ImageHeader]
    """The header of each file that opens, by name. The others are reported with the features."""
    pool: Pool
    object_side: int | None = None
    """The side of a square with a typical object's area, or the least of a typical 3-D box."""

    @property
    def channels(self) -> tuple[Channel, ...]:
        return self.plan.channels

    @property
    def reading(self) -> Reading:
        return self.plan.reading

    def shapes(self, name: str) -> list[tuple[int, ...]]:
        return self.headers[name].shapes if name in self.headers else []

    @property
    def mixes_depths(self) -> bool:
        """Whether some images are 8-bit and others deeper."""
        return len({is_8_bit(header.dtype) for header in self.headers.values()}) > 1

    @property
    def is_colour(self) -> bool:
        """Whether all the images are, and their tints can be measured beside their grey."""
        if self.reading.volume or self.reading.keep:
            return False
        is_grey = self.plan.options.channel is None
        return is_grey and all(header.is_colour for header in self.headers.values())

    def sample_side(self, tile: int | None) -> int:
        """Return the side of a tile, a typical object, or the smallest class's typical image."""
        if sides := list(filter(None, [tile, self.object_side])):
            return min(sides)
        return min(
            median_low(min(shape) for image in images for shape in self.shapes(image.name))
            for images in self.classes.values()
        )

    @property
    def lone_images(self) -> list[str]:
        """The names of the images that are alone in their class, and can be cut into tiles."""
        alone = [images[0].name for images in self.classes.values() if len(images) == 1]
        return [] if self.plan.options.has_masks or self.reading.volume else alone

    def tile_for_splitting(self, names: Iterable[str]) -> int | None:
        """A tile that cuts each of these images in two or more, if there are any."""
        shapes = [shape for name in names for shape in self.shapes(name)[:1]]
        return min((min(*shape, max(shape) // 2, TILE) for shape in shapes), default=None)


@contextmanager
def open_labelled(
    folder: PathLike | None,
    stride: int | None = None,
    needs_group: bool = False,
    **keywords: object,
) -> Iterator[LabelledImages]:
    """Look over the images and their classes, and keep the workers running.

    ``keywords`` are those of ``Options``. The tile is chosen later, from what is seen here. With
    ``needs_group``, a column that could be the group is refused, and not just warned of.
    """
    options = Options.of(**keywords).side_by_side()
    source = options.manifest.name if options.manifest else folder
    if source is None:
        raise ValueError("Give a folder of labelled images, their table, or a `manifest=`.")
    with open_pool(options) as pool:
        if options.manifest or options.has_masks or options.truth:
            listing = list_images(() if folder is None else folder, options, pool)
        else:
            listing = list_without_masks(source, options, pool)
        listing, classes = _classes(source, listing, options)
        warnings = (*listing.warnings, *_check_groups(listing, needs_group))
        plan = make_plan(options, replace(listing, warnings=warnings), pool)
        # An image may be listed with several masks.
        images = list({image.name: image for image in plan.images}.values())
        found = read_headers(pool, images, plan.reading, plan.channels[0])
        outcomes = dict(zip((image.name for image in images), found, strict=True))
        headers = {
            image.name: header
            for image in plan.images
            if isinstance(header := outcomes[image.name], ImageHeader) and not image.problem
        }
        for name, own in classes.items():
            first = Failed(own[0].problem) if own[0].problem else outcomes[own[0].name]
            if isinstance(first, Failed) and not any(image.name in headers for image in own):
                raise unusable_class(name, own[0].name, first.reason)
        side = None
        if options.has_masks:
            sides = pool.each(partial(_object_side, plan.reading), plan.spread(_MASKS_MEASURED))
            known = [each for each in sides if isinstance(each, int)]
            side = median_low(known) if known else None
        yield LabelledImages(source, plan, stride, classes, headers, pool, side)


def unusable_class(name: str, image: str, reason: str) -> ValueError:
    """The refusal of a class that has nothing to learn from, with one of its images' reason."""
    return ValueError(f"no image of the class {name!r} can be used; {image}: {reason}")


def _check_groups(listing: Listing, must_be_stated: bool) -> list[str]:
    annotations = listing.annotations
    if "group" in annotations.columns or annotations.has_no_group:
        return []
    rows = (
        (image.name, row if "label" in annotations.columns else row | {"label": image.label or ""})
        for image in listing.images
        for row in annotations.rows_of(image.name, image.mask_name)
    )
    return check_groups(rows, must_be_stated, bool(annotations.regions))


def _classes(
    folder: PathLike, listing: Listing, options: Options
) -> tuple[Listing, dict[str, list[Input]]]:
    """Return the listing of the images that have a class, and the images of each class."""
    shown, root = printable(os.fspath(folder)), Path(folder).expanduser()
    is_named = "label" in listing.annotations.columns
    images, classes = [], defaultdict(list)
    for image in listing.images:
        labels = (
            listing.annotations.labels_of(image.name, image.mask_name)
            if is_named
            else {image.label}
        )
        for label in filter(None, labels):
            classes[label].append(image)
        # An image whose regions cannot be read has lost its classes, and is to be reported.
        if any(labels) or (image.problem and listing.annotations.needs_regions):
            images.append(image)
    if options.manifest and not is_named:
        raise ValueError(f"{shown} has no column label; add one, or choose one with `label=`.")
    if not (is_named or holds_images(str(root))):
        raise ValueError(f"{shown} is a file, not a folder of classes; {_LAYOUT}")
    if not classes:
        raise ValueError(f"{shown} has no {'labels' if is_named else 'class folders'}; {_LAYOUT}")
    if not is_named:
        _check_class_folders(root, classes, options.masks)
    if len(classes) == 1:
        raise ValueError(
            f"{shown} has only one class, {next(iter(classes))!r}, and a classifier needs two or "
            f"more; {_LAYOUT}"
        )
    reason = "with no label" if is_named else "outside the class folders"
    return listing.only(images, reason), dict(sorted(classes.items()))


def _check_class_folders(root: Path, classes: Container[str], masks: str | None) -> None:
    for entry in sorted(root.iterdir()):
        name = printable(entry.name)
        is_class = holds_images(str(entry)) and not name.startswith((".", "__MACOSX"))
        if is_class and name not in classes and not (masks and entry.samefile(masks)):
            raise ValueError(
                f"the class folder {printable(str(entry))} has no images; add some, or remove it."
            )


def _object_side(reading: Reading, image: Input, worker: Worker) -> int | None:
    """Return the median side in the first page's mask. A slide's is not worth reading whole."""
    source = open_source(image, reading, worker)
    worker.reserve(source.decoder_bytes())
    if reading.volume:
        sides = [min(place.shape) for place in source.volumes.places(0)]
        return median_low(sides) if sides else None
    mask = source.mask(0)
    if mask is None or math.prod(mask.shape) > 1 << 24:
        return None
    areas = np.concatenate([runs.sums(runs.ids)[:, 0] for runs in map(Runs.of, mask.layers())])
    return math.isqrt(int(np.median(areas))) if len(areas) else None
