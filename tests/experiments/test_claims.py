import numpy as np
import pytest

from gputex.experiments.claims import Verdict, beats, judge, reaches
from gputex.experiments.measurements import AVERAGE, Table
from gputex.experiments.oltp import paper as oltp
from gputex.experiments.ulbpm import paper as ulbpm


def table_of(values, keys, printed):
    table = Table("name", "title", "method", keys, paper=printed)
    table.runs = {cell: [value] for cell, value in values.items()}
    return table


@pytest.mark.parametrize(
    ("ours", "verdict"),
    [
        ([51, 71, 91.5], Verdict.HOLDS),  # a small lead in every repeat, despite a wide spread
        ([55, 67, 91], Verdict.CLOSE),
        ([50, 70, 90], Verdict.CLOSE),
        ([49, 69, 88.5], Verdict.FAILS),
    ],
)
def test_a_lead_must_exceed_its_own_spread(ours, verdict):
    runs = {"ours": np.array(ours), "rival": np.array([50, 70, 90]), "weak": np.zeros(3)}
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
    """Fed the paper's own numbers its claims hold, and with OLTP 30 points lower they fail."""
    keys = {
        "fig4": ["method", "texture"],
        "fig6": ["method", "angle"],
        "table6": ["models", "method", "images"],
        "table7": ["models", "method", "SNR"],
    }

    def verdicts(loss):
        tables = {}
        for name in keys:
            printed = oltp.PRINTED[name]
            values = {
                cell: value - loss * ("OLTP" in cell and "original" not in cell)
                for cell, value in printed.items()
            }
            tables[name] = table_of(values, keys[name], printed)
        claims = judge(oltp.CLAIMS, tables)
        return [claim.verdict for claim in claims if claim.verdict is not Verdict.UNTESTED]

    assert verdicts(0) == [Verdict.HOLDS] * 9
    assert verdicts(30) == [Verdict.FAILS] * 9


def test_the_ulbpm_tables_give_the_averages_in_the_papers_text():
    stated = {"ULBPM": (85.85, 0.08, 0.21), "GLCM": (62.58, 0.39, 0.51), "TS": (53.63, 0.69, 0.68)}
    for method, values in stated.items():
        ours = [ulbpm.PRINTED["averages"]["apart", method, measure] for measure in ulbpm.MEASURES]
        assert ours == pytest.approx(values, abs=0.02)


def test_the_oltp_tables_agree_with_their_own_totals():
    printed = oltp.PRINTED
    assert printed["fig6"]["OLTP", AVERAGE] == 95.26
    for (texture, window, model), count in printed["table4_confusion"].items():
        row = [printed["table4_confusion"][texture, window, other] for other in oltp.FOUR]
        assert sum(row) == 65536
        if texture == model:
            assert count / 655.36 == pytest.approx(printed["table4"][texture, window], abs=0.01)
    for (method, texture, angle), value in printed["table5"].items():
        if angle == AVERAGE:
            turns = [printed["table5"][method, texture, turn] for turn in oltp.TURNS]
            assert np.mean(turns) == pytest.approx(value, abs=0.01)
