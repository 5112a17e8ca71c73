"""The frames of one DICOM file, and where each lies."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom

from gputex.files.paths import printable
from gputex.files.read.dicom.fields import Fields, quietly
from gputex.files.read.dicom.pixels import PixelData
from gputex.files.read.dicom.values import Values, palette_of
from gputex.files.read.errors import UnusableError
from gputex.files.read.page import ALL
from gputex.files.read.slices import Slice

_LONGEST_FIELD = 1 << 12  # a longer one is read only if it is needed
_PIXEL_SIZES = (
    *("PixelSpacing", "ImagerPixelSpacing"),
    *("NominalScannedPixelSpacing", "ImagePlanePixelSpacing"),
)
# These tell apart the slices at one position, and order them. The slices of a volume share the
# first two kinds, while each may have a moment of its own.
_TIMES = ("TemporalPositionIndex", "TemporalPositionIdentifier")
_CONTRASTS = ("EchoNumbers", "EchoTime", "EffectiveEchoTime", "DiffusionBValue")
_MOMENTS = (
    *("DiffusionGradientOrientation", "TriggerTime", "NominalCardiacTriggerDelayTime"),
    *("FrameReferenceTime", "InstanceNumber"),
)
_FRAME_TIMES = (0x00181063, 0x00181065)


class Frame(NamedTuple):
    """One picture: a frame, or a tile of a mosaic."""

    pixels: PixelData
    number: int
    window: tuple[slice, slice]
    values: Values
    palette: np.ndarray | None


class DicomFile:
    """All that is needed of a file's header."""

    def __init__(self, path: str) -> None:
        with quietly(), Path(path).open("rb") as file:
            self._read(path, pydicom.dcmread(file, _LONGEST_FIELD, force=True))

    def _read(self, path: str, dataset: Any) -> None:
        top = Fields(dataset)
        top.number("NumberOfFrames", 1)  # names the field, if it is no number
        self.pixels = pixels = PixelData(path, dataset)
        if pixels.count > 1 and top.owner("TotalPixelMatrixColumns"):
            raise UnusableError(
                "is a slide whose frames are tiles, which is not read; convert it with "
                "Bio-Formats: bfconvert IN OUT.ome.tif."
            )
        shared = top.get("SharedFunctionalGroupsSequence")
        shared = Fields(shared[0], top) if shared else top
        if groups := top.get("PerFrameFunctionalGroupsSequence"):
            if len(groups) < pixels.count:
                raise UnusableError(f"describes only {len(groups)} of its {pixels.count} frames.")
            own = [Fields(group, shared) for group in groups[: pixels.count]]
            values = [Values(fields, pixels) for fields in own]
        else:
            own, values = [shared] * pixels.count, [Values(shared, pixels)] * pixels.count

        self.shape, palette = pixels.shape, palette_of(dataset, pixels)
        self.frames = [Frame(pixels, k, (ALL, ALL), each, palette) for k, each in enumerate(values)]
        self.slices = _slices(own, shared, pixels)
        """One for each frame, or none if any has no position."""
        self.frame_axis = _frame_axis(top)
        """What the frames run along if they have no positions."""
        self.sizes = _pixel_size(own[0])[::-1]
        """Of a voxel along x, y and perhaps z in millimetres, or nothing."""
        if self.sizes:
            self.sizes += own[0].numbers("SpacingBetweenSlices", 1)
        self.space = "".join(top.words("FrameOfReferenceUID"))
        self.is_part = pixels.count == 1 or bool(top.get("ConcatenationUID"))
        """Whether it joins the other files of its series."""
        self.parts = int(top.number("InConcatenationTotalNumber", 1))
        if "MOSAIC" in top.words("ImageType"):
            self._cut_mosaic(dataset)

    def _cut_mosaic(self, dataset: Any) -> None:
        """Siemens lays out the slices of a volume as the tiles of one picture."""
        from nibabel.nicom import csareader, dicomwrappers

        header = csareader.get_csa_header(dataset)
        if not (csareader.is_mosaic(header) and len(self.slices) == 1):
            raise UnusableError(
                "is a Siemens mosaic that has lost the CSA header or the position that describe "
                "its slices; use the original, or convert it with dcm2niix."
            )
        mosaic = dicomwrappers.MosaicWrapper(dataset, header)
        [frame], [whole], (height, width, count) = self.frames, self.slices, mosaic.image_shape
        if any(side % mosaic.mosaic_size for side in self.shape):
            raise UnusableError(f"is a Siemens mosaic whose size does not fit its {count} slices.")
        step, origin = mosaic.affine[:3, 2:].T
        self.shape, self.frames, self.slices = (height, width), [], []
        for k in range(count):
            row, column = divmod(k, mosaic.mosaic_size)
            rows, columns = (slice(n * a, n * a + n) for a, n in ((row, height), (column, width)))
            self.frames.append(frame._replace(window=(rows, columns)))
            series = *whole.series, count
            self.slices.append(whole._replace(series=series, position=origin + k * step))


