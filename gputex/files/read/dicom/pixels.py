"""A DICOM file's stored values, one frame at a time. pydicom unpacks them, with imagecodecs.

pydicom finds ``is_available`` and ``decode_frame`` here by their names.
"""

import math
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import parse_basic_offsets, parse_fragments
from pydicom.pixels import as_pixel_options
from pydicom.pixels.decoders.base import Decoder

from gputex.files.read.dicom.fields import quietly
from gputex.files.read.errors import UnusableError

_FLOATS = {"FloatPixelData": "f4", "DoubleFloatPixelData": "f8"}
_DEFAULTS = {"samples_per_pixel": 1, "pixel_representation": 0, "planar_configuration": 0}
_GREYS = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR")
_COLOURS = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")
_RETIRED_COLOURS = ("ARGB", "CMYK", "HSV", "XYB", "YBR_PARTIAL_420", "YBR_PARTIAL_422")
_CODECS = {
    **dict.fromkeys(uid.JPEGTransferSyntaxes, "jpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k"),
    uid.RLELossless: "dicomrle",
}
# For a file that names no transfer syntax, by whether it is implicit and whether little-endian.
_BARE_SYNTAXES = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
_ITEM_HEADER_BYTES = 8


class PixelData:
    """Where a file's frames lie and how they are coded. A file that is cut short is refused."""

    def __init__(self, path: str, dataset: Any) -> None:
        keyword = next((each for each in ("PixelData", *_FLOATS) if each in dataset), None)
        if keyword is None:
            raise UnusableError("is truncated, or is a DICOM file with no picture.")
        element = dataset.get_item(keyword, keep_deferred=True)
        given = {k: value for k, value in as_pixel_options(dataset).items() if value is not None}
        options = _DEFAULTS | {"bits_stored": given["bits_allocated"]} | given
        self._options: dict[str, Any] = options | {"pixel_keyword": keyword, "pixel_vr": element.VR}
        self._syntax, self._start = _syntax(dataset), element.value_tell
        self.path, self.count = path, int(given["number_of_frames"])
        self.shape = given["rows"], given["columns"]
        self.samples = int(options["samples_per_pixel"])
        self.colours = self._options["photometric_interpretation"] = _colours(self._options)
        self.is_jpeg = self._syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)

        allocated, bits = self._options["bits_allocated"], self._options["bits_stored"]
        is_signed = bool(options["pixel_representation"])
        self.dtype = np.dtype(_FLOATS.get(keyword) or f"{'ui'[is_signed]}{-(-allocated // 8)}")
        self.span = (-(1 << bits - 1), (1 << bits - 1) - 1) if is_signed else (0, (1 << bits) - 1)
        """The least and the greatest stored value, unless they are floats."""
        self._shift = 0
        if self._syntax.is_encapsulated:
            length, needed = Path(path).stat().st_size, self.count * _ITEM_HEADER_BYTES
        else:
            # pydicom takes the value to be in the lowest bits.
            self._shift = max(0, min((dataset.get("HighBit") or 0) + 1, allocated) - bits)
            self._options["bits_stored"] += self._shift
            samples = 2 if self.colours == "YBR_FULL_422" else self.samples
            needed = -(-self.count * math.prod(self.shape) * samples * allocated // 8)
            length = element.length
            if not self._syntax.is_deflated:
                length = min(length, Path(path).stat().st_size - self._start)
        if length < needed:
            raise UnusableError(f"is truncated: its pixels have {length:,} of {needed:,} bytes.")
        if min(self.count, *self.shape) < 1:
            raise UnusableError("has no pixels.")

    def read(self, index: int) -> np.ndarray:
        """Return a frame as (H, W), or as (H, W, 3) of red, green and blue."""
        with quietly(), Path(self.path).open("rb") as file:
            file.seek(self._start)
            source: Any = file
            if self._syntax.is_deflated:  # a series must not keep each of its files in memory
                source = self._inflate() if self.count == 1 else self._inflated
            options = self._options | self._offsets
            frame, _ = _decoder(self._syntax).as_array(source, index=index, **options)
        return (frame >> self._shift if self._shift else frame).astype(self.dtype, copy=False)

    @cached_property
    def _inflated(self) -> bytes:
        return self._inflate()

    def _inflate(self) -> bytes:
        return pydicom.dcmread(self.path, force=True)[self._options["pixel_keyword"]].value

    @cached_property
    def _offsets(self) -> dict[str, Any]:
        """Without a table of the coded frames, pydicom would search the file for each one."""
        if self.count == 1 or not self._syntax.is_encapsulated:
            return {}
        with Path(self.path).open("rb") as file:
            file.seek(self._start)
            if parse_basic_offsets(file):
                return {}
            count, starts = parse_fragments(file)
            if count != self.count:
                return {}
            file.seek(starts[-1] + 4)
            last = int.from_bytes(file.read(4), "little")
        lengths = [*(np.diff(starts) - _ITEM_HEADER_BYTES).tolist(), last]
        return {"extended_offsets": ([start - starts[0] for start in starts], lengths)}


def _syntax(dataset: Any) -> uid.UID:
    syntax = dataset.file_meta.get("TransferSyntaxUID") or _BARE_SYNTAXES[dataset.original_encoding]
    if syntax not in _CODECS and syntax not in uid.UncompressedTransferSyntaxes:
        name = syntax.name if syntax.is_valid else "an unknown kind"
        raise UnusableError(
            f"has the transfer syntax {name}, which is not read; save it uncompressed."
        )
    return syntax


def _colours(options: dict[str, Any]) -> str:
    """Return the photometric interpretation, if it is one that is read."""
    colours = options.get("photometric_interpretation") or "MONOCHROME2"
    if colours not in {1: _GREYS, 3: _COLOURS}.get(options["samples_per_pixel"], ()):
        name = colours if colours in _GREYS + _COLOURS + _RETIRED_COLOURS else "unknown"
        raise UnusableError(
            f"has {options['samples_per_pixel']} samples a pixel, whose Photometric "
            f"Interpretation is {name}; that is not read, so save it as grey or RGB."
        )
    return colours


@cache
def _decoder(syntax: uid.UID) -> Decoder:
    """Return a decoder of our own, so that no other installed plugin can change the values."""
    decoder = Decoder(syntax)
    if syntax.is_encapsulated:
        decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return decoder


def is_available(_: str) -> bool:
    return True


def decode_frame(coded: bytes, runner: Any) -> bytes:
    """Return the samples of one coded frame. Turning YBR into RGB is left to pydicom."""
    import imagecodecs

    codec, dtype = _CODECS[runner.transfer_syntax], runner.pixel_dtype
    runner.set_option("planar_configuration", int(codec == "dicomrle"))
    if codec == "dicomrle":
        planes = np.frombuffer(imagecodecs.dicomrle_decode(coded, dtype), dtype)
        planes = planes.reshape(runner.samples_per_pixel, -1)
        return planes[:, : runner.rows * runner.columns].tobytes()  # some writers pad each plane
    is_colour_jpeg = codec == "jpeg" and runner.samples_per_pixel == 3
    as_coded = {"colorspace": "RGB", "outcolorspace": "RGB"} if is_colour_jpeg else {}
    samples = getattr(imagecodecs, f"{codec}_decode")(coded, **as_coded)
    if samples.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the coded frame has another size")
    return samples.astype(dtype, copy=False).tobytes()
