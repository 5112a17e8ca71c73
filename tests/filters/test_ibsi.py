"""IBSI's reference values for filters and shape, on its CT phantom."""

import csv
import math

import numpy as np
import pytest
from scipy import ndimage

import gputex
from gputex.core.slices import bounding_box
from gputex.descriptors.geometry import measure
from gputex.filters import parse_filters
from tests import needs

sitk = needs.package("SimpleITK")
SPACING = (3, 0.977, 0.977)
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


def resampled(volume, new, order):
    steps, sides = new / np.array(SPACING), np.array(volume.shape)
    shape = np.array([math.ceil(side) for side in sides / steps])
    offset = (sides - 1) / 2 - (shape - 1) / 2 * steps
    return ndimage.affine_transform(volume, steps, offset, shape, float, order, "nearest")


@pytest.fixture(scope="module")
def phantom(data):
    paths = (data / f"volumes/ct_{name}.nii.gz" for name in ("image", "mask"))
    return [sitk.GetArrayFromImage(sitk.ReadImage(path)) for path in paths]


@pytest.fixture(scope="module")
def in_cubes(phantom):
    return np.rint(resampled(phantom[0], 1, 3)), resampled(phantom[1], 1, 1).round(6) >= 0.5


def test_every_reference_test_is_here(data):
    assert {row["test"] for row in table(data, "ibsi_filters.csv")} == set(TESTS)


@pytest.mark.parametrize("test", TESTS)
def test_filters(test, data, phantom, in_cubes):
    image, mask = phantom if test.endswith("A") else in_cubes
    box = bounding_box(mask)
    if test.endswith("A"):
        found = parse_filters(TESTS[test], 2).responses(image[box[0]], None, SPACING[1:], box[1:])
    else:
        found = parse_filters(TESTS[test], 3).responses(image[None], None, (1, 1, 1), box)
    [(_, response)], kept = found, ((mask > 0) & (image >= -1000) & (image <= 400))[box]
    values = gputex.features(response.reshape(kept.shape)[kept][None], "firstorder:range=tile")
    rows = [row for row in table(data, "ibsi_filters.csv") if row["test"] == test]
    assert not misses(values[:18], rows)


def test_shape(data, phantom):
    values = measure(resampled(phantom[1], 2, 1).round(6) >= 0.5, (2, 2, 2))
    rows = [row for row in table(data, "ibsi_more.csv") if row["family"] == "morph"]
    assert not misses([*values, *values], rows)  # configurations C and D share their mask
