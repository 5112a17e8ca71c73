"""Frozen, validated settings with a text form, such as ``riu2:points=24:radius=3``."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np

Reader = Callable[[Any], Any]
"""Turns a value or its text into the stored value, or raises ``ValueError`` with what it wants."""


class UnknownNameError(ValueError):
    """No pattern or feature, or no option of one, has this name."""


def option(reader: Reader, *, default: Any, kw_only: bool = False) -> Any:
    """Declare an option of a :class:`Spec`."""
    return field(default=default, kw_only=kw_only, metadata={"reader": reader})


def number(wanted: str = "a finite number", test: Callable[[float], bool] | None = None) -> Reader:
    """A reader of finite numbers that pass the test. Whole ones are stored as ``int``."""

    def read(value: Any) -> float:
        try:
            result = float(str(value))  # through text, so that float32(0.05) is 0.05
        except ValueError:
            raise ValueError(wanted) from None
        if not math.isfinite(result) or (test and not test(result)):
            raise ValueError(wanted)
        return int(result) if result.is_integer() and abs(result) < 2**53 else result

    return read


def whole(low: int, high: int) -> Reader:
    """A reader of whole numbers within the limits."""
    return number(f"a whole number from {low} to {high}", lambda v: v % 1 == 0 and low <= v <= high)


def flag(value: Any) -> bool:
    """Read true or false."""
    text = str(value).lower()
    if text not in ("true", "false", "1", "0"):
        raise ValueError("true or false")
    return text in ("true", "1")


def one_of(*choices: str) -> Reader:
    """A reader of one of these words."""

    def read(value: Any) -> str:
        if value not in choices:
            raise ValueError(" or ".join(choices))
        return str(value)

    return read


def several(reader: Reader) -> Reader:
    """A reader of distinct values, given as a sequence or as text joined by ``+``."""

    def read(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str) or not hasattr(value, "__iter__"):
            value = str(value).split("+")
        items = tuple(reader(item) for item in value)
        if not items or len(set(items)) < len(items):
            raise ValueError("one or more different values, joined by +")
        return items

    return read


@dataclass_transform(frozen_default=True, field_specifiers=(option,))
@dataclass(frozen=True, repr=False)
class Spec:
    """Base of patterns and features. A subclass is a frozen dataclass; a name registers it."""

    name: ClassVar[str] = "unnamed"
    registry: ClassVar[dict[str, type["Spec"]]] = {}

    def __init_subclass__(cls, name: str = "") -> None:
        dataclass(frozen=True, repr=False)(cls)
        if not name:
            return
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise ValueError(f"a name is lower-case letters, digits and _, not {name!r}.")
        former = Spec.registry.get(name, cls)
        if former.is_built_in() != cls.is_built_in():  # either may have been defined first
            built_in, other = (cls, former) if cls.is_built_in() else (former, cls)
            Spec.registry[name] = built_in
            raise ValueError(f"{name} is built in; give {other.__name__} another name.")
        cls.name, Spec.registry[name] = name, cls
        _build.cache_clear()  # an option such as ``of`` may hold this name's former class

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("gputex.")

    def lacks_range(self, dtype: np.dtype) -> bool:
        """Whether it bins grey levels, and would have to guess their range for such pixels."""
        return False

    def gray_range(self, dtype: np.dtype) -> tuple[float, float] | None:
        """The ends between which it bins such pixels, if it does and they are fixed."""
        return None

    def with_range(self, ends: tuple[float, float] | None) -> Self:
        """Return this spec with these ends for any that it lacks; for None, each tile's own."""
        return self

    def with_own_range(self, ends: tuple[float, float]) -> Self:
        """Return this spec with ``range=tile`` settled, for pieces of a tile with these ends."""
        return self

    def with_zero(self, zero: float | None) -> Self:
        """Return this spec with this value for no signal, if it takes one and has none."""
        return self

    @property
    def lacks_zero(self) -> bool:
        """Whether it takes a value for no signal, and none was given."""
        return self.with_zero(0) != self

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            if value is None and each.default is None:
                continue
            try:
                object.__setattr__(self, each.name, each.metadata["reader"](value))
            except UnknownNameError:
                raise
            except ValueError as wanted:
                message = f"{self.name}: {each.name} must be {wanted}, not {value!r}."
                raise ValueError(message) from None

    @property
    def options(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        return {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}

    def __getstate__(self) -> dict[str, Any]:
        """Return the state but for what is cached, whose formulas cannot be pickled."""
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def __str__(self) -> str:
        return ":".join([self.name, *(f"{k}={_text(v)}" for k, v in self.options.items())])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.options.items())})"


def _text(value: Any) -> str:
    return "+".join(map(_text, value)) if isinstance(value, tuple) else str(value).lower()


def parse(text: str, base: type[Spec], noun: str) -> Any:
    """Build the spec, of a subclass of ``base``, that ``name:option=value:...`` stands for."""
    name, settings = split(text)
    if not issubclass(Spec.registry.get(name, object), base):
        kinds = [each for each, kind in Spec.registry.items() if issubclass(kind, base)]
        guess = "".join(f" (did you mean {n}?)" for n in get_close_matches(name, kinds, 1))
        raise UnknownNameError(f"unknown {noun} {name!r}{guess}; choose from {', '.join(kinds)}.")
    kind: Any = Spec.registry[name]
    return _build(kind, settings)


@lru_cache(maxsize=256)
def split(text: str) -> tuple[str, tuple[str, ...]]:
    """Return the name and the ``option=value`` settings in a spec's text."""
    name, *settings = (part.strip() for part in text.lower().split(":"))
    return name, tuple(settings)


@lru_cache(maxsize=256)
def _build(kind: Any, settings: tuple[str, ...]) -> Spec:
    name = kind.name
    known = [f.name for f in fields(kind)]
    values: dict[str, str] = {}
    for setting in settings:
        key, equals, value = (part.strip() for part in setting.partition("="))
        if key not in known and "of" in values:  # an option of that pattern
            values["of"] += f":{setting}"
            continue
        if key not in known:
            raise UnknownNameError(
                f"{name} has no option {key!r}; it takes {', '.join(known) or 'none'}."
            )
        if not equals or key in values:
            raise ValueError(f"{name}: give {key} one value, as in {name}:{key}=VALUE.")
        values[key] = value
    return kind(**values)
