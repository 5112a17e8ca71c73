"""Other libraries' tensors are taken wherever arrays are."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gputex
from gputex import augment, compat, synthetic
from tests import samples
from tests.samples import assert_close

TILES = samples.tiles((6, 20, 24))
IMAGES = np.stack([each for seed in range(3) for each in synthetic.textures(32, seed).values()])
CLASSES = np.tile(np.arange(6), 3)


class Tensor:
    """A GPU tensor that offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.fixture
def foreign(cupy):
    return lambda array: Tensor(cupy.asarray(array))


def test_gpu_tensors_come_in_through_dlpack(foreign):
    mask, regions = samples.mask((20, 24)), np.arange(480).reshape(20, 24) // 160
    for call in [
        lambda on: gputex.encode(on(TILES), "lbp", mask=on(mask)),
        lambda on: gputex.region_features(on(TILES[0]), on(regions)).values,
        lambda on: gputex.feature_map(on(TILES[0]), "riu2", window=5, mask=on(mask)),
        lambda on: gputex.g_statistic(on(TILES[0]), on(TILES[1])),
        lambda on: augment.rotate(on(TILES), on(np.arange(6.0))),
        lambda on: compat.graycomatrix(on(TILES[0]), [1], [0]),
    ]:
        assert_close(call(foreign).get(), call(np.asarray))


def test_estimators_take_gpu_tensors_for_every_argument(foreign):
    rows = gputex.features(IMAGES, "riu2")
    for model, X, more in [
        (gputex.NearestNeighbors(), rows, {}),
        (gputex.TextureClassifier("riu2"), IMAGES, {"groups": foreign(np.arange(18))}),
        (gputex.TextureClassifier("riu2", precomputed=True), rows, {}),
    ]:
        model.fit(foreign(X), foreign(CLASSES), **more)
        assert_array_equal(model.predict(foreign(X)), model.predict(X))
        weights = np.arange(18.0)
        expected = model.score(X, CLASSES, weights)
        assert model.score(foreign(X), foreign(CLASSES), foreign(weights)) == expected
    assert_close(gputex.TextureFeatures("riu2").transform(list(map(foreign, IMAGES))), rows)


@pytest.mark.parametrize(
    ("axis", "stored"), [(1, 1), (0, 1), (-3, 1), (3, 3), (2, 3), (-1, 3), (1, 2)]
)
def test_the_transformer_counts_axes_in_the_batch_or_in_an_image(axis, stored):
    colour = samples.tiles((5, 3, 20, 24))
    found = gputex.TextureFeatures(channel_axis=axis).transform(np.moveaxis(colour, 1, stored))
    assert_array_equal(found, gputex.features(colour, channel_axis=1))


def test_short_floats_are_widened():
    class Short:
        dtype = "bfloat16"

        def astype(self, dtype):
            return TILES.astype(dtype)

    assert_array_equal(gputex.encode(Short(), "lbp"), gputex.encode(TILES, "lbp"))


@pytest.mark.parametrize("kind", ["uint8", "float32", "bfloat16"])
def test_a_pytorch_tensor_on_the_cpu_comes_back_as_one(kind):
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(TILES).to(getattr(torch, kind))  # bfloat16 holds each 8-bit value
    for call in [
        lambda t: gputex.features(t, mask=t[0] > 3),
        lambda t: gputex.encode(t, "ts"),
        lambda t: gputex.feature_map(t[0], "riu2", window=5),
        lambda t: gputex.region_features(t[0], t[1] > 99).values,
        lambda t: gputex.g_statistic(t[0, 0], t[1, 0]),
        lambda t: augment.rotate(t, 90),
        lambda t: compat.local_binary_pattern(t[0], 8, 1),
    ]:
        found = call(tensor)
        assert isinstance(found, torch.Tensor)
        assert_close(found.numpy(), call(TILES))
    model = gputex.NearestNeighbors(metric="euclidean").fit(tensor[:, 0], torch.arange(6))
    assert model.score(tensor[:, 0], torch.arange(6)) == 1
