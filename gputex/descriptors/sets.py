"""Several features as one vector: their text form, their columns and their values."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, reduce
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
from gputex.descriptors.responses import OfResponse, by_response, filter_of, plain
from gputex.descriptors.shape import Shape
from gputex.descriptors.tallies import Outside, bins_by_width, stated_ends
from gputex.filters import KINDS, UNFILTERED, Bank, Box, Filter, Spacing
from gputex.patterns import Gray
from gputex.patterns.spec import Spec, UnknownNameError, parse, split

Features: TypeAlias = str | Spec | Sequence[str | Spec]
"""Text such as ``"oltp,glcm:levels=32"``, a pattern or feature, or a sequence of either."""
Ranges: TypeAlias = Mapping[Filter, tuple[float, float]]
"""A grey range for each of some responses."""
DEFAULT_FEATURES = "oltp,ulbpm"
OF_RESPONSES = "firstorder"
"""What a classifier measures of responses, unless it is told."""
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
    "morphology": "shape",
}


class FeatureSet(tuple[Feature, ...]):
    """Features whose columns lie side by side. ``str`` gives their shortest text.

    Some may be taken of the responses of filters. The text of those is that of ``filters``.
    """

    def __str__(self) -> str:
        return ",".join(map(str, self.unfiltered))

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
        kinds, names = Counter((filter_of(each), each.name) for each in self), []
        for feature in self:
            response = filter_of(feature)
            prefix = feature.name if kinds[response, feature.name] == 1 else str(plain(feature))
            prefix = prefix.replace(":", "_").replace("=", "").replace("+", "_")
            names += [f"{response.prefix}{prefix}_{ending}" for ending in feature.columns]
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
        return sum(feature.cost for feature in self) + self.filters.cost(self._ndim)

    @cached_property
    def kernels(self) -> int:
        """Features of one kind share theirs."""
        own = sum({feature.name: feature.kernels for feature in self}.values())
        return own + self.filters.kernels(self._ndim)

    @cached_property
    def scratch(self) -> int:
        return sum(feature.scratch for feature in self.unfiltered)

    def working_bytes(self, ndim: int) -> int:
        """Return the most memory that any of them takes for each pixel of one large tile."""
        return max(feature.working_bytes(ndim) for feature in self)

    def each_column(self, values: Iterable[Any]) -> np.ndarray:
        """A value for each feature, repeated for each of its columns."""
        return np.repeat(list(values), [feature.length for feature in self])

    def compute(
        self, counting: Counting, block: Block, border: str = "valid", box: Box | None = None
    ) -> Array:
        """``(tiles, columns)`` float64, of the whole tiles or of a box in each."""
        if len(self.jobs) == 1:
            [([(job, _)], response)] = by_response(self.jobs, block, box)
            return job.compute(counting, response, border)
        out = counting.xp.empty((block.count, self.width))
        for jobs, response in by_response(self.jobs, block, box):
            for job, columns in jobs:
                job.write(counting, response, border, out[:, columns])
        return out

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

    def through(self, bank: Bank, ndim: int) -> "FeatureSet":
        """Return these features of each response in turn. ``shape`` stays with the first."""
        found: list[Feature] = []
        for response in bank:
            for feature in self:
                if isinstance(feature, Shape):
                    found += [feature] if response == bank[0] else []
                else:
                    found.append(_of(feature, response, ndim))
        return FeatureSet(found)

    @cached_property
    def filters(self) -> Bank:
        """The filters whose responses are measured, with ``none`` for the pixels themselves."""
        return Bank(dict.fromkeys(filter_of(f) for f in self if not isinstance(f, Shape)))

    @cached_property
    def _of_responses(self) -> list[OfResponse]:
        return [feature for feature in self if isinstance(feature, OfResponse)]

    @property
    def is_filtered(self) -> bool:
        return bool(self._of_responses)

    @property
    def has_shape(self) -> bool:
        return any(isinstance(feature, Shape) for feature in self)

    @property
    def spacing(self) -> Spacing:
        """What the filters and ``shape`` take for the size of a pixel."""
        return next((f.spacing for f in self if isinstance(f, OfResponse | Shape)), None)

    @property
    def has_lengths(self) -> bool:
        """Whether any value depends on the size of a pixel."""
        return self.has_shape or any(each.has_lengths for each in self.filters)

    @property
    def _ndim(self) -> int:
        return self._of_responses[0].ndim if self.is_filtered else 2

    def with_spacing(self, spacing: Spacing) -> "FeatureSet":
        """Return the features for pixels that are so many millimetres apart."""
        return _with_spacing(self, spacing)

    def with_pixel_size(self, millimetres: tuple[float, ...]) -> "FeatureSet":
        """Return the features for pixels of a size that only lengths written with ``mm`` use."""
        return _with_pixel_size(self, millimetres)

    def margins(self, ndim: int, has_gaps: bool = True) -> tuple[int, ...]:
        """Return how many pixels round a box its filters may read, along each axis."""
        return (
            self.filters.margins(ndim, self.spacing, has_gaps) if self.is_filtered else (0,) * ndim
        )

    def check_filters(self, sides: Sequence[int]) -> None:
        """Refuse a filter that is wider than an image, or in millimetres with no spacing."""
        if self.is_filtered:
            self.filters.check(sides, self.spacing)

    @property
    def unfiltered(self) -> "FeatureSet":
        """The features that each response has, and ``shape``."""
        return (
            FeatureSet(map(plain, self.of_response(self.filters[0]))) if self.is_filtered else self
        )

    def of_response(self, response: Filter) -> "FeatureSet":
        """Return the features of one response, and ``shape``."""
        return FeatureSet(f for f in self if filter_of(f) == response or isinstance(f, Shape))

    @cached_property
    def unbinned_responses(self) -> Bank:
        """The filters for whose responses a feature would have to guess a grey range."""
        lacking = (f.filter for f in self._of_responses if f.of.lacks_range(np.dtype(float)))
        return Bank(dict.fromkeys(lacking))

    @cached_property
    def open_responses(self) -> Bank:
        """The filters for whose responses a feature lacks a grey range or a zero."""
        lacking = (f.filter for f in self._of_responses if f.of.lacks_zero)
        return Bank(dict.fromkeys([*self.unbinned_responses, *lacking]))

    def with_response_ranges(self, ranges: Ranges) -> "FeatureSet":
        """Return the features of responses with these ends, for any that they lack.

        The low end of a response that goes negative is also its zero.
        """
        return _with_response_ranges(self, tuple(ranges.items()))

    @cached_property
    def stated_ends(self) -> Ranges:
        """For each filter's response, the range that no ``low`` or ``high`` clips, if any may."""
        return {of: ends for of, own in self._by_filter.items() if (ends := stated_ends(own))}

    @cached_property
    def bins_by_width(self) -> dict[Filter, tuple[Gray, ...]]:
        """For each filter's response, the ways in which it is binned by a width, if it is."""
        return {of: bins for of, own in self._by_filter.items() if (bins := bins_by_width(own))}

    @cached_property
    def _by_filter(self) -> dict[Filter, list[Feature]]:
        found = defaultdict(list)
        for feature in self._of_responses:
            found[feature.filter].append(feature.of)
        return found

    def watching(self, ranges: Ranges) -> "FeatureSet":
        """Return these features, and then the two columns of `Outside` for each range."""
        return self.with_counts((of, Outside(*ends)) for of, ends in ranges.items())

    def with_counts(self, counts: Iterable[tuple[Filter, Feature]]) -> "FeatureSet":
        """Return these features, and then some counts, each of one response."""
        more = (OfResponse(count, of, self._ndim, self.spacing) for of, count in counts)
        return FeatureSet([*self, *more])

    def _changed(self, change: Callable[[Feature, Filter], Feature]) -> "FeatureSet":
        """Return the set with a change to each plain feature, which is given with its filter."""
        return FeatureSet(
            replace(f, of=change(f.of, f.filter))
            if isinstance(f, OfResponse)
            else change(f, UNFILTERED)
            for f in self
        )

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
        return any(f.with_own_range((0, 1)) != f for f in self.unfiltered)

    def with_own_range(self, ends: Ranges) -> "FeatureSet":
        """Return the features with ``range=tile`` settled, for pieces of a tile with these ends."""
        return self._changed(lambda feature, response: feature.with_own_range(ends[response]))

    @cached_property
    def lacks_zero(self) -> bool:
        """Whether any takes a value for no signal, and was given none."""
        return any(feature.lacks_zero for feature in self)

    def with_zero(self, zero: float | None) -> "FeatureSet":
        """Return the features with this value for no signal, for any that lack one."""
        return _with_zero(self, zero)

    def stored(self) -> str:
        """The text to store, which must give these features back."""
        for feature in self.unfiltered:
            try:
                flat = feature.of if isinstance(feature, ThreePlanes) else feature
                is_named = isinstance(flat, Shape) or parse_features(str(feature)) == (flat,)
            except UnknownNameError:
                is_named = False
            if not is_named:
                raise ValueError(
                    "a pattern or feature of your own needs a name of its own to be stored; "
                    'declare it as in: class Mine(Pattern, name="mine").'
                )
        return str(self)


