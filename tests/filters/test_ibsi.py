"""IBSI's reference values for filters and shape, on its CT phantom."""

import csv

import pytest

import gputex
from tests import needs

sitk = needs.package("SimpleITK")
FIRST_ORDER = "firstorder:range=tile"
TESTS = {
    "1.A": "none",
    "1.B": "none",
    "2.A": "mean:size=5",
    "2.B": "mean:size=5",
    "3.A": "log:sigma=1.5",
    "3.B": "log:sigma=1.5",
    "4.A": "laws:kernel=L5E5:invariant=true:energy=7",
    "5.B": "gabor:sigma=5:wavelength=2:gamma=1.5:angles=8",
    "6.A": "wavelet:name=db3:band=LH:invariant=true",
    "6.B": "wavelet:name=db3:band=LLH:invariant=true",
    "7.A": "wavelet:name=db3:band=HH:level=2:invariant=true",
}


def table(data, name):
    with (data / "volumes" / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def misses(values, rows):
    return [
        f"{row['tag']}: {value} for {row['value']} ± {row['tolerance']}"
        for value, row in zip(values, rows, strict=True)
        if not abs(value - float(row["value"])) <= float(row["tolerance"])
    ]


def extracted(data, features, **options):
    image, mask = (data / f"volumes/ct_{name}.nii.gz" for name in ("image", "mask"))
    return gputex.extract(image, features, masks=mask, keep="-1000:400", workers=1, **options)


def test_every_reference_test_is_here(data):
    assert {row["test"] for row in table(data, "ibsi_filters.csv")} == set(TESTS)


def wanted(data, test):
    return [row for row in table(data, "ibsi_filters.csv") if row["test"] == test]


def test_filters_in_a_volume(data):
    tests = [test for test in TESTS if test.endswith("B")]
    options = {"volume": True, "spacing": 1, "interpolation": "cubic"}
    found = extracted(data, FIRST_ORDER, filter=[TESTS[test] for test in tests], **options)
    rows = found.select(gputex.feature_names(FIRST_ORDER)[:18]).to_pylist()
    for test, row in zip(tests, rows, strict=True):
        assert not misses(row.values(), wanted(data, test)), test


@pytest.mark.parametrize("test", [test for test in TESTS if test.endswith("A")])
def test_filters_of_slices_whose_voxels_are_pooled(data, test):
    paths = (data / f"volumes/ct_{name}.nii.gz" for name in ("image", "mask"))
    image, mask = (sitk.GetArrayFromImage(sitk.ReadImage(path))[17:43] for path in paths)
    response = gputex.filtered(image, TESTS[test], spacing=0.977)
    kept = (mask > 0) & (image >= -1000) & (image <= 400)
    values = gputex.features(response, FIRST_ORDER, mask=kept, ndim=3)
    assert not misses(values[:18], wanted(data, test))


def test_the_slices_of_a_scan_are_filtered_in_millimetres(data):
    found = extracted(data, FIRST_ORDER, filter=TESTS["3.A"])
    [energy] = (row for row in wanted(data, "3.A") if row["tag"] == "stat_energy")
    assert not misses([found["firstorder_energy"].to_numpy().sum()], [energy])


@pytest.mark.parametrize(("dataset", "options"), [("config_C", {}), ("config_D", {"outliers": 3})])
def test_shape(data, dataset, options):
    found = extracted(data, "shape", volume=True, spacing=2, **options)
    [values] = found.select(gputex.feature_names("shape", ndim=3)).to_pylist()
    rows = [row for row in table(data, "ibsi_more.csv") if row["family"] == "morph"]
    assert not misses(values.values(), [row for row in rows if row["dataset"] == dataset])
