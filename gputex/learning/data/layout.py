"""What class folders hold, as far as the files' names and headers tell."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any, NamedTuple

import numpy as np

from gputex.files.find import Found, find_some_images
from gputex.files.paths import PathLike, absolute_paths, printable
from gputex.files.read import MAX_PIXELS, Reading, open_image
from gputex.pipeline.workers.pool import Failed, Pool, Room
from gputex.pixels import is_8_bit

TILE = 64
"""The largest tile that is chosen unasked."""
_LAYOUT = "put each class's images in a folder of its own, as in photos/wood/1.png."


class Header(NamedTuple):
    shapes: list[tuple[int, int]]
    """The height and width of each page."""
    dtype: np.dtype


@dataclass
class Layout:
    folder: PathLike
    classes: dict[str, list[Found]]
    headers: dict[str, Header]
    """By path, of the files that can be opened. The others are reported with the features."""
    pool: Pool
    reading: Reading
    options: dict[str, Any]
    """The other options of ``extract`` that were given."""

    def shapes(self, path: str) -> list[tuple[int, int]]:
        return self.headers[path].shapes if path in self.headers else []

    @property
    def mixes_depths(self) -> bool:
        """Whether some images are 8-bit and others deeper."""
        return len({is_8_bit(header.dtype) for header in self.headers.values()}) > 1

    @property
    def side(self) -> int:
        """The shorter side of a typical image, in the class whose images are smallest."""
        return min(
            median_low(min(shape) for image in images for shape in self.shapes(image.path))
            for images in self.classes.values()
        )

    @property
    def lone_images(self) -> list[str]:
        """The paths of the images that are alone in their class."""
        return [images[0].path for images in self.classes.values() if len(images) == 1]

    def tile_for_splitting(self, paths: Iterable[str]) -> int | None:
        """A tile that cuts each of these images in two or more, if there are any."""
        shapes = [shape for path in paths for shape in self.shapes(path)[:1]]
        return min((min(*shape, max(shape) // 2, TILE) for shape in shapes), default=None)

    def samples(self, tile: int | None) -> int:
        """How many tiles there are, or pages without ``tile``."""
        shapes = [shape for header in self.headers.values() for shape in header.shapes]
        if not tile:
            return len(shapes)
        stride = self.options.get("stride") or tile
        counts = [[len(range(tile, n + 1, stride)) for n in shape] for shape in shapes]
        return sum(down * across for down, across in counts)


@contextmanager
def open_layout(
    folder: PathLike,
    *,
    axes: str | None = None,
    nodata: float | str | None = None,
    max_pixels: int = MAX_PIXELS,
    workers: int | None = None,
    memory: int | str | None = None,
    pool: Pool | None = None,
    **options: Any,
) -> Iterator[Layout]:
    """Look over ``folder/class/image``, and keep its helpers running. Refuses a wrong layout."""
    reading, classes = Reading.check(axes, nodata, max_pixels), _classes(folder)
    paths = [image.path for images in classes.values() for image in images]
    with pool or Pool(workers, memory) as pool:
        found = dict(zip(paths, pool.each(partial(_header, reading), paths, 256), strict=True))
        headers = {path: each for path, each in found.items() if not isinstance(each, Failed)}
        for name, (first, *others) in classes.items():
            if isinstance(failed := found[first.path], Failed) and not any(
                image.path in headers for image in others
            ):
                raise unusable_class(name, first.name, failed.reason)
        yield Layout(folder, classes, headers, pool, reading, options)


def unusable_class(name: str, image: str, reason: str) -> ValueError:
    """The refusal of a class that has nothing to learn from, with one of its images' reason."""
    return ValueError(f"no image of the class {name!r} can be used; {image} {reason}")


def _classes(folder: PathLike) -> dict[str, list[Found]]:
    shown, root = printable(os.fspath(folder)), Path(folder).expanduser()
    classes: dict[str, list[Found]] = {}
    for image in find_some_images(absolute_paths(folder), Counter()):
        if image.label is not None:
            classes.setdefault(image.label, []).append(image)
    if not root.is_dir():
        raise ValueError(f"{shown} is a file, not a folder of classes; {_LAYOUT}")
    if not classes:
        raise ValueError(f"{shown} has no class folders with images; {_LAYOUT}")
    for entry in sorted(root.iterdir()):
        name = printable(entry.name)
        if entry.is_dir() and name not in classes and not name.startswith((".", "__MACOSX")):
            raise ValueError(
                f"the class folder {printable(str(entry))} has no images; add some, or remove it."
            )
    if len(classes) == 1:
        raise ValueError(
            f"{shown} has only one class, {next(iter(classes))!r}, and a classifier needs two or "
            f"more; {_LAYOUT}"
        )
    return dict(sorted(classes.items()))


def _header(reading: Reading, path: str, _: Room) -> Header:
    with open_image(path, reading) as image:
        return Header([page.shape for page in image], image[0].dtype)
