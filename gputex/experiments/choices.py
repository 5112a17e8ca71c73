"""``choices.toml``, with a user's overrides."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

IMAGES_A_CLASS = 4
"""The ULBPM paper trains on three images of a texture and tests on a fourth."""

Choices: TypeAlias = dict[str, dict[str, Any]]
Overrides: TypeAlias = Mapping[str, Mapping[str, Any]] | str | PathLike[str] | None


def read_choices(overrides: Overrides = None) -> Choices:
    """``choices.toml`` with the overrides, a mapping or a TOML file of the same layout, applied."""
    choices = tomllib.loads((files(__package__) / "choices.toml").read_text("utf-8"))
    if isinstance(overrides, str | PathLike):
        try:
            overrides = tomllib.loads(Path(overrides).read_text("utf-8-sig"))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise ValueError(f"{overrides} is not TOML in UTF-8: {error}.") from None
    for section, entries in (overrides or {}).items():
        if section not in choices or not isinstance(entries, Mapping):
            headings = ", ".join(f"[{name}]" for name in choices)
            raise ValueError(f"choices go under the headings {headings}; found {section!r}.")
        defaults = choices[section]
        for name, value in entries.items():
            if name not in defaults:
                raise ValueError(f"[{section}] has no {name!r}; it has {', '.join(defaults)}.")
            if section == "readings":
                defaults[name] = _readings(name, defaults[name], value)
            else:
                _check(section, name, defaults[name], value)
                defaults[name] = value
    return choices


def changed_choices(choices: Choices) -> list[str]:
    """Return the lines that differ from the defaults."""
    return [
        f"{section}.{name} = {choices[section][name]}"
        for section, defaults in read_choices().items()
        for name, default in defaults.items()
        if choices[section][name] != default
    ]


def _readings(name: str, known: list[str], value: Any) -> list[str]:
    """Return the known readings that a name, or a list of names, chooses."""
    chosen = value if isinstance(value, list) else [value]
    if not chosen or not all(each in known for each in chosen):
        wanted = " or ".join(f'"{each}"' for each in known)
        raise ValueError(f"[readings] {name} must be {wanted}, or a list of both, not {value!r}.")
    return [each for each in known if each in chosen]


def _check(section: str, name: str, default: Any, value: Any) -> None:
    if isinstance(default, str):
        several = section == "plates" and isinstance(value, list) and len(value) == IMAGES_A_CLASS
        valid = all(isinstance(text, str) for text in (value if several else [value]))
        wanted = "a name in quotes" + (", or a list of four" if section == "plates" else "")
    else:
        valid = type(value) in (int, type(default)) and value > 0
        wanted = f"a number above 0, such as {default}"
    if not valid:
        raise ValueError(f"[{section}] {name} must be {wanted}, not {value!r}.")
