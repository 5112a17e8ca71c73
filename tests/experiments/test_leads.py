import numpy as np
import pytest
from scipy import stats

from gputex.experiments.leads import with_leads
from gputex.experiments.measurements import Table, balanced
from gputex.experiments.paired import paired_test


def test_students_sleep_data_give_the_published_result():
    """Student (1908), as R's ``t.test(paired = TRUE)`` prints it: t = 4.0621, p = 0.002833."""
    first = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
    second = np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])
    lead = paired_test(second, first)
    half = 3.2498 * 1.58 / 4.0621  # Student's 99.5th percentile, with 9 degrees of freedom
    assert lead == pytest.approx((1.58, 1.58 - half, 1.58 + half, 0.002833), rel=1e-3)


@pytest.mark.parametrize(
    ("ours", "p"), [([5, 6, 7], 1), ([6, 7, 8], 0), ([9], 1), ([5.1, 6.1, 7.1], 0)]
)
def test_leads_with_no_spread_are_no_error(ours, p):
    assert paired_test(np.array(ours), np.array([5, 6, 7][: len(ours)])).p == p


def table_of(scores, units, repeats=1):
    table = Table("rates", "Rates", "", ("method", "case"))
    for _ in range(repeats):
        for (method, case), values in scores.items():
            table.add_scores((method, case), values, units)
    return table


def test_more_repeats_or_more_tiles_of_the_same_images_add_no_evidence():
    rng = np.random.default_rng(0)
    ours, theirs = 100.0 * (rng.random((2, 40)) < 0.7)

    def p(tiles, repeats):
        scores = {("A", "x"): ours.repeat(tiles), ("B", "x"): theirs.repeat(tiles)}
        table = table_of(scores, np.arange(40).repeat(tiles), repeats)
        return paired_test(table.by_unit(("A", "x")), table.by_unit(("B", "x"))).p

    assert [p(1, 1), p(9, 1), p(1, 9)] == pytest.approx([stats.ttest_rel(ours, theirs).pvalue] * 3)


@pytest.mark.parametrize("seed", range(5))
def test_the_units_average_to_the_cell_however_uneven_they_are(seed):
    rng, table, expected = np.random.default_rng(seed), Table("", "", "", ["x"]), []
    for count in rng.integers(20, 60, 4):
        values, labels = rng.random(count), np.minimum(np.arange(count), 2)
        table.add_scores(("a",), balanced(values, labels), rng.integers(30, size=count))
        expected.append(np.mean([values[labels == label].mean() for label in range(3)]))
    assert table.runs["a",] == pytest.approx(expected)
    assert table.by_unit(("a",)).mean() == pytest.approx(np.mean(expected))


def test_each_lead_gets_an_outcome_and_the_tally_counts_them():
    rng = np.random.default_rng(0)
    rates = {("mine", "x"): 0.7, ("LBP", "x"): 0.4, ("LTP", "x"): 0.7, ("OLTP", "x"): 0.95}
    rates |= {("LBP", "too small for mine"): 0.5}
    scores = {cell: 100.0 * (rng.random(300) < rate) for cell, rate in rates.items()}
    table = table_of(scores, np.arange(300))
    tally, same, leads = with_leads([table], ["mine"], ["LBP", "LTP", "OLTP", "TS"], "images")

    found = leads.to_arrow().to_pydict()
    assert same is table and found["baseline"] == ["LBP", "LTP", "OLTP"]
    assert found["outcome"] == ["ahead", "within noise", "behind"]
    assert found["measured"][0] == pytest.approx((scores["mine", "x"] - scores["LBP", "x"]).mean())
    assert found["adjusted_p"] == pytest.approx(stats.false_discovery_control(found["p"]))
    assert [cell[1:] for cell, (count,) in tally.runs.items() if count] == list(
        zip(found["baseline"], found["outcome"], strict=True)
    )
    assert with_leads([table], [], ["LBP"], "images") == [table]
