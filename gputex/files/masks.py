"""Pairing images with their label images by name.

Which mask is found for an image depends only on its own path and on what lies on the disk. A run
may still refuse a loose one, which images in several of its folders would take.
"""

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gputex.files.paths import printable
from gputex.files.read import formats, ngff
from gputex.files.read.errors import UnusableError, errors_of
from gputex.files.stems import served_stem, stem_of, stems_served_by_regions, without_last_word

_EXTENSIONS = formats.EXTENSIONS | {*formats.MEDICAL_EXTENSIONS, ".zarr"}
_NOT_ONLY_REGIONS = {*_EXTENSIONS, ".json"} - {*formats.DICOM_EXTENSIONS}
_PICKLE = "_seg.npy"


class Mask(NamedTuple):
    path: str
    name: str
    """For tables: relative to the folder of masks, or as a manifest gives it."""
    is_loose: bool = False
    """Whether it lies under fewer folders than its image does, and so may be another's."""


class _Folder(NamedTuple):
    """The images and masks of one folder."""

    plain: dict[str, list[str]]
    """Every file, by its own stem."""
    suffixed: dict[str, list[str]]
    """Those that are named as masks, by the stem of the image that each would serve."""
    regions: dict[str, list[str]]
    """In the same way, the files that hold only regions. They are not among the others."""


