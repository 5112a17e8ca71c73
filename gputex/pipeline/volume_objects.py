"""The objects of a volume's mask: the box of each, and its voxels."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gputex.core.objects import Runs
from gputex.core.slices import bounding_box
from gputex.files.read import ImageError, Page
from gputex.files.read.labels import LabelBox
from gputex.files.read.regions import RegionPage

Box = tuple[slice, ...]


class VolumeObjects(NamedTuple):
    boxes: list[tuple[int, np.ndarray, np.ndarray]]
    """Each one's number, and the corner and size of its box, in ascending order."""
    inside: Callable[[int, Box], np.ndarray]
    """Gives where an object is, in any box of the volume."""


def objects_in(mask_of: Callable[[int], Page | None], pages: Sequence[int]) -> VolumeObjects:
    """Return the objects in the masks of these pages, which are a volume's slices."""
    first = mask_of(pages[0])
    assert first is not None
    if isinstance(first, RegionPage):
        return _named([mask for mask in map(mask_of, pages) if isinstance(mask, RegionPage)])
    found, boxes = LabelBox.of(filter(None, map(mask_of, pages))), []
    if found.labels.size:
        runs = Runs.of(found.labels)
        if problem := runs.problem():
            raise ImageError(first.path, problem)
        corners, sizes = runs.boxes()
        boxes = list(zip(runs.ids.tolist(), found.corner + corners, sizes, strict=True))
    return VolumeObjects(boxes, lambda number, box: found.at(box) == number)


def _named(masks: list[RegionPage]) -> VolumeObjects:
    """Regions may overlap, so each is drawn alone."""
    corners, boxes = defaultdict(list), []
    for z, mask in enumerate(masks):
        for piece in mask.pieces():
            box = bounding_box(piece.inside)
            for end in ([side.start for side in box], [side.stop - 1 for side in box]):
                corners[piece.number].append((z, *np.add(piece.corner, end)))
    for number, own in sorted(corners.items()):
        boxes.append((number, np.min(own, axis=0), np.ptp(own, axis=0) + 1))

    def inside(number: int, box: Box) -> np.ndarray:
        return np.array([mask.inside(number, *box[1:]) for mask in masks[box[0]]])

    return VolumeObjects(boxes, inside)
