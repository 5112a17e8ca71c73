"""The channels that a user chooses."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

from gputex.core.checks import whole_number

# Estimators that gputex 0.2.0 pickled look for these two here.
from gputex.descriptors.columns import Columns, Measure  # noqa: F401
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
