"""A table that states each image and its mask, as pyradiomics's batch mode takes."""

import os
import posixpath
from pathlib import Path
from typing import NamedTuple

from gputex.files.keyed_rows import Key, KeyedRows
from gputex.files.paths import PathLike, absolute_paths
from gputex.files.read.formats import EXTENSIONS, extension_of
from gputex.files.sheets import Row, read_sheet

_IMAGE_COLUMNS = ("image", "path")


class Entry(NamedTuple):
    """An image and its mask, by the names that the manifest gives them."""

    image: str
    mask: str
    """Empty if it has none."""


class Manifest(KeyedRows):
    """The rows of ``manifest``. Its paths are relative to its own folder.

    ``pairs_by_name`` says that the masks are found elsewhere, and need not be listed.
    """

    def __init__(self, path: PathLike, pairs_by_name: bool = False) -> None:
        [self.path] = absolute_paths([path])
        self.folder = os.path.realpath(Path(self.path).parent)
        sheet = read_sheet(path, lambda name: name in (*_IMAGE_COLUMNS, "mask", "label"))

        def names_images(column: str) -> bool:
            return any(extension_of(row.get(column, "")) in EXTENSIONS for row in sheet.rows)

        named = [name for name in _IMAGE_COLUMNS if name in sheet.columns]
        if len(named) != 1:
            raise ValueError(
                f"{sheet.name} needs one column named image or path, and may have one named mask; "
                f"it has {', '.join(sheet.columns)}. `gputex inspect -o` writes such a table."
            )
        super().__init__(sheet, [*named, "mask"])
        like_masks = list(filter(names_images, self.columns))
        if like_masks and "mask" not in sheet.columns and not pairs_by_name:
            raise ValueError(
                f"The column {like_masks[0]} of {self.name} names images. If they are the masks, "
                "call it mask; to measure whole images, add an empty column mask."
            )
        for row in sheet.rows:
            image, mask = (_normal(row.get(name, "")) for name in (*named, "mask"))
            if not image:
                cells = ", ".join(row.values())
                raise ValueError(f"{self.name} has a row with no image ({cells}); remove it.")
            self.add((image, mask), f"{image} with {mask}" if mask else image, row)
        if not self.rows:
            raise ValueError(f"{self.name} lists no images.")
        self.has_masks = any(mask for _, mask in self.rows)

    def entries(self) -> list[Entry]:
        """Return each image with each of its masks, in the order of their names."""
        return sorted(map(Entry._make, self.rows))

    def path_of(self, name: str) -> str:
        """Return the absolute path of an image or a mask."""
        return os.path.abspath(Path(self.folder, name))  # noqa: PTH100

    def key_of(self, name: str, mask: str | None, matched: Row) -> Key | None:
        """Return the key of the image's own row, or else of the folder that it was found in."""
        listed_mask = mask if self.has_masks and mask else ""
        while (name, listed_mask) not in self.rows:
            if name == (folder := posixpath.dirname(name) or "."):
                return None
            name = folder
        return name, listed_mask


def _normal(path: str) -> str:
    """Return a path with ``/``, and without ``./`` or the quotes that Windows copies with it."""
    return path and posixpath.normpath(path.strip('"').replace("\\", "/"))
