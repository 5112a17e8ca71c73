"""Each rule as the kernels take it: a C++ type, a table of whole numbers, and real numbers."""

from typing import NamedTuple

import numpy as np

from gputex.backends.cuda.source import c_type
from gputex.patterns import rules
from gputex.patterns.circle import UNIT

_KINDS = ("bits", "ones", "arc")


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
        numbers = [*rule.sigma.as_integer_ratio(), rule.threshold]
        parts = [np.append(rule.table, 0).astype(np.uint16)]
        if dtype.kind == "u":
            bands = np.stack(rule.band(np.arange(256**dtype.itemsize, dtype=dtype)), axis=1)
            parts = [bands, rule.table] if fast else [*parts, bands.astype(np.uint16)]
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


def _circles(rule: rules.Circle | rules.Joint, width: int) -> list[np.ndarray]:
    rings, kind, table = [rule.taps], 0, []
    if isinstance(rule, rules.MedianRings) and rule.inner:
        rings, kind = [rule.taps, rule.inner], 1
    elif isinstance(rule, rules.Circle):
        kind, table = _KINDS.index(rule.code), [] if rule.table is None else [rule.table]
    if (rule.reach + 1) * width >= 2**31:
        raise ValueError(
            f"a GPU cannot take circles on an image {width:,} wide; use the device cpu."
        )
    points = [np.hstack([ring.offsets @ [width, 1], ring.weights]) for ring in rings]
    parts = [np.array([rule.taps.points, kind, UNIT, 0]), *points, *table]
    return [part.astype(np.int32) for part in parts]
