"""Normalising, spacing by axis, cubic resampling and outliers, through the commands."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

import gputex as library
from gputex.files.tables import read_description
from tests import needs
from tests.cli.files import matrix, table, write
from tests.scans import SPACING, noise, scan, two_objects, write_scan

sitk = needs.package("SimpleITK")

FEATURES = "ibsi:width=25"
NAMES = library.feature_names(FEATURES)
assert_close = partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-9)


def measured(gputex, line):
    found = gputex(f"extract -o t.parquet --overwrite --workers 1 --features {FEATURES} {line}")
    assert found[0] == 0, found
    return matrix(table(), NAMES)


def scores(values, scale=100):
    return scale * (values - values.mean()) / values.std()


def inliers(values, most):
    return values[abs(values - values.mean()) <= most * values.std()]


def test_a_volume_is_normalised_whole_also_when_its_slices_are_the_rows(gputex):
    voxels = noise((2, 8, 14, 16)) + np.arange(8)[:, None, None].astype(np.int16) * 40
    voxels[1] *= 3
    write("a.ome.tif", voxels, metadata={"axes": "TZYX"})
    wanted = np.array([scores(each) for each in voxels])
    found = measured(gputex, "a.ome.tif --volume --normalize 100")
    others = [
        not name.endswith("firstorder_coefficient_of_variation") for name in NAMES
    ]  # which divides by the mean
    assert_close(found[:, others], library.features(wanted, FEATURES, ndim=3)[:, others])
    found = measured(gputex, "a.ome.tif --normalize 100")
    assert_close(found, library.features(wanted.reshape(-1, 14, 16), FEATURES))
    assert read_description("t.parquet")["settings"]["normalize"] == 100


def test_normalising_leaves_out_no_data_and_comes_before_keep_and_the_mask(gputex):
    image = noise((1100, 1200))
    image[:300] = -999
    write("a.tif", image, tile=(256, 256))
    mask = np.zeros(image.shape, np.uint8)
    mask[400:440, 1000:1050] = 1
    write("mask.png", mask)
    [found] = measured(gputex, "a.tif --masks mask.png --nodata -999 --normalize 10 --keep 0:")
    own = scores(image[300:], 10)[mask[300:] > 0]
    assert_close(found[:2], [own[own >= 0].mean(), own[own >= 0].var()])


def test_a_map_is_that_of_the_normalised_image(gputex):
    image = noise((40, 50))
    write("a.tif", image)
    write("b.tif", scores(image))
    features = "--features glcm:low=-200:high=200:only=contrast --window 9"
    assert gputex(f"map a.tif {features} --normalize 100 -o a_map.tif")[0] == 0
    assert gputex(f"map b.tif {features} -o b_map.tif")[0] == 0
    assert_close(tifffile.imread("a_map.tif"), tifffile.imread("b_map.tif"))


def test_outliers_are_judged_in_each_object_tile_or_image(gputex):
    image = (np.random.default_rng(0).standard_t(2, (32, 32)) * 30).astype(np.int16)
    image[:, 16:] += 500
    labels = np.zeros(image.shape, np.uint8)
    labels[2:30, 1:14], labels[3:20, 17:31] = 4, 9
    write("a.tif", image)
    write("mask.png", labels)
    tiles = [image[y : y + 16, x : x + 16] for y in (0, 16) for x in (0, 16)]
    objects = [image[labels == 4], image[labels == 9]]
    for options, samples in [
        ("", [image]),
        ("--tile 16", tiles),
        ("--masks mask.png", objects),
        ("--masks mask.png --keep :520", [each[each <= 520] for each in objects]),
    ]:
        kept = [inliers(each, 1.5) for each in samples]
        found = measured(gputex, f"a.tif --outliers 1.5 {options}")
        assert_close(found[:, :2], [[each.mean(), each.var()] for each in kept])
    assert table()["area"] == [each.size for each in kept]


def test_a_flat_sample_has_no_outliers(gputex):
    write("a.tif", np.full((9, 11), 0.1))
    assert_close(measured(gputex, "a.tif --outliers 0.5")[0, 0], 0.1)
    assert measured(gputex, "a.tif --normalize 5")[0, 0] == 0


def test_spacing_by_axis_follows_the_patient_however_the_scan_is_stored(gputex):
    voxels = noise() / 3
    write_scan("in/a.nii", voxels)
    write_scan("in/b.nii", sitk.PermuteAxes(scan(voxels), (2, 0, 1)))
    found = measured(gputex, "in --volume --spacing y=1.8,X=1.6 --interpolation cubic")
    halved = ndimage.affine_transform(
        voxels, np.diag([1, 2, 2]), (0, 0.5, 0.5), (8, 7, 8), mode="nearest"
    )
    assert_close(found, [library.features(halved, FEATURES, ndim=3)] * 2)
    sides = [table()[f"spacing_{axis}"] for axis in "xyz"]
    assert sides == [[1.6] * 2, [1.8] * 2, [SPACING[2]] * 2]
    made = read_description("t.parquet")["settings"]
    assert (made["spacing"], made["interpolation"]) == ("x=1.6,y=1.8", "cubic")


def test_a_model_remembers_the_preparation(gputex):
    for k in range(8):
        voxels = ndimage.uniform_filter(noise(seed=k), 1 + 2 * (k % 2)) * (1 + k)
        write_scan(f"in/{'ab'[k % 2]}/{k}.nii", voxels)
    write_scan("mask.nii", two_objects())
    given = "--volume --spacing x=1,y=1 --interpolation cubic --normalize 100 --outliers 3"
    line = f"train in --masks mask.nii {given} --features glrlm:width=25 -o m.gputex --workers 1"
    assert gputex(line)[0] == 0
    assert gputex("predict m.gputex in --masks mask.nii -o t.parquet --workers 1")[0] == 0
    made = library.load_model("m.gputex").reading
    names = ("spacing", "interpolation", "normalize", "outliers")
    assert [made[name] for name in names] == ["x=1,y=1", "cubic", 100, 3]
    areas = table()["area"]
    measured(gputex, f"in --masks mask.nii {given}")
    assert areas == table()["area"]


def test_a_model_normalises_arrays_as_it_does_files(gputex):
    images = [
        ndimage.uniform_filter(noise((32, 32), k) + 200, 1 + k % 2 * 2) // 2 for k in range(8)
    ]
    for k, image in enumerate(images):
        Path(f"in/{'ab'[k % 2]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.astype("u1")).save(f"in/{'ab'[k % 2]}/{k}.png")
    line = "train in --normalize 100 --features oltp,glrlm:width=25 --classifier lda --workers 1"
    assert "zero=-" in gputex(f"{line} -o m.gputex")[2]  # although no PNG is negative
    assert gputex("predict m.gputex in/a/0.png -o t.parquet --workers 1")[0] == 0
    model = library.load_model("m.gputex")
    assert_close(model.predict_proba(3.0 * images[0] + 7).max(), table()["confidence"][0])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("extract --volume --spacing 1,1,3", "as in x=2,y=2"),
        ("extract --volume --spacing x=1,x=2", "as in x=2,y=2"),
        ("extract --volume --spacing t=1", "as in x=2,y=2"),
        ("extract --volume --interpolation cubic", "give --spacing too"),
        ("extract --normalize 0", "above 0"),
        ("extract --outliers -1", "standard deviations above 0"),
        ("map --outliers 3", "here, use --keep"),
    ],
)
def test_mistakes_are_explained(gputex, line, message):
    write_scan("a.nii", noise())
    status, _, errors = gputex(f"{line} a.nii -o out.{'tif' if 'map' in line else 'csv'}")
    assert status == 2 and message in errors
