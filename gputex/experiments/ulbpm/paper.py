"""What the ULBPM paper printed, and a test for each thing that it claims."""

from collections.abc import Iterator

import numpy as np

from gputex.experiments.claims import (
    TOLERANCE,
    Case,
    Test,
    Verdict,
    along,
    beats,
    is_quicker,
    reaches,
)
from gputex.experiments.measurements import AVERAGE, ERRORS, Table, cells, with_average
from gputex.experiments.paired import LEVEL, p_text, paired_test
from gputex.experiments.ulbpm.stand_ins import STAND_INS

CITATION = (
    "The paper that proposes the uniform local binary pattern matrix (ULBPM). Its figures are "
    "taken from a scan that shows no title or authors."
)

TEXTURES = ("cork", "weave", "grass", "wood", "pigskin", "water")
CLASSIFIERS = tuple(STAND_INS)
RATE = "rate (%)"
MEASURES = (RATE, *ERRORS)
APART, JOINED, AVERAGED = "apart", "joined", "averaged"

# Tables 1 to 4: a row for each texture, and in it the three measures of each classifier.
_TABLES = {
    "ULBPM": [
        [(56.48, 0.17, 0.39), (95.97, 0.02, 0.10), (97.76, 0.01, 0.09), (92.51, 0.03, 0.16)],
        [(57.38, 0.17, 0.39), (94.97, 0.03, 0.12), (96.64, 0.01, 0.11), (92.96, 0.03, 0.16)],
        [(56.98, 0.17, 0.39), (94.63, 0.02, 0.12), (96.64, 0.01, 0.11), (93.29, 0.03, 0.15)],
        [(54.30, 0.18, 0.40), (96.08, 0.02, 0.11), (97.98, 0.01, 0.08), (92.62, 0.03, 0.16)],
        [(60.55, 0.16, 0.37), (95.19, 0.02, 0.11), (97.87, 0.01, 0.09), (92.40, 0.03, 0.16)],
        [(61.23, 0.21, 0.45), (95.65, 0.14, 0.18), (96.68, 0.21, 0.32), (93.65, 0.20, 0.40)],
    ],
    "CDTM": [
        [(78.65, 0.21, 0.46), (82.32, 0.41, 0.41), (80.12, 0.45, 0.31), (76.63, 0.32, 0.50)],
        [(74.60, 0.23, 0.53), (83.59, 0.27, 0.24), (82.81, 0.41, 0.39), (78.38, 0.32, 0.34)],
        [(72.65, 0.31, 0.45), (81.51, 0.44, 0.26), (75.65, 0.24, 0.34), (76.30, 0.48, 0.31)],
        [(74.47, 0.46, 0.42), (83.98, 0.21, 0.24), (83.46, 0.22, 0.28), (78.77, 0.31, 0.34)],
        [(73.32, 0.48, 0.51), (82.31, 0.26, 0.26), (80.16, 0.42, 0.32), (78.68, 0.32, 0.32)],
        [(74.36, 0.59, 0.61), (82.69, 0.25, 0.29), (83.47, 0.22, 0.29), (78.49, 0.48, 0.33)],
    ],
    "GLCM": [
        [(56.32, 0.52, 0.54), (64.25, 0.31, 0.45), (63.11, 0.38, 0.41), (61.24, 0.41, 0.52)],
        [(63.01, 0.31, 0.42), (63.36, 0.38, 0.39), (59.36, 0.51, 0.56), (61.20, 0.41, 0.48)],
        [(64.21, 0.25, 0.46), (65.36, 0.32, 0.45), (64.38, 0.31, 0.58), (60.54, 0.43, 0.53)],
        [(66.32, 0.31, 0.48), (66.71, 0.32, 0.47), (64.36, 0.41, 0.49), (61.20, 0.54, 0.53)],
        [(60.12, 0.50, 0.59), (63.35, 0.35, 0.51), (62.45, 0.39, 0.55), (61.11, 0.50, 0.58)],
        [(59.64, 0.53, 0.62), (65.34, 0.42, 0.46), (63.42, 0.33, 0.52), (61.52, 0.49, 0.58)],
    ],
    "TS": [
        [(50.23, 0.71, 0.62), (54.35, 0.61, 0.65), (53.12, 0.63, 0.68), (50.45, 0.73, 0.79)],
        [(54.65, 0.62, 0.71), (52.36, 0.68, 0.71), (49.65, 0.81, 0.75), (51.42, 0.78, 0.69)],
        [(53.68, 0.65, 0.69), (54.63, 0.63, 0.70), (53.98, 0.67, 0.70), (50.74, 0.72, 0.78)],
        [(55.68, 0.66, 0.70), (56.45, 0.62, 0.58), (54.86, 0.62, 0.72), (51.45, 0.78, 0.69)],
        [(50.86, 0.71, 0.77), (53.68, 0.68, 0.71), (50.45, 0.75, 0.78), (51.23, 0.78, 0.68)],
        [(58.68, 0.56, 0.57), (60.21, 0.53, 0.56), (56.36, 0.62, 0.59), (57.84, 0.59, 0.61)],
    ],
}
METHODS = tuple(_TABLES)

