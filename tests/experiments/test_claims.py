import numpy as np
import pytest

from gputex.experiments.claims import Verdict, beats, check, is_quicker, judge, reaches
from gputex.experiments.findings import Findings
from gputex.experiments.measurements import AVERAGE, Table
from gputex.experiments.oltp import paper as oltp
from gputex.experiments.ulbpm import paper as ulbpm


def table_of(values, keys, printed):
    table = Table("name", "title", "method", keys, paper=printed)
    table.runs = {cell: [value, value] for cell, value in values.items()}
    return table


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        ([51, 71, 91.1], Verdict.HOLDS),  # a small lead on every unit, despite a wide spread
        ([55, 67, 91], Verdict.CLOSE),
        ([50, 70, 90], Verdict.CLOSE),
        ([49, 69, 88.9], Verdict.FAILS),
    ],
)
def test_a_lead_must_pass_the_paired_test(ours, verdict):
    runs = {"ours": np.array(ours), "rival": np.array([50, 70, 90]), "weak": np.array([0, 20, 40])}
    assert beats(runs, "ours").verdict is verdict
    assert beats({name: -run for name, run in runs.items()}, "ours", lower=True).verdict is verdict


@pytest.mark.parametrize(
    ("measured", "reached", "near"), [(87.9, False, False), (88.1, True, True), (99, True, False)]
)
def test_reaching_a_printed_value(measured, reached, near):
    table = table_of({("a",): measured}, ["key"], {("a",): 90})
    assert (reaches(table, "", key="a").verdict is Verdict.HOLDS) == reached
    assert (reaches(table, "", either_side=True, key="a").verdict is Verdict.HOLDS) == near


def test_verdicts_follow_the_measurements():
    """Fed the paper's own numbers its claims hold, and with OLTP much lower they fail."""
    keys = {
        "fig4": ["method", "texture"],
        "fig6": ["method", "angle"],
        "table6": ["method", "images"],
        "table7": ["method", "SNR"],
    }

    def verdicts(loss):
        tables = {}
        for name in keys:
            printed = oltp.PRINTED[name]
            values = {
                cell: value - loss * ("OLTP" in cell) * (1 if "original" in cell else 2)
                for cell, value in printed.items()
            }
            tables[name] = table_of(values, keys[name], printed)
        claims = judge(oltp.CLAIMS, tables)
        return [claim.verdict for claim in claims if claim.verdict is not Verdict.UNTESTED]

    assert verdicts(0) == [Verdict.HOLDS] * 11
    assert verdicts(15) == [Verdict.FAILS] * 11


def test_the_ulbpm_tables_give_the_averages_in_the_papers_text():
    stated = {"ULBPM": (85.85, 0.08, 0.21), "GLCM": (62.58, 0.39, 0.51), "TS": (53.63, 0.69, 0.68)}
    for method, values in stated.items():
        ours = [ulbpm.PRINTED["averages"]["apart", method, measure] for measure in ulbpm.MEASURES]
        assert ours == pytest.approx(values, abs=0.02)


def test_the_oltp_tables_agree_with_their_own_totals():
    printed = oltp.PRINTED
    assert printed["fig6"]["OLTP", AVERAGE] == 95.26
    for (window, texture, model), count in printed["table4_confusion"].items():
        row = [printed["table4_confusion"][window, texture, other] for other in oltp.FOUR]
        assert sum(row) == 65536
        if texture == model:
            rate = printed["table4"]["OLTP", texture, window]
            assert count / 655.36 == pytest.approx(rate, abs=0.01)
    for (method, texture, angle), value in printed["table5"].items():
        if angle == AVERAGE:
            turns = [printed["table5"][method, texture, turn] for turn in oltp.TURNS]
            assert np.mean(turns) == pytest.approx(value, abs=0.01)


def under_two_readings(first, second, lacking=()):
    """The claim that A beats B, where A's lead on three units is given for each reading."""
    table = Table("rates", "", "", ("models", "method"), readings={"models": ["x", "y"]})
    table.lacking = frozenset(lacking)
    for reading, leads in zip("xy", (first, second), strict=True):
        table.runs[reading, "A"], table.runs[reading, "B"] = list(np.add(50, leads)), [50] * 3

    def a_beats_b(rates):
        return [beats({name: rates.measured(method=name) for name in "AB"}, "A")]

    return judge({"A beats B.": a_beats_b}, {"rates": table})[0]


WINS, DRAWS, LOSES = [5, 5.1, 5.2], [-3, 0, 4], [-5, -5.1, -5.2]


@pytest.mark.parametrize(
    ("first", "second", "lacking", "verdict", "readings"),
    [
        (WINS, WINS, "", Verdict.HOLDS, ["models: x", "models: y"]),
        (LOSES, WINS, "", Verdict.SOME, ["models: y"]),
        (WINS, DRAWS, "", Verdict.SOME, ["models: x"]),
        (LOSES, DRAWS, "", Verdict.CLOSE, []),
        (LOSES, LOSES, "", Verdict.FAILS, []),
        (WINS, WINS, "y", Verdict.SOME, ["models: x"]),
        (LOSES, WINS, "y", Verdict.UNTESTED, []),
    ],
)
def test_a_verdict_covers_every_reading(first, second, lacking, verdict, readings):
    claim = under_two_readings(first, second, lacking)
    assert (claim.verdict, claim.holds_under) == (verdict, readings)


def test_the_headline_counts_the_verdicts_apart():
    leads = [(WINS, WINS), (WINS, LOSES), (WINS, LOSES), *[(DRAWS, DRAWS)] * 3]
    found = Findings("", "", [], {}, claims=[under_two_readings(*pair) for pair in leads])
    assert found.tally() == (
        "6 claims on these scans. Hold under every reading: 1. Under some: 2. "
        "Too close to call: 3. Fail: 0."
    )


def test_a_claim_takes_its_worst_case():
    (claim,) = judge({"Both.": lambda: [check(True, ""), check(False, "")]}, {})
    assert claim.verdict is Verdict.FAILS


def test_a_steady_lead_that_changes_sign_between_plates_is_too_close_to_call():
    """Such as 54.1 against 54.7 in Fig. 10, however little the noise that is drawn moves it."""
    table = Table("fig10", "", "", ("texture", "method"))
    changed = [[54, 60, 44], [56, 48, 47], [52, 53, 43], [56.8, 55.4, 48]]
    for _ in range(5):
        table.add(changed, "abcd", oltp.METHODS)
    claims = [c for c in judge(oltp.CLAIMS, {"fig10": table}) if "Fig. 10" in c.text]
    assert [claim.verdict for claim in claims] == [Verdict.HOLDS, Verdict.CLOSE]


@pytest.mark.parametrize(("theirs", "verdict"), [(105, Verdict.CLOSE), (150, Verdict.HOLDS)])
def test_times_must_differ_by_a_margin(theirs, verdict):
    speed = table_of({("A", "s"): 100, ("B", "s"): theirs}, ["method", "step"], {})
    assert is_quicker(speed, "A", ["B"], "s").verdict is verdict
