"""The kernels that label pixels, each with everything that counts its labels."""

import numpy as np
import pytest

import gputex
from gputex.backends import select
from gputex.backends.cuda.rules import pack
from tests import samples
from tests.backends.edges.compare import compare
from tests.samples import assert_close

SHAPES = [
    (1, 3, 3),
    (150, 4, 5),  # more tiles than a card has processors, so that they share blocks
    (150, 20, 32),
    (3, 64, 64),
    (2, 19, 17),
    (2, 9, 32),
    (1, 40, 1043),
    (1, 37, 2064),
    (1, 2100, 6),
]


@pytest.mark.parametrize("spec", ["ulbp", "oltp", "ts", "gray"])
@pytest.mark.parametrize("function", [gputex.encode, gputex.histogram, gputex.haralick])
def test_packed_rules(function, spec, cupy):
    spec = "ltp" if (function, spec) == (gputex.haralick, "ts") else spec
    for k, shape in enumerate(SHAPES):
        for skip in (0, k % 4 + 1):
            compare(cupy, function, samples.tiles(shape, seed=k)[: 3 if skip else None], spec, skip)


@pytest.mark.parametrize("spec", ["lbp", "oltp", "ts", "gray"])
@pytest.mark.parametrize("function", [gputex.encode, gputex.histogram, gputex.haralick])
def test_packed_rules_with_a_mask(function, spec, cupy):
    spec = "ltp" if (function, spec) == (gputex.haralick, "ts") else spec
    for k, shape in enumerate([(3, 4, 5), (3, 20, 32), (2, 19, 17), (1, 12, 1046)]):
        for mask in (samples.mask(shape, holes=0.02), samples.mask(shape[1:], holes=0.02)):
            compare(cupy, function, samples.tiles(shape, seed=k), spec, k % 2, mask=mask)


@pytest.mark.parametrize("spec", ["oltp", "gray"])
def test_any_byte_but_0_sets_a_mask(spec, cupy):
    stack, mask = samples.tiles((2, 19, 17)), samples.mask((2, 19, 17))
    loose = (mask * np.resize(np.uint8([1, 2, 128, 255]), mask.shape)).view(bool)
    found = gputex.histogram(stack, spec, mask=loose, device="cuda")
    assert_close(found, gputex.histogram(stack, spec, mask=mask, device="cpu"))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32", "int32"])
def test_narrow_rows_of_every_remainder(dtype, cupy):
    for width in range(3, 20):
        stack = samples.tiles((2, 5, width), dtype, seed=width)[..., None]
        for spec in ("lbp:points=32:radius=1", "clbp:radius=1", "oltp", "lbp"):
            compare(cupy, gputex.encode, stack, spec, 1, channel_axis=-1)


@pytest.mark.parametrize("sigma", [0, 0.05, 0.25, 0.333333, 0.999999])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_at_the_ends_of_a_band(dtype, sigma, cupy):
    rng = np.random.default_rng(0)
    centres = np.array([20, -20, 1e-40, 0.1, 3e38, 0, np.inf, *rng.normal(size=9)])[:, None, None]
    with np.errstate(all="ignore"):
        stack = (centres * (1 + sigma * rng.choice([-1, 1], (16, 9, 9)))).astype(dtype)
        stack = np.nextafter(stack, stack * rng.choice([0, 1, 2], stack.shape).astype(dtype))
    stack[:, 1::2, 1::2] = centres
    compare(cupy, gputex.encode, stack, f"oltp:sigma={sigma}")


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("keep", [None, (0.1, 60000)])
def test_objects(dtype, keep, cupy):
    """They touch the edges and each other, lie in each other's boxes, and span several patches."""
    image, regions = samples.tiles((45, 75), dtype), np.zeros((45, 75), int)
    regions[:40, :70], regions[9:20, 30:41], regions[36:, 60:], regions[44, 0] = 2, 3, 9, 70
    regions[41:, 5:9] = regions[:3, 72:] = 5
    mask = samples.mask(image.shape, holes=0.004)
    if dtype == "float32":
        image[25, 20] = np.nan
    spec = "oltp,ulbpm,clbp:radius=2,mrelbp:radius=2,lbpv,gray:range=tile,cdtm,ulbpf,gldzm:of=riu2"

    def values(*arguments, **options):
        return gputex.region_features(arguments[0], regions, arguments[1], **options).values

    compare(cupy, values, image, spec, 1, keep=keep, mask=None if keep else mask)


