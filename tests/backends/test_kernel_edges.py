"""Each kernel at awkward sizes and alignments. The sanitizers, emulated and real, run this file."""

import numpy as np
import pytest

import gputex
from tests import samples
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


def compare(cupy, function, stack, spec, skip=0, **options):
    """On the card, the stack starts ``skip`` pixels into its memory and ends where that does."""
    memory = cupy.asarray(np.concatenate([np.zeros(skip, stack.dtype), stack.ravel()]))
    found = function(memory[skip:].reshape(stack.shape), spec, **options)
    assert_close(found.get(), function(stack, spec, device="cpu", **options))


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
    for width in range(3, 11):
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


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_families(dtype, cupy):
    for shape in [(1, 1, 1, 1), (3, 1, 7, 1), (2, 5, 9, 33), (1, 2, 3, 700)]:
        stack, mask = samples.tiles(shape, dtype), samples.mask(shape, holes=0.1)
        stack[:, :, : shape[2] // 2] = stack.flat[0]  # long runs and large zones, which are listed
        spec = "ibsi:width=" + ("9" if dtype == "uint8" else "2000")
        compare(cupy, gputex.features, stack[:, None], spec, 1, ndim=3, mask=mask[:, None])
        compare(cupy, gputex.features, stack[:, :1], f"{spec}:merge=true", keep=(0, 200))


def test_variances(cupy):
    for shape in [(1, 5, 5), (9, 17, 21), (1, 47, 150)]:
        compare(cupy, gputex.features, samples.tiles(shape), "lbpv:points=12:radius=2", 1)


@pytest.mark.parametrize(
    "spec",
    ["ulbp", "oltp", "gray:range=tile", "ulbp:points=12", "clbp:radius=2", "mrelbp:radius=4"],
)
@pytest.mark.parametrize("function", [gputex.encode, gputex.histogram, gputex.haralick])
def test_scalar_rules(function, spec, cupy):
    for shape in [(1, 13, 13), (5, 17, 21), (1, 47, 150)]:
        stack = samples.tiles(shape, "uint16")
        compare(cupy, function, stack, spec, 1, mask=samples.mask(shape, holes=0.002))


@pytest.mark.parametrize("levels", [2, 3, 32, 62, 63, 64, 65, 66, 129])
def test_both_layouts_of_a_fused_matrix(levels, cupy):
    stack = np.random.default_rng(levels).integers(0, 256, (2, 50, 45), np.uint8)
    compare(cupy, gputex.haralick, stack, f"gray:levels={levels}", full=True)


def test_a_histogram_too_long_for_shared_memory(cupy):
    compare(cupy, gputex.histogram, samples.tiles((2, 20, 90), "uint16"), "lbp:points=16:radius=2")


@pytest.mark.parametrize("spec", ["oltp", "gray"])
def test_far_offsets(spec, cupy):
    offsets = [(0, 1), (-3, 2), (5, -140), (-150, 0), (0, -200), (-900, 900)]
    for function in (gputex.cooccurrence, gputex.haralick):
        compare(cupy, function, samples.tiles((1, 160, 150)), spec, offsets=offsets)


@pytest.mark.parametrize(
    ("spec", "window", "step"),
    [
        ("glcm:levels=8", 5, 1),
        ("glcm", 18, 3),
        ("ulbpm", 7, 2),
        ("riu2", 20, 1),
        ("riu2", 5, 4),
        ("glcm:levels=9:distances=2+6:only=inverse_variance+information_correlation_1+idm", 6, 1),
    ],
)
def test_sliding(spec, window, step, cupy):
    compare(cupy, gputex.feature_map, samples.tiles((70, 41)), spec, window=window, step=step)