def _of(feature: Feature, response: Filter, ndim: int) -> Feature:
    return feature if response == UNFILTERED else OfResponse(feature, response, ndim)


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
        if name in KINDS:
            raise UnknownNameError(
                f"{name} is a filter, not a feature; give it as `filter=`, with features of its "
                "responses such as firstorder."
            )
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
def _with_response_ranges(
    chosen: FeatureSet, pairs: tuple[tuple[Filter, tuple[float, float]], ...]
) -> FeatureSet:
    ranges = dict(pairs)

    def settled(feature: Feature, response: Filter) -> Feature:
        if response not in ranges:
            return feature
        ends = ranges[response]
        return feature.with_range(ends).with_zero(ends[0] if ends[0] < 0 else None)

    return chosen._changed(settled)


@lru_cache(maxsize=256)
def _with_spacing(chosen: FeatureSet, spacing: Spacing) -> FeatureSet:
    return FeatureSet(feature.with_spacing(spacing) for feature in chosen)


@lru_cache(maxsize=256)
def _with_pixel_size(chosen: FeatureSet, millimetres: tuple[float, ...]) -> FeatureSet:
    return FeatureSet(
        f.with_pixel_size(millimetres) if isinstance(f, OfResponse) else f for f in chosen
    )


@lru_cache(maxsize=256)
def _with_zero(chosen: FeatureSet, zero: float | None) -> FeatureSet:
    return FeatureSet(feature.with_zero(zero) for feature in chosen)
