"""Arrays as users have them, and what is refused."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

import gputex
from gputex.backends.cpu import counting
from gputex.core.pixels import tile_view, to_gray
from tests import samples
from tests.samples import assert_close

FUNCTIONS = [gputex.encode, gputex.histogram, gputex.cooccurrence, gputex.haralick, gputex.features]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_any_layout_gives_the_same_result(function, device):
    view = tile_view(samples.tiles((2, 20, 26), "uint16"), 9, 5)
    expected = function(view.reshape(-1, 9, 9), "oltp", device="cpu")
    expected = expected.reshape(2, 3, 4, *expected.shape[1:])
    for same in (view, np.asfortranarray(view), view.astype(">u2"), view.tolist()):
        assert_close(function(same, "oltp", device=device), expected)
    assert_close(function(view[:, ::-1], "oltp", device=device), expected[:, ::-1])


@pytest.mark.parametrize("function", FUNCTIONS)
def test_an_empty_stack_gives_an_empty_result(function, device):
    one = function(np.zeros((8, 8), np.uint8), "oltp")
    none = function(np.zeros((2, 0, 8, 8), np.uint8), "oltp", device=device)
    assert (none.shape, none.dtype) == ((2, 0, *one.shape), one.dtype)


def test_colour_is_grey_as_in_pillow(device):
    colour = np.random.default_rng(0).integers(0, 256, (300, 260, 4), np.uint8)
    grey = np.asarray(Image.fromarray(colour).convert("L"))
    assert_array_equal(gputex.encode(colour, "gray", channel_axis=-1, device=device), grey)
    planes = colour[..., :3].transpose(2, 0, 1)
    assert_array_equal(gputex.encode(planes, "gray", channel_axis=0, device=device), grey)


@pytest.mark.parametrize("dtype", samples.TYPES)
def test_grey_stored_as_colour_is_unchanged(dtype):
    grey = samples.tiles((9, 9), dtype)
    assert_array_equal(to_gray(np.stack([grey] * 3), 0), grey, strict=True)


def test_one_mask_serves_all_tiles_and_masked_arrays_bring_their_own(device):
    stack, mask = samples.tiles((3, 12, 12)), samples.mask((12, 12))
    each = np.broadcast_to(mask, stack.shape)
    expected = gputex.histogram(stack, "oltp", mask=each, device="cpu")
    assert_array_equal(gputex.histogram(stack, "oltp", mask=mask * 256, device=device), expected)
    assert_array_equal(
        gputex.histogram(np.ma.array(stack, mask=~each), "oltp", device=device), expected
    )


def test_results_share_no_memory_with_the_input():
    image = samples.tiles((9, 9))
    assert not np.shares_memory(gputex.encode(image, "gray"), image)


@pytest.mark.parametrize("threads", [1, 3])
def test_small_pieces_and_batches_change_nothing(threads, monkeypatch):
    stack, mask = samples.tiles((3, 70, 150), "uint16"), samples.mask((3, 70, 150), holes=0.001)
    spec = "oltp,ulbpm:distances=1+9,glcm:levels=8:range=tile,clbp,mrelbp:radius=4"
    expected = (
        gputex.features(stack, spec, mask=mask),
        gputex.encode(stack, "clbp:radius=2", mask=mask),
    )
    monkeypatch.setattr(counting, "PIECE_BYTES", 2000)
    monkeypatch.setattr(counting.pairs, "MOST_HELD", 1000)
    monkeypatch.setattr(counting.CpuCounting, "batch_bytes", 50_000)
    assert_close(gputex.features(stack, spec, mask=mask, threads=threads), expected[0])
    assert_array_equal(
        gputex.encode(stack, "clbp:radius=2", mask=mask, threads=threads), expected[1]
    )


GREY = np.zeros((8, 8), np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gputex.encode(GREY[:2], "oltp"), "2×8 are too small for oltp; use at least 3×3"),
        (lambda: gputex.features(GREY, "oltp,mrelbp"), "at least 25×25"),
        (lambda: gputex.encode(GREY[0], "oltp"), "no image"),
        (lambda: gputex.encode(GREY * 1j, "oltp"), "complex"),
        (lambda: gputex.encode("a.png", "oltp"), "pass an array"),
        (lambda: gputex.encode([GREY, GREY[1:]], "oltp"), "differ in size"),
        (lambda: gputex.encode(np.full((3, 3), 2**40), "oltp"), "more than 32 bits"),
        (lambda: gputex.features(np.zeros((8, 8, 3))), "channel_axis=-1"),
        (lambda: gputex.features(np.zeros((2, 8, 8, 4))), "channel_axis=-1"),
        (lambda: gputex.features(np.zeros((100, 120, 7))), "channel_axis=-1"),
        (lambda: gputex.features(GREY, mask="m"), "array of numbers"),
        (lambda: gputex.features(GREY, channel_axis=0), "leave it out"),
        (lambda: gputex.features(GREY, mask=GREY[1:]), r"mask has shape \(7, 8\)"),
        (lambda: gputex.encode(GREY, "ulbpm"), "unknown pattern 'ulbpm'"),
        (lambda: gputex.encode(GREY, "clbp"), "such as clbp:points=8:radius=1"),
        (lambda: gputex.encode(GREY / 1, "ltp"), "ltp:threshold="),
        (lambda: gputex.encode(GREY, "lbp", border="wrap"), "valid or reflect"),
        (lambda: gputex.encode(GREY, "lbp", device="gpu"), "auto, cpu, cuda"),
        (lambda: gputex.encode(GREY, "lbp", threads=0), "at least 1"),
        (lambda: gputex.histogram(GREY, "lbp:points=20"), "at most 16 points"),
        (lambda: gputex.cooccurrence(GREY, "ts"), "at most 1,024"),
        (lambda: gputex.cooccurrence(GREY, "lbp", offsets=[(0.5, 1)]), "whole numbers"),
        (lambda: gputex.haralick(GREY, "lbp", offsets=[]), "whole numbers"),
        (lambda: gputex.haralick(GREY, "lbp", names=["fuzz"]), "among asm"),
    ],
)
def test_bad_input_gets_a_sentence(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_small_jobs_load_no_heavy_library():
    code = "import sys, gputex, numpy; gputex.features(numpy.zeros((9, 9))); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"cupy", "sklearn", "matplotlib", "scipy", "dask", "pyarrow"} & set(loaded)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_dask_arrays_stay_lazy(function):
    da = pytest.importorskip("dask.array")
    stack, mask = samples.tiles((4, 3, 12, 12)), samples.mask((12, 12))
    lazy = function(da.from_array(stack, (3, 2, 5, 12)), "lbp", mask=mask)
    expected = function(stack, "lbp", mask=mask)
    assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, expected.shape, expected.dtype)
    assert_array_equal(lazy.compute(), expected, strict=True)
    colour = da.from_array(stack[0], 2)
    assert_array_equal(
        function(colour, "lbp", channel_axis=0), function(stack[0], "lbp", channel_axis=0)
    )
    with pytest.raises(ValueError, match="unknown"):
        function(colour, "nonsense")


def test_more_than_four_channels_are_taken_one_by_one(device):
    bands, mask = samples.tiles((2, 7, 30, 32)), samples.mask((2, 30, 32))
    expected = gputex.features(bands, mask=mask[:, None], device="cpu")
    last = np.moveaxis(bands, 1, -1)
    assert_close(gputex.features(last, mask=mask, channel_axis=-1, device=device), expected)
    assert_close(gputex.features(last[0], mask=mask[0], channel_axis=2, device=device), expected[0])


def test_nan_in_a_mask_does_not_count(device):
    image, kept = samples.tiles((12, 12)), samples.mask((12, 12))
    expected = gputex.histogram(image, "lbp", mask=kept)
    for mask in (np.where(kept, 0.5, np.nan), np.ma.array(np.ones((12, 12)), mask=~kept)):
        assert_array_equal(gputex.histogram(image, "lbp", mask=mask, device=device), expected)
    assert not gputex.histogram(image, "lbp", mask=np.full((12, 12), np.nan), device=device).any()
