"""3D Slicer's ``.seg.nrrd``: layers of labels, whose header names the segments."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gputex.files.read import formats
from gputex.files.read.errors import UnusableError
from gputex.files.read.image import Image
from gputex.files.read.labels import LabelBox, placed_in
from gputex.files.read.nrrd import header_in, nrrd
from gputex.files.read.page import Page
from gputex.files.read.regions.pages import Draw, cropped, from_boxes

_SEGMENT = re.compile(r"Segment(\d+)_")


class Segments:
    def __init__(self, path: str, header: Any) -> None:
        listed = sorted({int(match[1]) for match in map(_SEGMENT.match, header) if match})
        # Before Slicer 4.11, each segment had a layer to itself.
        layers = [int(header.get(f"Segment{k}_Layer", k)) for k in listed]
        values = [int(header.get(f"Segment{k}_LabelValue", 1)) for k in listed]
        are_distinct = len({*values}) == len(values) and min(values) > 0
        numbers = values if are_distinct else [k + 1 for k in listed]
        names = [str(header.get(f"Segment{k}_Name", "")).strip() for k in listed]
        names = [name.encode(errors="replace").decode() for name in names]
        self.path, self.names = path, dict(zip(numbers, names, strict=True))
        self.places = dict(zip(numbers, zip(layers, values, strict=True), strict=True))
        """The layer and the label of each segment."""

    def placed(self, image: Image, numbers: Sequence[int]) -> Draw:
        by_layer: dict[int, dict[int, int]] = defaultdict(dict)
        for number in numbers:
            layer, value = self.places[number]
            by_layer[layer][number] = value
        parts: dict[int, list[LabelBox]] = {}
        reading = image.reading.for_labels()
        with Path(self.path).open("rb") as file, nrrd(file, reading) as masks:
            masks.path, masks.reading = self.path, reading
            for layer, values in by_layer.items():
                corner, labels = LabelBox.of(_fitted(_layer(masks, layer), image))
                if masks[0].samples == 1 and len(numbers) == len(self.names):
                    unlisted = np.setdiff1d(labels[labels > 0], [*values, *values.values()])
                    values |= {value: value for value in unlisted.tolist()}
                parts |= {k: cropped(corner, labels == value) for k, value in values.items()}
        return from_boxes(parts)


def read(path: str) -> Segments:
    with Path(path).open("rb") as file:
        return Segments(path, header_in(formats.text_header(file)))


def _layer(masks: Image, layer: int) -> Image:
    """Return one layer as a label image."""
    if not 0 <= layer < masks[0].samples:
        raise UnusableError(f"has a segment in layer {layer}, which it does not hold.")

    def make(index: int) -> Page:
        page = masks.make(index)
        [fetch] = page.planes
        return Page(page.shape, [lambda *at: fetch(*at)[..., layer, None]], page.stored_type)

    return replace(masks, make=make)


def _fitted(labels: Image, image: Image) -> Image:
    """Return the labels on the voxels of one of an image's volumes."""
    labels = placed_in(image, labels)
    depth = len(image) // image.page_axes.get("T", 1)
    own, wanted = (
        (*each.shape[::-1], n) for each, n in ((labels[0], len(labels)), (image.page(0, 0), depth))
    )
    if own != wanted:
        sizes = ("×".join(map(str, each)) for each in (own, wanted))
        raise UnusableError("is {} voxels, but the image is {}.".format(*sizes))
    return labels
