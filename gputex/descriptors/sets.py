"""Several features as one vector: their text form, their columns and their values."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import accumulate
from operator import and_
from typing import Any, TypeAlias

import numpy as np

from gputex.backends import Counting
from gputex.backends.block import Block
from gputex.core.arrays import Array
from gputex.descriptors import formulas
from gputex.descriptors.feature import Feature, Invariance
from gputex.descriptors.histogram import Histogram
from gputex.descriptors.planes import ThreePlanes
from gputex.patterns.spec import Spec, UnknownNameError, parse, split

Features: TypeAlias = str | Spec | Sequence[str | Spec]
"""Text such as ``"oltp,glcm:levels=32"``, a pattern or feature, or a sequence of either."""
DEFAULT_FEATURES = "oltp,ulbpm"
_ELSEWHERE = {
    "haralick": "glcm",
    "graycomatrix": "glcm",
    "graycoprops": "glcm",
    "local_binary_pattern": "lbp",
    "uniform": "riu2",
    "nri_uniform": "ulbp",
    "grey": "gray",
    "gldm": "ngldm",
    "radiomics": "ibsi",
}


class FeatureSet(tuple[Feature, ...]):
    """Features whose columns lie side by side. ``str`` gives their shortest text."""

    def __str__(self) -> str:
        return ",".join(map(str, self))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Batches of tiles are sorted by their features, thousands of times a second."""
        return hash(tuple(self))

    def __reduce__(self) -> Any:
        return FeatureSet, (tuple(self),)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each column's name. Options show only where a feature's name occurs twice."""
        kinds, names = [feature.name for feature in self], []
        for feature in self:
            prefix = feature.name if kinds.count(feature.name) == 1 else str(feature)
            prefix = prefix.replace(":", "_").replace("=", "").replace("+", "_")
            names += [f"{prefix}_{ending}" for ending in feature.columns]
        return tuple(names)

    @cached_property
    def width(self) -> int:
        return sum(feature.length for feature in self)

    @cached_property
    def reach(self) -> int:
        return max(feature.reach for feature in self)

    @property
    def min_side(self) -> int:
        """The side of the smallest tile that all accept."""
        return 2 * self.reach + 1

    @property
    def invariances(self) -> Invariance:
        return reduce(and_, (feature.invariances for feature in self))

    @cached_property
    def cost(self) -> float:
        return sum(feature.cost for feature in self)

    @cached_property
    def kernels(self) -> int:
        """Features of one kind share theirs."""
        return sum({feature.name: feature.kernels for feature in self}.values())

    @cached_property
    def scratch(self) -> int:
        return sum(feature.scratch for feature in self)

    def working_bytes(self, ndim: int) -> int:
        """Return the most memory that any of them takes for each pixel of one large tile."""
        return max(feature.working_bytes(ndim) for feature in self)

    def each_column(self, values: Iterable[Any]) -> np.ndarray:
        """A value for each feature, repeated for each of its columns."""
        return np.repeat(list(values), [feature.length for feature in self])

    def compute(self, counting: Counting, block: Block, border: str = "valid") -> Array:
        """``(tiles, columns)`` float64."""
        if len(self.jobs) == 1:
            return self.jobs[0].compute(counting, block, border)
        out = counting.xp.empty((block.count, self.width))
        for job, columns in zip(self.jobs, self.job_columns, strict=True):
            job.write(counting, block, border, out[:, columns])
        return out

    @cached_property
    def job_columns(self) -> list[slice]:
        ends = list(accumulate(job.length for job in self.jobs))
        return list(map(slice, [0, *ends], ends))

    @cached_property
    def jobs(self) -> list[Feature]:
        """The features that compute the columns: fewer, where neighbours share their work."""
        jobs = list(self[:1])
        for feature in self[1:]:
            both = jobs[-1].joined(feature)
            if both:
                jobs[-1] = both
            else:
                jobs.append(feature)
        return jobs

    def in_volumes(self) -> "FeatureSet":
        """Return the features that stand for these in volumes, under the same text."""
        return FeatureSet(feature.in_volumes() for feature in self)

    def lacks_range(self, dtype: Any = float) -> bool:
        """Whether any would have to guess a grey range for such pixels."""
        return _lacks_range(self, np.dtype(dtype))

    def gray_range(self, dtype: np.dtype) -> tuple[float, float] | None:
        """Return the grey range of the first feature that has one."""
        return next(filter(None, (feature.gray_range(dtype) for feature in self)), None)

    def with_range(self, ends: tuple[float, float] | None) -> "FeatureSet":
        """Return the features with these ends for any that they lack; for None, each tile's own."""
        return _with_range(self, ends)

    @property
    def has_own_range(self) -> bool:
        """Whether any bins a tile by the tile's own range."""
        return self.with_own_range((0, 1)) != self

    def with_own_range(self, ends: tuple[float, float]) -> "FeatureSet":
        """Return the features with ``range=tile`` settled, for pieces of a tile with these ends."""
        return FeatureSet(feature.with_own_range(ends) for feature in self)

    @cached_property
    def lacks_zero(self) -> bool:
        """Whether any takes a value for no signal, and was given none."""
        return any(feature.lacks_zero for feature in self)

    def with_zero(self, zero: float | None) -> "FeatureSet":
        """Return the features with this value for no signal, for any that lack one."""
        return _with_zero(self, zero)

    def stored(self) -> str:
        """The text to store, which must give these features back."""
        for feature in self:
            try:
                flat = feature.of if isinstance(feature, ThreePlanes) else feature
                is_named = parse_features(str(feature)) == (flat,)
            except UnknownNameError:
                is_named = False
            if not is_named:
                raise ValueError(
                    "a pattern or feature of your own needs a name of its own to be stored; "
                    'declare it as in: class Mine(Pattern, name="mine").'
                )
        return str(self)


