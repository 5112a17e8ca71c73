"""What the jobs share that write a file for each image: ``encode``, ``map`` and ``segment``."""

import os
import posixpath
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from gputex.core.slices import spread_evenly
from gputex.files.find import Found, holds_images
from gputex.files.masks import Fit, Mask
from gputex.files.paths import PathLike, Paths, absolute_paths, printable
from gputex.files.read import Channel, ImageError, Reading
from gputex.pipeline import ranges
from gputex.pipeline.choices import MOST_FILES, try_choices
from gputex.pipeline.listing import Listing, mask_root
from gputex.pipeline.progress import image_bar
from gputex.pipeline.report import Report
from gputex.pipeline.source import Item
from gputex.pipeline.workers.pool import Failed, Pool

Result = TypeVar("Result")


class Task(NamedTuple):
    image: Found
    stem: str
    """The name of its outputs, relative to their folder and without an extension."""
    labels: Mask | None = None

    @property
    def item(self) -> Item:
        if self.image.problem:
            raise ImageError(self.image.name, self.image.problem)
        return Item.of(self.image)


def is_one_image(paths: Paths) -> bool:
    """Whether this is one file, whose output is a file too."""
    inputs = absolute_paths(paths)
    return len(inputs) == 1 and not holds_images(inputs[0])


def one_item(path: Paths, masks: PathLike | None) -> Item:
    """An image that is given alone, with its mask."""
    inputs, root = absolute_paths(path), mask_root(masks)
    shown = os.fspath(path) if isinstance(path, str | os.PathLike) else inputs[0]
    shown = os.path.expanduser(shown)  # noqa: PTH111
    if root is None:
        return Item(shown)
    [image] = Listing(inputs, root).images(Pool())
    return Task(image, "").item._replace(path=shown)


class BatchJob:
    """The images at some paths, each of which gets files of its name and these ``endings``.

    ``labels`` is a second set of label images, which are named as masks are.
    """

    def __init__(
        self,
        paths: Paths,
        folders: Sequence[PathLike],
        endings: Sequence[str],
        pool: Pool,
        masks: PathLike | None = None,
        labels: PathLike | None = None,
    ) -> None:
        self.started, self.pool = time.perf_counter(), pool
        targets = [Path(folder).expanduser() for folder in folders]
        for folder in targets:
            if not folder.is_dir() and (folder.exists() or folder.suffix.lower() in endings):
                raise ValueError(f"{folder} names a file; give a folder for the images' results.")
        listing = Listing(absolute_paths(paths), mask_root(masks), joins_slices=False)
        second = Listing(listing.inputs, mask_root(labels))
        images = _with_own_masks(list(listing.images(pool, [*targets, *second.excluded])))
        if labels:
            images = [image for image in images if not second.is_mask(image)]
        self.tasks = list(map(Task, images, _stems(images)))
        if labels:
            paired = _with_own_masks(list(map(second.with_mask, images)))
            self.tasks = [
                Task(image._replace(problem=image.problem or other.problem), stem, other.mask)
                for (image, stem, _), other in zip(self.tasks, paired, strict=True)
            ]
        self.report = Report(
            len(images),
            passed_over=listing.passed_over,
            doubts=listing.check(()) if not labels else [],
        )
        self.size = sum(
            Path(each.path).stat().st_size for each in images if Path(each.path).exists()
        )
        sources = {os.path.realpath(image.path) for image in images}
        sources |= {os.path.realpath(image.mask.path) for image in images if image.mask}
        for task in self.tasks:
            for path in (f"{folder / task.stem}{end}" for folder in targets for end in endings):
                if os.path.realpath(path) in sources:
                    raise ValueError(f"{printable(path)} is an input; write to another folder.")

    def spread(self, count: int) -> list[Item]:
        """At most so many of the images, from all over their list."""
        sound = [task for task in self.tasks if not task.image.problem]
        return [task.item for task in spread_evenly(sound, count)]

    def channels(self, reading: Reading, listed: Sequence[Channel] | None) -> Sequence[Channel]:
        """Those to read. A choice that no file offers is refused."""
        spread = partial(self.spread, MOST_FILES)
        return try_choices(self.pool, spread, reading, listed, takes_match=False)

    def gray_ranges(
        self, what: Any, reading: Reading, listed: Sequence[Channel]
    ) -> ranges.GrayRanges:
        """One for each channel of all the images, if a pattern or features need them."""
        if not what.lacks_range(ranges.FLOAT):
            return ranges.GrayRanges()
        items = self.spread(ranges.sample_size(len(self.tasks), self.size))
        files = ranges.sample_files(self.pool, items, reading, listed, deep_only=True)
        chosen = ranges.choose_ranges(files, what, listed)
        self.report.gray_ranges = chosen.ends
        return chosen

    def gather(self, outcomes: Iterable[Result | Failed], progress: bool) -> list[Result]:
        """The results of the tasks that did not fail. The others go in the report."""
        results = []
        with image_bar(len(self.tasks), progress) as bar:
            for task, outcome in zip(self.tasks, outcomes, strict=True):
                if isinstance(outcome, Failed):
                    self.report.failures.append((task.image.name, outcome.reason))
                else:
                    results.append(outcome)
                bar.update()
        self.report.seconds = time.perf_counter() - self.started
        return results

    def run(
        self, write: Callable[[Task, Any], Result], device: str, progress: bool
    ) -> list[Result]:
        """``write(task, room)`` for each image: in the helpers, or here with no room for a card."""
        self.report.device, attempt = device, partial(or_failed, write)
        if device == "cpu":
            return self.gather(self.pool.each(attempt, self.tasks, 8), progress)
        return self.gather((attempt(task, None) for task in self.tasks), progress)


def or_failed(write: Callable[..., Result], task: Task, *arguments: Any) -> Result | Failed:
    """What cannot be done for one image is that image's failure."""
    try:
        return write(task, *arguments)
    except ImageError as error:
        is_own = error.path in (task.image.name, printable(task.image.path))
        return Failed(error.reason if is_own else str(error))
    except (ValueError, FileExistsError) as error:
        return Failed(str(error))


def _with_own_masks(images: list[Found]) -> list[Found]:
    """An image whose mask seems to be another's has none."""
    masks = [image.mask for image in images if image.mask]
    users, best = Counter(mask.path for mask in masks), dict(sorted(masks, reverse=True))
    return [
        image._replace(problem=Fit.doubt(mask.fit, users[mask.path], best[mask.path]))
        if (mask := image.mask)
        else image
        for image in images
    ]


def _stems(images: list[Found]) -> list[str]:
    """Names without their extension, except where ``a.jpg`` and ``a.png`` would then collide."""
    stems = [posixpath.splitext(image.name)[0] for image in images]
    taken = Counter(stem.casefold() for stem in stems)
    taken.update(
        image.name.casefold() for image, s in zip(images, stems, strict=True) if image.name != s
    )
    return [
        stem if taken[stem.casefold()] == 1 else image.name
        for image, stem in zip(images, stems, strict=True)
    ]
