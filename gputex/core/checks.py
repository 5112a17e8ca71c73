"""Checks on the options that several layers take."""

import math
import operator
from typing import Any


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """The value as an ``int``, or a ``ValueError`` that names it."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"`{name}=` must be a whole number of at least {least}, not {value!r}.")
    return operator.index(value)


def kept_range(given: Any) -> tuple[float, float]:
    """Return the ends in a pair, or in text such as ``-500:400``. Either may be left open."""
    try:
        low, high = given.split(":") if isinstance(given, str) else given
        low = -math.inf if low is None or low == "" else float(low)
        high = math.inf if high is None or high == "" else float(high)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low <= high:
        raise ValueError(
            f"`keep=` must be the lowest and the highest value that count, as in -1000:400; not "
            f"{given!r}."
        )
    return low, high
