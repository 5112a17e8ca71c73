"""Each filter against SciPy, scikit-image or PyWavelets, and what holds for all of them."""

import tracemalloc
from itertools import permutations, product

import numpy as np
import pytest
from scipy import ndimage
from skimage.filters import gabor

from gputex.filters import parse_filters, planar
from tests import needs

pywt = needs.package("pywt")
EVERY_KIND = {
    2: "none,mean:size=3,log:sigma=1+2,laws:kernel=L5E3+E5S5:invariant=true:energy=2,"
    "gabor:sigma=2:wavelength=5:gamma=1.5:angles=3:average=false,wavelet:name=db2:level=1+2",
    3: "mean:size=3,log:sigma=1.5,laws:kernel=L3E5S3:energy=1,gabor:wavelength=3:angles=4,"
    "wavelet:name=haar,wavelet:name=db2:band=LLH:invariant=true",
}


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape).astype(float)


def responses(image, text, spacing=None, valid=None, box=None):
    valid = None if valid is None else valid[None]
    found = dict(parse_filters(text, image.ndim).responses(image[None], valid, spacing, box))
    return np.concatenate([found[number] for number in range(len(found))])


def close(found, expected, atol=1e-9):
    np.testing.assert_allclose(found, expected, rtol=0, atol=atol)


def turns(image):
    """Yield each right-angle rotation of an image, and the function that undoes it."""
    for axes in permutations(range(image.ndim)):
        for signs in product((1, -1), repeat=image.ndim):
            if np.linalg.det(np.diag(signs)[list(axes)]) > 0:
                flip = tuple(slice(None, None, sign) for sign in signs)
                yield (
                    image.transpose(axes)[flip],
                    lambda turned, axes=axes, flip=flip: turned[flip].transpose(np.argsort(axes)),
                )


@pytest.mark.parametrize("shape", [(21, 30), (11, 12, 13)])
def test_mean_and_log_are_scipys(shape):
    image = noise(*shape)
    mean, log = responses(image, "mean:size=5,log:sigma=1.3")
    close(mean, ndimage.uniform_filter(image, 5))
    close(log, ndimage.gaussian_laplace(image, 1.3))


def test_log_is_the_laplacian_in_space_where_voxels_are_not_cubes():
    z, y, x = np.ogrid[-12:13, -25:26, -25:26]
    for bowl in ((2.0 * z) ** 2, (0.5 * y) ** 2, (0.5 * x) ** 2):  # 2 per mm², so 0.5 per pixel²
        image = bowl + np.zeros((25, 51, 51))
        assert responses(image, "log:sigma=2.5", (2, 0.5, 0.5))[0, 12, 25, 25] == pytest.approx(
            0.5, rel=0.01
        )


@pytest.mark.parametrize("sigma", [0.1, 1, 2.5])
def test_a_normalized_log_ignores_brightness_even_in_thick_slices(sigma):
    z, y, x = np.ogrid[-6:7, -12:13, -12:13]
    bowl = 1000 + (3.0 * z) ** 2 + y**2 + x**2
    [found] = responses(bowl, f"log:sigma={sigma}:normalize=true", (3, 1, 1))
    assert found[6, 12, 12] == pytest.approx(6 * sigma**2, abs=1e-8)


def test_lengths_are_millimetres_if_the_spacing_is_known():
    image = noise(24, 24)
    in_pixels = responses(image, "log:sigma=2,gabor:wavelength=6")
    close(responses(image, "log:sigma=1,gabor:wavelength=3mm", (0.5, 0.5)), in_pixels)
    close(responses(image, "log:sigma=2px,gabor:wavelength=6px", (3, 0.5)), in_pixels)


def test_laws_is_a_convolution_with_a_kernel_of_norm_1_whose_letters_start_with_x():
    image, kernel = noise(20, 24), np.outer([-1, -2, 0, 2, 1], [1, 2, 1])
    expected = ndimage.convolve(image, kernel / np.linalg.norm(kernel))
    plain, energy = responses(image, "laws:kernel=L3E5,laws:kernel=l3e5:energy=3")
    close(plain, expected)
    close(energy, ndimage.uniform_filter(abs(expected), 7))


@pytest.mark.parametrize(
    ("text", "shape", "pool"),
    [
        ("laws:kernel=E5W5", (12, 13), np.max),
        ("laws:kernel=L3E5S5", (7, 8, 9), np.max),
        ("wavelet:name=db2:band=LH:level=2", (16, 17), np.mean),
        ("wavelet:name=db2:band=LLH", (7, 8, 9), np.mean),
    ],
)
def test_invariant_filters_pool_the_responses_of_the_turned_image(text, shape, pool):
    image = noise(*shape)
    each = [back(responses(turned, text)[0]) for turned, back in turns(image)]
    assert len(each) == {2: 4, 3: 24}[image.ndim]
    close(responses(image, f"{text}:invariant=true")[0], pool(each, axis=0))


@pytest.mark.parametrize("name", ["haar", "db3", "coif1", "bior2.2"])
@pytest.mark.parametrize(("shape", "level"), [((32, 40), 1), ((64, 72), 3), ((24, 24, 28), 2)])
def test_wavelets_are_pywaveletss_away_from_the_border(name, shape, level):
    image, bank = noise(*shape), parse_filters(f"wavelet:name={name}:level={level}", len(shape))
    bands = pywt.swtn(image, name, level)[0]
    inner = tuple(slice(margin, -margin) for margin in bank.margins(len(shape), None))
    assert len(bank) == len(bands)
    for each, response in zip(bank, responses(image, bank), strict=True):
        expected = bands[each.band[::-1].replace("L", "a").replace("H", "d")][inner]
        assert expected.size
        close(response[inner], expected)


