"""First-order features, and the matrices of runs, zones and neighbourhoods, in 2-D and 3-D."""

import csv
import re
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from skimage.feature import graycomatrix, graycoprops

import gputex
from gputex.backends.cpu import families
from gputex.backends.cuda.plans import families as family_plan
from gputex.descriptors import parse_features
from tests import ibsi, reference_families as slow, samples
from tests.emulator.arrays import recorded
from tests.samples import assert_close

MATRICES = ("glrlm", "glszm", "gldzm", "ngtdm", "ngldm")
SHAPES = [(3, 11, 14), (2, 5, 6, 9)]


def blobs(shape, seed=0):
    """Smooth int16 values from about -60 to 60, so that there are runs and zones."""
    noise = np.random.default_rng(seed).normal(size=shape)
    smooth = ndimage.gaussian_filter(noise, [0] + [1] * (len(shape) - 1))
    return np.rint(20 * smooth / smooth.std()).astype(np.int16)


def named(values, text, ndim=2):
    return dict(zip(gputex.feature_names(text, ndim=ndim), np.moveaxis(values, -1, 0), strict=True))


def read(data, name):
    itk = pytest.importorskip("SimpleITK")
    return itk.GetArrayFromImage(itk.ReadImage(data / "volumes" / name))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("family", [*MATRICES, "glrlm:merge=true"])
