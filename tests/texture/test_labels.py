"""Labels and histograms on every backend, against the reference, the papers and scikit-image."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage.feature import local_binary_pattern

import gputex
from gputex import synthetic
from gputex.patterns import parse_pattern
from tests import reference, samples

SQUARES = [
    "lbp",
    "ulbp",
    "riu2",
    "oltp",
    "oltp:sigma=0.137",
    "ltp:threshold=3",
    "ltp:threshold=0.75",
    "ts",
]
OWN = "gray:range=tile"
GRAYS = [OWN, f"{OWN}:levels=6", "gray:levels=16:low=10:high=99.5", f"{OWN}:levels=32:low=20"]
CIRCLES = [
    "lbp:points=12:radius=1.5",
    "ulbp:points=24:radius=3",
    "riu2:radius=1",
    "riu2:points=7:radius=2.3",
]
JOINT = ["clbp:radius=1", "clbp:points=16:radius=2", "mrelbp:radius=2", "mrelbp:radius=4"]


def check(stack, spec, device, mask=None):
    size = parse_pattern(spec).size
    masks = [None] * len(stack) if mask is None else mask
    expected = np.array(
        [reference.labels(tile, spec, m) for tile, m in zip(stack, masks, strict=True)]
    )
    labels = gputex.encode(stack, spec, mask=mask, device=device)
    assert_array_equal(labels, np.where(expected < 0, size, expected))
    counts = [np.bincount(each[each >= 0], minlength=size) for each in expected]
    assert_array_equal(gputex.histogram(stack, spec, mask=mask, device=device), counts, strict=True)


@pytest.mark.parametrize("dtype", samples.TYPES)
def test_square_and_grey_patterns_of_every_type(dtype, device):
    for spec in (
        SQUARES + GRAYS + ["gray", "gray:levels=32:low=0.5"] * (np.dtype(dtype).itemsize == 1)
    ):
        check(samples.tiles((2, 11, 21), dtype), spec, device)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32"])
@pytest.mark.parametrize("spec", CIRCLES + JOINT)
def test_circles(spec, dtype, device):
    side = 2 * parse_pattern(spec).reach
    check(samples.tiles((2, side + 6, side + 9), dtype), spec, device)


@pytest.mark.parametrize("spec", ["mrelbp:radius=6", "mrelbp:radius=8"])
def test_wide_median_rings(spec, device):
    check(samples.tiles((2, 29, 31)), spec, device)


@pytest.mark.parametrize("spec", ["lbp", "oltp", "ts", OWN, "riu2:radius=1.5", *JOINT[::2]])
def test_masks_and_nan(spec, device):
    mask = samples.mask((3, 14, 15))
    mask[2] = False
    for dtype in ("uint8", "uint16"):
        check(samples.tiles(mask.shape, dtype), spec, device, mask)
    gaps = np.where(samples.mask(mask.shape, seed=1), samples.tiles(mask.shape, "float32"), np.nan)
    check(gaps, spec, device)
    check(gaps, spec, device, mask)


@pytest.mark.parametrize("spec", ["oltp", "ltp", "ts"])
def test_every_ternary_ring(spec, device):
    rings = np.array(list(product((54, 60, 66), repeat=8)), np.uint8)
    stack = np.full((6561, 3, 3), 60, np.uint8)
    for k, (dy, dx) in enumerate(reference.SQUARE):
        stack[:, 1 + dy, 1 + dx] = rings[:, k]
    expected = [reference.ternary_label(spec, 60, ring) for ring in rings.tolist()]
    assert gputex.encode(stack, spec, device=device).ravel().tolist() == expected


@pytest.mark.parametrize(
    "spec", ["lbp", "oltp", "oltp:sigma=0.99", "ltp", "ltp:threshold=300", "ts"]
)
def test_every_pair_of_8_bit_values(spec, device):
    """Each centre in a ring of each value: the same labels as where nothing can overflow."""
    image = np.tile(np.arange(256, dtype=np.uint8).repeat(3), (768, 1))
    image[1::3, 1::3] = np.arange(256)[:, None]
    wide = gputex.encode(image.astype(float), spec + ":threshold=5" * (spec == "ltp"), device="cpu")
    assert_array_equal(gputex.encode(image, spec, device=device), wide)


def test_examples_of_the_ulbpm_paper(device):
    assert gputex.encode([[73, 35, 55], [22, 40, 25], [57, 20, 11]], "lbp", device=device) == 69
    rows = "21 35 16 45 56  12 56 85 46 89  54 16 26 35 64  23 15 19 68 45  54 16 39 60 85"
    image = np.array(rows.split(), np.uint8).reshape(5, 5)
    assert gputex.encode(image, "lbp", device=device).tolist() == [
        [8, 0, 156],
        [222, 31, 63],
        [255, 62, 16],
    ]
    assert gputex.encode(image, "ulbp", device=device).tolist() == [
        [8, 1, 0],
        [0, 16, 22],
        [58, 21, 12],
    ]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "float32", "float64"])
@pytest.mark.parametrize(("neighbour", "label"), [(56, 0), (57, 8), (63, 8), (64, 23)])
def test_the_ends_of_the_oltp_band_belong_to_it(neighbour, label, dtype, device):
    tile = np.full((3, 3), neighbour, dtype)
    tile[1, 1] = 60
    assert gputex.encode(tile, "oltp", device=device) == label


@pytest.mark.parametrize("spec", ["lbp", "ts", "riu2:radius=2"])
def test_denormal_floats_are_not_flushed(spec, device):
    steps = samples.tiles((9, 9))
    tiny = steps.astype(np.uint32).view(np.float32)
    assert_array_equal(gputex.encode(tiny, spec, device=device), reference.labels(tiny, spec))


@pytest.mark.parametrize("spec", ["lbp", "oltp", "ts", OWN, "riu2:radius=2", *JOINT[::2]])
def test_infinity_is_a_value_and_the_same_everywhere(spec, device):
    image = samples.tiles((12, 12), "float32")
    image[3, 3], image[8, 7] = np.inf, -np.inf
    labels = gputex.encode(image, spec, device=device)
    assert labels.max() < parse_pattern(spec).size
    assert len(np.unique(labels)) > 3
    assert_array_equal(labels, gputex.encode(image, spec, device="cpu"))


@pytest.mark.parametrize(
    "value", [np.uint8(255), np.uint16(65535), np.int32(2**31 - 1), np.float32(0.1), 1 / 3]
)
def test_a_flat_patch_is_all_ones(value, device):
    for points, radius in [(8, 1), (13, 2.7), (32, 4)]:
        labels = gputex.encode(np.full((11, 11), value), gputex.LBP(points, radius), device=device)
        assert (labels == 2**points - 1).all()


@pytest.mark.parametrize(
    "spec", ["riu2:radius=1", "riu2:points=24:radius=3", "clbp", "mrelbp", "oltp"]
)
def test_quarter_turns_change_no_histogram(spec, device):
    for image in (samples.tiles((33, 33)) // 64, samples.tiles((33, 33)) // 64 / 7):
        counts = gputex.histogram([np.rot90(image, k) for k in range(4)], spec, device=device)
        assert (counts == counts[0]).all()


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
@pytest.mark.parametrize(("points", "radius"), [(8, 1), (16, 2), (24, 3), (10, 1.7)])
def test_scikit_image_agrees_away_from_ties(points, radius, scale, device):
    image = synthetic.textures(40)["cells"] * scale
    ours = gputex.encode(image, gputex.LBP(points, radius), device=device).astype(np.int64)
    r, values, taps = int(np.ceil(radius)), image.tolist(), reference.circle(points, radius)
    theirs = local_binary_pattern(image, points, radius)[r:-r, r:-r].astype(np.int64)
    assert (ours == theirs).mean() > 0.95
    for y, x in np.argwhere(ours != theirs) + r:
        differing = ours[y - r, x - r] ^ theirs[y - r, x - r]
        for p, sample in enumerate(reference.samples(values, y, x, taps)):
            assert not differing >> p & 1 or abs(sample - values[y][x]) < 0.01


@pytest.mark.parametrize("seed", range(12))
def test_labels_do_not_depend_on_where_a_tile_sits(seed, device):
    rng = np.random.default_rng(seed)
    spec = ["ulbp", "oltp", "ts", "gray:levels=7"][seed % 4]
    image, lost = samples.tiles((150, 700), seed=seed), 2 * parse_pattern(spec).reach
    whole = gputex.encode(image, spec, device="cpu")
    height, width = rng.integers(5, 140), rng.choice([16, 64, 640, *rng.integers(5, 690, 3)])
    corners = rng.integers(0, 10, (5, 2))
    stack = np.array([image[y : y + height, x : x + width] for y, x in corners])
    expected = np.array([whole[y : y + height - lost, x : x + width - lost] for y, x in corners])
    assert_array_equal(gputex.encode(stack, spec, device=device), expected, strict=True)
    counts = [np.bincount(each.ravel(), minlength=parse_pattern(spec).size) for each in expected]
    assert_array_equal(gputex.histogram(stack, spec, device=device), counts)


def test_reflected_borders_keep_the_shape(device):
    image = samples.tiles((9, 13))
    expected = reference.labels(np.pad(image, 2, "reflect"), "riu2:radius=2")
    assert_array_equal(
        gputex.encode(image, "riu2:radius=2", border="reflect", device=device), expected
    )
    assert gputex.histogram(image, "clbp", border="reflect", device=device).sum() == 3 * image.size


def test_labels_have_the_smallest_type_that_fits(device):
    image = samples.tiles((9, 9), "float32")
    types = {"lbp": "uint8", "ts": "uint16", "lbp:points=16": "uint16", "lbp:points=32": "uint32"}
    assert {spec: gputex.encode(image, spec, device=device).dtype for spec in types} == types
    image[0, 0] = np.nan
    assert gputex.encode(image, "lbp", device=device)[0, 0] == 256
    assert gputex.encode(image, "lbp:points=32", device=device)[0, 0] == 2**32
    assert gputex.encode(image, "oltp", device=device).dtype == np.uint8


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_pixels_beyond_a_given_end_go_to_that_ends_bin(dtype, device):
    image = np.array([[200, 210, 255]], dtype)
    for option, label in [("high=100", 3), ("high=-5", 3), ("low=300", 0)]:
        spec = f"gray:levels=4:{option}" + ":range=tile" * (dtype != "uint8")
        assert (gputex.encode(image, spec, device=device) == label).all()
        assert (gputex.feature_map(image, spec, window=1, device=device)[..., label] == 1).all()
