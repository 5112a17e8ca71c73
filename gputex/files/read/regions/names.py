"""The names of regions, and choosing by them."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gputex.core.some import first_few
from gputex.files.read.errors import UnusableError

KINDS = "RTSTRUCT, DICOM SEG, .seg.nrrd and GeoJSON files"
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


class RegionNames(NamedTuple):
    """The names of a file's regions, in little memory: a slide may have a million."""

    numbers: np.ndarray
    """Ascending."""
    codes: np.ndarray
    """Each region's place in ``names``."""
    names: tuple[str, ...]

    @classmethod
    def of(cls, by_number: Mapping[int, str]) -> Self:
        numbers, codes = (
            sorted(by_number),
            {name: k for k, name in enumerate(sorted({*by_number.values()}))},
        )
        own = np.array([codes[by_number[k]] for k in numbers], np.min_scalar_type(len(codes)))
        return cls(np.array(numbers, np.uint32), own, tuple(codes))

    def by_number(self) -> dict[int, str]:
        return dict(zip(self.numbers.tolist(), (self.names[k] for k in self.codes), strict=True))

    def name_of(self, number: int) -> str:
        """Return a region's name, which is empty if there is no such region."""
        place = self.numbers.searchsorted(self.numbers.dtype.type(number))
        is_known = place < len(self.numbers) and self.numbers[place] == number
        return self.names[self.codes[place]] if is_known else ""

    def one_of_each(self) -> list[int]:
        """Return the first region of each name."""
        return self.numbers[np.unique(self.codes, return_index=True)[1]].tolist()

    def spellings(self, wanted: str) -> list[str]:
        """Return a name if some region has it, or else those that differ from it only in case."""
        if wanted in self.names:
            return [wanted]
        return [name for name in self.names if name.casefold() == wanted.casefold()]

    def chosen(self, wanted: Sequence[str]) -> Self:
        """Return the regions that have any wanted name, or all. A choice of none is refused."""
        if not self.names:
            raise UnusableError("holds no region that has an area.")
        if not wanted:
            return self
        if not (names := {each for name in wanted for each in self.spellings(name)}):
            raise UnusableError(f"has no region named {in_place_of(wanted, self.names)}")
        return self.of({k: name for k, name in self.by_number().items() if name in names})

    def joined(self, other: Self) -> Self:
        """Return the regions of two choices from one file."""
        return self if other is self else self.of(self.by_number() | other.by_number())


def in_place_of(unknown: Sequence[str], known: Iterable[str]) -> str:
    """Return the end of a message about unknown names, which lists those that there are."""
    names, missing = sorted({*known} - {""}), " or ".join(as_text([name]) for name in unknown)
    if not names:
        return f"{missing}, or with any name; leave out `roi=`."
    listed = first_few([as_text([name]) for name in names], _MOST_LISTED)
    return f"{missing}; choose with `roi=` among {listed}."