def test_a_matrix_follows_its_definition(family, shape, device):
    stack, mask = blobs(shape), samples.mask(shape, holes=0.15)
    found = gputex.features(
        stack, f"{family}:width=15:low=-90", mask=mask, ndim=len(shape) - 1, device=device
    )
    name, _, merge = family.partition(":")
    definition, levels = getattr(slow, name), ((stack + 90) // 15 + 1) * mask
    assert_close(found, [definition(each, *[True] * bool(merge)) for each in levels])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32", "float32", "float64"])
def test_first_order_features_are_those_of_numpy_and_scipy(dtype, device):
    stack, mask = (blobs(SHAPES[0]) + 100) / (3 if "f" in dtype else 1), samples.mask(SHAPES[0])
    stack = (stack - (0 if "u" in dtype else 40)).astype(dtype)
    found = gputex.features(stack, "firstorder:width=4", mask=mask, device=device)
    for row, tile, counts in zip(found, stack, mask, strict=True):
        levels = (tile[counts] // 4 - tile[counts].min() // 4).astype(int) + 1
        assert_close(row, slow.firstorder(tile[counts], levels, levels.max()))


@pytest.mark.parametrize("merge", [False, True])
def test_pairs_in_a_volume_have_the_features_of_their_matrices(merge, device):
    [volume], mask = blobs((1, 5, 6, 9)), samples.mask((5, 6, 9), holes=0.15)
    text = f"glcm:width=15:low=-90:distances=1+2:merge={merge}:only=contrast+asm+correlation+mcc"
    text = text.replace("mcc", "maximal_correlation")
    expected = []
    for distance in (1, 2):
        matrices = np.array(list(slow.pair_matrices(((volume + 90) // 15 + 1) * mask, distance)))
        matrices = matrices.sum(0, keepdims=True) if merge else matrices
        stacked = np.moveaxis(matrices, 0, -1)[:, :, None]
        expected += [
            graycoprops(stacked, name).mean() for name in ("contrast", "ASM", "correlation")
        ]
        shares = [m[m.any(1)][:, m.any(0)] / m.sum(1)[m.any(1), None] for m in matrices]
        expected += [np.mean([np.sort(np.linalg.eigvals(p @ p).real)[-2] ** 0.5 for p in shares])]
    assert_close(gputex.features(volume, text, mask=mask, ndim=3, device=device), expected)


def test_the_maximal_correlation_is_given_only_by_name(device):
    tile, name = samples.tiles((20, 20)), "maximal_correlation"
    alone = gputex.haralick(tile, "gray:levels=8", names=[name], device=device).mean()
    merged = gputex.features(tile[None], f"glcm:levels=8:only={name},glszm:levels=8", device=device)
    assert_close(merged[0, 0], alone)
    assert 0 < alone < 1
    assert len(gputex.feature_names("glcm:full=true")) == 27
    assert gputex.features(tile * 0, f"glcm:only={name}", device=device).tolist() == [1]


@pytest.mark.parametrize("levels", [257, 1024])
def test_more_than_256_levels(levels, device):
    tile = np.random.default_rng(0).integers(levels, size=(24, 24), dtype=np.uint16)
    tile[0, :2] = 0, levels - 1
    options = f"levels={levels}:low=0:high={levels}"
    assert (gputex.encode(tile, f"gray:{options}", device=device) == tile).all()
    matrix = graycomatrix(tile, [1], -np.arange(4) * np.pi / 4, levels, symmetric=True)
    found = gputex.cooccurrence(tile, f"gray:{options}", device=device)
    assert (found == np.moveaxis(matrix[:, :, 0], -1, 0)).all()
    expected = [graycoprops(matrix, name).mean() for name in ("contrast", "ASM")]
    for text in (f"glcm:{options}", "glcm:width=1"):
        assert_close(gputex.features(tile, f"{text}:only=contrast+asm", device=device), expected)
    assert_close(gputex.features(tile, f"ngldm:{options}", device=device), slow.ngldm(tile + 1))


def test_a_width_bins_as_ibsi_and_pyradiomics_do(device):
    row = np.int16([[-26, -25, -1, 0, 24, 25, 130]])
    for options, expected in {
        "": [0, 1, 1, 2, 2, 3, 7],
        ":low=-30": [0, 0, 1, 1, 2, 2, 6],
        ":low=0:high=60": [0, 0, 0, 0, 0, 1, 2],
    }.items():
        assert gputex.encode(row, f"gray:width=25{options}", device=device).tolist() == [expected]
        mean = gputex.features(row, f"firstorder:width=25{options}", device=device)[18]
        assert mean == pytest.approx(1 + np.mean(expected))
    assert gputex.histogram(row, "gray:width=25:low=0:high=60", device=device).tolist() == [5, 1, 1]


@pytest.mark.parametrize("text", ["ibsi:width=1", "glcm:width=1", "gray:width=1"])
def test_too_many_levels_are_refused_with_a_width_that_works(text, device):
    tile = np.int16([[-1000, 3000]])
    with pytest.raises(ValueError, match=r"4,001 levels of width 1, .* such as width=50\.$"):
        gputex.features(tile, text, device=device)
    assert len(gputex.features(tile, text.replace("=1", "=50"), device=device)) > 12


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("glrlm:width=2:levels=8", "levels or width"),
        ("glrlm:width=2:range=tile", "width alone"),
        ("glrlm:width=2:high=9", "width alone"),
        ("glrlm:width=0", "above 0"),
        ("glrlm:width=1:low=0:high=5000", "width=50"),
        ("glrlm:of=oltp:levels=8", "for grey levels"),
        ("glrlm:of=ts", "6,561 labels"),
        ("glrlm:of=mrelbp", "several scales"),
        ("glrlm:of=olpt", "did you mean oltp"),
        ("glrlm:of=oltp:radius=2", "oltp has no option"),
        ("glcm:merge=true:average=false", "apart"),
        ("gldm", "ngldm"),
    ],
)
def test_options_that_do_not_go_together_are_refused(text, said):
    with pytest.raises(ValueError, match=said):
        parse_features(text)


def test_what_has_no_meaning_in_a_volume_is_refused():
    volume = np.zeros((6, 6, 6), np.uint8)
    for said, text, options in [
        ("only in two dimensions", "spectrum", {}),
        ("13 directions", "glcm:average=false", {}),
        ("not mirrored", "oltp", {"border": "reflect"}),
        ("7×7×7", "riu2:radius=3", {}),
        ("lowest and the highest", "glrlm", {"keep": (5, 1)}),
    ]:
        with pytest.raises(ValueError, match=said):
            gputex.features(volume, text, ndim=3, **options)
    with pytest.raises(ValueError, match=r"no volume; pass \(D, H, W\)"):
        gputex.features(volume[0], "glrlm", ndim=3)


def test_the_text_of_a_pattern_with_options_comes_back():
    feature = gputex.GLRLM(of=gputex.RIU2(points=16, radius=2), merge=True)
    assert parse_features(parse_features(feature).stored()) == (feature,)
    assert parse_features("glrlm:of=gray:levels=8") == parse_features("glrlm:levels=8")


@pytest.mark.parametrize("family", MATRICES)
def test_any_matrix_of_any_patterns_labels(family, device):
    tile, mask = samples.tiles((16, 19)), samples.mask((16, 19))
    labels = gputex.encode(tile, "riu2:points=6", mask=mask)
    found = gputex.features(tile, f"{family}:of=riu2:points=6", mask=mask, device=device)
    assert_close(found, getattr(slow, family)((labels + 1) * (labels < 8)))


def test_patterns_in_a_volume_are_taken_in_three_planes(device):
    [volume], mask = samples.tiles((1, 6, 7, 9)), samples.mask((6, 7, 9))
    turns = [[np.moveaxis(each, axis, 0) for each in (volume, mask)] for axis in range(3)]
    counts = [gputex.histogram(v[:, None], "oltp", mask=m[:, None]).sum((0, 1)) for v, m in turns]
    found = gputex.features(
        volume, "oltp,glszm:of=oltp,gray:levels=4", mask=mask, ndim=3, device=device
    )
    assert_close(found[:75], np.concatenate([each / each.sum() / 3 for each in counts]))
    labels = [gputex.encode(v[:, None], "oltp", mask=m[:, None])[:, 0] for v, m in turns]
    assert_close(found[75:91], np.mean([slow.glszm((k + 1) * (k < 25)) for k in labels], axis=0))
    assert_close(found[91:], np.bincount(volume[mask] // 64) / mask.sum())
    assert gputex.feature_names("oltp", ndim=3)[24:26] == ["oltp_xy_24", "oltp_xz_00"]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float64"])
def test_lbpv_weights_riu2_by_the_variance_of_the_samples(dtype, device):
    tile, mask = samples.tiles((21, 23), dtype), samples.mask((21, 23))
    angles, (y, x) = np.arange(12) * np.pi / 6, np.mgrid[2:19, 2:21]
    places = [[y - 2 * np.sin(a), x + 2 * np.cos(a)] for a in angles]
    ring = [
        ndimage.map_coordinates(tile.astype(float), at, order=1, mode="nearest") for at in places
    ]
    labels = gputex.encode(tile, "riu2:points=12:radius=2", mask=mask)
    weights = np.bincount(labels.ravel(), np.var(ring, axis=0).ravel(), 15)[:14]
    found = gputex.features(tile, "lbpv:points=12:radius=2", mask=mask, device=device)
    assert_allclose(found, weights / weights.sum(), atol=1e-5)  # our points lie on a grid of 1e-5
    flat = gputex.features([tile * 0 + 7] * 2, "lbpv", mask=[mask, mask & False], device=device)
    assert_close(flat, [[0] * 10, [np.nan] * 10])


def test_axis_swaps_and_flips_change_nothing(device):
    [volume], mask = blobs((1, 5, 7, 8)), samples.mask((5, 7, 8), holes=0.1)
    text = "ibsi:width=10,glrlm:of=riu2"
    first = gputex.features(volume, text, mask=mask, ndim=3, device=device)
    for flipped, order in enumerate(permutations(range(3))):
        turned = [np.flip(each.transpose(order), flipped % 3) for each in (volume, mask)]
        assert_close(gputex.features(turned[0], text, mask=turned[1], ndim=3, device=device), first)


@pytest.mark.parametrize("ndim", [2, 3])
def test_one_voxel_flat_and_empty_regions(ndim, device):
    stack = np.full((3, *[6] * ndim), 0.1)
    mask = np.zeros(stack.shape, bool)
    mask[0].flat[9] = mask[1] = True
    found = gputex.features(stack, "ibsi:width=25", mask=mask, ndim=ndim, device=device)
    assert np.isnan(found[2]).all()
    assert np.isfinite(found[1]).all()
    for name, (one, flat, _) in named(found, "ibsi").items():
        assert np.isnan(one) == ("glcm" in name or "ngtdm" in name), name
        if name.endswith(("skewness", "kurtosis", "gray_variance", "order_variance", "contrast")):
            assert flat == 0, name
    assert named(found, "ibsi")["ibsi_glszm_large_zone_emphasis"][:2].tolist() == [1, 36**ndim]


def test_infinite_pixels_have_infinite_energy_whatever_is_masked(device):
    tiles, mask = np.full((2, 4, 4), np.inf), np.arange(32).reshape(2, 4, 4) > 2
    spec = "firstorder:low=0:high=1"
    found = gputex.features(tiles, spec, mask=mask, device=device)
    assert found[:, gputex.feature_names(spec).index("firstorder_energy")].tolist() == [np.inf] * 2


def test_nan_is_masked_and_infinity_is_clipped(device):
    stack, mask = blobs(SHAPES[0]).astype(np.float32), samples.mask(SHAPES[0], holes=0.1)
    masked = gputex.features(stack, "ibsi:width=9", mask=mask, device=device)
    assert_close(
        gputex.features(np.where(mask, stack, np.nan), "ibsi:width=9", device=device), masked
    )
    stack[:, 0, 0], text = (
        stack[:, 1:].max((1, 2)).clip(stack[:, 0, 1:].max(1)),
        "glrlm:width=9,ngtdm:width=9",
    )
    expected = gputex.features(stack, text, device="cpu")
    stack[:, 0, 0] = np.inf
    found = gputex.features(stack, text, device=device)
    assert_close(found, expected)


def test_dropped_values_still_lie_inside_the_mask_for_distances(device):
    [volume], mask = blobs((1, 7, 8, 9)), samples.mask((7, 8, 9), holes=0.005)
    kept, text = mask & (abs(volume) <= 20), "gldzm:width=10:low=-20,glszm:width=10:low=-20,oltp"
    found = gputex.features(volume, text, mask=mask, keep=(-20, 20), ndim=3, device=device)
    assert_close(found[:16], slow.gldzm(((volume + 20) // 10 + 1) * kept, mask))
    assert_close(found[16:], gputex.features(volume, text, mask=kept, ndim=3)[16:])


@pytest.mark.parametrize("shape", [(1, 40, 45), (1, 9, 14, 16)])
@pytest.mark.parametrize("keep", [None, (-25, 30)])
def test_objects_are_their_masked_images(shape, keep, device):
    [image], [regions] = blobs(shape), ndimage.label(blobs(shape, 1) > 8)[:1][0] * 3
    regions[regions == 0] = 1  # which touches all the others
    text, options = (
        "ibsi:width=7,glrlm:of=oltp,lbpv,glcm:range=tile",
        {"ndim": image.ndim, "keep": keep},
    )
    ids, values = gputex.region_features(image, regions, text, device=device, **options)
    stack, masks = (
        np.broadcast_to(image, (len(ids), *image.shape)),
        np.array([regions == k for k in ids]),
    )
    assert_close(values, gputex.features(stack, text, mask=masks, device="cpu", **options))


def test_a_map_is_its_windows(device):
    [image], text = blobs((1, 12, 13)), "ibsi:width=9:low=-99,glcm:width=9:low=-99,lbpv"
    found = gputex.feature_map(image, text, window=7, step=3, device=device)
    assert_close(found[1, 2], gputex.features(image[:7, 3:10], text))
    own = gputex.feature_map(image, "glrlm:width=9", window=7, step=3, device=device)
    assert_close(
        own[1, 2], gputex.features(image[:7, 3:10], f"glrlm:width=9:low={image.min() // 9 * 9}")
    )


def test_long_runs_and_large_zones_of_many_sizes(device):
    lengths = np.random.default_rng(0).integers(1, 90, 120)
    row = np.repeat(np.arange(120) % 3, lengths).astype(np.uint8)[None]
    found = gputex.features(row, "glrlm:width=1,glszm:width=1", device=device)
    assert_close(found, [*slow.glrlm(row + 1), *slow.glszm(row + 1)])


def test_batches_and_stretches_change_nothing(device, monkeypatch):
    stack = blobs((5, 6, 7, 8)) * np.int16([1, 3, 1, 9, 2])[:, None, None, None]
    whole = gputex.features(stack, "ibsi:width=20", ndim=3, device="cpu")
    monkeypatch.setattr(families, "_STRETCH", 100)
    monkeypatch.setattr(families, "_PIXELS_AT_ONCE", 1000)
    monkeypatch.setattr(families.pairs, "MOST_HELD", 100)
    monkeypatch.setattr(family_plan, "VOXEL_BYTES", 2**17)
    assert_close(gputex.features(stack, "ibsi:width=20", ndim=3, device=device), whole)


def test_objects_that_are_counted_apart_keep_their_rows(device, monkeypatch):
    [image], regions = blobs((1, 96, 100)), np.kron(np.arange(1, 81).reshape(8, 10), np.eye(12, 10))
    regions[regions == 0] = 41  # as wide as the image, and in the middle of the rows
    image[regions == 7] *= 9  # with more levels than the others
    text = "ibsi:width=3,glcm:width=3:only=maximal_correlation"
    expected = gputex.region_features(image, regions, text, device="cpu").values
    monkeypatch.setattr(family_plan, "SPARE_BYTES", 0)
    assert_close(gputex.region_features(image, regions, text, device=device).values, expected)


def test_dask_volumes():
    da, stack = pytest.importorskip("dask.array"), blobs((4, 6, 7, 8))
    lazy = gputex.features(da.from_array(stack, (2, 3, 7, 8)), "ibsi:width=9,oltp", ndim=3)
    assert_close(lazy.compute(), gputex.features(stack, "ibsi:width=9,oltp", ndim=3))


@pytest.mark.parametrize(("shape", "expected"), [((3, 6, 7, 8), 11), ((1, 20, 21, 22), 15)])
def test_a_card_takes_few_launches_and_one_wait(shape, expected, emulator):
    stack = emulator.asarray(blobs(shape))
    gputex.features(stack, "ibsi:width=9", ndim=3)
    with recorded() as steps:
        gputex.features(stack, "ibsi:width=9", ndim=3)
    launches = [step for step in steps if step not in ("zeros", "ascontiguousarray", "wait")]
    assert (len(launches), steps.count("wait")) == (expected, 1), steps


@pytest.mark.parametrize(
    ("dataset", "name", "options", "keep"),
    [("digital_phantom", "digital", "1", None), ("config_A", "ct", "25:low=-500", (-500, 400))],
)
def test_ibsis_reference_values(dataset, name, options, keep, data, device):
    image, mask = (read(data, f"{name}_{kind}.nii.gz") for kind in ("image", "mask"))
    box = ndimage.find_objects(mask)[0]

    def measure(volume, merge):
        text, more = f"ibsi:width={options}:merge={merge}", {"keep": keep, "device": device}
        return gputex.features(image[box], text, mask=mask[box], ndim=2 + volume, **more)

    ibsi.check(data, dataset, measure)


def our_name(theirs):
    """For one of pyradiomics's names, by the manual's tables and its rule."""
    manual = (Path(__file__).parents[2] / "docs/migrating.md").read_text("utf-8")
    _, family, name = theirs.split("_")
    if family == "glcm":
        return "glcm_" + re.search(rf"^\| `(\w+)` (\|[^|]*){{4}}\| `{name}` ", manual, re.M)[1]
    row = re.search(rf"^\| `{family}`.*", manual, re.M)
    for old, new in re.findall(r"`(\w+)` → `(\w+)`", row[0] if row else ""):
        name = name.replace(old, new.capitalize())
    name = name.replace("GrayLevel", "Gray").replace("NonUniformity", "Nonuniformity")
    return family.replace("gldm", "ngldm") + re.sub("([A-Z])", r"_\1", name).lower()


def test_pyradiomicss_values_by_the_manuals_names(data, device):
    image, mask = (read(data, f"nrrd/brain1_{kind}.nrrd") for kind in ("image", "label"))
    text, options = (
        "ibsi:width=25,glcm:width=25:only=maximal_correlation",
        {"mask": mask, "ndim": 3},
    )
    plain = named(gputex.features(image, text, device=device, **options), text)
    shifted = named(gputex.features(image + 2000, text, device=device, **options), text)
    with (data / "volumes/nrrd/brain1_pyradiomics.csv").open(encoding="utf-8") as file:
        theirs = dict(list(csv.reader(file))[1:])
    del theirs["original_firstorder_TotalEnergy"]
    assert len(theirs) == 92
    for name, value in theirs.items():
        ours = shifted if name.endswith(("_Energy", "RootMeanSquared")) else plain
        found = ours.get(f"ibsi_{our_name(name)}", ours.get(our_name(name)))
        assert found + 3 * ("Kurtosis" in name) == pytest.approx(float(value), rel=1e-9), name