def test_variances(cupy):
    for shape in [(1, 5, 5), (9, 17, 21), (1, 47, 150)]:
        compare(cupy, gputex.features, samples.tiles(shape), "lbpv:points=12:radius=2", 1)


def extremes(shape, dtype):
    """Return noise in which half of the pixels are at the ends of an integer type's range."""
    rng, ends = np.random.default_rng(0), np.iinfo(dtype)
    noise = rng.integers(ends.min, ends.max, shape, dtype, endpoint=True)
    at_ends = rng.choice(np.array([ends.min, ends.max], dtype), shape)
    return np.where(rng.random(shape) < 0.5, noise, at_ends)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16"])
@pytest.mark.parametrize(
    "spec", ["lbp", "ulbp:points=7:radius=1.5", "clbp:points=12:radius=2.5", "mrelbp:radius=4"]
)
def test_integers_over_their_whole_range(spec, dtype, cupy):
    for skip in range(4):
        compare(cupy, gputex.encode, extremes((2, 15, 21 + skip), dtype), spec, skip)


def test_magnitudes_that_lose_places_in_a_large_tile(cupy):
    compare(cupy, gputex.histogram, extremes((1, 512, 512), "uint16"), "clbp:points=32:radius=1")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_an_infinity_reaches_only_the_samples_that_it_is_part_of(dtype, cupy):
    stack = samples.tiles((2, 16, 17), dtype)
    stack[0, 8, 8], stack[1, 7, 9] = np.inf, -np.inf
    compare(cupy, gputex.encode, stack, "lbp:points=12:radius=1.5")


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
@pytest.mark.parametrize("window", [3, 5, 7, 9])
def test_medians(window, dtype, cupy):
    noise = extremes((2, 45, 14), dtype if dtype.startswith("u") else "int16").astype(dtype)
    for stack in (noise, noise // 100, noise[:, :window, :window].copy()):
        with select("cuda") as backend:
            found = backend.counting.median(cupy.asarray(stack), window).get()
        squares = np.lib.stride_tricks.sliding_window_view(stack, (window, window), (1, 2))
        np.testing.assert_array_equal(found, np.median(squares, (3, 4)))


@pytest.mark.parametrize("sigma", [0, 0.05, 0.333333, 0.333334, 0.000016, 0.999999])
def test_the_band_of_every_16_bit_value_comes_from_one_share(sigma):
    rule, centres = gputex.OLTP(sigma=sigma).rule(np.dtype("u2")), np.arange(2**16)
    table = pack(rule, np.dtype("u2"), masked=False, has_objects=False, width=0).table
    share, constant = table.ravel()[6562 // 2 :][:2].tolist()
    margins = centres * rule.sigma.numerator // rule.sigma.denominator
    np.testing.assert_array_equal((centres * share >> 32) + constant, margins)


@pytest.mark.parametrize("spec", ["oltp:sigma=0.999999", "ltp:threshold=2.5", "ltp:threshold=1e6"])
def test_16_bit_bands_that_pass_the_ends_of_the_range(spec, cupy):
    compare(cupy, gputex.encode, extremes((2, 12, 13), "uint16"), spec)


def test_an_image_too_wide_for_32_bit_offsets_is_refused():
    rule = gputex.RIU2(16, 2).rule(np.dtype("u2"))
    with pytest.raises(MemoryError, match="cannot take circles on an image 1,073,741,824 pixels"):
        pack(rule, np.dtype("u2"), masked=False, has_objects=False, width=2**30)


@pytest.mark.parametrize(
    "spec",
    ["ulbp", "oltp", "gray:range=tile", "ulbp:points=12", "clbp:radius=2", "mrelbp:radius=4"],
)
@pytest.mark.parametrize("function", [gputex.encode, gputex.histogram, gputex.haralick])
def test_scalar_rules(function, spec, cupy):
    for shape in [(1, 13, 13), (5, 17, 21), (1, 47, 150)]:
        stack = samples.tiles(shape, "uint16")
        compare(cupy, function, stack, spec, 1, mask=samples.mask(shape, holes=0.002))


def test_a_histogram_too_long_for_shared_memory(cupy):
    compare(cupy, gputex.histogram, samples.tiles((2, 20, 90), "uint16"), "lbp:points=16:radius=2")
