"""The labelled images of a folder, as far as their names and a first look at them tell."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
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
from gputex.learning.common.signatures import Signature
from gputex.learning.data.headers import ImageHeader, read_header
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
    "group, or `metadata=` a column, that is named label."
)


@dataclass(frozen=True)
class LabelledImages:
    folder: PathLike
    plan: Plan
    """The plan for the images that have a class, or objects that do. It has no tile or ranges."""
    stride: int | None
    classes: dict[str, list[Input]]
    headers: dict[str, ImageHeader]
    """The header of each file that opens, by path. The others are reported with the features."""
    pool: Pool
    object_side: int | None = None
    """The side of a square with a typical object's area, or the least of a typical 3-D box."""

    @property
    def channels(self) -> tuple[Channel, ...]:
        assert self.plan.channels
        return self.plan.channels

    @property
    def reading(self) -> Reading:
        return self.plan.reading

    def shapes(self, path: str) -> list[tuple[int, ...]]:
        return self.headers[path].shapes if path in self.headers else []

    @property
    def signatures(self) -> dict[str, Signature]:
        """The signature of each image that has one, by name."""
        found = ((image.name, self.headers.get(image.path)) for image in self.plan.images)
        return {name: header.signature for name, header in found if header and header.signature}

    @property
    def masks(self) -> str | None:
        return self.plan.options.masks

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
def open_labelled(
    folder: PathLike, stride: int | None = None, **keywords: object
) -> Iterator[LabelledImages]:
    """Look over the images and their classes, and keep the workers running.

    ``keywords`` are those of ``Options``. The tile is chosen later, from what is seen here.
    """
    options = Options.of(**keywords).side_by_side()
    with open_pool(options) as pool:
        listing, classes = _classes(folder, list_images(folder, options, pool), options)
        groups = like_groups((image.name for image in listing.images), listing.annotations.columns)
        plan = make_plan(options, replace(listing, warnings=(*listing.warnings, *groups)), pool)
        assert plan.channels
        found = pool.each(partial(read_header, plan.reading, plan.channels[0]), plan.images, 256)
        outcomes = {
            image.path: Failed(image.problem) if image.problem else header
            for image, header in zip(plan.images, found, strict=True)
        }
        headers = {path: each for path, each in outcomes.items() if isinstance(each, ImageHeader)}
        for name, images in classes.items():
            first = outcomes[images[0].path]
            if isinstance(first, Failed) and not any(image.path in headers for image in images):
                raise unusable_class(name, images[0].name, first.reason)
        side = None
        if options.masks:
            sides = pool.each(partial(_object_side, plan.reading), plan.spread(_MASKS_MEASURED))
            known = [each for each in sides if isinstance(each, int)]
            side = median_low(known) if known else None
        yield LabelledImages(folder, plan, stride, classes, headers, pool, side)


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
    folder: PathLike, listing: Listing, options: Options
) -> tuple[Listing, dict[str, list[Input]]]:
    """Return the listing of the images that have a class, and the images of each class."""
    shown, root = printable(os.fspath(folder)), Path(folder).expanduser()
    is_named = "label" in listing.annotations.columns
    images, classes = [], defaultdict(list)
    for image in listing.images:
        labels = (
            listing.annotations.labels_of(image.name, listing.root) if is_named else {image.label}
        )
        for label in filter(None, labels):
            classes[label].append(image)
        if any(labels):
            images.append(image)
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
    runs = Runs.of(mask.labels())
    return math.isqrt(int(np.median(runs.sums(runs.ids)[:, 0]))) if len(runs.ids) else None
