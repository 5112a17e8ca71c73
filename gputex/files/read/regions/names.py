"""Choosing regions by their names."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gputex.files.read.errors import UnusableError

_MOST_LISTED = 200


def parse_names(given: Any) -> tuple[str, ...]:
    """Return the names in a list, or in text that joins them by commas as a CSV row does."""
    parts = given
    if isinstance(given, str):
        parts = next(csv.reader(given.splitlines(), skipinitialspace=True), [])
    names = [*parts] if isinstance(parts, Iterable) else []
    if not names or not all(isinstance(name, str) and name.strip() for name in names):
        raise ValueError(f"`roi=` must name regions, as in GTV,Heart; not {given!r}.")
    return tuple(sorted({name.strip() for name in names}))


def as_text(names: Iterable[str]) -> str:
    """Return names as they are typed for ``parse_names``."""
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(names)
    return text.getvalue()


def named(names: Mapping[int, str], wanted: str) -> list[int]:
    """Return the regions that have a name, or else have it in another case."""
    exact = [number for number, name in names.items() if name == wanted]
    return exact or [k for k, name in names.items() if name.casefold() == wanted.casefold()]


def chosen_names(names: Mapping[int, str], wanted: Sequence[str]) -> dict[int, str]:
    """Return the regions that have any wanted name, or all. A choice of none is refused."""
    if not names:
        raise UnusableError("holds no region that has an area.")
    numbers = sorted({k for name in wanted for k in named(names, name)} if wanted else names)
    if not numbers:
        raise UnusableError(f"has no region named {in_place_of(wanted, names.values())}")
    return {number: names[number] for number in numbers}


def in_place_of(unknown: Sequence[str], known: Iterable[str]) -> str:
    """Return the end of a message about unknown names, which lists those that there are."""
    names, missing = sorted({*known} - {""}), " or ".join(as_text([name]) for name in unknown)
    if not names:
        return f"{missing}, or with any name; leave out `roi=`."
    listed = ", ".join(as_text([name]) for name in names[:_MOST_LISTED])
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return f"{missing}; choose with `roi=` among {listed}{more}."
