"""Dense maps against the features of windows that are cut out one by one."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import gputex
from gputex.descriptors.formulas import FULL
from gputex.texture import map_job
from tests import samples
from tests.samples import assert_close

SLIDING = "only=" + "+".join(name for name in FULL if name != "joint_maximum")


def brute_force(image, spec, window, step=1, mask=None):
    def windows(plane):
        padded = np.pad(plane, (window // 2, (window - 1) // 2), "reflect")
        return sliding_window_view(padded, (window, window))[::step, ::step]

    return gputex.features(
        windows(image), spec, mask=None if mask is None else windows(mask), device="cpu"
    )


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("spec", "window", "step"),
    [
        ("oltp,ulbp,riu2:radius=2,gray:levels=8,ulbpf", 9, 1),
        ("oltp,lbp", 10, 3),
        (f"glcm:levels=32:{SLIDING}", 15, 1),
        (f"glcm:{SLIDING}", 6, 2),
        (f"ulbpm:{SLIDING},oltpm:average=false", 20, 3),
        ("glcm:levels=4:distances=1+3+7", 5, 1),
        ("glcm:levels=4", 1, 1),
        ("glcm:levels=8:full=true,clbp:radius=1,cdtm,ts", 7, 5),
        ("oltp,ulbpm", 5, 11),
    ],
)
def test_each_position_is_its_windows_features(spec, window, step, masked, device):
    image, mask = samples.tiles((23, 31)), None
    if masked:
        mask = samples.mask(image.shape)
        mask[:12, :12] = False
    found = gputex.feature_map(image, spec, window=window, step=step, mask=mask, device=device)
    assert_close(found, brute_force(image, spec, window, step, mask))


@pytest.mark.parametrize("name", FULL[::3] + FULL[11:13])
def test_one_feature_alone(name, device):
    image, spec = samples.tiles((12, 14)), f"glcm:levels=16:only={name}"
    assert_close(
        gputex.feature_map(image, spec, window=5, device=device), brute_force(image, spec, 5)
    )


def test_nearly_flat_windows_far_from_the_images_mean(device):
    image = np.full((30, 60), 255, np.uint8)
    image[:, :20], image[14, 45], image[5, 5] = 0, 254, 1
    spec = f"glcm:{SLIDING}"
    assert_close(
        gputex.feature_map(image, spec, window=13, device=device), brute_force(image, spec, 13)
    )


def test_a_window_with_more_pairs_than_16_bits_hold(device):
    image, spec = samples.tiles((270, 270)) // 200, "glcm:levels=4,riu2"
    found = gputex.feature_map(image, spec, window=260, step=65, device=device)
    assert_close(found, brute_force(image, spec, 260, 65))


def test_grey_levels_are_binned_once_and_nan_is_no_data(device):
    image = samples.tiles((20, 25), "float32") + np.arange(25, dtype=np.float32) * 100
    image[4, 7] = np.nan
    fixed = f"glcm:levels=16:low={np.nanmin(image)}:high={np.nanmax(image)}"
    found = gputex.feature_map(image, "glcm:levels=16:range=tile", window=7, device=device)
    assert_close(found, brute_force(image, fixed, 7))
    flat = gputex.feature_map(
        np.full((5, 5), 0.3), "gray:levels=4:range=tile", window=3, device=device
    )
    assert (flat == [1, 0, 0, 0]).all()
    assert np.isnan(
        gputex.feature_map(np.full((5, 5), np.nan), "glcm:range=tile", window=3, device=device)
    ).all()


@pytest.mark.parametrize(("window", "step"), [(8, 1), (9, 2), (4, 7)])
def test_a_tiny_memory_budget_gives_the_same_bits(window, step, monkeypatch, device):
    image, spec = samples.tiles((41, 50), "uint16"), "oltp,glcm:levels=8:range=tile"
    options = {
        "window": window,
        "step": step,
        "mask": samples.mask((41, 50), holes=0.002),
        "device": device,
    }
    whole = gputex.feature_map(image, spec, **options)
    monkeypatch.setattr(map_job, "PIECE_VALUES", {"cpu": 1, "cuda": 1})
    assert_array_equal(gputex.feature_map(image, spec, **options), whole)


def test_a_tall_narrow_image_and_a_wide_one(device):
    for image in (samples.tiles((301, 9)), samples.tiles((9, 301))):
        found = gputex.feature_map(image, "glcm:levels=8,riu2", window=6, device=device)
        assert_close(found, brute_force(image, "glcm:levels=8,riu2", 6))


def test_dask_images_stay_lazy():
    da = pytest.importorskip("dask.array")
    colour, mask = samples.tiles((3, 40, 45), "uint16"), samples.mask((40, 45))
    options = {"window": 8, "step": 2, "mask": mask, "channel_axis": 0}
    lazy = gputex.feature_map(
        da.from_array(colour, (1, 13, 21)), "riu2,glcm:levels=8:range=tile", **options
    )
    assert isinstance(lazy, da.Array)
    assert lazy.npartitions > 4
    assert_array_equal(
        lazy.compute(), gputex.feature_map(colour, "riu2,glcm:levels=8:range=tile", **options)
    )


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((9, 20), {"window": 11}, "larger than the image, which is 9 high and 20 wide"),
        ((9, 9), {"window": 2}, "at least 3"),
        ((9, 9), {"window": 5, "step": 0}, "at least 1"),
    ],
)
def test_bad_settings(shape, options, message):
    with pytest.raises(ValueError, match=message):
        gputex.feature_map(np.zeros(shape), **options)


def test_a_lone_window_of_2_at_the_edge_is_mirrored(device):
    """Its pixels are 1 and 0: as many as it reads, but in the other order."""
    image, spec = samples.tiles((3, 12), seed=3), "glcm:average=false"
    image[:2, :2] = [[0, 9], [50, 200]]
    found = gputex.feature_map(image, spec, window=2, step=3, device=device)
    assert_close(found, brute_force(image, spec, 2, 3))


def test_an_image_of_one_level(device):
    flat = np.zeros((20, 20), np.uint8)
    found = gputex.feature_map(flat, "glcm:width=25:only=asm+contrast", window=5, device=device)
    assert_close(found, np.broadcast_to([1.0, 0.0], found.shape))
