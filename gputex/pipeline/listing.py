"""The images of a run, each with its mask and, if its channels are files, with those."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Self

from gputex.core.packed import PackedList
from gputex.core.some import Some
from gputex.files import find
from gputex.files.annotations import Annotations
from gputex.files.find import Found, common_root, holds_images
from gputex.files.manifest import Manifest
from gputex.files.masks import Mask, Masks, own_labels
from gputex.files.paths import PathLike, Paths, absolute_paths, path_from
from gputex.files.read import ImageError, formats
from gputex.files.stems import served_stem
from gputex.pipeline import channel_files, pairing
from gputex.pipeline.inputs import Input
from gputex.pipeline.named_regions import with_regions
from gputex.pipeline.options import Options
from gputex.pipeline.series import with_series
from gputex.pipeline.workers.pool import Pool

_MOST_SCANS = 16
_MANY_FILES = 1024


@dataclass(frozen=True)
class Listing:
    """All that the names of the files tell."""

    images: Sequence[Input] = ()
    root: str = ""
    """The folder that the images' names are relative to."""
    annotations: Annotations = field(default_factory=Annotations)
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
    skipped: list[tuple[str, str]] | None = None,
    known_masks: Container[str] = (),
) -> Listing:
    """Find the images, but not among the ``outputs``. Inputs that hold no image are refused.

    With a manifest there are no ``paths``. With ``missing_ok``, a path that does not exist is that
    file's failure. ``skipped`` collects the name of each file that is passed over, and the reason.
    ``known_masks`` are the paths of files to pass over, and not to warn of as named like masks.
    """
    inputs = absolute_paths(paths)
    if options.manifest and inputs:
        raise ValueError("`manifest=` lists the images; give no folder or files beside it.")
    root = options.manifest.folder if options.manifest else common_root(inputs)
    annotations = options.annotations(root)
    lister = _Lister(inputs, options, annotations, pool, skipped, known_masks)
    images: Sequence[Input] = PackedList(lister.images(outputs, missing_ok))
    lacking: list[str] = []
    if options.has_masks:
        lister.count_regions_as_masks()
        images, lacking = with_regions(images, options.roi, annotations, pool)
    parts = ((name, image.mask_name) for image in images for name in _part_names(image, root))
    warnings = annotations.check(((image.name, image.mask_name) for image in images), parts)
    return Listing(
        images,
        root,
        annotations,
        tuple(sorted(lister.channel_names)),
        tuple(map(Input.of, lister.scans)),
        tuple(map(Input.of, lister.empty_links)),
        lister.passed_over,
        (*warnings, *lister.warnings(), *lacking),
    )


def list_one(path: Paths, options: Options, pool: Pool) -> Listing:
    """Return the listing of an image that is given alone. Messages name it as it was typed."""
    [image] = list_images(path, options, pool, missing_ok=True).images
    if image.problem:
        raise ImageError(image.name, image.problem)
    if isinstance(path, str | os.PathLike):
        image = image._replace(path=os.path.expanduser(path))  # noqa: PTH111
    return Listing([image])


def _part_names(image: Input, root: str) -> Iterator[str]:
    """Yield the names of the files that hold an image's channels or slices."""
    yield from (name for _, name, _ in image.channel_files)
    yield from (path_from(root, path) for path in chain(*image.series))


