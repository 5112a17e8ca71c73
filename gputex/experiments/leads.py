"""Tables of how far some methods lead the baselines, and whether that is beyond the noise."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from scipy import stats

from gputex.experiments.figures import Picture
from gputex.experiments.measurements import Comparison, Key, Table
from gputex.experiments.paired import LEVEL, Lead, paired_test

AHEAD, WITHIN_NOISE, BEHIND = OUTCOMES = ("ahead", "within noise", "behind")


def with_leads(
    parts: Sequence[Table | Picture], methods: Sequence[str], baselines: Sequence[str], units: str
) -> list[Table | Picture]:
    """Return the parts with a table of leads after each of accuracies, and their tally first.

    ``units`` says in words what the test pairs, such as ``"images"``.
    """
    how = (
        f"By a paired t-test over {units}, at p < {LEVEL:g} after Benjamini and Hochberg's "
        "adjustment for all the comparisons of the run."
    )
    together: list[Table | Picture] = []
    tested: list[tuple[Table, Key, Lead]] = []
    for part in parts:
        together.append(part)
        if not isinstance(part, Table):
            continue
        pairs = list(_pairs(part, methods, baselines))
        if not pairs:
            continue
        place = part.keys.index("method") + 1
        table = Table(
            f"{part.name}_leads",
            f"{part.title}: lead over each baseline",
            "The method's accuracy less the baseline's, in points. A star marks a lead, either "
            f"way, that is beyond the noise. {how}",
            [*part.keys[:place], "baseline", *part.keys[place:]],
            folded=part.folded,
        )
        for key, ours, theirs in pairs:
            table.runs[key] = np.subtract(part.runs[ours], part.runs[theirs]).tolist()
            tested.append((table, key, paired_test(part.by_unit(ours), part.by_unit(theirs))))
        together.append(table)
    return [_tally(tested, how), *together] if tested else together


def _pairs(
    table: Table, methods: Sequence[str], baselines: Sequence[str]
) -> Iterator[tuple[Key, Key, Key]]:
    """Yield the key of each lead, and the keys of the two cells that it compares."""
    rows = dict.fromkeys(cell[:-1] for cell in table.scores)
    for row, baseline, column in product(rows, baselines, table.labels(table.keys[-1])):
        place, ours = table.keys.index("method"), (*row, column)
        before, method, after = ours[:place], ours[place], ours[place + 1 :]
        theirs = (*before, baseline, *after)
        if method in methods and ours in table.scores and theirs in table.scores:
            yield (*before, method, baseline, *after), ours, theirs


def _tally(tested: list[tuple[Table, Key, Lead]], how: str) -> Table:
    """Give each lead its outcome, and return how many have each."""
    tally = Table(
        "leads",
        "Comparisons with each baseline, by outcome",
        f"Every cell of every table of leads counts once. {how}",
        ("method", "baseline", "outcome"),
    )
    adjusted = stats.false_discovery_control([lead.p for *_, lead in tested])
    for (table, key, lead), p in zip(tested, adjusted.tolist(), strict=True):
        outcome = AHEAD if lead.mean > 0 else BEHIND
        if p >= LEVEL:
            outcome = WITHIN_NOISE
        table.comparisons[key] = Comparison(lead, p, outcome)
        place = table.keys.index("method")
        for each in OUTCOMES:
            tally.runs.setdefault((*key[place : place + 2], each), [0])[0] += each == outcome
    methods = tally.labels("method")
    tally.runs = dict(sorted(tally.runs.items(), key=lambda cell: methods.index(cell[0][0])))
    return tally
