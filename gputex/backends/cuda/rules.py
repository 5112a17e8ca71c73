"""Each rule as the kernels take it: a C++ type, a table of whole numbers, and real numbers."""

from typing import NamedTuple

import numpy as np

from gputex.backends.cuda.source import c_type
from gputex.patterns import rules
from gputex.patterns.circle import UNIT, Taps

_KINDS = ("bits", "ones", "arc")
_ON_PIXEL, _ON_COLUMN, _BETWEEN_COLUMNS = range(3)
"""The places of a ``Point`` in ``samples.cuh``."""


class Packing(NamedTuple):
    variant: str
    table: np.ndarray  # (n, 4) uint32, read as uint4
    numbers: np.ndarray  # float64

    @property
    def packed_bytes(self) -> int:
        """The shared memory that the rule takes."""
        return self.table.nbytes if "Packed" in self.variant else 0


def pack(rule: rules.Rule, dtype: np.dtype, masked: bool, has_objects: bool, width: int) -> Packing:
    """The layouts are described beside each rule in the kernels' headers."""
    fast = dtype == np.uint8 and not has_objects
    variant = f"{type(rule).__name__}<{c_type(dtype)}>"
    parts: list[np.ndarray] = []
    numbers: list[float] = []
    if isinstance(rule, rules.Binary):
        variant = "PackedBinary" if fast else variant
        parts = [rule.table.astype(np.uint8 if fast else np.uint16)]
    elif isinstance(rule, rules.Ternary):
        numbers = [*rule.sigma.as_integer_ratio(), rule.threshold, rule.zero]
        parts = [np.append(rule.table, 0).astype(np.uint16)]
        if fast:
            parts = [np.stack(rule.band(np.arange(256, dtype=dtype)), axis=1), rule.table]
        elif dtype.kind == "u":
            parts.append(_margin(rule, dtype))
        variant = f"PackedTernary<{c_type(rule.table.dtype)}>" if fast else variant
    elif isinstance(rule, rules.Bins):
        numbers = [rule.low or 0, rule.high or 0]
        if fast and rule.is_fixed and rule.size <= 256:
            variant, parts = "PackedBins", [rule.table[:256]]
    else:
        assert isinstance(rule, rules.Circle | rules.Joint)
        parts = _circles(rule, width)
    if masked and variant.startswith("Packed"):
        variant = f"Masked<{variant}>"
    data = b"".join(part.tobytes() for part in parts)
    table = np.frombuffer(data + bytes(-len(data) % 16), np.uint32).reshape(-1, 4)
    return Packing(variant, table, np.array(numbers, np.float64))


def _margin(rule: rules.Ternary, dtype: np.dtype) -> np.ndarray:
    """Return a share and a constant. The band reaches ``(centre * share >> 32) + constant``.

    The share is the least that gives every centre its whole margin. It gives none of them more,
    because two fractions with 16-bit denominators are equal or over ``2**-32`` apart.
    """
    centres = np.arange(1, 256**dtype.itemsize, dtype=dtype)
    margins = (centres - rule.band(centres)[0]).astype(np.int64)
    if rule.threshold:
        return np.array([0, margins[-1]], np.uint32)
    shares = ((margins << 32) + centres - 1) // centres
    return np.array([shares.max(), 0], np.uint32)


def _points(ring: Taps, width: int) -> np.ndarray:
    """Return ``(points, 8)``: each ``Point`` of ``samples.cuh``, in an image of this width."""
    rows = []
    for corners, weights in zip(ring.offsets, ring.weights, strict=True):
        (top, left), (bottom, right) = corners.min(0).tolist(), corners.max(0).tolist()
        # Taps come as the nearest corner, the farthest, and then those in their two rows.
        is_mirrored, is_upside_down = corners[0, 1] > left, corners[0, 0] > top
        square = weights[[[0, 2], [3, 1]]]
        square = np.fliplr(square) if is_mirrored else square
        square = np.flipud(square) if is_upside_down else square
        place = _BETWEEN_COLUMNS if right > left else _ON_COLUMN if bottom > top else _ON_PIXEL
        rows.append([top * width + left, bottom * width + left, place, 0, *square.flat])
    return np.array(rows)


def _circles(rule: rules.Circle | rules.Joint, width: int) -> list[np.ndarray]:
    rings, kind, table = [rule.taps], 0, []
    if isinstance(rule, rules.MedianRings) and rule.inner:
        rings, kind = [rule.taps, rule.inner], 1
    elif isinstance(rule, rules.Circle):
        kind, table = _KINDS.index(rule.code), [] if rule.table is None else [rule.table]
    if (rule.reach + 1) * width >= 2**31:
        raise MemoryError(f"a GPU cannot take circles on an image {width:,} pixels wide")
    points = [_points(ring, width) for ring in rings]
    parts = [np.array([rule.taps.points, kind, UNIT, 0]), *points, *table]
    return [part.astype(np.int32) for part in parts]
