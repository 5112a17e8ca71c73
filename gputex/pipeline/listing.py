"""The images of a run, each with its mask and, if its channels are files, with those."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

from gputex.core.packed import PackedList
from gputex.files.annotations import Annotations
from gputex.files.find import Found, common_root, find_some_images, holds_images
from gputex.files.masks import Fit, Masks, served_stem, stem_of
from gputex.files.paths import PathLike, Paths, absolute_paths, printable
from gputex.files.read import ImageError, open_image
from gputex.files.read.errors import UnusableError
from gputex.files.read.formats import MEDICAL_EXTENSIONS
from gputex.pipeline.inputs import Input
from gputex.pipeline.options import Options
from gputex.pipeline.series import mask_names, own_folder, with_series
from gputex.pipeline.workers.pool import Pool
from gputex.pipeline.workers.worker import Worker

_MOST_SCANS = 16
_MANY_FILES = 1024


@dataclass(frozen=True)
class Listing:
    """All that the names of the files tell."""

    images: Sequence[Input] = ()
    root: str = ""
    """The folder that the images' names are relative to."""
    annotations: Annotations = field(default_factory=lambda: Annotations(None, None))
    channel_names: tuple[str, ...] = ()
    """If channels are files, the channels that any image has."""
    scans: Sequence[Input] = ()
    """The first few medical images."""
    empty_links: Sequence[Input] = ()
    """Links to folders that hold nothing, as when a drive is not mounted."""
    passed_over: Mapping[str, int] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def only(self, images: Iterable[Input], reason: str) -> Self:
        """Return the listing of some of the images. The others are passed over for this reason."""
        kept = PackedList(images)
        passed_over = Counter(self.passed_over) + Counter({reason: len(self.images) - len(kept)})
        return replace(self, images=kept, passed_over=passed_over)


def is_one_image(paths: Paths) -> bool:
    """Whether this is one file, whose output is a file too."""
    inputs = absolute_paths(paths)
    return len(inputs) == 1 and not holds_images(inputs[0])


def list_images(
    paths: Paths,
    options: Options,
    pool: Pool,
    outputs: Iterable[PathLike] = (),
    missing_ok: bool = False,
) -> Listing:
    """Find the images, but not among the ``outputs``. Inputs that hold no image are refused.

    With ``missing_ok``, a path that does not exist is that file's failure.
    """
    inputs, annotations = absolute_paths(paths), Annotations(options.match, options.metadata)
    lister = _Lister(inputs, options, annotations)
    images = PackedList(lister.images(pool, outputs, missing_ok))
    root = common_root(inputs)
    warnings = annotations.check((image.name for image in images), root)
    if lister.like_a_mask and not options.truth:
        warnings.append(
            f"{lister.like_a_mask} is named like a mask, but was read as an image; for masks that "
            "lie beside their images, give `masks=` their folder."
        )
    return Listing(
        images,
        root,
        annotations,
        lister.channel_names,
        tuple(map(Input.of, lister.scans)),
        tuple(map(Input.of, lister.empty_links)),
        lister.passed_over,
        tuple(warnings),
    )


def list_one(path: Paths, options: Options, pool: Pool) -> Listing:
    """Return the listing of an image that is given alone. Messages name it as it was typed."""
    [image] = list_images(path, options, pool, missing_ok=True).images
    if image.problem:
        raise ImageError(image.name, image.problem)
    if isinstance(path, str | os.PathLike):
        image = image._replace(path=os.path.expanduser(path))  # noqa: PTH111
    return Listing([image])