class _Lister:
    """The steps from files to images, and what is noted on the way."""

    def __init__(
        self,
        inputs: list[str],
        options: Options,
        annotations: Annotations,
        pool: Pool,
        skipped: list[tuple[str, str]] | None,
        known_masks: Container[str],
    ) -> None:
        self.inputs, self.options, self.annotations = inputs, options, annotations
        self.pool, self.skipped, self.known_masks = pool, skipped, known_masks
        homes = inputs
        if (manifest := options.manifest) and (options.masks or options.truth):
            homes = [manifest.path_of(entry.image) for entry in manifest.entries()]
        prefers_regions = bool(options.roi) or annotations.needs_regions
        self.masks = Masks(options.masks, homes, prefers_regions) if options.masks else None
        self.truths = Masks(options.truth, homes) if options.truth else None
        self._label_folders = [each for each in (self.masks, self.truths) if each]
        self.passed_over: Counter[str] = Counter()
        self.channel_names: set[str] = set()
        self.scans: list[Found] = []
        self.empty_links: list[Found] = []
        self._like_a_mask: str | None = None
        self._unused_masks: dict[str, str] = {}  # their names, by their paths
        self._region_files: list[Found] = []

    def images(self, outputs: Iterable[PathLike], missing_ok: bool) -> Iterator[Input]:
        options, annotations = self.options, self.annotations
        found = (
            self._listed(options.manifest) if options.manifest else self._found(outputs, missing_ok)
        )
        if annotations.has_channels:
            found = channel_files.joined(
                found,
                lambda each: annotations.split_channel(each.name),
                self._columns if options.wide else None,
            )
        if self.masks:
            found = self._with_masks(found, self.masks)
        may_share = options.has_masks and not (self.masks and self.masks.is_one)
        if may_share and options.wide and options.joins_files and not annotations.has_channels:
            found = channel_files.joined_by_mask(found, self._columns, self.pool, not self.masks)
        if not self.truths:
            yield from (Input.of(self._noted(image)) for image in found)
            return
        images = list(found)
        for image, other in zip(images, self._with_masks(images, self.truths), strict=True):
            truth = other.mask.path if other.mask else None
            yield Input.of(self._noted(image._replace(problem=other.problem)), truth)

    def count_regions_as_masks(self) -> None:
        """Take the files of regions among the images for masks, once all have been listed."""
        for kind in formats.REGIONS.keys() & self.passed_over.keys():
            self.passed_over["masks"] += self.passed_over.pop(kind)
        for place, (name, reason) in enumerate(self.skipped or ()):
            if self.skipped and reason in formats.REGIONS:
                self.skipped[place] = name, "masks"

    def warnings(self) -> list[str]:
        """Return what to say of the masks, once all the images have been listed."""
        warnings = []
        if unused := Some(self._unused_masks.values()):
            warnings.append(f"No image was found for {unused.of('mask')}.")
        if self._like_a_mask and not self.options.truth:
            warnings.append(
                f"{self._like_a_mask} is named like a mask, but was read as an image; for masks "
                "that lie beside their images, give `masks=` their folder."
            )
        return warnings

    def _columns(self, file: Found) -> dict[str, str]:
        return self.annotations.of(file.name, file.mask.name if file.mask else None)

    def _found(self, outputs: Iterable[PathLike], missing_ok: bool) -> Iterator[Found]:
        """Yield the images at or under the inputs."""
        apart = [each for each in self._label_folders if not each.lie_beside]
        files = find.find_some_images(
            self.inputs,
            self.passed_over,
            exclude=[*outputs, *(each.root for each in apart)],
            missing_ok=missing_ok,
            empty_links=self.empty_links,
            skipped=self.skipped,
            regions=self._region_files,
        )
        files = filter(self._is_image, files)
        firsts = list(islice(files, _MANY_FILES))
        if self.inputs and not firsts:
            raise ValueError("Every image is named like a mask; give the images too.")
        if len(firsts) == _MANY_FILES and self.options.scheduler is None:
            self.pool.warm_up()  # their imports overlap the rest of the listing
        for masks in apart:
            self._note_masks_in(masks, outputs)
        return self._with_series(chain(firsts, files))

    def _listed(self, manifest: Manifest) -> Iterator[Found]:
        """Yield the images of a manifest. Only slices that share a mask form a series."""
        by_mask = defaultdict(list)
        for entry in manifest.entries():
            by_mask[entry.mask].append(entry.image)
        for name, images in by_mask.items():
            path = manifest.path_of(name)
            if name and holds_images(path):
                path = own_labels(path) or path
            mask = Mask(path, name) if name else None
            problem = (
                f"has no mask in {manifest.name}." if manifest.has_masks and not mask else None
            )
            files = {  # a file may be listed both by itself and by its folder
                file.name: file._replace(mask=mask, problem=problem)
                for image in images
                for file in self._files_of(image, manifest.path_of(image))
            }
            yield from self._with_series(iter(files.values()))

    def _files_of(self, name: str, path: str) -> Iterator[Found]:
        """Yield the file that a manifest lists, or the images in a folder that it lists."""
        if not holds_images(path):
            yield Found(path, name, None, is_dicom=find.is_dicom(path))
            return
        for file in find.find_some_images([path], self.passed_over):
            if served_stem(file.name) is None:
                inner = posixpath.normpath(posixpath.join(name, file.name))
                yield file._replace(name=inner, label=None)
            else:
                self.passed_over["masks"] += 1

    def _with_series(self, files: Iterator[Found]) -> Iterator[Found]:
        if not self.options.joins_files:
            yield from files
            return
        is_volume = self.options.reading.volume
        for image in with_series(files, self.pool):
            yield from pairing.whole_or_in_slices(
                image, self._label_folders, self.annotations, is_volume
            )

    def _is_image(self, file: Found) -> bool:
        if served_stem(file.name) is None:
            return True
        if file.path in self.known_masks:
            self.passed_over["masks"] += 1
            return False
        beside = [each for each in self._label_folders if each.lie_beside]
        if not beside:
            self._like_a_mask = self._like_a_mask or file.name
        if not any(masks.is_mask(file.path) for masks in beside):
            return True
        self.passed_over["masks"] += 1
        self._unused_masks[file.path] = file.name
        if self.skipped is not None:
            self.skipped.append((file.name, "masks"))
        return False

    def _note_masks_in(self, masks: Masks, outputs: Iterable[PathLike]) -> None:
        """Note the masks that are meant for the folders among the inputs."""
        if masks.is_one:
            return
        folders = {masks.folder_for(path) for path in self.inputs if holds_images(path)}
        regions: list[Found] = []
        for file in chain(find.find_images(folders, exclude=outputs, regions=regions), regions):
            self._unused_masks[file.path] = masks.name_of(file.path)

    def _with_masks(self, images: Iterable[Found], masks: Masks) -> Iterator[Found]:
        paired = pairing.with_masks(images, masks, self.annotations)
        if masks.lie_beside:  # pairing has gone through the whole listing
            self._unused_masks |= {file.path: file.name for file in self._region_files}
            self._region_files.clear()
        for image in paired:
            if image.mask and not image.problem:
                self._unused_masks.pop(image.mask.path, None)
            yield image

    def _noted(self, image: Found) -> Found:
        self.channel_names.update(channel for channel, *_ in image.channels)
        if len(self.scans) < _MOST_SCANS and (
            image.series
            or image.is_dicom
            or image.name.lower().endswith(formats.MEDICAL_EXTENSIONS)
        ):
            self.scans.append(image)
        return image
