"""Telling whether a user's own patterns and features still compute what they did."""

import hashlib
import inspect
import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from pathlib import Path

import numpy as np

from gputex.descriptors import FeatureSet
from gputex.patterns.spec import Spec
from gputex.texture.vectors import features


def digest_of_own_code(chosen: FeatureSet, ndim: int) -> str | None:
    """Return text that changes when a plugin is edited, or None if all features are built in.

    It covers the files that define the classes, the names of the columns, and the values for a
    fixed tile, which follow whatever those files import. Code that has no file always differs.
    """
    own = FeatureSet(feature for feature in chosen.unfiltered if any(_own_classes(feature)))
    if not own:
        return None
    digest = hashlib.sha256(repr(own.names).encode())
    files = {file for each in own for kind in _own_classes(each) for file in _files_of(kind)}
    for file in sorted(files):
        digest.update(file.read_bytes() if file.is_file() else uuid.uuid4().bytes)
    tile = np.random.default_rng(0).integers(0, 256, (1, *[own.min_side + 24] * ndim), np.uint8)
    with suppress(ValueError):  # it may not be defined for 8-bit pixels
        digest.update(features(tile, own, ndim=ndim, device="cpu", threads=1).tobytes())
    return digest.hexdigest()


def _own_classes(spec: Spec) -> Iterator[type[Spec]]:
    """Yield the classes of a pattern or feature, and of those it holds, that are not built in."""
    kinds = (kind for kind in type(spec).__mro__ if issubclass(kind, Spec))
    yield from (kind for kind in kinds if not kind.is_built_in())
    for field in fields(spec):
        if isinstance(inner := getattr(spec, field.name), Spec):
            yield from _own_classes(inner)


def _files_of(kind: type[Spec]) -> Iterator[Path]:
    """Yield the file of each of a class's methods. A plugin's module is gone once it has run."""
    generated = vars(Spec).keys()  # the methods that a dataclass is given
    for name, member in vars(kind).items():
        function = getattr(member, "fget", None) or getattr(member, "func", member)
        if name not in generated and inspect.isfunction(function):
            yield Path(function.__code__.co_filename)
