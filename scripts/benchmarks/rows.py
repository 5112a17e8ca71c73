"""A measured row, how it is timed, and how it is shown."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from scripts.benchmarks.fresh import Remote

Call = Callable[[], Any]
Stopwatch = Callable[[Any, int], float]
"""The seconds that so many calls take."""
PATIENCE = 3
"""Slow calls are repeated for only about so many seconds."""


@dataclass
class Target:
    measured: float
    bound: float
    unit: str
    at_most: bool = False

    @property
    def met(self) -> bool:
        return self.measured <= self.bound if self.at_most else self.measured >= self.bound

    def cells(self) -> list[str]:
        bound = f"{'≤' if self.at_most else '≥'} {number(self.bound)}"
        return [number(self.measured) + self.unit, bound, "yes" if self.met else "**no**"]


@dataclass
class Row:
    name: str
    rate: float
    """So many of ``unit`` a second."""
    unit: str
    peers: dict[str, float] = field(default_factory=dict)
    """Each peer's rate."""
    peak_mb: float | None = None
    target: Target | None = None
    note: str = ""

    @property
    def fastest(self) -> str | None:
        return max(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        """Our rate over the fastest peer's."""
        return self.rate / max(self.peers.values()) if self.peers else None

    @property
    def speed(self) -> str:
        return f"{number(self.rate)} {self.unit}/s" if self.unit else f"{number(1 / self.rate)} s"

    def cells(self) -> list[str]:
        ratio = f"{number(self.ratio)}× {self.fastest}" if self.ratio else ""
        return [self.name, self.speed, ratio, number(self.peak_mb) if self.peak_mb else ""]

    def __str__(self) -> str:
        name, speed, ratio, peak = self.cells()
        target = "{} (target {}, met: {})".format(*self.target.cells()) if self.target else ""
        return f"{name}: " + "; ".join(filter(None, [speed, ratio, peak and f"{peak} MB", target]))


def stopwatch(clock: Callable[[], float] = time.perf_counter) -> Stopwatch:
    def seconds(call: Call | Remote, times: int) -> float:
        if isinstance(call, Remote):
            return call.seconds(times, clock)
        started = clock()
        for _ in range(times):
            call()
        return clock() - started

    return seconds


def race(
    calls: Mapping[str, Call | Remote], watch: Stopwatch, repeats: int, least: float = 0.04
) -> dict[str, float]:
    """Each call's best seconds. They take turns; a short one is looped for ``least`` seconds."""
    for call in calls.values():
        if isinstance(call, Remote):  # its first call also loads modules and makes tables
            watch(call, 1)
    best = {name: watch(call, 1) or math.inf for name, call in calls.items()}
    loops = {name: min(math.ceil(least / once), 2000) or 1 for name, once in best.items()}
    for _ in range(min(repeats, math.ceil(PATIENCE / sum(best.values())))):
        for name, call in calls.items():
            best[name] = min(best[name], watch(call, loops[name]) / loops[name] or math.inf)
    return best


def number(value: float) -> str:
    """Three significant figures: 0.0123, 45.6, 7,890, 12.3 M."""
    value = float(f"{value:.3g}")
    for size, prefix in ((1e9, " G"), (1e6, " M")):
        if value >= size:
            return f"{value / size:,g}{prefix}"
    return f"{value:,g}"


def table(heads: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """A Markdown table."""
    return "\n".join(f"| {' | '.join(line)} |" for line in [heads, ["---"] * len(heads), *lines])