def parse_features(features: Features) -> FeatureSet:
    """Features from text joined by commas, from objects, or from a sequence of either."""
    if isinstance(features, FeatureSet):
        return features
    is_one = isinstance(features, str) or not isinstance(features, Iterable)
    items: list[Any] = [features] if is_one else list(features)  # type: ignore[arg-type]
    specs = []
    for item in items or [""]:  # which is refused as an unknown name
        if isinstance(item, Spec):
            specs.append(item)
        else:
            specs += map(_parse, str(item).split(","))
    return _checked(*specs)


def _parse(text: str) -> Spec:
    name, _ = split(text)
    if name not in Spec.registry:
        column = formulas.our_name(name)
        if ours := _ELSEWHERE.get(name) or (column and f"glcm:only={column}"):
            raise UnknownNameError(f"unknown feature {name!r}; our name for it is {ours}.")
    return parse(text, Spec, "feature")


@lru_cache(maxsize=256)
def _checked(*specs: Any) -> FeatureSet:
    found = FeatureSet(spec if isinstance(spec, Feature) else Histogram(spec) for spec in specs)
    for feature in found:
        if found.count(feature) > 1:
            raise ValueError(f"the feature {feature} is given twice; leave one out.")
        if not feature.length:  # asking also refuses a histogram that is too long
            raise ValueError(f"the feature {feature} has no columns.")
    return found


@lru_cache(maxsize=256)
def _lacks_range(chosen: FeatureSet, dtype: np.dtype) -> bool:
    return any(feature.lacks_range(dtype) for feature in chosen)


@lru_cache(maxsize=256)
def _with_range(chosen: FeatureSet, ends: tuple[float, float] | None) -> FeatureSet:
    return FeatureSet(feature.with_range(ends) for feature in chosen)


@lru_cache(maxsize=256)
def _with_zero(chosen: FeatureSet, zero: float | None) -> FeatureSet:
    return FeatureSet(feature.with_zero(zero) for feature in chosen)
