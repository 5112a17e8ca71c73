"""A job on arrays: checked against its peers, and then timed beside them on one thread."""

import tracemalloc
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from scripts.benchmarks import peers
from scripts.benchmarks.fresh import in_a_new_process
from scripts.benchmarks.inputs import Input, Sample
from scripts.benchmarks.rows import Call, Row, Stopwatch, Target, race

Work = Callable[[Sample], Any]
Agree = Callable[[Any, Any], None]
"""Raises AssertionError unless our result and a peer's agree."""


@dataclass(frozen=True)
class Effort:
    scale: float
    repeats: int
    watch: Stopwatch
    is_fresh: bool = True

    def race(self, *groups: dict[str, Call]) -> dict[str, float]:
        """Each group of calls is made in a new process of its own, and all take turns."""
        calls: dict[str, Any] = {}
        with ExitStack() as stack:
            for group in groups:
                held: Any = group.values()
                if self.is_fresh:
                    held = stack.enter_context(in_a_new_process(*held))
                calls.update(zip(group, held, strict=True))
            return race(calls, self.watch, self.repeats)


def on(run: Work, sample: Sample) -> Call:
    """The call, in a form that needs none of this package's modules."""
    return partial(run, SimpleNamespace(**sample._asdict()))  # type: ignore[arg-type]


def close(ours: Any, theirs: Any) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


def count_pixels(sample: Sample) -> float:
    return sample.pixels.size


@dataclass(frozen=True)
class Peer:
    name: str
    run: Work
    agree: Agree | None = close
    """None where the peer's job only resembles ours."""
    tiles: int = 100
    side: int = 1024
    """The peer gets at most about so many tiles, cropped to this side, and is compared by rate."""
    count: Callable[[Sample], float] | None = None
    """How many of the job's units it does, if it counts them otherwise."""


@dataclass(frozen=True)
class Job:
    title: str
    input: Input
    run: Work
    peers: Sequence[Peer] = ()
    check: Callable[[Sample], None] | None = None
    """A check against something other than a timed peer."""
    times_first_peer: float | None = None
    """The target."""
    unit: str = "pixels"
    count: Callable[[Sample], float] = count_pixels

    @property
    def name(self) -> str:
        return f"{self.title}, {self.input}"

    def measure(self, effort: Effort) -> Row:
        source = self.input.scaled(effort.scale)
        sample = source.make()
        calls = [{"": on(self.run, sample)}]
        counts = {"": self.count(sample)}
        shares = []
        if self.check:
            self.check(sample)
        for peer in (peer for peer in self.peers if peers.usable(peer.name)):
            share = sample.cut(max(2, round(peer.tiles * effort.scale**0.5)), peer.side)
            theirs = peer.run(share)
            if peer.agree:
                try:
                    peer.agree(self.run(share), theirs)
                except AssertionError as error:
                    raise AssertionError(f"{peer.name} disagrees: {error}") from None
            calls.append({peer.name: partial(peer.run, share)})
            counts[peer.name] = (peer.count or self.count)(share)
            shares.append(f"{peer.name} on {Input(*share.pixels.shape[:2])}")
        seconds = effort.race(*calls)
        rates = {name: counts[name] / seconds[name] for name in seconds}
        rate, unit = rates.pop(""), self.unit
        if unit == "pixels" and source.side <= 64:
            rate, unit = rate / source.side**2, "tiles"
            rates = {name: value / source.side**2 for name, value in rates.items()}
        row = Row(f"{self.title}, {source}", rate, unit, rates, _peak_mb(on(self.run, sample)))
        row.note = "; ".join(shares)
        if self.times_first_peer and (first := self.peers[0].name) in rates:
            row.target = Target(rate / rates[first], self.times_first_peer, f"× {first}")
        return row


def _peak_mb(call: Callable[[], Any]) -> float:
    """The most that the call holds at once, with its result and without its input."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
