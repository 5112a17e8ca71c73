import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import gputex
from gputex import TextureClassifier, TextureFeatures
from gputex.core.errors import ReportWarning
from gputex.core.pixels import tile_view
from gputex.files.read import read_image
from gputex.learning.classify.discriminant import METHODS
from gputex.learning.classify.recipe import INVARIANT, Recipe
from gputex.synthetic import textures
from tests.learning.scenes import QUICK


def samples(seeds, size=48):
    pairs = [pair for seed in seeds for pair in textures(size + seed % 3, seed).items()]
    return [image for _, image in pairs], [name for name, _ in pairs]


def test_images_of_mixed_sizes_and_types_keep_their_order(device):
    images, _ = samples([0, 1], 20)
    images[2], images[9] = images[2].astype(np.uint16) * 200, images[9] / 255
    images[4] = np.ma.masked_greater(images[4], 200)
    transformer = TextureFeatures("oltp,ulbpm", device=device)
    expected = [gputex.features(image, "oltp,ulbpm", device="cpu") for image in images]
    np.testing.assert_allclose(transformer.fit_transform(images), expected, rtol=1e-9)
    np.testing.assert_allclose(transformer.transform(np.stack(images[:2])), expected[:2], rtol=1e-9)
    assert transformer.get_feature_names_out().tolist() == gputex.feature_names("oltp,ulbpm")


def test_gpu_images_give_host_rows(cupy):
    images, _ = samples([0, 1], 12)
    found = TextureFeatures("oltp").transform([cupy.asarray(image) for image in images])
    np.testing.assert_array_equal(found, TextureFeatures("oltp", device="cpu").transform(images))


def test_colour_needs_its_axis():
    colour = np.random.default_rng(0).integers(256, size=(2, 12, 14, 3), dtype=np.uint8)
    expected = gputex.features(colour, "oltp", channel_axis=-1)
    for axis, stack in ((-1, colour), (2, colour), (0, np.moveaxis(colour, 3, 1))):
        for given in (stack, list(stack)):
            found = TextureFeatures("oltp", channel_axis=axis).transform(given)
            np.testing.assert_array_equal(found, expected)
    for wrong in (colour, list(colour), colour[0]):
        with pytest.raises(ValueError, match="channel_axis"):
            TextureFeatures().transform(wrong)
    for wrong in (np.zeros((5, 64)), ["a.png"]):
        with pytest.raises(ValueError, match="is no image"):
            TextureFeatures().transform(wrong)


def test_it_works_in_a_grid_search():
    pipeline = make_pipeline(TextureFeatures(), KNeighborsClassifier(1))
    grid = {"texturefeatures__features": ["gray:levels=2", gputex.ULBP()]}
    search = GridSearchCV(clone(pipeline), grid, cv=2, error_score="raise").fit(*samples(range(4)))
    assert search.best_params_ == {"texturefeatures__features": gputex.ULBP()}
    assert pickle.loads(pickle.dumps(search)).score(*samples([9])) == 1


def test_it_names_a_data_frame():
    pytest.importorskip("pandas")
    frame = TextureFeatures("riu2").set_output(transform="pandas").fit_transform(samples([0])[0])
    assert list(frame) == gputex.feature_names("riu2")


def test_the_recipe_ignores_quarter_turns_brightness_and_depth():
    image = textures(48)["ripples"]
    changed = [np.rot90(image), image.astype(np.uint16) * 200 + 77]
    for values in TextureFeatures(INVARIANT).transform(changed):
        np.testing.assert_allclose(values, gputex.features(image, INVARIANT), atol=1e-12)


def test_ulbpf_is_the_power_spectrum_of_the_rooted_arcs():
    image = textures(40)["grain"]
    codes = gputex.histogram(image, "lbp:points=8") / 38**2
    arcs = [[((2**n - 1) * 257 << turn >> 8) & 255 for turn in range(8)] for n in range(1, 8)]
    power = abs(np.fft.rfft(np.sqrt(codes[arcs]), norm="ortho")) ** 2 * (1, 2, 2, 2, 1)
    expected = [*power.ravel(), codes[0], codes[255], 1 - power.sum() - codes[0] - codes[255]]
    np.testing.assert_allclose(gputex.features(image, "ulbpf"), expected, atol=1e-12)


