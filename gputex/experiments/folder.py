"""A user's folder of classes, as squares of one size that the papers' protocols can run on."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import fspath
from statistics import median_low
from typing import Any

import numpy as np

from gputex.core.checks import whole_number
from gputex.experiments.measurements import AVERAGE
from gputex.experiments.samples import Samples
from gputex.files.paths import PathLike, printable
from gputex.learning.data.dataset import Dataset, load_dataset
from gputex.learning.data.labelled import LabelledImages, open_labelled
from gputex.pipeline.options import check_flat
from gputex.pipeline.report import say

_CHEAP_FEATURE = "riu2"  # loading needs a feature; its values are not used


def folder_facts(data: Dataset) -> dict[str, str]:
    """Return what a report says of the folder that it was measured on."""
    return {"Folder": printable(fspath(data.labelled.folder)), "Classes": ", ".join(data.classes)}


def folder_notes(data: Dataset) -> list[str]:
    """Return what a reader must know of a folder: files left out, and classes of one image."""
    notes = [f"Left out {name}: {reason}" for name, reason in data.report.failures]
    notes += data.report.warnings
    if single := data.lone_images:
        notes.append(
            f"These classes have one image, so are trained and tested on different parts of it, "
            f"which flatters them: {', '.join(single)}."
        )
    return notes


class ClassFolder:
    """Cuts squares from the images of a folder, and keeps what the report must say of them."""

    def __init__(self, labelled: LabelledImages, seed: int) -> None:
        if len(labelled.channels) > 1:
            raise ValueError("the papers' experiments take one channel; name it with `channel=`.")
        if labelled.mixes_depths:
            raise ValueError(
                "some images are 8-bit and others deeper, so their grey levels cannot be compared; "
                "save them all at one depth."
            )
        self._labelled, self._seed = labelled, seed
        self.facts: dict[str, str] = {}
        self.notes: list[str] = []
        self.complete = True
        """Whether every file could be used."""
        self.units = "images"
        """What stays on one side of a split, in the plural."""

    def fitting_side(self, wanted: int, least: int | None = None) -> int:
        """Return the largest side, up to ``wanted``, that the images have room for.

        Images under ``least`` are passed over. By default that is half the side that a class's
        typical image allows, so that one thumbnail does not shrink every sample.
        """
        sides = []
        for images in self._labelled.classes.values():
            shapes = [shape for image in images for shape in self._labelled.shapes(image.name)]
            pieces = 2 if len(images) == 1 else 1  # a lone image must be cut in two
            sides.append([min(*shape, max(shape) // pieces) for shape in shapes])
        if least is None:
            least = min(wanted, *map(median_low, sides)) // 2
        return min([wanted, *(side for own in sides for side in own if side >= least)])

    def squares(self, side: int, most: int) -> Samples:
        """Return up to ``most`` squares of each class, which do not overlap and hold only data.

        They are drawn at random, and spread evenly over the class's images or groups.
        """
        data = load_dataset(self._labelled, _CHEAP_FEATURE, side)
        found: dict[int, np.ndarray] = {}
        queues = _queues(data, np.random.default_rng(self._seed))
        room = np.full(len(queues), most)
        while len(rows := np.concatenate([q[:n] for q, n in zip(queues, room, strict=True)])):
            queues = [queue[count:] for queue, count in zip(queues, room, strict=True)]
            for some, (pixels,) in data.stacks(rows):
                is_whole = np.isfinite(pixels.filled()).all(axis=(1, 2))
                found.update(zip(some[is_whole].tolist(), pixels.values[is_whole], strict=True))
                room -= np.bincount(data.labels[some[is_whole]], minlength=len(room))

        rows = np.array(sorted(found, key=lambda row: (data.labels[row], row)), int)
        names = [f"{name} (class)" if name == AVERAGE else name for name in data.classes]
        pictures = np.reshape([found[row] for row in rows], (-1, side, side))
        samples = Samples(names, pictures, data.labels[rows], data.origins[rows])
        samples.folds(2, self._seed)  # refuses a class that cannot be split
        self._describe(data, rows, side)
        return samples

    def note_small_tiles(self, tile: int, papers: int) -> None:
        """Say so if the tile that was chosen for the images is smaller than the paper's."""
        if tile < papers:
            self.notes.append(
                f"The tiles are {tile}×{tile}, not the paper's {papers}×{papers}, so that the "
                "smaller images can be used; to leave those out, give `tile=`."
            )

    def announce(self) -> None:
        """Before the work starts, say what was left out or is in doubt."""
        for note in self.notes:
            say(note)

    def _describe(self, data: Dataset, rows: np.ndarray, side: int) -> None:
        if not self.facts:  # a second size of square would name the same files again
            self.facts, self.notes = folder_facts(data), folder_notes(data)
            self.complete = not data.report.failures
            self.units = "groups" if data.has("group") else "images"
        self.facts[f"Squares of {side}×{side}"] = (
            f"{len(rows):,}, from {len(np.unique(data.images[rows])):,} of the "
            f"{len(data.names):,} images"
        )


def check_sources(data: PathLike | None, classes: PathLike | None, options: dict[str, Any]) -> None:
    """Refuse scans together with classes, and options for classes without them."""
    has_own = classes is not None or "manifest" in options
    if data is not None and has_own:
        raise ValueError("give the paper's scans with `data=` or your own `classes=`, not both.")
    for name, value in options.items():
        if not has_own and value is not None:
            raise ValueError(f"`{name}=` is for your own images; give them with `classes=`.")
    if options.get("tile") is not None:
        whole_number("tile", options["tile"])


@contextmanager
def open_classes(
    folder: PathLike | None, seed: int, options: dict[str, Any]
) -> Iterator[ClassFolder]:
    """Look over a folder of classes. ``options`` say how to read it, as in ``extract``."""
    check_flat(options)
    with open_labelled(folder, needs_group=True, device="cpu", **options) as labelled:
        yield ClassFolder(labelled, seed)


def _queues(data: Dataset, rng: np.random.Generator) -> list[np.ndarray]:
    """Return each class's samples in a random order in which its images, or groups, take turns."""
    queues = []
    for label in range(len(data.classes)):
        rows = rng.permutation(np.flatnonzero(data.labels == label))
        units = data.origins.units[rows]
        order = np.argsort(units, kind="stable")
        turns = np.empty(len(rows), int)
        turns[order] = np.arange(len(rows)) - np.searchsorted(units[order], units[order])
        queues.append(rows[np.argsort(turns, kind="stable")])
    return queues