@pytest.mark.parametrize("route", [planar.by_cosines, planar.by_passes])
@pytest.mark.parametrize("shape", [(32, 40), (37, 29)])  # primes are padded for the transform
@pytest.mark.parametrize("gamma", [1, 1.5, 0.8])
def test_gabor_is_scikit_images(route, shape, gamma, monkeypatch):
    monkeypatch.setattr(planar, "by_cosines", route)
    image, text = noise(*shape), f"gabor:sigma=2:wavelength=5:gamma={gamma}:angles=6"
    expected = [
        np.hypot(*gabor(image, 1 / 5, angle, sigma_x=2, sigma_y=2 / gamma, n_stds=6))
        for angle in np.arange(6) * np.pi / 6
    ]
    scale = 2 * np.pi * 2 * 2 / gamma
    close(responses(image, f"{text}:average=false") / scale, expected, 0.01)  # ours ends at 4σ
    close(responses(image, text)[0] / scale, np.mean(expected, axis=0), 0.01)


def test_gabors_default_sigma_is_scikit_images():
    image, sigma = noise(32, 32), 0.5621719 * 4
    [found] = responses(image, "gabor:wavelength=4:angle=-60") / (2 * np.pi * sigma**2)
    close(found, np.hypot(*gabor(image, 1 / 4, -np.pi / 3, n_stds=6)), 0.01)


def test_gabor_in_a_volume_is_the_mean_over_three_planes_on_both_routes(monkeypatch):
    volume, spacing, text = noise(11, 13, 16), (2, 1, 0.8), "gabor:wavelength=4:gamma=1.2:angle=30"
    planes = []
    for axis in range(3):
        steps = spacing[:axis] + spacing[axis + 1 :]
        slices = [responses(each, text, steps)[0] for each in np.moveaxis(volume, axis, 0)]
        planes.append(np.stack(slices, axis))
    close(responses(volume, text, spacing)[0], np.mean(planes, axis=0), 1e-8)
    monkeypatch.setattr(planar, "by_cosines", planar.by_passes)
    close(responses(volume, text, spacing)[0], np.mean(planes, axis=0), 1e-8)


@pytest.mark.parametrize("shape", [(60, 70), (20, 30, 31)])
@pytest.mark.parametrize("seed", range(3))
def test_a_box_with_its_margin_gives_what_the_whole_image_does(shape, seed):
    rng, image, ndim = np.random.default_rng(seed), noise(*shape), len(shape)
    valid = None if seed == 0 else ndimage.uniform_filter(rng.random(shape), 9) > 0.495
    starts = rng.integers(0, np.subtract(shape, 6))
    box = tuple(slice(start, start + 6) for start in starts.tolist())
    expected = responses(image, EVERY_KIND[ndim], valid=valid)[:, *box]
    for each, whole in zip(parse_filters(EVERY_KIND[ndim], ndim), expected, strict=True):
        margins = parse_filters(str(each), ndim).margins(ndim, None, valid is not None)
        firsts = np.maximum(starts - margins, 0)
        read = tuple(map(slice, firsts, starts + 6 + margins))
        inner = tuple(slice(start, start + 6) for start in (starts - firsts).tolist())
        known = None if valid is None else valid[read]
        close(responses(image[read], str(each), valid=known, box=inner)[0], whole, 1e-8)


@pytest.mark.parametrize("shape", [(30, 31), (12, 13, 14)])
def test_no_data_does_not_bleed(shape):
    text, valid = EVERY_KIND[len(shape)], np.random.default_rng(1).random(shape) > 0.2
    found = responses(np.where(valid, 7, -9999), text, valid=valid)
    close(found[:, valid], responses(np.full(shape, 7), text)[:, valid])
    assert np.isnan(found[:, ~valid]).all()
    for gap in (np.nan, np.inf):
        np.testing.assert_array_equal(responses(np.where(valid, 7, gap), text), found)
    assert np.isnan(responses(np.full(shape, np.nan), text)).all()


def test_flat_tiles_have_flat_responses_and_no_detail():
    flat = np.full((37, 40), 201, np.uint8)
    assert not np.ptp(responses(flat, EVERY_KIND[2]), axis=(1, 2)).any()
    assert not responses(flat, "wavelet:name=db3+coif1:band=LH+HH,laws:kernel=L5E5").any()
    assert (responses(flat, "wavelet:name=haar:band=LL") == 402).all()


def test_a_tile_is_filtered_alone():
    tiles, bank = noise(5, 20, 24) * np.logspace(-6, 6, 5)[:, None, None], EVERY_KIND[2]
    alone = np.stack([responses(tile, bank) for tile in tiles], axis=1)
    for number, response in parse_filters(bank, 2).responses(tiles, None, None):
        np.testing.assert_array_equal(response, alone[number])


def test_memory_does_not_grow_with_the_number_of_filters():
    tiles, peaks = noise(1, 300, 300), []
    for scales in ("3", "3+3.2+3.4+3.6"):
        bank = parse_filters(f"log:sigma={scales},gabor:wavelength={scales}:angle=30+150", 2)
        for _ in range(2):  # the first run imports libraries
            tracemalloc.start()
            for _ in bank.responses(tiles, None, None):
                pass
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        peaks.append(peak)
    assert peaks[1] < peaks[0] + 2 * tiles.nbytes  # for 9 more responses
