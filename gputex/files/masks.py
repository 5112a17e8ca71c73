"""Pairing images with their label images by name."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gputex.files.paths import printable
from gputex.files.read import formats
from gputex.files.read.errors import UnusableError

# What annotation and segmentation tools add to an image's name.
_SUFFIX = re.compile(r"(?:(.+?)[-_. ])??(?:cp_masks|masks?|labels?|seg)", re.IGNORECASE)
_MAY_HAVE_SUFFIX = re.compile("mask|label|seg")
_EXTENSIONS = formats.EXTENSIONS | {".zarr"}
_PICKLE = "_seg.npy"


class Fit(IntEnum):
    """How a mask's name fits an image's."""

    OWN = 0
    LOOSE = 1
    """A mask at the top and not in the image's folder, which may be another image's."""
    SHARED = 2
    """A mask with only the start of the image's name, as the mask of several channels has."""
    GIVEN = 3
    """The one mask for all images."""

    @staticmethod
    def doubt(fit: int, users: int, best: int) -> str | None:
        """Why a mask may not be an image's, given how many would use it and its best fit to any."""
        if fit == Fit.LOOSE and users > 1:
            return "has no mask of its own; lay out the masks in the same folders as the images."
        if fit == Fit.SHARED and best < Fit.SHARED:
            return "has no mask of its own; the one that its name starts with is another's."
        return None


class Mask(NamedTuple):
    path: str
    fit: Fit


class _Folder(NamedTuple):
    """The files of one folder, by the stem of the image that each would serve."""

    plain: dict[str, list[str]]
    suffixed: dict[str, list[str]]


def stem_of(name: str) -> str:
    """A file's name without its folder and its extension, such as ``.ome.tif`` or ``.nii.gz``."""
    stem = posixpath.splitext(posixpath.basename(name))[0]
    return stem[:-4] if (stem.lower().endswith(".ome") or name[-7:].lower() == ".nii.gz") else stem


def served_stem(name: str) -> str | None:
    """The stem of the image that a file is the mask of, if its name says that it is one.

    That of a plain ``mask.png`` is empty, which is the start of every name in its folder.
    """
    if not _MAY_HAVE_SUFFIX.search(name.lower()):  # several times quicker, and true of most names
        return None
    match = _SUFFIX.fullmatch(stem_of(name))
    return match and (stem_of(f"{match[1]}.png") if match[1] else "")


class Masks:
    """One mask for all images, or a folder laid out as they are, which may be their own."""

    def __init__(self, root: str, inputs: Sequence[str]) -> None:
        self.root, self._listing = root, lru_cache(maxsize=16)(self._list)
        self._is_one = not Path(root).is_dir() or formats.is_zarr_image(root)
        homes = {path if Path(path).is_dir() else str(Path(path).parent) for path in inputs}
        self._homes = {Path(home).resolve() for home in homes}
        self.lie_beside = any(home.is_relative_to(Path(root).resolve()) for home in self._homes)
        """Whether the images are in the masks' folder. A mask there must have a suffix."""

    def find(self, files: Sequence[tuple[str, str]], folder: str | None = None) -> Mask:
        """The mask of an image, given the name in the table and the path of each of its files.

        A DICOM series that has a ``folder`` to itself also takes the only mask in that.
        """
        if self._is_one:
            return Mask(self.root, Fit.GIVEN)
        for shared in (False, True):
            for name, path in files:
                for place, stem, fit in self._places(name, path, shared):
                    if match := self._match(place, stem, posixpath.basename(name)):
                        return Mask(str(Path(place, match)), fit)
            if folder and self.lie_beside:
                inside = [file for some in self._listing(folder).suffixed.values() for file in some]
                if len(inside) == 1:
                    return Mask(str(Path(folder, inside[0])), Fit.SHARED)
        name, suffix = files[0][0], "_mask" if self.lie_beside else ""
        wanted = Path(self.root, posixpath.dirname(name), stem_of(name) + suffix)
        ending = ".nii.gz" if name.lower().endswith(formats.MEDICAL_EXTENSIONS) else ".png"
        raise UnusableError(
            f"has no mask; add {printable(str(wanted))}{ending}, in that or any lossless format."
        )

    def _places(self, name: str, path: str, shared: bool) -> Iterator[tuple[str, str, Fit]]:
        """Where to look, and for which stem, the likeliest first."""
        home, stem = posixpath.dirname(name), stem_of(name)
        folders = [str(Path(self.root, home))]
        if self.lie_beside:
            folders.insert(0, str(Path(path).parent))
        if shared:
            for cut in reversed([each.start() for each in re.finditer(r"^|[-_. ]", stem)]):
                yield from ((folder, stem[:cut], Fit.SHARED) for folder in folders)
            return
        for each in (posixpath.basename(name), stem):
            yield from ((folder, each, Fit.OWN) for folder in folders)
        if home:
            for each in (posixpath.basename(name), stem):
                yield self.root, each, Fit.LOOSE

    def _match(self, folder: str, stem: str, file: str) -> str | None:
        plain, suffixed = self._listing(folder)
        matches = plain.get(stem) or suffixed.get(stem, [])
        matches = [match for match in matches if printable(match) == file] or matches
        matches = [match for match in matches if not match.endswith(_PICKLE)] or matches
        if len(matches) > 1:
            raise UnusableError(f"has several masks, {printable(' and '.join(matches))}; keep one.")
        return matches[0] if matches else None

    def _list(self, folder: str) -> _Folder:
        found, real = _Folder(defaultdict(list), defaultdict(list)), Path(folder).resolve()
        has_images = self.lie_beside and not self._homes.isdisjoint([real, *real.parents])
        try:
            files = sorted(os.listdir(folder))  # noqa: PTH208
        except OSError:
            return found
        for file in files:
            if formats.extension_of(name := printable(file)) in _EXTENSIONS:
                if not has_images:
                    found.plain[stem_of(name)].append(file)
                if (stem := served_stem(name)) is not None:
                    found.suffixed[stem].append(file)
        return found
