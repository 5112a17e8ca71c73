"""The columns of a row: some features of each of some channels."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gputex.core.colours import Channel
from gputex.descriptors.feature import Feature
from gputex.descriptors.sets import FeatureSet
from gputex.filters import Bank


class Measure(NamedTuple):
    """Some features of one channel."""

    channel: Channel
    features: FeatureSet
    is_named: bool = True
    """Whether the channel is in the names of its columns."""

    @property
    def names(self) -> list[str]:
        if not self.is_named:
            return list(self.features.names)
        channel = f"ch{self.channel}" if isinstance(self.channel, int) else self.channel or "grey"
        return [f"{channel}_{name}" for name in self.features.names]


class Columns(tuple[Measure, ...]):
    """Measures that lie side by side in one row."""

    @classmethod
    def of(cls, channels: Iterable[Channel], features: FeatureSet, are_named: bool) -> "Columns":
        return cls(Measure(channel, features, are_named) for channel in channels)

    @cached_property
    def in_a_table(self) -> Self:
        """The columns as a table names them. The responses of a lone channel 0 have no ``ch0_``."""
        if self.channels in ((0,), (None,)) and self.features.is_filtered:
            return type(self)([self[0]._replace(is_named=False)])
        return self

    @cached_property
    def names(self) -> list[str]:
        return [name for measure in self for name in measure.names]

    @cached_property
    def width(self) -> int:
        return sum(measure.features.width for measure in self)

    @property
    def channels(self) -> tuple[Channel, ...]:
        return tuple(measure.channel for measure in self)

    @cached_property
    def features(self) -> FeatureSet:
        """The features of all the channels, in the order of the columns."""
        return FeatureSet(feature for measure in self for feature in measure.features)

    def only(self, keep: Callable[[Channel, Feature], bool]) -> "Columns":
        """Some features of each channel. A channel with none is left out."""
        kept = (
            m._replace(features=FeatureSet(f for f in m.features if keep(m.channel, f)))
            for m in self
        )
        return Columns(measure for measure in kept if measure.features)

    def by_response(self, ndim: int) -> tuple["Columns", np.ndarray]:
        """The columns that each response has, and ``(responses, columns)``: where they lie."""
        own = Columns(m._replace(features=m.features.unfiltered) for m in self)
        place, places = {name: k for k, name in enumerate(self.names)}, []
        for response in self[0].features.filters:
            filtered = (
                m._replace(features=m.features.through(Bank([response]), ndim)) for m in own
            )
            places.append([place[name] for name in Columns(filtered).names])
        return own, np.array(places)

    def places_of(self, some: "Columns") -> np.ndarray | slice:
        """Where some of the columns lie: a slice if together, so that they need not be copied."""
        wanted = {(measure.channel, feature) for measure in some for feature in measure.features}
        places = np.flatnonzero(self.each_column(lambda *pair: pair in wanted))
        return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places

    def each_column(self, value: Callable[[Channel, Feature], Any]) -> np.ndarray:
        """A value for each feature of each channel, repeated for each of its columns."""
        return self.features.each_column(value(m.channel, f) for m in self for f in m.features)
