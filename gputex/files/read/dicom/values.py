"""What the stored values of a DICOM frame stand for."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydicom import FileMetaDataset
from pydicom.pixels import apply_color_lut, apply_modality_lut
from pydicom.uid import ExplicitVRLittleEndian

from gputex.files.read.dicom.fields import Fields, quietly
from gputex.files.read.dicom.pixels import PixelData
from gputex.files.read.errors import UnusableError

_WHOLE_TYPES = [np.iinfo(name) for name in ("u1", "i1", "u2", "i2", "u4", "i4")]
Span = tuple[float, float]
Mapping = Callable[[np.ndarray], np.ndarray]


class Values:
    """The first of a real-world value mapping, a modality table and a rescale that a frame has.

    Padding has no data, nor have the stored values that a real-world mapping leaves out. Windows
    and other tables for display change nothing.
    """

    def __init__(self, fields: Fields, pixels: PixelData) -> None:
        self.dtype, self._stored = pixels.dtype, pixels
        self._mapping: Mapping | None = None
        self._padding: Span | None = None
        self._spans: list[Span] = []
        if not pixels.colours.startswith("MONOCHROME"):
            return
        prefix = {"float32": "Float", "float64": "DoubleFloat"}.get(pixels.dtype.name, "")
        if padding := fields.numbers(f"{prefix}PixelPaddingValue"):
            ends = self._as_stored(padding + fields.numbers(f"{prefix}PixelPaddingRangeLimit"))
            self._padding = min(ends), max(ends)
        if items := fields.get("RealWorldValueMappingSequence"):
            self._set_real_world(items)
        elif fields.get("ModalityLUTSequence"):
            self._set_table(fields.owner("ModalityLUTSequence"))
        else:
            slope = fields.number("RescaleSlope", 1) * fields.number("DoseGridScaling", 1)
            self._set_line(slope or 1, fields.number("RescaleIntercept", 0))

    @property
    def is_mapped(self) -> bool:
        return self._mapping is not None

    @property
    def may_lack_data(self) -> bool:
        return bool(self._padding or self._spans)

    def of(self, stored: np.ndarray) -> np.ndarray:
        if not self._mapping:
            return stored
        values = self._mapping(stored)
        fitted = values.astype(self.dtype, copy=False)
        # JPEG 2000 and JPEG-LS have a depth of their own, which may be more than was declared.
        if self.dtype.kind != "f" and (fitted != values).any():
            raise UnusableError("has values beyond its Bits Stored; correct that field.")
        return fitted

    def has_data(self, stored: np.ndarray) -> np.ndarray:
        known = np.full(stored.shape, not self._spans)
        for span in self._spans:
            known |= _within(stored, span)
        return known & ~_within(stored, self._padding) if self._padding else known

    def _as_stored(self, numbers: tuple[float, ...]) -> list[float]:
        """Writers mix up signed and unsigned 16 bits in the fields that hold a stored value."""
        if self._stored.dtype.itemsize != 2:
            return [*numbers]
        return np.array(numbers).astype(np.int64).astype(self._stored.dtype).tolist()

    def _set_line(self, slope: float, intercept: float) -> None:
        """Whole numbers get the smallest type that holds them all, and others float64."""
        if (slope, intercept) == (1, 0):
            return
        self._mapping, self.dtype = _line(slope, intercept), np.dtype(float)
        if self._stored.dtype.kind != "f" and slope % 1 == intercept % 1 == 0:
            low, high = sorted(slope * end + intercept for end in self._stored.span)
            fitting = (each.dtype for each in _WHOLE_TYPES if each.min <= low and high <= each.max)
            self.dtype = next(fitting, self.dtype)

    def _set_table(self, owner: Any) -> None:
        def look_up(stored: np.ndarray) -> np.ndarray:
            with quietly():
                return apply_modality_lut(stored.astype(np.int64), owner)

        self._mapping, self.dtype = look_up, look_up(np.zeros(1)).dtype

    def _set_real_world(self, items: Any) -> None:
        """Items in the first one's unit are pieces of one mapping. Others are alternatives."""
        parts = [Fields(item) for item in items if _unit(item) == _unit(items[0])]
        spans = [self._span(part) for part in parts]
        least, most = (-np.inf, np.inf) if self._stored.dtype.kind == "f" else self._stored.span
        if spans[0][0] > least or spans[0][1] < most:
            self._spans = spans
        pieces = list(map(_piece, parts, spans))

        def mapped(stored: np.ndarray) -> np.ndarray:
            values = pieces[0](stored)
            for piece, span in reversed([*zip(pieces, spans, strict=True)]):
                values = np.where(_within(stored, span), piece(stored), values)
            return values

        if len(parts) == 1 and not parts[0].owner("RealWorldValueLUTData"):
            self._set_line(*_slope_and_intercept(parts[0]))
        else:
            self._mapping, self.dtype = mapped, np.dtype(float)

    def _span(self, item: Fields) -> Span:
        ends = []
        for end, unbounded in (("First", -np.inf), ("Last", np.inf)):
            whole = self._as_stored(item.numbers(f"RealWorldValue{end}ValueMapped"))
            exact = item.numbers(f"DoubleFloatRealWorldValue{end}ValueMapped")
            ends.append([*exact, *whole, unbounded][0])
        first, last = ends
        return first, last if last >= first else np.inf  # 65535 is -1 among signed values


def palette_of(dataset: Any, pixels: PixelData) -> np.ndarray | None:
    """Return the colour of each stored value, in 8 bits if the table needs no more."""
    if pixels.colours != "PALETTE COLOR":
        return None
    tables = dataset.group_dataset(0x28)
    if not dataset.original_encoding[1]:  # pydicom reads plain tables as little-endian
        for table in (each for each in tables if each.VR == "OW"):
            table.value = np.frombuffer(table.value, ">u2").astype("<u2").tobytes()
    tables.file_meta = FileMetaDataset()
    tables.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    colours = apply_color_lut(np.arange(min(pixels.span[1] + 1, 1 << 16)), tables)[:, :3]
    high, low = np.divmod(colours.astype(np.uint16), 256)
    is_padded = pixels.dtype.itemsize == 1 and ((low == 0) | (low == high)).all()
    return high.astype(np.uint8) if is_padded and colours.dtype != np.uint8 else colours


def _line(slope: float, intercept: float) -> Mapping:
    return lambda stored: stored.astype(float) * slope + intercept


def _slope_and_intercept(item: Fields) -> tuple[float, float]:
    return item.number("RealWorldValueSlope", 1), item.number("RealWorldValueIntercept", 0)


def _piece(item: Fields, span: Span) -> Mapping:
    if not item.owner("RealWorldValueLUTData"):
        return _line(*_slope_and_intercept(item))
    table = np.array(item.values("RealWorldValueLUTData"), float)
    return lambda stored: table.take(stored.astype(np.int64) - int(span[0]), mode="clip")


def _unit(item: Any) -> Any:
    codes = item.get("MeasurementUnitsCodeSequence")
    return codes[0].get("CodeValue") if codes else None


def _within(stored: np.ndarray, span: Span) -> np.ndarray:
    return (stored >= span[0]) & (stored <= span[1])
