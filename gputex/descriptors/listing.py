"""The features and filters in words, from the same classes and docstrings that ``help`` shows."""

import inspect
import textwrap
from dataclasses import fields

from gputex.descriptors.feature import Feature
from gputex.descriptors.sets import parse_features
from gputex.filters import KINDS
from gputex.patterns.spec import Spec, split

_WIDTH = 100
_COLUMNS_SHOWN = 120
_LENGTHS = (
    "A length is in mm in a scan that has a voxel size, else in pixels; 2mm and 2px say which."
)


def overview() -> str:
    """A few lines for each feature and each filter."""
    lines = [f"{'name':12}{'columns':>7}  what it is"]
    for name, kind in Spec.registry.items():
        lines += _summary(f"{name:12}{parse_features(name).width:7,}", kind)
    lines += ["", f"{'filter':19}  what it is"]
    for name, of_filter in KINDS.items():
        lines += _summary(f"{name:19}", of_filter)
    hint = "Give options as in glcm:levels=32 or log:sigma=1+2. For more: gputex list NAME"
    return "\n".join([*lines, "", hint])


def _summary(start: str, kind: type) -> list[str]:
    summary = (inspect.getdoc(kind) or "").partition("\n")[0].replace("``", "")
    options = ", ".join(each.name for each in fields(kind))
    return [f"{start}  {summary}", *([f"{'':21}options: {options}"] if options else [])]


def details(text: str) -> str:
    """All about a filter, or about each feature in this text with the columns that it gives."""
    name, _ = split(text)
    if name in KINDS and name not in Spec.registry:
        notes = ["", f"Example: --filter {KINDS[name].example}"]
        if " : length" in (described := _described(KINDS[name])):
            notes.insert(1, _LENGTHS)
        return "\n".join([f"{name}: {described}", *notes])
    return "\n\n".join(map(_details, parse_features(text)))


def _described(kind: type) -> str:
    text = (inspect.getdoc(kind) or "").partition("\nExamples\n")[0]
    return (
        text.replace("Parameters\n---", "Options\n").replace("`", "").replace(".. [1] ", "").strip()
    )


def _details(feature: Feature) -> str:
    names = list(parse_features(feature).names)
    if len(names) > _COLUMNS_SHOWN:
        names[3:-1] = ["..."]
    unchanged = [str(each.name).lower() for each in feature.invariances]
    return "\n".join(
        [
            f"{feature}: {_described(Spec.registry[feature.name])}",
            "",
            f"Smallest tile: {2 * feature.reach + 1}×{2 * feature.reach + 1}",
            f"Unchanged by: {', '.join(unchanged) or 'nothing'}",
            textwrap.fill(f"Columns ({feature.length:,}): {', '.join(names)}", _WIDTH),
        ]
    )
