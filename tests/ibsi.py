"""IBSI's reference values, and the places of their features among the columns of ``ibsi``."""

import csv
from collections import defaultdict

import numpy as np

SIZES = {"stat": 18, "ih": 23, "glcm": 25, "glrlm": 16, "glszm": 16, "gldzm": 16, "ngtdm": 5}
STARTS = dict(zip([*SIZES, "ngldm"], np.cumsum([0, *SIZES.values()]), strict=True))
ROWS = {"digital_phantom": 313, "config_A": 177, "config_C": 177, "config_D": 177}


def check(data, dataset, measure):
    """Compare every reference value of ``digital_phantom``, ``config_A``, ``_C`` or ``_D``.

    ``measure(volume, merge)`` gives the 136 values of ``ibsi``: one row if ``volume`` is true, and
    else a row for each slice, with NaN or no row for those that are empty.
    """
    name = "ibsi_more.csv" if dataset == "config_D" else "ibsi_reference.csv"
    with (data / "volumes" / name).open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["dataset"] == dataset]
    rows = [row for row in rows if row["family"] != "morph"]
    assert len(rows) == ROWS[dataset]
    found, seen, wrong = {}, defaultdict(int), []
    for row in rows:
        how = "2D" not in row["aggregation"], "merged" in row["aggregation"]
        if how not in found:
            values = np.reshape(measure(*how), (-1, 136))
            found[how] = np.ma.masked_invalid(values).mean(axis=0).filled(np.nan)
        group = row["family"], row["aggregation"]
        value, wanted = found[how][STARTS[row["family"]] + seen[group]], float(row["value"])
        seen[group] += 1
        # The reference has three significant digits.
        if not min(abs(value - wanted), abs(float(f"{value:.3g}") - wanted)) <= (
            float(row["tolerance"]) + 1e-9 * abs(wanted)
        ):
            wrong.append(f"{row['tag']}: {value} for {wanted} ± {row['tolerance']}")
    assert not wrong, "\n".join(wrong)
