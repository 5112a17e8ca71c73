"""Pairing images with their label images by name."""

import os
import posixpath
from bisect import bisect_left
from functools import lru_cache
from itertools import product, takewhile
from pathlib import Path

from gputex.files.paths import printable
from gputex.files.read.errors import UnusableError
from gputex.files.read.formats import EXTENSIONS

# What annotation and segmentation tools add to an image's name.
SUFFIXES = ("_mask", "_masks", "_cp_masks", "_label", "_labels", "_seg")


class MaskFolder:
    """A folder laid out as the images are: the mask of ``a/b.jpg`` is ``a/b.png``, or the like."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._listing = lru_cache(maxsize=16)(self._list)

    def find(self, name: str) -> tuple[str, bool]:
        """The path of the mask for the image with this name in the table.

        Also, whether it lies at the top and not in the image's folder, where it may be another's.
        """
        home, file = posixpath.split(name)
        stem = posixpath.splitext(file)[0]
        names = [file], [stem], [stem + suffix for suffix in SUFFIXES]
        for folder, stems in product([home, ""] if home else [""], names):
            matches = [match for wanted in stems for match in self._with_stem(folder, wanted)]
            matches = [match for match in matches if printable(match) == file] or matches
            if len(matches) == 1:
                return str(Path(self.root, folder, matches[0])), folder != home
            if matches:
                both = printable(" and ".join(matches))
                raise UnusableError(f"has several masks, {both}; keep one.")
        wanted = printable(str(Path(self.root, home, stem)))
        raise UnusableError(f"has no mask; add {wanted}.png, in that or any lossless format.")

    def _with_stem(self, folder: str, stem: str) -> list[str]:
        files = self._listing(folder)
        after = (files[i] for i in range(bisect_left(files, f"{stem}.", key=printable), len(files)))
        alike = takewhile(lambda file: printable(file).startswith(f"{stem}."), after)
        return [file for file in alike if printable(file)[len(stem) :].lower() in EXTENSIONS]

    def _list(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(Path(self.root, folder)), key=printable)  # noqa: PTH208
        except OSError:
            return []
