"""OME-Zarr: axes, units, levels that shrink depth, and labels that lie where they say."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputex as library
from gputex.files.read import ImageError, Reading, open_image, read_image
from gputex.files.read.ngff import own_labels
from gputex.files.read.ome_zarr import is_slide_extra
from gputex.pipeline.inputs import Input
from gputex.pipeline.source import Source
from tests import needs
from tests.cli.files import table, write
from tests.microscopes import labelled, write_zarr

zarr = needs.package("zarr")

STACK = np.random.default_rng(0).integers(0, 256, (2, 8, 32, 48), np.uint8)
PLANE = STACK[0, 0]
HALF = np.s_[..., ::2, ::2, ::2]
pytestmark = pytest.mark.usefixtures("gputex")  # for its empty folder


def change(path, **pyramid):
    about = json.loads(Path(path, ".zattrs").read_text())
    about["multiscales"][0] |= pyramid
    Path(path, ".zattrs").write_text(json.dumps(about))


def masks_of(image, mask, **reading):
    source = Source(Input(image, mask=mask), Reading(**reading))
    found = np.array([source.mask(index).labels() for index in range(len(source.image))])
    source.close()
    return found


@pytest.mark.parametrize(
    ("unit", "scale"), [("meter", 5e-7), ("angstrom", 5000), ("micrometre", 0.5), ("um", 0.5)]
)
def test_any_unit_of_length_gives_a_pixel_size(unit, scale):
    write_zarr("a.zarr", [PLANE], "yx", [[scale / 2, scale]], unit=unit)
    change("a.zarr", coordinateTransformations=[{"type": "scale", "scale": [2, 1]}])
    with open_image("a.zarr") as image:
        assert image.pixel_size == pytest.approx((0.5, 0.5))


def test_axes_are_known_by_their_types():
    write_zarr("a.zarr", [STACK], "czyx")
    types = {"stain": "channel", "tile": None, "row": "space", "column": "space"}
    change("a.zarr", axes=[{"name": name, "type": kind} for name, kind in types.items()])
    with open_image("a.zarr") as image:
        assert image.axes == {"P": 8, "C": 2, "Y": 32, "X": 48}


def test_version_0_6_declares_its_axes_in_a_coordinate_system():
    write_zarr("a.zarr", [STACK[0]], "cyx")
    axes = json.loads(Path("a.zarr/.zattrs").read_text())["multiscales"][0]["axes"]
    steps = [{"type": "scale", "scale": [1, 2, 3]}, {"type": "identity"}]
    sequence = {"type": "sequence", "output": {"name": "stage"}, "transformations": steps}
    datasets = [{"path": "0", "coordinateTransformations": [sequence]}]
    change(
        "a.zarr", axes=[], coordinateSystems=[{"name": "stage", "axes": axes}], datasets=datasets
    )
    with open_image("a.zarr") as image:
        assert (image.axes, image.pixel_size) == ({"C": 8, "Y": 32, "X": 48}, (2, 3))


def test_a_bare_array_may_name_its_axes():
    zarr.create_array("a.zarr", shape=(8, 32, 48), dtype="u1", dimension_names=list("cyx"))[:] = (
        STACK[0]
    )
    assert_array_equal(read_image("a.zarr", 5), STACK[0, 5])


def test_numbers_as_labels_are_names_unless_they_are_other_channels_numbers():
    write_zarr("a.zarr", [STACK[:, 0]], "cyx", **labelled(405, 488))
    assert "405_riu2_00" in library.extract("a.zarr", "riu2", wide=True, workers=1).column_names
    assert_array_equal(read_image("a.zarr", 488), STACK[1, 0])
    write_zarr("a.zarr", [STACK[:, 0]], "cyx", **labelled(1, 2))
    assert_array_equal(read_image("a.zarr", 1), STACK[1, 0])


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ([1, 10**9, 32, 48], "claims 1,000,000,000 pictures"),
        ([10**9, 1, 32, 48], "claims 1,000,000,000 channels"),
        ([1, 1, 10**9, 10**9], "pixels in a page"),
        ([1, 0, 32, 48], "has no pixels"),
        ([1, 32, 48], "declares the axes c, z, y, x"),
    ],
)
def test_a_header_past_the_limits_costs_only_its_own_image(gputex, shape, cause):
    write("in/good.tif", PLANE)
    write_zarr("in/a.zarr", [STACK[:1, :1]], "czyx")
    header = json.loads(Path("in/a.zarr/0/.zarray").read_text())
    header |= {"shape": shape, "chunks": header["chunks"][-len(shape) :]}
    Path("in/a.zarr/0/.zarray").write_text(json.dumps(header))
    status, _, said = gputex("extract in -o t.parquet --features riu2 --workers 1")
    assert (status, table()["path"]) == (1, ["good.tif"])
    assert cause in said


@pytest.mark.parametrize(
    ("pyramid", "cause"),
    [
        ({"coordinateTransformations": [{"type": "affine", "affine": []}]}, "type affine"),
        ({"coordinateTransformations": [{"type": "scale", "path": "s"}]}, "type scale"),
        ({"coordinateTransformations": [{"type": "scale", "scale": [1]}]}, "but 2 axes"),
        ({"datasets": [{"path": "0"}, {"path": "1"}]}, "lacks the array '1'"),
    ],
)
def test_what_is_not_honoured_is_named(pyramid, cause):
    write_zarr("a.zarr", [PLANE], "yx")
    change("a.zarr", **pyramid)
    with pytest.raises(ImageError, match=cause):
        open_image("a.zarr")


def test_a_level_that_shrinks_depth_gives_its_own_slices_and_serves_no_mpp():
    write_zarr("a.zarr", [STACK, STACK[HALF]], "tzyx", [[1, 1, 1, 1], [1, 2, 2, 2]])
    with open_image("a.zarr", Reading(level=1)) as image:
        assert [(page.t, page.z) for page in image] == [
            (t, z) for t in (0, 1) for z in (0, 2, 4, 6)
        ]
        assert_array_equal([page.read().values for page in image], STACK[HALF].reshape(8, 16, 24))
    with open_image("a.zarr", Reading(mpp=2)) as image:
        means = STACK[1, 7].reshape(16, 2, 24, 2).mean((1, 3))
        assert_array_equal(image[15].read().values, np.rint(means))
        assert_array_equal(image.page(15, 1).read().values, STACK[HALF][1, 3])
    depths = np.broadcast_to(np.arange(8, dtype="u1")[:, None, None], STACK.shape)
    for mask in (depths, depths[0]):
        write("m.tif", mask.reshape(-1, 32, 48))
        assert masks_of("a.zarr", "m.tif", level=1)[:, 0, 0].tolist() == [0, 2, 4, 6] * 2


def test_a_deep_level_has_the_scale_that_it_declares():
    write_zarr("a.zarr", [np.zeros((250, 250), "u1"), PLANE[:7, :7]], "yx", [[1, 1], [32, 32]])
    with open_image("a.zarr", Reading(level=1)) as image:
        assert image[0].scale == (32, 32)


@pytest.mark.parametrize("seed", range(12))
def test_labels_lie_where_their_scale_and_translation_say(seed):
    rng, step, origin = np.random.default_rng(seed), np.array([2, 0.5, 0.25]), np.array([0, 70, -9])
    image = [STACK[0], STACK[0, :, ::2, ::2]]
    write_zarr("a.zarr", image, "zyx", [[*step], [*step * (1, 2, 2)]], origin.tolist())
    factor = rng.choice([1, 2, 4], 3) if seed % 3 else np.ones(3, int)
    start = rng.integers(1, (4, 12, 20))
    labels = rng.integers(1, 9, rng.integers(1, (STACK.shape[1:] - start) // factor + 1), "u2")
    centre = (factor - 1) / 2 if seed % 2 else 0  # or else the corner, as some writers give it
    place = [[*step * factor * 1e3]], [*(origin + (start + centre) * step) * 1e3]
    write_zarr("a.zarr/labels/cells", [labels], "zyx", *place, unit="nanometer")
    expected, enlarged = np.zeros(STACK.shape[1:], int), np.kron(labels, np.ones(factor, int))
    expected[tuple(map(slice, start, start + enlarged.shape))] = enlarged
    assert_array_equal(masks_of("a.zarr", "a.zarr/labels/cells"), expected)
    assert_array_equal(masks_of("a.zarr", "a.zarr/labels/cells", level=1), expected[:, 1::2, 1::2])


def test_an_images_own_labels_are_its_mask(gputex):
    write_zarr("a.zarr", [STACK], "czyx", [[1, 2, 0.5, 0.5]])
    assert own_labels("a.zarr") is None
    group, labels = zarr.open_group("a.zarr/labels", zarr_format=2), np.full((1, 3, 8, 12), 5, "u1")
    write_zarr("a.zarr/labels/cells", [labels], "czyx", [[1, 2, 0.5, 0.5]], [0, 4, 5, 10])
    group.attrs["labels"] = ["cells"]
    assert own_labels("a.zarr") == own_labels("a.zarr/labels") == str(Path("a.zarr/labels/cells"))
    line = "extract a.zarr --masks a.zarr/labels/cells --channel 1 -o t.parquet --overwrite"
    assert gputex(f"{line} --features riu2")[0] == 0
    assert (table()["z"], table()["centroid_x"]) == ([2, 3, 4], [25.5] * 3)
    assert gputex(f"{line} --volume --features firstorder")[0] == 0
    assert table()["firstorder_mean"] == [pytest.approx(STACK[1, 2:5, 10:18, 20:32].mean())]
    group.attrs["labels"] = ["cells", "nuclei"]
    with pytest.raises(Exception, match=r"several label images.*cells or .*nuclei"):
        own_labels("a.zarr")


@pytest.mark.parametrize("scale", [[1, 1, 1], [1, 0.5, 0.5], [2, 0.5, 0.5]])
def test_labels_of_the_images_size_need_not_repeat_its_coordinates(scale):
    write_zarr("a.zarr", [STACK[0]], "zyx", [[2, 0.5, 0.5]], [9, 90, 900])
    write_zarr("m.zarr", [STACK[1], STACK[1][HALF]], "zyx", [scale, [2 * n for n in scale]])
    assert_array_equal(masks_of("a.zarr", "m.zarr"), STACK[1])
    assert_array_equal(masks_of("a.zarr", "m.zarr", mpp=1), STACK[1, :, 1::2, 1::2])


def test_labels_that_cannot_be_placed_are_refused():
    write_zarr("a.zarr", [PLANE, PLANE[::2, ::2]], "yx")
    write_zarr("m.zarr", [PLANE[:16, :24]], "yx", translation=[8, 40])
    with pytest.raises(ImageError, match="does not lie on the image along x"):
        masks_of("a.zarr", "m.zarr")
    write("a.tif", PLANE)
    with pytest.raises(ImageError, match="has a translation, but the image has no coordinates"):
        masks_of("a.tif", "m.zarr")


def test_a_slides_label_from_bioformats2raw_is_known():
    for series, name in enumerate(["", "label image", "T1 map"]):
        write_zarr(f"a.zarr/{series}", [PLANE], "yx", name=name)
    assert [is_slide_extra(f"a.zarr/{series}") for series in range(3)] == [False, True, False]
