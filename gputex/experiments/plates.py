"""The scans that the table of choices names."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TypeAlias

import numpy as np

from gputex import augment, synthetic
from gputex.experiments.choices import IMAGES_A_CLASS, Overrides, read_choices
from gputex.files.find import Found, find_images
from gputex.files.read import read_image

ANGLES = (0, 30, 60, 90, 120, 150)
SMALLEST = 512
"""The side of the smallest published scans."""
ALBUM_SIDE = 640

_SIPI = "https://sipi.usc.edu/database/database.php?volume="
_SOURCES = {
    r"D\d+": (".gif", "https://www.ux.uis.no/~tranden/brodatz.html"),
    r"1\.\d\.\d\d": (".tiff", f"{_SIPI}textures"),
    r"[a-z]+\.\d\d\d": (".tiff", f"{_SIPI}rotate"),
}

Images: TypeAlias = dict[str, list[np.ndarray]]


class Plates:
    """Loads textures by name from a folder of scans, or synthetic ones if there is no folder."""

    def __init__(self, data: str | PathLike[str] | None, overrides: Overrides = None) -> None:
        self.choices = read_choices(overrides)
        self.folder = None if data is None else Path(data).expanduser()
        self.used: dict[str, dict[str, list[str]]] = defaultdict(dict)
        """The files read, by section and texture."""
        self.missing: dict[str, str] = {}
        """Where each missing file is published."""
        self.notes: list[str] = []
        self._by_name: dict[str, list[Found]] = defaultdict(list)
        self._by_folder: dict[Path, list[Found]] = defaultdict(list)
        if self.folder is None:
            self.notes.append(
                "No folder of scans was given, so this run is on synthetic textures and is not "
                "compared with the paper."
            )
            return
        if not self.folder.is_dir():
            raise FileNotFoundError(f"{self.folder} is not a folder; give the folder of scans.")
        for file in find_images(self.folder):
            path = Path(file.path)
            for name in {path.stem.casefold(), path.name.casefold()}:
                self._by_name[name].append(file)
            self._by_folder[path.parent].append(file)

    def load(self, section: str, textures: Iterable[str] = (), *, several: bool = False) -> Images:
        """The images of the section's textures, or of those named, leaving out what is missing.

        A texture has one image, or one for each of `ANGLES` in the section ``rotated``. With
        ``several``, it has four if the choices name four, or if a folder named for the texture
        or its plate holds four.
        """
        if self.folder is None:
            return _synthetic(section)
        images = {}
        for texture in textures or self.choices[section]:
            choice = self.choices[section][texture]
            names = choice if isinstance(choice, list) else [choice]
            if section == "rotated":
                names = [f"{choice}.{angle:03}" for angle in ANGLES]
            elif not several:
                names = names[:1]
            found = self._class_folder(texture, choice) if several and len(names) == 1 else []
            if found := found or self._find(names):
                images[texture] = [_read_scan(file) for file in found]
                self.used[section][texture] = [file.name for file in found]
        return images

    def announce(self, parts: Sequence[tuple[str, int, int, int]]) -> None:
        """Before the work starts, say what is missing or in doubt; raise if no part can run.

        Each part is its title, the number of textures found, the fewest that it can run on, and
        the number that it takes to compare with the paper.
        """
        by_source = defaultdict(list)
        for name, source in self.missing.items():
            by_source[source].append(name)
        for source, names in by_source.items():
            self.notes.append(f"Missing from {self.folder}: {', '.join(names)}; {source}")
        skipped = [title for title, found, least, _ in parts if found < least]
        reduced = [title for title, found, least, full in parts if least <= found < full]
        if 0 < len(skipped) < len(parts):
            self.notes.append(f"Left out for lack of scans: {', '.join(skipped)}.")
        if reduced and self.missing:
            self.notes.append(
                f"Run on fewer textures, and so not compared with the paper: {', '.join(reduced)}."
            )
        for note in self.notes:
            logging.getLogger(__name__).warning(note)
        if len(skipped) == len(parts):
            raise FileNotFoundError(
                f"{self.folder} holds too few of the scans to run any part; add the missing files, "
                "or leave out `data=` to run on synthetic textures."
            )

    def _class_folder(self, *names: str) -> list[Found]:
        wanted = {name.casefold() for name in names}
        for folder, found in self._by_folder.items():
            if folder.name.casefold() in wanted and len(found) == IMAGES_A_CLASS:
                return found
        return []

    def _find(self, names: list[str]) -> list[Found]:
        """A file for every name, or none at all."""
        found = []
        for name in names:
            matches = self._by_name.get(name.casefold(), [])
            found += matches[:1]
            if not matches:
                self.missing.update([_published(name)])
            elif len(matches) > 1:
                first, *others = (file.name for file in matches)
                note = f"Several files are named {name}: using {first}, not {', '.join(others)}."
                self.notes += [note] * (note not in self.notes)
        return found if len(found) == len(names) else []


def _published(name: str) -> tuple[str, str]:
    """A missing file's published name, and where to get it."""
    for pattern, (extension, address) in _SOURCES.items():
        if re.fullmatch(pattern, name, re.IGNORECASE):
            return name + extension, f"published at {address}"
    return name, "named in your choices."


def _read_scan(file: Found) -> np.ndarray:
    image = read_image(file.path)
    if image.dtype != np.uint8 or min(image.shape) < SMALLEST:
        raise ValueError(
            f"{file.name} is {image.dtype} of {image.shape[1]}×{image.shape[0]} pixels; "
            f"the experiments need 8-bit scans of at least {SMALLEST}×{SMALLEST}."
        )
    return image


def _synthetic(section: str) -> Images:
    if section != "rotated":
        return {name: [image] for name, image in synthetic.textures(ALBUM_SIDE).items()}
    return {
        name: [augment.rotate(image, angle) for angle in ANGLES]
        for name, image in list(synthetic.textures(ALBUM_SIDE).items())[:4]
    }
