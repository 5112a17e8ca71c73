"""The features in words, from the same classes and docstrings that ``help`` shows."""

import inspect
import textwrap
from dataclasses import fields

from gputex.descriptors.feature import Feature
from gputex.descriptors.sets import parse_features
from gputex.patterns.spec import Spec

_WIDTH = 100
_COLUMNS_SHOWN = 120


def overview() -> str:
    """A few lines for each feature."""
    lines = [f"{'name':10}{'columns':>7}  what it is"]
    for name, kind in Spec.registry.items():
        [feature], indent = parse_features(name), " " * 19
        summary = (inspect.getdoc(kind) or "").partition("\n")[0].replace("``", "")
        lines.append(f"{name:10}{feature.length:7,}  {summary}")
        if options := [each.name for each in fields(kind)]:
            lines.append(f"{indent}options: {', '.join(options)}")
    return "\n".join([*lines, "", "Give options as in glcm:levels=32. For more: gputex list NAME"])


def details(text: str) -> str:
    """All about each feature in this text, with the columns that its options give."""
    return "\n\n".join(map(_details, parse_features(text)))


def _details(feature: Feature) -> str:
    described = inspect.getdoc(Spec.registry[feature.name]) or ""
    described = described.partition("\nExamples\n")[0].replace("Parameters\n---", "Options\n")
    names = list(parse_features(feature).names)
    if len(names) > _COLUMNS_SHOWN:
        names[3:-1] = ["..."]
    unchanged = [str(each.name).lower() for each in feature.invariances]
    return "\n".join(
        [
            f"{feature}: {described.replace('`', '').replace('.. [1] ', '').strip()}",
            "",
            f"Smallest tile: {2 * feature.reach + 1}×{2 * feature.reach + 1}",
            f"Unchanged by: {', '.join(unchanged) or 'nothing'}",
            textwrap.fill(f"Columns ({feature.length:,}): {', '.join(names)}", _WIDTH),
        ]
    )