class _Lister:
    """The steps from files to images, and what is noted on the way."""

    def __init__(self, inputs: list[str], options: Options, annotations: Annotations) -> None:
        self.inputs, self.options, self.annotations = inputs, options, annotations
        self.masks = Masks(options.masks, inputs) if options.masks else None
        self.truths = Masks(options.truth, inputs) if options.truth else None
        self._label_folders = [each for each in (self.masks, self.truths) if each]
        self._has_masks_beside = any(each.lie_beside for each in self._label_folders)
        self.passed_over: Counter[str] = Counter()
        self.channel_names: tuple[str, ...] = ()
        self.scans: list[Found] = []
        self.empty_links: list[Found] = []
        self.like_a_mask: str | None = None

    def images(self, pool: Pool, outputs: Iterable[PathLike], missing_ok: bool) -> Iterator[Input]:
        found = self._files(outputs, missing_ok)
        firsts = list(islice(found, _MANY_FILES))
        if len(firsts) == _MANY_FILES and self.options.scheduler is None:
            pool.warm_up()  # their imports overlap the rest of the listing
        found = chain(firsts, found)
        if self.options.joins_files:
            found = map(self._noted, with_series(found, pool))
        if self.annotations.has_channels:
            found = self._joined(found, lambda image: self.annotations.split_channel(image.name))
        if self.masks:
            found = (_with_mask(image, self.masks) for image in found)
            if self.options.wide and self.options.joins_files and not self.annotations.has_channels:
                found = self._joined_by_mask(found, pool)
            found = _with_own_masks(found)
        if not self.truths:
            yield from map(Input.of, found)
            return
        images = list(found)
        paired = (_with_mask(image._replace(mask=None), self.truths) for image in images)
        for image, other in zip(images, _with_own_masks(paired), strict=True):
            truth = other.mask.path if other.mask else None
            yield Input.of(image._replace(problem=image.problem or other.problem), truth)

    def _files(self, outputs: Iterable[PathLike], missing_ok: bool) -> Iterator[Found]:
        exclude = [*outputs, *(each.root for each in self._label_folders if not each.lie_beside)]
        found = find_some_images(
            self.inputs,
            self.passed_over,
            exclude=exclude,
            missing_ok=missing_ok,
            empty_links=self.empty_links,
        )
        found = filter(self._is_image, found)
        first = next(found, None)
        if first is None and self.inputs:
            raise ValueError("Every image is named like a mask; give the images too.")
        return chain([first] if first else [], found)

    def _is_image(self, image: Found) -> bool:
        if (self.like_a_mask and not self._has_masks_beside) or served_stem(image.name) is None:
            return True
        if self._has_masks_beside:
            self.passed_over["masks"] += 1
            return False
        self.like_a_mask = image.name
        return True

    def _noted(self, image: Found) -> Found:
        if len(self.scans) < _MOST_SCANS and (
            image.series or image.is_dicom or image.name.lower().endswith(MEDICAL_EXTENSIONS)
        ):
            self.scans.append(image)
        return image

    def _joined_by_mask(self, images: Iterable[Found], pool: Pool) -> Iterator[Found]:
        """Join the files that share a mask, as the channels of one image."""
        images = list(images)
        shared = [image for image in images if image.mask and image.mask.fit == Fit.SHARED]
        uses = Counter(image.mask for image in shared)
        first = next((image for image in shared if uses[image.mask] > 1), None)

        def split(image: Found) -> tuple[str, str] | None:
            if not image.mask or image.mask.fit != Fit.SHARED:
                return None
            mask = printable(Path(image.mask.path).name)
            start = served_stem(mask)
            start = stem_of(mask) if start is None else start
            return image.mask.path, stem_of(image.name)[len(start) + bool(start) :]

        are_channels = first and pool.one(_is_one_channel, first.path) is True
        yield from self._joined(images, split) if are_channels else images

    def _joined(
        self, images: Iterable[Found], split: Callable[[Found], tuple[str, str] | None]
    ) -> Iterator[Found]:
        """``split`` gives what the files of one image have in common, and a file's channel."""
        groups: dict[Any, list[tuple[str, Found]]] = defaultdict(list)
        for image in images:
            key, channel = split(image) or (image, "")
            groups[key].append((channel, image))
        self.channel_names = tuple(sorted({c for each in groups.values() for c, _ in each if c}))
        for (channel, first), *others in groups.values():
            files = sorted((c, each.name, each.path) for c, each in [(channel, first), *others])
            if len({c.casefold() for c, *_ in files}) < len(files):
                first = first._replace(problem="has two files for one channel; keep one.")
            series = (*first.series, *(paths for _, each in others for paths in each.series))
            yield first._replace(channels=tuple(files), series=series) if channel else first


def _with_mask(image: Found, masks: Masks) -> Found:
    files = [(name, path) for _, name, path in image.channels] or [(image.name, image.path)]
    if image.series and not image.channels:
        files = mask_names(image)
    try:
        return image._replace(mask=masks.find(files, own_folder(image)))
    except UnusableError as problem:
        return image._replace(problem=str(problem))


def _with_own_masks(found: Iterable[Found]) -> Iterator[Found]:
    """Give a problem to each image whose mask seems to be another's."""
    images = PackedList(found)
    users: Counter[str] = Counter()
    best_fit: dict[str, Fit] = {}
    for path, fit in (image.mask for image in images if image.mask):
        users[path] += 1
        best_fit[path] = min(fit, best_fit.get(path, fit))
    for image in images:
        if image.mask and not image.problem:
            path, fit = image.mask
            image = image._replace(problem=Fit.doubt(fit, users[path], best_fit[path]))
        yield image


def _is_one_channel(path: str, _: Worker) -> bool:
    with open_image(path) as image:
        return image[0].kind != "bands"
