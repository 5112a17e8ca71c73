"""The rules that turn measured values into a verdict on a paper's claim."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from inspect import signature
from itertools import product
from typing import NamedTuple

import numpy as np

from gputex.experiments.measurements import Table, rounded
from gputex.experiments.paired import LEVEL, p_text, paired_test

TOLERANCE = 2.0
SPEED_MARGIN = 0.2
"""Times that differ by less than this share can change places from one run to the next."""
RULES = (
    f"A printed figure counts as reached if the measured mean is within {TOLERANCE:g} points of "
    f"it, or better. One value beats another if a paired t-test gives p < {LEVEL:g} and, for "
    f"times, if they differ by {SPEED_MARGIN:.0%}; any other gap, either way, is too close to "
    "call. Under one reading, a claim with several cases holds only if each does. A claim fails "
    "only if it fails under every reading."
)


class Verdict(StrEnum):
    """What becomes of a claim. A single case, or a single reading, is never ``SOME``."""

    HOLDS = "holds"
    SOME = "holds under some readings"
    CLOSE = "too close to call"
    FAILS = "fails"
    UNTESTED = "not tested"


class Case(NamedTuple):
    verdict: Verdict
    evidence: str


class Outcome(NamedTuple):
    """A claim under one reading of the paper."""

    reading: str
    """Empty if there is only one way to read the paper."""
    cases: tuple[Case, ...]

    @property
    def verdict(self) -> Verdict:
        """The worst verdict of the cases."""
        return max((case.verdict for case in self.cases), key=list(Verdict).index)


@dataclass(frozen=True)
class Claim:
    """What a paper says, and what the measurements make of it."""

    text: str
    outcomes: tuple[Outcome, ...]

    @property
    def holds_under(self) -> list[str]:
        """The readings under which it holds."""
        return [each.reading for each in self.outcomes if each.verdict is Verdict.HOLDS]

    @property
    def verdict(self) -> Verdict:
        """The verdict over all the readings."""
        verdicts = {each.verdict for each in self.outcomes}
        if len(verdicts) == 1:
            return verdicts.pop()
        if Verdict.HOLDS in verdicts:
            return Verdict.SOME
        return Verdict.UNTESTED if Verdict.UNTESTED in verdicts else Verdict.CLOSE


Test = Callable[..., Iterable[Case]]
"""Gives a claim's cases under one reading. Its parameters name the tables that it needs."""


def judge(tests: Mapping[str, Test], tables: Mapping[str, Table]) -> list[Claim]:
    """Try each claim under every reading that its tables hold."""
    claims = []
    for text, test in tests.items():
        names = signature(test).parameters
        found = [tables[name] for name in names if name in tables]
        readings = {key: labels for table in found for key, labels in table.readings.items()}
        outcomes = []
        for labels in product(*readings.values()):
            reading = dict(zip(readings, labels, strict=True))
            own = [table.where(**reading) for table in found]
            if len(own) == len(names) and all(table.comparable for table in own):
                cases = tuple(test(*own))
            else:
                cases = (Case(Verdict.UNTESTED, "some of its scans are missing"),)
            outcomes.append(Outcome(reading_text(reading), cases))
        claims.append(Claim(text, tuple(outcomes)))
    return claims


def reading_text(reading: Mapping[str, str]) -> str:
    """Return a reading in words, such as ``models: nearest tile, snr: decibels``."""
    return ", ".join(f"{key}: {label}" for key, label in reading.items())


def check(condition: bool | np.bool_, evidence: str) -> Case:
    """A case that is plainly true or false."""
    return Case(Verdict.HOLDS if condition else Verdict.FAILS, evidence)


def reaches(table: Table, case: str, *, either_side: bool = False, **labels: str) -> Case:
    """Whether a cell comes up to the paper's value; with ``either_side``, whether it is near it."""
    measured, printed = table.measured(**labels).mean(), table.printed(**labels)
    assert printed is not None
    gap = abs(printed - measured) if either_side else printed - measured
    return check(gap <= TOLERANCE, f"{case}: {measured:.1f}, paper {printed:g}")


def beats(
    values: Mapping[str, np.ndarray],
    winner: str,
    case: str = "",
    *,
    lower: bool = False,
    margin: float = 0,
) -> Case:
    """Whether the winner leads each of the others, given their values on the same units.

    A gap of less than ``margin``, as a share of the winner's value, decides nothing.
    """
    ours, verdicts, texts = values[winner], [], {}
    for name, theirs in values.items():
        texts[name] = f"{rounded(theirs.mean(), [case])} for {name}"
        if name == winner:
            continue
        lead = paired_test(theirs, ours) if lower else paired_test(ours, theirs)
        texts[name] += f" ({p_text(lead.p)})"
        if lead.p >= LEVEL or abs(lead.mean) < margin * abs(ours.mean()):
            verdicts.append(Verdict.CLOSE)
        else:
            verdicts.append(Verdict.HOLDS if lead.mean > 0 else Verdict.FAILS)
    ranking = sorted(values, key=lambda name: values[name].mean(), reverse=not lower)
    evidence = ", ".join(texts[name] for name in ranking)
    worst = max(verdicts, key=list(Verdict).index)
    return Case(worst, f"{case}: {evidence}" if case else evidence)


def is_quicker(speed: Table, winner: str, rivals: Iterable[str], step: str) -> Case:
    """Whether a method takes less time for a step than each of its rivals."""
    times = along(speed, "method", [winner, *rivals], step=step)
    return beats(times, winner, "µs a tile", lower=True, margin=SPEED_MARGIN)


def along(table: Table, key: str, among: Iterable[str], **labels: str) -> dict[str, np.ndarray]:
    """The values, unit by unit, of the cells that differ in one key, for `beats`."""
    return {label: table.by_unit(table.key(**labels, **{key: label})) for label in among}
