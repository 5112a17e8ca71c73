"""Feature vectors: what they are called, and how a block of tiles becomes them."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import chain, islice
from typing import Any, ClassVar, TypeAlias

import numpy as np

from gputex.arrays import Array, namespace, on_gpu
from gputex.backends import Backend, sums
from gputex.backends.block import Block
from gputex.backends.cells import Offsets
from gputex.patterns import OLTP, TS, ULBP, Gray, Pattern
from gputex.patterns.catalog import LEVELS, POINTS, RADIUS, SIGMA
from gputex.patterns.spec import Spec, flag, number, option, parse, several, whole
from gputex.texture import formulas, fourier, spectrum
from gputex.texture.counts import DIRECTIONS, block_haralick, bordered, join
from gputex.texture.lazy import over_chunks
from gputex.texture.stack import Stack

_ANGLES = ("0", "45", "90", "135")


class Summary(Spec):
    """A feature vector that sums up a pattern's labels in a few numbers."""

    is_histogram: ClassVar[bool] = False
    kernels: ClassVar[int] = 25

    @property
    def pattern(self) -> Pattern:
        return TS()

    @property
    def reach(self) -> int:
        return self.pattern.reach

    @property
    def cost(self) -> float:
        return self.pattern.cost + 4

    @property
    def scratch(self) -> int:
        """How many values are held for a tile on the way."""
        return 3 * self.pattern.size

    @property
    def names(self) -> list[str]:
        """The endings of the column names."""
        raise NotImplementedError

    def compute(self, backend: Backend, block: Block) -> Array:
        """``(tiles, names)`` float64."""
        return self.of_counts(backend.histogram(block, self.pattern.rule(block.pixels.dtype)))

    def of_counts(self, counts: Array) -> Array:
        """The same from the pattern's ``(tiles, labels)`` histograms, where those are enough."""
        raise NotImplementedError


class Spectrum(Summary, name="spectrum"):
    """He and Wang's eight features of the texture spectrum."""

    @property
    def names(self) -> list[str]:
        return list(spectrum.NAMES)

    def of_counts(self, counts: Array) -> Array:
        return spectrum.features(counts)


class ULBPF(Summary, name="ulbpf"):
    """The ``ulbp`` histogram of a circle with its orientation taken out, after LBP-HF.

    Turning an image shifts the bins of each arc length round, which leaves the power spectrum of
    their square roots as it was. The powers keep how directional a texture is, and sum to 1.
    """

    is_histogram: ClassVar[bool] = True
    points: int = option(POINTS, default=8)
    radius: float = option(RADIUS, default=1)

    @cached_property
    def pattern(self) -> Pattern:
        return ULBP(self.points, self.radius)

    @property
    def names(self) -> list[str]:
        return fourier.names(self.points)

    def of_counts(self, counts: Array) -> Array:
        return fourier.powers(fractions(counts), self.points)


class _Haralick(Summary):
    """The 13 features, all 27 (``full``) or some (``only``), of four directions or their mean."""

    average: bool = option(flag, default=True, kw_only=True)
    full: bool = option(flag, default=False, kw_only=True)
    only: Sequence[str] | None = option(several(formulas.read_name), default=None, kw_only=True)

    @property
    def statistics(self) -> tuple[str, ...]:
        return tuple(self.only or (formulas.FULL if self.full else formulas.DEFAULT))

    def arrange(self, directions: Iterable[list[Array]]) -> list[Array]:
        """The directions' arrays in the order of the columns: all, or the mean of each four."""
        directions, arranged = iter(directions), []
        for first in directions:
            four = chain([first], islice(directions, 3))
            arranged += formulas.mean_of_directions(four) if self.average else first
        return arranged

    def _vectors(self, values: Array) -> Array:
        """``(tiles, directions, statistics)`` to ``(tiles, names)``."""
        if on_gpu(values):  # the same in at most one launch
            fours = values.reshape(len(values), -1, 4, values.shape[2])
            fours = namespace(fours).nanmean(fours, axis=2) if self.average else fours
            return fours.reshape(len(values), -1)
        return join(self.arrange([values[:, k]] for k in range(values.shape[1])))

    def _names(self, directions: Sequence[str]) -> list[str]:
        if self.average:
            return list(self.statistics)
        return [f"{direction}_{name}" for direction in directions for name in self.statistics]


class CDTM(_Haralick, name="cdtm"):
    """Haralick features of the cross-diagonal texture matrix, at the ring's four quarter turns."""

    @property
    def names(self) -> list[str]:
        return self._names(("0", "90", "180", "270"))

    def of_counts(self, counts: Array) -> Array:
        return self._vectors(spectrum.cross_diagonal(counts, self.statistics))


class Cooccurrence(_Haralick):
    """Haralick features of a pattern's labels at 0°, 45°, 90° and 135°, for each distance."""

    kernels: ClassVar[int] = 10
    distances: Sequence[int] = option(several(whole(1, 10**6)), default=(1,), kw_only=True)

    @property
    def offsets(self) -> Offsets:
        return tuple((d * dy, d * dx) for d in self.distances for dy, dx in DIRECTIONS)

    @property
    def cost(self) -> float:
        return 1 + len(self.offsets)

    @property
    def scratch(self) -> int:
        return 3 * len(self.offsets) * len(self.statistics)

    @property
    def names(self) -> list[str]:
        if len(self.distances) == 1:
            return self._names(_ANGLES)
        return [f"d{d}_{name}" for d in self.distances for name in self._names(_ANGLES)]

    def compute(self, backend: Backend, block: Block) -> Array:
        rule = self.pattern.rule(block.pixels.dtype)
        return self._vectors(block_haralick(backend, block, rule, self.offsets, self.statistics))


