"""Checks on the options that several layers take."""

import operator
from typing import Any


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """The value as an ``int``, or a ``ValueError`` that names it."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"`{name}=` must be a whole number of at least {least}, not {value!r}.")
    return operator.index(value)
