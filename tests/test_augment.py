import numpy as np
import pytest
from PIL import Image
from skimage import exposure, transform

from gputex import augment
from gputex.backends import select
from gputex.core.arrays import on_gpu, to_host
from gputex.synthetic import textures

TILES = np.stack(list(textures(64).values()))
CHANGES = {
    "rotate": lambda tiles: augment.rotate(tiles, seed=3),
    "equalize": augment.equalize,
    "noise": lambda tiles: augment.add_noise(tiles, 5, seed=3),
    "resize": lambda tiles: augment.resize(tiles, (20, 30)),
    "scale": lambda tiles: augment.scale_gray(tiles, 3),
}


@pytest.mark.parametrize("angle", [17, 45, -100.5, 400])
def test_rotation_is_the_middle_of_scikit_images(angle):
    tile = TILES[3].astype(float)
    expected = transform.rotate(tile, angle, order=1)[10:-10, 10:-10]
    np.testing.assert_allclose(augment.rotate(tile, angle, size=44), expected, atol=1e-9)


def test_quarter_turns_are_exact_at_full_size_and_keep_nan_in_place():
    tiles = TILES[:4].astype(float)
    tiles[:, 5, 9] = np.nan
    turned = augment.rotate(tiles, [0, 90, 180, 270], size=64)
    np.testing.assert_array_equal(turned, [np.rot90(tile, k) for k, tile in enumerate(tiles)])


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (9, 9), (10, 13), (64, 64), (91, 92)])
def test_no_corner_is_padded(shape):
    """Interpolation keeps a plane flat, and any kind of padding would bend it."""
    plane = np.fromfunction(lambda y, x: 3 * y + 7 * x, shape)
    angles = np.arange(0, 360, 7.5)
    turned = augment.rotate(np.broadcast_to(plane, (len(angles), *shape)), angles)
    for axis in (1, 2):
        np.testing.assert_allclose(np.diff(turned, 2, axis), 0, atol=1e-9)
    with pytest.raises(ValueError, match="does not fit"):
        augment.rotate(plane, 45, size=turned.shape[-1] + 1)


def test_no_rotation_is_a_plain_crop():
    np.testing.assert_array_equal(augment.rotate(TILES, 0, size=41), TILES[:, 11:52, 11:52])


def test_equalisation_is_scikit_images_stretched_to_the_full_range():
    for tile, result in zip(TILES, augment.equalize(TILES), strict=True):
        expected = exposure.rescale_intensity(exposure.equalize_hist(tile), out_range=(0, 255))
        np.testing.assert_allclose(result, expected, atol=0.5 + 1e-9)


def test_equalisation_of_floats_keeps_range_and_nan_and_blends():
    tile = np.array([[10, 11, 12], [50, np.nan, 13]])
    np.testing.assert_allclose(augment.equalize(tile), [[10, 20, 30], [50, np.nan, 40]])
    np.testing.assert_allclose(augment.equalize(tile, 0.5)[0], [10, 15.5, 21])
    np.testing.assert_array_equal(augment.equalize(np.full((5, 5), 7, np.uint8)), 7)


def test_noise_has_each_tiles_own_snr():
    tiles = np.stack([TILES[0] * 1.0, TILES[1] * 50.0])
    tiles[:, 0, 0] = np.nan
    noise = augment.add_noise(tiles, [5, 100]) - tiles
    ratio = np.nanvar(tiles, (1, 2)) / np.nanvar(noise, (1, 2))
    np.testing.assert_allclose(ratio, [5, 100], rtol=0.07)
    assert np.isnan(noise).sum() == 2


def test_integers_neither_wrap_nor_drift():
    tile = np.tile(np.array([0, 128, 255], np.uint8), (300, 30))
    noisy = augment.add_noise(tile, 100)
    assert noisy[tile == 0].max() < 64 and noisy[tile == 255].min() > 192
    assert noisy[tile == 128].mean() == pytest.approx(128, abs=0.3)
    assert augment.scale_gray(tile, 3).max() == 765


@pytest.mark.parametrize(
    "change", [augment.rotate, lambda t, seed: augment.add_noise(t, 5, seed=seed)]
)
def test_seeds(change):
    twins = TILES[[0, 0]]
    first = change(twins, seed=1)
    np.testing.assert_array_equal(first, change(twins, seed=np.random.default_rng(1)))
    assert (first != change(twins, seed=2)).any()
    assert (first[0] != first[1]).any()


def test_resize_is_pillows_bicubic_and_keeps_wide_pixels():
    def pillow(tile):
        return np.asarray(Image.fromarray(tile).resize((30, 20), Image.Resampling.BICUBIC))

    np.testing.assert_array_equal(augment.resize(TILES, (20, 30))[2], pillow(TILES[2]))
    wide = augment.resize(TILES[2].astype(np.int32) + 2**30, (20, 30))
    np.testing.assert_allclose(wide - 2**30, pillow(TILES[2].astype(np.float32)), atol=0.501)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", ">u2", "int64", "float16", "float32"])
@pytest.mark.parametrize("name", CHANGES)
def test_types_and_batch_axes_are_kept_and_the_input_is_untouched(name, dtype):
    tiles = (TILES // 2).astype(dtype).reshape(2, 3, 64, 64)
    tiles.flags.writeable = False
    result = CHANGES[name](tiles)
    assert result.shape[:2] == (2, 3)
    assert result.dtype == (float if name == "scale" else dtype)
    assert len(CHANGES[name](tiles[:0])) == 0


@pytest.mark.parametrize("name", CHANGES)
def test_either_device_gives_the_same_samples(name, device):
    backend = select(device)
    with backend:
        result = CHANGES[name](backend.put(TILES))
    assert on_gpu(result) == (device != "cpu")
    np.testing.assert_array_equal(to_host(result), CHANGES[name](TILES))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: augment.equalize(np.zeros((9, 9, 3))), "colour"),
        (lambda: augment.equalize(np.zeros(9)), "shape"),
        (lambda: augment.equalize(TILES, 2), "strength"),
        (lambda: augment.rotate(TILES, [1, 2]), "one for each tile"),
        (lambda: augment.rotate(TILES, np.nan), "finite"),
        (lambda: augment.add_noise(TILES, -3), "decibels"),
        (lambda: augment.scale_gray(TILES, 0), "above 0"),
        (lambda: augment.resize(TILES, 0.5), "whole numbers"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