_BY_TEXTURE = with_average(list(_TABLES.values()), axis=1)
PRINTED = {
    f"table{number}": cells(values.round(2), [*TEXTURES, AVERAGE], CLASSIFIERS, MEASURES)
    for number, values in enumerate(_BY_TEXTURE, 1)
} | {
    "classifiers": cells(_BY_TEXTURE[:, -1].round(2), [APART], METHODS, CLASSIFIERS, MEASURES),
    "averages": cells(_BY_TEXTURE[:, -1].mean(axis=1).round(2), [APART], METHODS, MEASURES),
}


def _rates_near(method: str) -> Test:
    return lambda averages: [
        reaches(
            averages,
            method,
            either_side=method != "ULBPM",
            directions=APART,
            method=method,
            measure=RATE,
        )
    ]


def _ulbpm_beats(rival: str) -> Test:
    return lambda averages: [
        beats(along(averages, "method", ["ULBPM", rival], directions=APART, measure=RATE), "ULBPM")
    ]


def _lowest_errors(averages: Table) -> Iterator[Case]:
    for error in ERRORS:
        runs = along(averages, "method", METHODS, directions=APART, measure=error)
        yield beats(runs, "ULBPM", error, lower=True)


def _rates(classifiers: Table, method: str) -> dict[str, np.ndarray]:
    labels = {"directions": APART, "method": method, "measure": RATE}
    return along(classifiers, "classifier", CLASSIFIERS, **labels)


def _bayes_is_last(classifiers: Table) -> Iterator[Case]:
    for method in METHODS:
        yield beats(_rates(classifiers, method), "NaiveBayes", method, lower=True)


def _ibk_is_first(classifiers: Table) -> Iterator[Case]:
    rates = [_rates(classifiers, method) for method in METHODS]
    yield beats({name: np.mean([r[name] for r in rates], axis=0) for name in CLASSIFIERS}, "IBk")


def _ignores_rotation(rotation: Table) -> Iterator[Case]:
    rates = along(rotation, "angle", rotation.labels("angle"), method="ULBPM")
    upright, quarter = rates.pop("0"), rates.pop("90")
    turns = {"an exact quarter turn": quarter, "other angles": np.mean([*rates.values()], axis=0)}
    for name, turned in turns.items():
        loss = paired_test(upright, turned)
        verdict = Verdict.FAILS if loss.p < LEVEL else Verdict.CLOSE
        evidence = f"{upright.mean():.1f} upright, {turned.mean():.1f} at {name} ({p_text(loss.p)})"
        yield Case(Verdict.HOLDS if loss.mean <= TOLERANCE else verdict, evidence)


def _impossible_errors() -> str:
    printed, limit = np.array(list(_TABLES.values()))[..., 1], 2 / len(TEXTURES)
    return (
        f"The printed errors cannot all be Weka's. With {len(TEXTURES)} classes its MAE cannot "
        f"pass {limit:.3f}, yet {(printed > limit).sum()} of the {printed.size} printed values do, "
        f"up to {printed.max()}."
    )


REMARKS = (
    "The paper calls ULBPM rotation invariant but does not test it. Here that holds if turning the "
    f"test tiles costs at most {TOLERANCE:g} points. Averaging the four directions is the reading "
    "that favours it.",
    _impossible_errors(),
)

CLAIMS: dict[str, Test] = {
    "ULBPM is invariant to rotation (abstract, conclusions).": _ignores_rotation,
    "ULBPM reaches the printed rate (Table 1).": _rates_near("ULBPM"),
    **{
        f"{method} scores about as low as printed (Table {number}).": _rates_near(method)
        for number, method in enumerate(METHODS[1:], 2)
    },
    **{f"ULBPM beats {rival} (Fig. 4).": _ulbpm_beats(rival) for rival in METHODS[1:]},
    "ULBPM has the lowest errors (Figs. 5 and 6).": _lowest_errors,
    "IBk is the best classifier overall (Fig. 4).": _ibk_is_first,
    "NaiveBayes is the worst classifier for every method (Fig. 4).": _bayes_is_last,
    "With its smaller matrix, ULBPM takes less time than GLCM (abstract, §3.1).": lambda speed: [
        is_quicker(speed, "ULBPM", ["GLCM"], "features")
    ],
}
