"""The images of a run, each with its mask and, if its channels are files, with those."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from gputex.files.annotations import Annotations
from gputex.files.find import Found, common_root, find_some_images
from gputex.files.masks import Fit, Masks, served_stem, stem_of
from gputex.files.paths import PathLike, absolute_paths, printable
from gputex.files.read import open_image
from gputex.files.read.errors import UnusableError
from gputex.files.read.formats import MEDICAL_EXTENSIONS
from gputex.pipeline.series import mask_names, own_folder, with_series
from gputex.pipeline.workers.pool import Pool, Room

_MOST_SCANS = 16


class Listing:
    """``wide`` joins the files that share a mask, as the channels of one image.

    With ``joins_slices``, the DICOM files of a series are one image.
    """

    def __init__(
        self,
        inputs: list[str],
        masks: str | None = None,
        annotations: Annotations | None = None,
        wide: bool = False,
        joins_slices: bool = True,
    ) -> None:
        self.joins_slices = joins_slices
        self.inputs, self.root, self.wide = inputs, common_root(inputs), wide
        self.masks = Masks(masks, inputs) if masks else None
        self.annotations = annotations or Annotations(None, None)
        self.passed_over: Counter[str] = Counter()
        self.channel_names: tuple[str, ...] = ()
        """Those of the channel files, once all have been listed."""
        self.scans: list[Found] = []
        """The first few medical images, once all have been listed."""
        self._like_masks: list[str] = []

    @property
    def excluded(self) -> list[str]:
        """The masks, unless they lie beside the images."""
        return [self.masks.root] if self.masks and not self.masks.lie_beside else []

    def is_mask(self, image: Found) -> bool:
        """Whether this is one of those that do."""
        return bool(self.masks and self.masks.lie_beside) and served_stem(image.name) is not None

    def images(
        self, pool: Pool, outputs: Iterable[PathLike] = (), **options: Any
    ) -> Iterator[Found]:
        """Start the listing, which refuses inputs that hold no image."""
        exclude = [*outputs, *self.excluded]
        found = find_some_images(self.inputs, self.passed_over, exclude=exclude, **options)
        found = filter(self._is_image, found)
        if (first := next(found, None)) is None and self.inputs:
            raise ValueError("Every image is named like a mask; give the images too.")
        found = chain([first] if first else [], found)
        found = map(self._noted, with_series(found, pool) if self.joins_slices else found)
        if self.annotations.has_channels:
            found = self._joined(found, lambda image: self.annotations.split_channel(image.name))
        if self.masks:
            found = map(self.with_mask, found)
        if self.masks and self.wide and not self.annotations.has_channels:
            return self._joined_by_mask(found, pool)
        return found

    def check(self, names: Iterable[str]) -> list[str]:
        """Refuse annotations that do not fit all the images. Gives what the user should know."""
        return self.annotations.check(names, self.root) + [
            f"{name} is named like a mask, but was read as an image; for masks that lie beside "
            "their images, give `masks=` their folder."
            for name in self._like_masks
        ]

    def _is_image(self, image: Found) -> bool:
        if self.is_mask(image):
            self.passed_over["masks"] += 1
            return False
        if not self._like_masks and served_stem(image.name) is not None:
            self._like_masks.append(image.name)
        return True

    def _noted(self, image: Found) -> Found:
        if len(self.scans) < _MOST_SCANS and (
            image.series or image.is_dicom or image.name.lower().endswith(MEDICAL_EXTENSIONS)
        ):
            self.scans.append(image)
        return image

    def with_mask(self, image: Found) -> Found:
        assert self.masks
        files = [(name, path) for _, name, path in image.channels] or [(image.name, image.path)]
        if image.series and not image.channels:
            files = mask_names(image)
        try:
            return image._replace(mask=self.masks.find(files, own_folder(image)))
        except UnusableError as problem:
            return image._replace(problem=str(problem))

    def _joined_by_mask(self, images: Iterable[Found], pool: Pool) -> Iterator[Found]:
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

        are_channels = first and pool.call(_is_one_channel, first.path, 1) is True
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


def mask_root(masks: PathLike | None) -> str | None:
    """The absolute path of a mask or of a folder of masks, which must exist."""
    if masks is None:
        return None
    [root] = absolute_paths([masks])
    if not Path(root).exists():
        raise FileNotFoundError(f"{printable(root)} is not a folder of masks; check it.")
    return root


def _is_one_channel(path: str, _: Room) -> bool:
    with open_image(path) as image:
        return image[0].kind != "bands"