@pytest.mark.parametrize("tile", [3, 8, 16, 32, 64])
def test_the_default_features_fit_the_tile(tile):
    assert Recipe.of(None, tile).features.min_side <= tile


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seeds", [[0], range(4)])
def test_textures_are_told_apart_even_from_one_image_each(method, seeds):
    model = clone(TextureClassifier(QUICK, method=method)).fit(*samples(seeds))
    assert model.score(*samples([7, 8])) == 1


def blobs(rng, counts, apart):
    """Gaussian classes in the 13 columns of ``ulbpm``, apart along the first."""
    labels = np.repeat(range(len(counts)), counts)
    values = rng.normal(size=(len(labels), 13))
    values[:, 0] += apart * labels
    return values * 10.0 ** np.arange(-6, 7), labels


@pytest.mark.parametrize("method", METHODS)
def test_confidence_is_the_chance_of_being_right(method):
    rng = np.random.default_rng(0)
    model = TextureClassifier("ulbpm", method=method, precomputed=True)
    values, labels = blobs(rng, [1000] * 2, 2)
    chances = model.fit(*blobs(rng, [150] * 2, 2)).predict_proba(values)
    assert chances.max(1).mean() == pytest.approx(np.mean(chances.argmax(1) == labels), abs=0.06)


def test_lda_agrees_with_scikit_learn():
    rng = np.random.default_rng(1)
    training, (values, _) = blobs(rng, [200] * 3, 2), blobs(rng, [300] * 3, 2)
    ours = TextureClassifier("ulbpm", method="lda", precomputed=True).fit(*training)
    theirs = LinearDiscriminantAnalysis().fit(*training)
    assert np.mean(ours.predict(values) == theirs.predict(values)) > 0.99


def test_orientation_and_contrast_count_only_where_nothing_else_will_do():
    grains = [textures(40, seed)["grain"] for seed in range(12)]
    weaves = [textures(40, seed)["weave"] for seed in range(12)]
    turned, faint = [grain.T for grain in grains], [128 + grain / 8 for grain in grains]
    for others in (turned, faint):
        model = TextureClassifier().fit(grains[:6] + others[:6], [0] * 6 + [1] * 6)
        assert model.predict(grains[6:] + others[6:]).tolist() == [0] * 6 + [1] * 6
    model = TextureClassifier().fit(grains[:6] + weaves[:6], [0] * 6 + [1] * 6)
    for changed in (np.rot90(grains[9]), faint[9]):
        chances = model.predict_proba([grains[9], changed])
        np.testing.assert_allclose(*chances, atol=0.01)


def test_a_rare_class_is_not_drowned():
    rng = np.random.default_rng(2)
    model = TextureClassifier("ulbpm", precomputed=True).fit(*blobs(rng, [400, 12], 4))
    values, labels = blobs(rng, [300, 300], 4)
    assert np.mean(model.predict(values)[labels == 1] == 1) > 0.8


def test_a_strange_texture_gets_a_low_confidence():
    images, names = samples(range(6))
    known = [k for k, name in enumerate(names) if name != "bricks"]
    model = TextureClassifier(QUICK).fit([images[k] for k in known], [names[k] for k in known])
    with pytest.warns(ReportWarning, match=r"may be wrong: image 1 \(100%\)"):
        chances = model.predict_proba([textures(48, 20)["cells"], np.full((48, 48), 9)])
    familiar, flat = chances.max(1)
    assert flat < 0.3 < 0.8 < familiar


def test_flat_and_missing_samples_do_no_harm():
    images, names = samples(range(3))
    flat, missing = np.zeros((48, 48)), np.full((48, 48), np.nan)
    model = TextureClassifier(QUICK).fit([*images, flat, flat, missing], [*names, *["flat"] * 3])
    assert model.score(*samples([7])) == 1
    assert model.predict([flat]) == ["flat"]
    tie = TextureClassifier(QUICK).fit([flat] * 4, list("aabb")).predict_proba([flat])
    np.testing.assert_allclose(tie, 0.5, atol=1e-3)


def test_bad_training_data_is_refused():
    with pytest.raises(ValueError, match="only one class"):
        TextureClassifier().fit(np.zeros((2, 32, 32)), [1, 1])
    with pytest.raises(ValueError, match="25 columns"):
        TextureClassifier("oltp", precomputed=True).fit(np.eye(2), [1, 2])
    with pytest.raises(ValueError, match="kernel, lda, nearest"):
        TextureClassifier("oltp", method="svm").fit(np.zeros((2, 32, 32)), [1, 2])


