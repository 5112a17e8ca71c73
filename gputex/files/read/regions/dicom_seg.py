"""DICOM's segmentations, binary, fractional or as label maps, read by pydicom."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pydicom

from gputex.files.read.dicom.fields import Fields, quietly
from gputex.files.read.dicom.pixels import PixelData
from gputex.files.read.errors import UnusableError
from gputex.files.read.grid import Grid, Turn
from gputex.files.read.image import Image
from gputex.files.read.labels import LabelBox, check_grid
from gputex.files.read.regions.pages import Draw, check_space, cropped, from_boxes

_LONGEST_FIELD = 1 << 12  # a longer one is read only if it is needed


class Segmentation:
    def __init__(self, path: str, dataset: Any) -> None:
        if "TotalPixelMatrixColumns" in dataset:
            raise UnusableError("is a slide's segmentation in tiles, which is not read.")
        if int(dataset.get("InConcatenationTotalNumber") or 1) > 1:
            raise UnusableError("is one of several files of a concatenation; join them first.")
        self.dataset, self.pixels = dataset, PixelData(path, dataset)
        self.is_label_map = dataset.SegmentationType == "LABELMAP"
        self.space = dataset.get("FrameOfReferenceUID")
        self.least = 1.0
        """The least value that is inside a segment."""
        if dataset.SegmentationType == "FRACTIONAL":
            self.least = int(dataset.MaximumFractionalValue) / 2
        self.names = {
            int(segment.SegmentNumber): str(segment.get("SegmentLabel") or "").strip()
            for segment in dataset.SegmentSequence
            if segment.SegmentNumber not in (0, dataset.get("PixelPaddingValue"))
        }

    def placed(self, image: Image, numbers: Sequence[int]) -> Draw:
        check_grid(image)
        check_space(self.space, image)
        parts: dict[int, list[LabelBox]] = defaultdict(list)
        with quietly():
            frames = [*self._frames()]
        for index, (segment, grid) in enumerate(frames):
            if segment is not None and segment not in numbers:
                continue
            if _is_another_slice(grid, image.grid):
                continue
            if not (values := self.pixels.read(index)[None]).any():
                continue
            turn, corner = self._fit(grid, image)
            values = turn.of(values)
            if segment is None:
                for number in np.intersect1d(values, numbers).tolist():
                    parts[number] += cropped(corner, values == number)
            else:
                parts[segment] += cropped(corner, values >= self.least)
        return from_boxes(parts)

    def _frames(self) -> Iterator[tuple[int | None, Grid | None]]:
        """Yield each frame's segment, unless it is a label map, and where it lies."""
        shared = Fields(self.dataset)
        if groups := shared.get("SharedFunctionalGroupsSequence"):
            shared = Fields(groups[0], shared)
        for index in range(self.pixels.count):
            fields = Fields(self.dataset.PerFrameFunctionalGroupsSequence[index], shared)
            position = fields.numbers("ImagePositionPatient", 3)
            cosines = np.array(fields.numbers("ImageOrientationPatient", 6))
            sizes, grid = fields.numbers("PixelSpacing", 2), None
            if position and cosines.size and sizes:
                steps = [cosines[:3] * sizes[1], cosines[3:] * sizes[0], np.zeros(3)]
                grid = Grid.of((*self.pixels.shape[::-1], 1), position, steps)
            if self.is_label_map:
                yield None, grid
            else:
                [segment] = fields.get("SegmentIdentificationSequence")
                yield int(segment.ReferencedSegmentNumber), grid

    def _fit(self, grid: Grid | None, image: Image) -> tuple[Turn, np.ndarray]:
        """Return how a frame is turned to the image's axes, and the voxel at which it starts."""
        if grid and image.grid and not image.grid.is_flat:
            return grid.fit_into(image.grid)
        if (
            len(image) > 1
            or image.page(0, 0).shape != self.pixels.shape
            or (grid and self.pixels.count > len(self.names))
        ):
            lacking = "the image has" if grid else "its frames have"
            raise UnusableError(f"cannot be placed on the image, since {lacking} no position.")
        return Turn(), np.zeros(3, int)


def _is_another_slice(frame: Grid | None, image: Grid | None) -> bool:
    """Whether the image is one slice of a volume, and a frame lies elsewhere in that."""
    if not (frame and image) or image.is_flat or image.shape[0] > 1:
        return False
    return abs(((frame.origin - image.origin) @ np.linalg.inv(image.steps))[0]) > 0.25


def read(path: str) -> Segmentation:
    with quietly():
        return Segmentation(path, pydicom.dcmread(path, _LONGEST_FIELD, force=True))