class Masks:
    """One mask for all images, or a folder laid out as they are, which may be their own.

    Where an image has both a label image and a file of regions, ``prefers_regions`` chooses.
    """

    def __init__(self, root: str, inputs: Sequence[str], prefers_regions: bool = False) -> None:
        if root in inputs or not formats.is_zarr_image(root):  # an OME-Zarr image, or its labels
            root = own_labels(root) or root
        self.root, self.prefers_regions = root, prefers_regions
        self._listing = lru_cache(maxsize=16)(_list_folder)
        self._places = lru_cache(maxsize=16)(self._places_for)
        self._folders_above = lru_cache(maxsize=16)(self._rival_folders)
        self._has_images = lru_cache(maxsize=16)(self._holds_images)
        self.is_one = not Path(root).is_dir() or formats.is_zarr_image(root)
        homes = {path if Path(path).is_dir() else str(Path(path).parent) for path in inputs}
        self._homes = {Path(home).resolve() for home in homes}
        self.lie_beside = any(home.is_relative_to(Path(root).resolve()) for home in self._homes)
        """Whether the images are in the masks' folder. A mask there must have a suffix."""

    def is_mask(self, path: str) -> bool:
        """Whether a file among the images is named as a mask, and has no mask of its own."""
        folder, file = os.path.split(path)
        if served_stem(name := printable(file)) is None:
            return False
        return stem_of(name) not in self._listing(folder).suffixed

    def own(self, name: str, path: str) -> Mask | None:
        """Return the mask that is named after the file with this name in the table, and path."""
        file = posixpath.basename(name)
        return None if self.is_one else self._named(name, path, [file, stem_of(file)])

    def find(self, files: Sequence[tuple[str, str]], shared: str | None = None) -> Mask:
        """Return the mask of an image, given the name in the table and the path of each file.

        Failing one of its own, it takes the one for the stem that its channels' files have
        ``shared``, or for its stem without the last word, or else a plain ``mask``.
        """
        if self.is_one:
            return Mask(self.root, printable(Path(self.root).name))
        for name, path in files:
            if mask := self.own(name, path):
                return mask
        is_folder = self.lie_beside and Path(files[0][1]).is_dir()
        if is_folder and (inside := ngff.own_labels(files[0][1])):
            return Mask(inside, self.name_of(inside))
        for name, path in files:
            for start in filter(None, [shared, without_last_word(stem_of(name))]):
                if mask := self._named(name, path, [start]):
                    self._check_not_owned(mask, start, str(Path(path).parent))
                    return mask
        for name, path in files:
            if mask := self._named(name, path, [""]):
                return mask
        name, path = files[0]
        folder, _ = self._places(str(Path(path).parent))[0]
        wanted = Path(folder, stem_of(name) + ("_mask" if self.lie_beside else ""))
        ending = ".nii.gz" if name.lower().endswith(formats.MEDICAL_EXTENSIONS) else ".png"
        raise UnusableError(
            f"has no mask; add {printable(str(wanted))}{ending}, in that or any lossless format, "
            "or list the pairs in a `manifest=`."
        )

    def only_one_in(self, folder: str) -> Mask | None:
        """Return the only mask in a series' folder, unless it is named after a file there."""
        if not self.lie_beside:
            return None
        plain, suffixed, regions = self._listing(folder)
        labels = [file for files in suffixed.values() for file in files]
        if len(labels) > 1 or not suffixed.keys().isdisjoint(plain):
            labels = []
        found = self._preferred(labels, sorted({file for own in regions.values() for file in own}))
        if not found:
            return None
        path = str(Path(folder, _only(found)))
        return Mask(path, self.name_of(path))

    def name_of(self, path: str) -> str:
        """Return a mask's name for tables and messages."""
        inside = f"{self.root}{os.sep}"
        way = path[len(inside) :] if path.startswith(inside) else os.path.relpath(path, self.root)
        return printable(way.replace(os.sep, "/"))

    def folder_for(self, images: str) -> str:
        """Return the folder that holds the masks of a folder of images."""
        return self._places(images)[-1][0]

    def _places_for(self, images: str) -> list[tuple[str, int]]:
        """Return the folders in which the masks of a folder may lie, each with its depth.

        That is the longest end of the folder's path that exists among the masks, such as
        ``masks/p1`` for ``scans/p1``; and before it the folder itself, if masks lie beside.
        """
        parts = Path(images).parts[1:]
        ends = (parts[first:] for first in range(len(parts) + 1))
        places = [(images, len(parts))] if self.lie_beside else []
        for end in ends:
            if (folder := Path(self.root, *end)).is_dir() and folder != Path(images):
                return [*places, (str(folder), len(end))]
        return places

    def _rival_folders(self, images: str, depth: int) -> list[str]:
        """Return the folders, higher than ``images``, that the same masks would be laid out for."""
        parts = Path(images).parts
        start, end = Path(*parts[: len(parts) - depth]), parts[len(parts) - depth :]
        higher = (each for each in start.parents if not Path(self.root).is_relative_to(each))
        return [str(Path(each, *end)) for each in higher]

    def _named(self, name: str, path: str, stems: Sequence[str]) -> Mask | None:
        for stem in stems:
            for folder, depth in self._places(os.path.dirname(path)):  # noqa: PTH120
                matches = self._serving(folder, stem)
                matches = [
                    m for m in matches if printable(m) == posixpath.basename(name)
                ] or matches
                matches = [m for m in matches if not m.endswith(_PICKLE)] or matches
                if matches:
                    found = str(Path(folder, _only(matches)))
                    mask = Mask(found, self.name_of(found), depth < name.count("/"))
                    for above in self._folders_above(os.path.dirname(path), depth):  # noqa: PTH120
                        self._check_not_owned(mask, stem, above)
                    return mask
        return None

    def _serving(self, folder: str, stem: str) -> list[str]:
        """Return the files in a folder that are masks for this stem."""
        plain, suffixed, regions = self._listing(folder)
        if stem in plain and not self._has_images(folder):
            labels = plain[stem]
        else:  # a file that has a mask of its own is an image
            labels = [file for file in suffixed.get(stem, ()) if stem_of(file) not in suffixed]
        return self._preferred(labels, regions.get(stem, []))

    def _preferred(self, labels: list[str], regions: list[str]) -> list[str]:
        return (regions or labels) if self.prefers_regions else (labels or regions)

    def _holds_images(self, folder: str) -> bool:
        if not self.lie_beside:
            return False
        real = Path(folder).resolve()
        return not self._homes.isdisjoint([real, *real.parents])

    def _check_not_owned(self, mask: Mask, stem: str, folder: str) -> None:
        """Refuse a mask that is named after another image in a folder."""
        if owners := self._listing(folder).plain.get(stem):
            raise UnusableError(
                f"has no mask of its own; {mask.name} is another's, that of "
                f"{printable(str(Path(folder, owners[0])))}."
            )


def _only(files: list[str]) -> str:
    if len(files) > 1:
        both = printable(" and ".join(files))
        raise UnusableError(f"has several masks, {both}; keep one, or list them in a `manifest=`.")
    return files[0]


def own_labels(folder: str) -> str | None:
    """Return the label image in an OME-Zarr image or in its ``labels``, if there is one."""
    with errors_of(printable(folder)):
        return ngff.own_labels(folder)


def _list_folder(folder: str) -> _Folder:
    found = _Folder(defaultdict(list), defaultdict(list), defaultdict(list))
    try:
        files = sorted(os.listdir(folder))  # noqa: PTH208
    except OSError:
        return found
    for file in files:
        extension = formats.extension_of(name := printable(file))
        may_be_regions = extension not in _NOT_ONLY_REGIONS and not name.startswith(".")
        if may_be_regions and formats.region_format(str(Path(folder, file))):
            for served in stems_served_by_regions(name):
                found.regions[served].append(file)
        elif extension in _EXTENSIONS:
            found.plain[stem_of(name)].append(file)
            if (stem := served_stem(name)) is not None:
                found.suffixed[stem].append(file)
    return found