def test_real_textures_are_known_at_an_unseen_angle(data):
    def tiles(angle):
        paths = sorted(data.glob(f"rotated/*.{angle}.tiff"))
        return np.concatenate(
            [tile_view(read_image(path), 64).reshape(-1, 64, 64) for path in paths]
        )

    labels = np.repeat(range(4), 64)
    assert TextureClassifier().fit(tiles("000"), labels).score(tiles("120"), labels) >= 0.99


@parametrize_with_checks(
    [TextureClassifier(precomputed=True, method="lda"), TextureClassifier(precomputed=True)]
)
def test_scikit_learns_checks_of_a_classifier_of_rows(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [TextureClassifier(), TextureFeatures()])
def test_scikit_learns_checks_that_need_no_rows(estimator):
    for check in (
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_mixin_order,
    ):
        check(type(estimator).__name__, estimator)


def test_pandas_output_keeps_the_index_so_that_columns_stay_paired():
    pandas = pytest.importorskip("pandas")
    images = list(textures(32).values())
    frame = pandas.DataFrame({"image": images, "age": range(6)}, index=[5, 3, 1, 0, 2, 4])
    both = make_column_transformer((TextureFeatures("riu2"), "image"), ("passthrough", ["age"]))
    expected = np.column_stack([gputex.features(np.stack(images), "riu2"), range(6)])
    for found in (both.set_output(transform="pandas").fit_transform(frame), both.transform(frame)):
        assert found.index.equals(frame.index)
        np.testing.assert_array_equal(found, expected)


def test_a_classifier_pickled_with_the_module_names_of_0_2_opens():
    images = np.stack([*textures(32, 0).values(), *textures(32, 1).values()])
    fitted = TextureClassifier("riu2").fit(images, list(range(6)) * 2)
    stored = pickle.dumps(fitted, protocol=2)
    old = stored.replace(b"gputex.descriptors.columns", b"gputex.pipeline.channels")
    assert old != stored
    assert (pickle.loads(old).predict_proba(images) == fitted.predict_proba(images)).all()


def scans(seeds, size=32):
    """Textures as soft tissue beside some air, in Hounsfield units."""
    pairs = [pair for seed in seeds for pair in textures(size, seed).items()]
    images = np.stack([image for _, image in pairs]).astype(np.int16) - 100
    images[..., :2] = -1024
    return images, [name for name, _ in pairs]


def test_fit_takes_the_zero_from_all_pixels_that_go_negative():
    units, _ = scans([0])
    fitted = TextureFeatures("oltp,oltpm", keep=(-90, 150)).fit(units)
    assert fitted.zero_ == -1024
    stored = (units + 1024).astype(np.uint16)
    expected = gputex.features(stored, "oltp,oltpm", keep=(934, 1174))
    np.testing.assert_array_equal(fitted.transform(units), expected)
    fitted.set_params(keep=None)  # unsigned pixels have their own zero
    np.testing.assert_array_equal(fitted.transform(stored), fitted.transform(units))
    for features, images in [("oltp", stored), ("oltp", units + 1024), ("oltp:zero=0", units)]:
        assert TextureFeatures(features).fit(images).zero_ is None


def test_a_transformer_pickled_without_a_zero_takes_0():
    units, _ = scans([0])
    fitted = TextureFeatures().fit(units)
    del fitted.zero_, vars(oltp := gputex.OLTP())["zero"]
    old = pickle.loads(pickle.dumps(fitted.set_params(features=[oltp])))
    np.testing.assert_array_equal(old.transform(units), gputex.features(units, "oltp"))


def test_a_classifier_and_its_copies_take_the_zero(monkeypatch):
    (units, labels), seen = scans([0, 1]), set()
    rule = gputex.OLTP.rule
    monkeypatch.setattr(
        gputex.OLTP,
        "rule",
        lambda self, dtype: seen.add((dtype.kind, self.zero)) or rule(self, dtype),
    )
    TextureClassifier().fit(units, labels).predict(units)
    assert {zero for kind, zero in seen if kind != "u"} == {-1024}
