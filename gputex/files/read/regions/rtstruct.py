"""DICOM's structure sets: contours in the patient's coordinates, read by pydicom."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pydicom

from gputex.files.read.dicom.fields import quietly
from gputex.files.read.errors import UnusableError
from gputex.files.read.grid import Grid
from gputex.files.read.image import Image
from gputex.files.read.labels import LabelBox, check_grid
from gputex.files.read.regions import polygons
from gputex.files.read.regions.pages import Draw, check_space, cropped, from_boxes

_CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
_SLACK = 0.25  # of a voxel: how far a contour may lie from its slice
_FIX = "use the scan that they were drawn on, or choose other regions with `roi=`"
_FARTHEST = 1e5  # millimetres
_UNDEFINED_LENGTH = 0xFFFFFFFF


class StructureSet:
    def __init__(self, dataset: Any) -> None:
        stored = dataset.get_item("ROIContourSequence")
        if stored is None or (
            stored.is_raw and len(stored.value or b"") < stored.length < _UNDEFINED_LENGTH
        ):
            raise UnusableError("is truncated, or has no contours.")
        self.contours: dict[int, list[Any]] = defaultdict(list)
        for roi in dataset.ROIContourSequence:
            for contour in roi.get("ContourSequence") or ():
                if contour.get("ContourGeometricType") in _CLOSED:
                    self.contours[int(roi.ReferencedROINumber)].append(contour)
        rois = {int(roi.ROINumber): roi for roi in dataset.StructureSetROISequence}
        # Objects count from 1, but some planning systems count from 0.
        self._shift = max(0, 1 - min(rois, default=1))
        rois = {k + self._shift: roi for k, roi in rois.items() if k in self.contours}
        self.names = {k: str(roi.get("ROIName") or "").strip() for k, roi in rois.items()}
        self._spaces = {k: roi.get("ReferencedFrameOfReferenceUID") for k, roi in rois.items()}

    def placed(self, image: Image, numbers: Sequence[int]) -> Draw:
        if not image.grid or image.grid.is_flat:
            raise UnusableError(
                "has contours in the patient's coordinates, but the image has no position."
            )
        check_grid(image)
        for number in numbers:
            check_space(self._spaces[number], image)
        return from_boxes({number: [*self._slices(number, image.grid)] for number in numbers})

    def _slices(self, number: int, grid: Grid) -> Iterator[LabelBox]:
        """Yield the voxels of a region in each plane of the grid that has its contours."""
        for (axis, plane), rings in self._rings(number, grid).items():
            edges = polygons.edges_of([*rings.values()])
            whole = [slice(0, length) for length in np.delete(grid.shape, axis)]
            box = polygons.pixels_under(edges.min((0, 1)), edges.max((0, 1)), *whole)
            inside = polygons.filled(edges, slice(*box[0]), slice(*box[1]))
            traced = polygons.centres_on(edges) - box[:, 0]
            inside[*traced[((traced >= 0) & (traced < inside.shape)).all(axis=1)].T] = True
            yield from cropped(np.insert(box[:, 0], axis, plane), np.expand_dims(inside, axis))

    def _rings(self, number: int, grid: Grid) -> dict[tuple[int, int], dict[bytes, np.ndarray]]:
        """Return a region's distinct contours in voxels, by the axis and number of their plane."""
        planes: dict[tuple[int, int], dict[bytes, np.ndarray]] = defaultdict(dict)
        to_voxels, its = (
            np.linalg.inv(grid.steps),
            f"has contours of {self.names[number] or number}",
        )
        for contour in self.contours[number - self._shift]:
            points = ((_points(contour) - grid.origin) @ to_voxels).round(6)
            if len(points) < 3:
                continue
            axis = int(np.ptp(points, axis=0).round(2).argmin())
            plane = round(points[:, axis].mean())
            if not 0 <= plane < grid.shape[axis]:
                if grid.shape[axis] == 1:
                    continue
                raise UnusableError(
                    f"{its} outside the image; check that it is the image's own, and that no "
                    "slices are missing."
                )
            if abs(points[:, axis] - plane).max() > _SLACK:
                raise UnusableError(f"{its} between the image's slices, or at an angle; {_FIX}.")
            ring = np.delete(points, axis, 1) + 0.5
            planes[axis, plane][ring.tobytes()] = ring
        steps = np.diff(sorted(plane for axis, plane in planes))
        if len(steps) > 1 and 1 < steps.min() == np.median(steps):
            raise UnusableError(f"{its} on only one slice in {steps.min()}; {_FIX}.")
        return planes


def read(path: str) -> StructureSet:
    with quietly():
        return StructureSet(pydicom.dcmread(path, force=True))


def _points(contour: Any) -> np.ndarray:
    """Return ``(n, 3)``. NumPy parses the text, since pydicom makes an object of each number."""
    with quietly():
        text = contour.get_item("ContourData").value or b""
        points = np.array(text.strip(b" \0").split(b"\\") if text else [], float).reshape(-1, 3)
    if not (abs(points) < _FARTHEST).all():
        raise UnusableError("has a contour whose points are no numbers, or are far too large.")
    return points
