"""What every filter declares and does."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, dataclass_transform

from gputex.core.arrays import Array
from gputex.filters.field import Field
from gputex.filters.lengths import Length, Spacing
from gputex.patterns.spec import option


@dataclass_transform(frozen_default=True, field_specifiers=(option,))
@dataclass(frozen=True)
class Filter:
    """A way to make one response from a tile. A subclass is a frozen dataclass of its options."""

    kind: ClassVar[str]
    """The first word of its text."""
    example: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ()
    """The options that have no default."""
    working_bytes: ClassVar[int] = 64
    """The memory that each pixel takes on the way."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)

    def expanded(self, ndim: int) -> list[Self]:
        """Return a filter for each response that these options ask for."""
        return [self]

    def margins(self, ndim: int, spacing: Spacing) -> tuple[int, ...]:
        """Return how many pixels it reads on each side of a pixel, along each axis."""
        raise NotImplementedError

    def widths(self, ndim: int, spacing: Spacing) -> tuple[int, ...]:
        """Return the sides of the smallest tile that it accepts."""
        return tuple(2 * margin + 1 for margin in self.margins(ndim, spacing))

    def apply(self, field: Field) -> Array:
        """Return the response in the field's box, as an array that nothing else holds."""
        raise NotImplementedError

    def precision(self, ndim: int, spacing: Spacing) -> float:
        """Return the share of a tile's largest value that is well above its rounding errors."""
        return 2.0**-42

    @property
    def turn(self) -> tuple[Any, ...]:
        """Filters of one kind are applied in the order of this, so that they can share work."""
        return ()

    def cost(self, ndim: int) -> float:
        """Return the rough work for a pixel, where a 3×3 pattern is 1."""
        return 2 * ndim

    @property
    def options(self) -> dict[str, str]:
        """The text of each option that differs from its default."""
        values = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
        return {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in values.items()}

    @property
    def prefix(self) -> str:
        """What the names of its columns start with, such as ``wavelet_db3_LH_level2_``."""
        words = [self.kind]
        for name, text in self.options.items():
            if text == "true":
                words.append(name)
            else:
                words.append(text if text[0].isalpha() else name + text)
        return "_".join([*words, ""])

    @property
    def has_lengths(self) -> bool:
        """Whether its response depends on the size of a pixel."""
        return any(length.unit != "px" for length in self._lengths.values())

    def with_pixel_size(self, millimetres: tuple[float, ...]) -> Self:
        """Return the filter for pixels of a size that only lengths written with ``mm`` use."""
        sized = {
            name: length._replace(pixel_size=millimetres)
            for name, length in self._lengths.items()
            if length.unit == "mm"
        }
        return replace(self, **sized)

    @property
    def _lengths(self) -> dict[str, Length]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, Length)}

    def warning(self, ndim: int, spacing: Spacing) -> str | None:
        """Return what users should know of it in an image whose pixels have a known size."""
        return None

    def __str__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        return ":".join([self.kind, *(f"{name}={text}" for name, text in self.options.items())])


class Unfiltered(Filter):
    """The pixels as they are."""

    kind: ClassVar[str] = "none"
    example: ClassVar[str] = "none"

    def margins(self, ndim: int, spacing: Spacing) -> tuple[int, ...]:
        return (0,) * ndim

    def apply(self, field: Field) -> Array:
        return field.values[:, *field.box].copy()

    def precision(self, ndim: int, spacing: Spacing) -> float:
        return 0

    def cost(self, ndim: int) -> float:
        return 0

    @property
    def prefix(self) -> str:
        return ""


UNFILTERED = Unfiltered()
