"""The rules that turn measured values into a verdict on a paper's claim."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from inspect import signature
from typing import NamedTuple

import numpy as np

from gputex.experiments.measurements import Table, rounded, spread

TOLERANCE = 2.0
RULES = (
    f"A printed figure counts as reached if the measured mean is within {TOLERANCE:g} points of "
    "it, or better. One value beats another if its mean lead is more than the standard deviation "
    "of that lead over the repeats; a smaller gap, either way, is too close to call. A claim with "
    "several cases holds only if each does."
)


class Verdict(StrEnum):
    """From worst to best: a claim takes the worst verdict of its cases."""

    FAILS = "does not hold"
    CLOSE = "too close to call"
    HOLDS = "holds"
    UNTESTED = "not tested"


class Case(NamedTuple):
    verdict: Verdict
    evidence: str


@dataclass(frozen=True)
class Claim:
    """What a paper says, and what the measurements make of it."""

    text: str
    verdict: Verdict
    cases: tuple[Case, ...]


Test = Callable[..., Iterable[Case]]
"""Gives a claim's cases. Its parameters are named for the tables that it needs."""


def judge(tests: Mapping[str, Test], tables: Mapping[str, Table]) -> list[Claim]:
    """A verdict on each claim. One whose tables lack some of the paper's textures is not tested."""
    claims = []
    for text, test in tests.items():
        names = signature(test).parameters
        if all(name in tables and tables[name].comparable for name in names):
            cases = tuple(test(*(tables[name] for name in names)))
        else:
            cases = (Case(Verdict.UNTESTED, "some of its scans are missing"),)
        verdict = min((case.verdict for case in cases), key=list(Verdict).index)
        claims.append(Claim(text, verdict, cases))
    return claims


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
    runs: Mapping[str, np.ndarray], winner: str, case: str = "", *, lower: bool = False
) -> Case:
    """Whether the winner leads each of the others, repeat by repeat."""
    leads = [
        (runs[winner] - runs[other]) * (-1 if lower else 1) for other in runs if other != winner
    ]
    margins = [(lead.mean(), spread(lead) or 0) for lead in leads]
    if any(mean < -noise for mean, noise in margins):
        verdict = Verdict.FAILS
    else:
        verdict = Verdict.HOLDS if all(mean > noise for mean, noise in margins) else Verdict.CLOSE
    ranking = sorted(runs, key=lambda name: runs[name].mean(), reverse=not lower)
    values = ", ".join(f"{rounded(runs[name].mean(), [case])} for {name}" for name in ranking)
    return Case(verdict, f"{case}: {values}" if case else values)


def along(table: Table, key: str, among: Iterable[str], **labels: str) -> dict[str, np.ndarray]:
    """The repeats of the cells that differ in one key, for `beats`."""
    return {label: table.measured(**labels, **{key: label}) for label in among}
