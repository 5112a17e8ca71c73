"""Lengths as the headers of microscopes and scanners give them."""

import math
from typing import Any

_SPELLINGS = {
    1e-6: "pm picometer",
    1e-4: "å \\u00c5 angstrom",
    1e-3: "nm nanometer",
    1: "µm μm um \\u00b5m micron microns micrometer",
    1e3: "mm millimeter",
    1e4: "cm centimeter",
    25_400: "in inch",
    1e5: "dm decimeter",
    1e6: "m meter",
    1e9: "km kilometer",
}
MICROMETRES = {name: size for size, names in _SPELLINGS.items() for name in names.split()}
"""The length of each unit, by its names in OME, NGFF and ImageJ."""

PixelSize = tuple[float, float]
"""The height and width of a pixel, in micrometres."""


def micrometres(length: Any, unit: Any) -> float | None:
    """Return a length in micrometres, or None unless it is a number above 0 in a known unit.

    The number may be text with a decimal comma, as scanners write it in some countries.
    """
    try:
        size = float(str(length).replace(",", "."))
        size *= MICROMETRES[str(unit).lower().replace("metre", "meter")]
    except (ValueError, KeyError):
        return None
    return size if 0 < size < math.inf else None


def both(height: float | None, width: float | None) -> PixelSize | None:
    """Return the size of a pixel, if both of its sides are known."""
    return (height, width) if height and width else None