class ULBPM(Cooccurrence, name="ulbpm"):
    """Haralick features of the ``ulbp`` labels."""

    @cached_property
    def pattern(self) -> Pattern:
        return ULBP()


class OLTPM(Cooccurrence, name="oltpm"):
    """Haralick features of the ``oltp`` labels."""

    sigma: float = option(SIGMA, default=OLTP.sigma)

    @cached_property
    def pattern(self) -> Pattern:
        return OLTP(self.sigma)


class GLCM(Cooccurrence, name="glcm"):
    """Haralick features of the grey levels, binned as by ``gray``."""

    levels: int = option(LEVELS, default=Gray.levels)
    low: float | None = option(number(), default=None)
    high: float | None = option(number(), default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        Gray(self.levels, self.low, self.high)  # checks the range

    @cached_property
    def pattern(self) -> Pattern:
        return Gray(self.levels, self.low, self.high)


Feature: TypeAlias = Pattern | Summary
Features: TypeAlias = str | Feature | Sequence[str | Feature]
DEFAULT_FEATURES = "oltp,ulbpm"


def parse_features(features: Features) -> tuple[Feature, ...]:
    """Feature objects from text joined by commas, from objects, or from a sequence of either."""
    if isinstance(features, str) or not isinstance(features, Iterable):
        return _parse_items(features if isinstance(features, Spec) else str(features))
    return _parse_items(*(each if isinstance(each, Spec) else str(each) for each in features))


@lru_cache(maxsize=256)
def _parse_items(*items: Any) -> tuple[Feature, ...]:
    found = tuple(
        parse(part, Spec.registry, "feature") if isinstance(part, str) else part
        for item in items or [""]
        for part in (item.split(",") if isinstance(item, str) else [item])
    )
    for feature in found:
        if found.count(feature) > 1:
            raise ValueError(f"the feature {feature} is given twice; leave one out.")
        width(feature)  # refuses a histogram that is too long
    return found


def format_features(features: Features) -> str:
    """The shortest text that stands for the features."""
    return ",".join(map(str, parse_features(features)))


def pattern_of(feature: Feature) -> Pattern:
    """The pattern whose labels the feature is made from."""
    return feature if isinstance(feature, Pattern) else feature.pattern


def min_side(features: Features) -> int:
    """The side of the smallest tile that the features accept."""
    return 2 * max(feature.reach for feature in parse_features(features)) + 1


@lru_cache(maxsize=256)
def width(feature: Feature) -> int:
    """The feature's number of columns."""
    return feature.bins if isinstance(feature, Pattern) else len(feature.names)


def scratch(chosen: Sequence[Feature]) -> int:
    """How many values are held for a tile on the way to its features."""
    return max(2 * each.size if isinstance(each, Pattern) else each.scratch for each in chosen)


def effort(chosen: Sequence[Feature]) -> tuple[float, int]:
    """The work for a pixel, and the kernels to compile. Features of one kind share theirs."""
    kinds = {type(feature) for feature in chosen}
    return sum(feature.cost for feature in chosen), sum(kind.kernels for kind in kinds)


def feature_names(features: Features = DEFAULT_FEATURES) -> list[str]:
    """The name of each column of :func:`features`. Options show only where a name occurs twice.

    >>> feature_names("oltp,ulbpm")[24:26]
    ['oltp_24', 'ulbpm_asm']
    >>> feature_names("riu2,riu2:radius=2")[9:11]
    ['riu2_09', 'riu2_radius2_00']
    """
    chosen = parse_features(features)
    kinds = [feature.name for feature in chosen]
    names = []
    for feature in chosen:
        prefix = feature.name if kinds.count(feature.name) == 1 else str(feature)
        prefix = prefix.replace(":", "_").replace("=", "").replace("+", "_")
        names += [f"{prefix}_{ending}" for ending in feature.names]
    return names


@over_chunks
def features(
    tiles: Any,
    features: Features = DEFAULT_FEATURES,
    *,
    mask: Any = None,
    border: str = "valid",
    channel_axis: int | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Array:
    """A feature vector for each tile: ``(..., columns)`` float64, named by :func:`feature_names`.

    A pattern's name gives its histogram, as fractions that sum to 1. Features are NaN where
    there is nothing to count. The keywords are those of :func:`gputex.histogram`.

    >>> features(np.zeros((10, 64, 64), np.uint8), "oltp,ulbpm").shape
    (10, 38)
    """
    chosen, stack = parse_features(features), Stack(tiles, mask, channel_axis)
    for feature in chosen:
        stack.check_size(feature.reach, feature, border)
    backend = stack.backend(device, threads, *effort(chosen))
    return stack.apply(
        backend,
        lambda block: block_features(backend, block, chosen, border),
        (sum(map(width, chosen)),),
        np.float64,
        scratch(chosen),
    )


def block_features(
    backend: Backend, block: Block, chosen: Sequence[Feature], border: str = "valid"
) -> Array:
    """``(tiles, columns)`` features of a block."""
    columns = []
    for feature in chosen:
        if isinstance(feature, Summary):
            columns.append(feature.compute(backend, bordered(block, feature.reach, border)))
            continue
        for part in feature.parts:
            rule = part.rule(block.pixels.dtype)
            counts = backend.histogram(bordered(block, rule.reach, border), rule)
            columns.append(fractions(counts, len(feature.parts)))
    return join(columns)


def fractions(counts: Array, parts: int = 1) -> Array:
    """Counts as fractions that sum to ``1 / parts`` on the last axis; NaN if they are all 0."""
    total = sums.row_totals(counts)[..., None]
    return counts / namespace(counts).where(total > 0, total * float(parts), np.nan)
