"""The channels that a user chooses, and the columns that they give."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gputex.core.checks import whole_number
from gputex.descriptors import Feature, FeatureSet
from gputex.files.read import Channel

Channels: TypeAlias = Channel | Sequence[int | str]
"""One channel, several as a sequence or as text joined by commas, or ``"all"``."""
Choice: TypeAlias = Channel | tuple[Channel, ...] | Literal["all"]


def parse_channels(given: Any) -> Choice:
    """Return a choice of channels in the form that is stored and compared."""
    if isinstance(given, str) and "," in given:
        given = given.split(",")
    if isinstance(given, str) or not isinstance(given, Iterable):
        return None if given is None else _one(given)
    chosen = tuple(map(_one, given))
    if (
        not chosen
        or "all" in chosen
        or len({str(each).casefold() for each in chosen}) < len(chosen)
    ):
        raise ValueError(f"`channel=` must be all, or name each channel once; not {chosen}.")
    return chosen


def one_channel(given: Any, job: str) -> Channel:
    """Return the channel of a job that takes one."""
    if isinstance(chosen := parse_channels(given), tuple) or chosen == "all":
        raise ValueError(f"{job} takes one channel; give `channel=` one number or name.")
    return chosen


def is_several(choice: Choice) -> bool:
    return choice == "all" or isinstance(choice, tuple)


def listed(choice: Choice) -> tuple[Channel, ...] | None:
    """The channels in a choice, or None for all."""
    return choice if isinstance(choice, tuple) else None if choice == "all" else (choice,)


def stored(choice: Choice) -> Any:
    """Return a choice as it comes back from JSON."""
    return list(choice) if isinstance(choice, tuple) else choice


def _one(given: Any) -> int | str:
    if not isinstance(given, str):
        return whole_number("channel", given, least=0)
    if not (text := given.strip()) or text.removeprefix("-").isdecimal():
        return whole_number("channel", int(text) if text else text, least=0)
    return "all" if text.lower() == "all" else text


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

    def places_of(self, some: "Columns") -> np.ndarray | slice:
        """Where some of the columns lie: a slice if together, so that they need not be copied."""
        wanted = {(measure.channel, feature) for measure in some for feature in measure.features}
        places = np.flatnonzero(self.each_column(lambda *pair: pair in wanted))
        return slice(places[0], places[-1] + 1) if (np.diff(places) == 1).all() else places

    def each_column(self, value: Callable[[Channel, Feature], Any]) -> np.ndarray:
        """A value for each feature of each channel, repeated for each of its columns."""
        return self.features.each_column(value(m.channel, f) for m in self for f in m.features)