def _slices(own: list[Fields], shared: Fields, pixels: PixelData) -> list[Slice]:
    """Return where each frame lies, or nothing if any does not say."""
    series = (*(shared.words("SeriesInstanceUID") or ("",))[:1], shared.words("ConcatenationUID"))
    series += pixels.shape, pixels.colours
    heights = _heights(shared, pixels.count) if own[0] is shared else [0.0] * pixels.count
    if heights is None:
        return []
    first_frame, found = int(shared.number("ConcatenationFrameOffsetNumber", 0)), []
    for k, (fields, height) in enumerate(zip(own, heights, strict=True), first_frame):
        position = fields.numbers("ImagePositionPatient", 3)
        cosines = fields.numbers("ImageOrientationPatient", 6)
        if not (position and any(cosines[:3]) and any(cosines[3:])):
            return []
        times, acquisition = tuple(map(fields.numbers, _TIMES)), fields.numbers("AcquisitionNumber")
        kind = fields.words("FrameType") or fields.words("ImageType")
        contrast = (*map(fields.numbers, _CONTRASTS), kind)
        order = fields.numbers("DimensionIndexValues"), times, acquisition, contrast
        each = Slice(
            pixels.path,
            printable(Path(pixels.path).name) if pixels.count == 1 else f"frame {k + 1}",
            series,
            np.array(position),
            np.array([cosines[3:], cosines[:3]]),
            _pixel_size(fields),
            (times, contrast),
            acquisition,
            (*order, *map(fields.numbers, _MOMENTS), k),
        )
        found.append(
            each._replace(position=each.position + height * each.normal) if height else each
        )
    return found


def _heights(fields: Fields, count: int) -> list[float] | None:
    """Return how far each frame is from the file's one position, in a file with no frame groups."""
    if count == 1 or _frame_axis(fields) == "T":
        return [0.0] * count
    if offsets := fields.numbers("GridFrameOffsetVector", count):
        return [offset - offsets[0] for offset in offsets]
    step = fields.numbers("SpacingBetweenSlices", 1)
    if not any(step) or _frame_axis(fields) != "Z":
        return None
    numbers = fields.numbers("SliceVector", count) or range(1, count + 1)
    return [(number - 1) * step[0] for number in numbers]


def _frame_axis(fields: Fields) -> str:
    """Frames are times in a film, pages in a set of projections, and else slices."""
    if any(pointer in _FRAME_TIMES for pointer in fields.values("FrameIncrementPointer")):
        return "T"
    return "P" if fields.owner("DetectorVector") and not fields.owner("SliceVector") else "Z"


def _pixel_size(fields: Fields) -> tuple[float, ...]:
    """Return the height and width in millimetres, or nothing."""
    sizes = (fields.numbers(keyword, 2) for keyword in _PIXEL_SIZES)
    return next((size for size in sizes if size and min(size) > 0), ())
