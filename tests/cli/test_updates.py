"""A table that is brought up to date equals a fresh one, and a chosen range serves every row."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage.color import rgb2hed

import gputex as library
from gputex.files.tables import read_description
from gputex.patterns.spec import Spec
from tests import scans
from tests.cli.files import matrix, table, write

GLCM = "glcm:levels=32:only=contrast"
LINE = f"extract in --features {GLCM}"
PLUGIN = """
from gputex.descriptors import Feature
import runpy

class Mine(Feature, name="mine"):
    columns = ["mean"]

    def compute(self, counting, block, border):
        factor = runpy.run_path("helper.py")["FACTOR"]
        return block.pixels.mean((1, 2))[:, None] * factor
"""


def noise(low, high, seed=0, side=32):
    return np.random.default_rng(seed).integers(low, high, (side, side)).astype("u2")


def settings(name="t.parquet"):
    return read_description(name)["settings"]


def assert_fresh(gputex, line):
    """Update a table, and compare it with a new one. Return what the update printed."""
    status, out, _ = gputex(f"{line} -o t.parquet")
    assert gputex(f"{line} -o fresh.parquet --overwrite")[0] == status
    np.testing.assert_equal(table(), table("fresh.parquet"))
    return out


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [("mine.py", ".mean(", ".max("), ("mine.py", '"mean"', '"average"'), ("helper.py", "1", "2")],
)
def test_an_edited_plugin_gives_new_rows(gputex, monkeypatch, file, old, new):
    monkeypatch.setattr(Spec, "registry", dict(Spec.registry))
    write("in/a.tif", noise(0, 200).astype("u1"))
    Path("mine.py").write_text(PLUGIN)
    Path("helper.py").write_text("FACTOR = 1")
    line = "--plugin mine.py extract in --features mine"
    gputex(f"{line} -o t.parquet")
    assert "1 unchanged" in assert_fresh(gputex, line)
    Path(file).write_text(Path(file).read_text().replace(old, new))
    assert "unchanged" not in assert_fresh(gputex, line)


def test_a_range_is_kept_only_while_a_fresh_one_is_near(gputex):
    write("in/a.tif", noise(0, 1000))
    gputex(f"{LINE} -o t.parquet")
    first = settings()["gray_ranges"]
    write("in/b.tif", noise(0, 1030, 1))
    assert "1 unchanged" in gputex(f"{LINE} -o t.parquet")[1]
    assert settings()["gray_ranges"] == first
    write("in/c.tif", noise(20000, 60000))
    assert "unchanged" not in assert_fresh(gputex, LINE)
    assert table()["glcm_contrast"][2] > 50
    Path("in/c.tif").unlink()
    assert_fresh(gputex, LINE)
    assert min(table()["glcm_contrast"]) > 100


def test_a_near_range_is_not_kept_if_it_would_fail_a_file(gputex):
    write("in/a.tif", noise(30, 1000))
    gputex(f"{LINE} -o t.parquet")
    write("in/dark.tif", noise(0, 20))
    assert_fresh(gputex, LINE)
    assert table()["path"] == ["a.tif", "dark.tif"]


@pytest.mark.parametrize("command", ["extract in -o t.csv", "map in --window 5 --step 8 -o out"])
def test_a_file_that_the_range_does_not_serve_fails_with_one_to_paste(gputex, command):
    planes = np.array([noise(0, 1000, k, 600) for k in range(5)])
    write("in/a.tif", planes, metadata={"axes": "CYX"}, imagej=True)
    planes = planes[:, :16, :16].copy()
    planes[3] += 5000
    write("in/bright.tif", planes, metadata={"axes": "CYX"}, imagej=True)
    line = f"{command} --channel all --features {GLCM}"
    for _ in range(2):
        status, _, said = gputex(line)
        assert (status, "bright.tif: has 100% of its pixels in channel 3 outside" in said) == (
            1,
            True,
        )
    assert not Path("out/bright.tif").exists()
    ends = re.search(r"add (low=0:high=5\d\d\d) to", said)[1]
    assert gputex(f"{line}:{ends} --overwrite")[0] == 0


def test_saturated_pixels_do_not_set_a_stains_range(gputex):
    colours = np.random.default_rng(0).integers(60, 250, (64, 64, 3), np.uint8)
    colours[:2, :, 0] = 0
    write("in/a.tif", colours)
    gputex(f"{LINE} --channel hematoxylin -o t.parquet")
    stain = rgb2hed(colours[2:])[..., 0]
    assert_allclose(settings()["gray_ranges"], [np.percentile(stain, [0.1, 99.9])], atol=1e-3)


def test_real_haematoxylin_fills_its_bins(gputex, data):
    slide = next((data / "slides").glob("*.svs"))
    gputex(f"extract {slide} --tissue --channel hematoxylin --features gray:levels=32 -o t.parquet")
    shares = np.sort(matrix(table(), library.feature_names("gray:levels=32"))[0])
    assert shares[-2:].sum() < 0.6  # a third of the tissue has no haematoxylin


@pytest.mark.parametrize("more", ["", "--volume", "--masks mask.nii.gz --keep=-3000:3000"])
def test_oltp_is_the_same_in_hounsfield_units_as_above_them(gputex, more):
    ct = scans.noise() // 8 + 50
    ct[:, :2] = -1024
    scans.write_scan("hu/ct.nii.gz", ct)
    scans.write_scan("raised/ct.nii.gz", (ct + 1024).astype("u2"))
    scans.write_scan("mask.nii.gz", scans.two_objects())
    assert "-1024" in gputex(f"extract hu {more} --features oltp -o t.parquet")[2]
    gputex(f"extract raised {more} --features oltp -o u.parquet")
    assert (settings()["zeros"], settings("u.parquet")["zeros"]) == ([-1024], None)
    np.testing.assert_equal(table(), table("u.parquet"))


def test_a_new_zero_gives_new_rows_but_unsigned_files_keep_theirs(gputex):
    write("in/a.tif", noise(0, 200).astype("i2"))
    write("in/b.tif", noise(0, 200))
    gputex("extract in -o t.parquet")
    before = table()["oltp_08"]
    write("in/c.tif", noise(0, 200).astype("i2") - 1000)
    assert_fresh(gputex, "extract in")
    assert (table()["oltp_08"][0] > before[0], table()["oltp_08"][1]) == (True, before[1])


@pytest.mark.parametrize(
    ("more", "warning"),
    [
        ("--features glcm:width=300", "In 1 of 1 samples all the values fall in one bin"),
        ("--features glcm:width=300 --masks halves.tif", "In 2 of 2 samples"),
        ("--features glcm:width=25:low=500", "in one bin"),
        ("--keep 900:", "--keep keeps no pixel of 1 image: a.tif."),
        ("--masks stripes.tif", "4 of 4 rows have NaN features"),
        ("--features glcm:width=25 --keep 100: --masks halves.tif", None),
    ],
)
def test_a_run_that_flattens_its_signal_is_named(gputex, more, warning):
    write("in/a.tif", noise(0, 200))
    write("halves.tif", np.kron([[1, 2]], np.ones((32, 16))).astype("u1"))
    write("stripes.tif", np.tile(np.kron([1, 2, 3, 4], [0] * 6 + [1] * 2), (32, 1)).astype("u1"))
    for _ in range(2):  # also when nothing is computed again
        said = gputex(f"extract in {more} -o t.csv")[2]
        assert warning in said if warning else not said


@pytest.mark.parametrize("seed", range(3))
def test_a_table_does_not_depend_on_earlier_runs(gputex, seed):
    rng = np.random.default_rng(seed)
    line = f"{LINE},oltp --masks in --match '(?P<label>[a-c])'"
    for step in range(5):
        name = f"in/{rng.choice([*'abc'])}"
        if step > 1 and len(list(Path("in").iterdir())) > 2 and rng.random() < 0.4:
            for file in Path().glob(f"{name}*"):
                file.unlink()
        else:
            # Every file holds its own ends, so ranges are either equal or far apart.
            low, high = rng.choice([-1000, 0]), rng.choice([500, 4000])
            pixels = rng.integers(low, high, (32, 32))
            pixels[:4], pixels[4:8] = low, high
            write(f"{name}.tif", pixels.astype("i2"))
            write(
                f"{name}_mask.tif", np.tile(rng.integers(1, 4, 4).repeat(8), (32, 1)).astype("u1")
            )
        assert_fresh(gputex, line)
