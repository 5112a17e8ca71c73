"""The other public functions: objects, maps, compat, distances, estimators and augmentation."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import gputex
from scripts.benchmarks import hand_overs, peers
from scripts.benchmarks.inputs import Input, Sample, cells, plates
from scripts.benchmarks.job import Job, Peer, Work, close
from scripts.benchmarks.stacks import same_haralick

GLCM, LEVELS, WINDOW = "glcm:levels=32", 32, 15
CPU: dict[str, Any] = {"device": "cpu", "threads": 1}
LINEAR = "contrast+idm+correlation+variance+sum_average+inertia+cluster_shade+cluster_prominence"
INNER = np.s_[WINDOW // 2 : -(WINDOW // 2), WINDOW // 2 : -(WINDOW // 2)]
MODELS = 1000


def regions() -> Job:
    def on_cells(function: Callable[[np.ndarray, np.ndarray], Any]) -> Work:
        return lambda s: function(s.pixels[0], cells(s.pixels.shape[-1]))

    loops = {"mahotas": peers.mahotas_regions, "nyxus": peers.nyxus_regions}
    rivals = [
        Peer(name, on_cells(partial(loop, levels=LEVELS)), same_haralick, side=512)
        for name, loop in loops.items()
    ]
    rivals.append(
        Peer("cp_measure", on_cells(partial(peers.cp_texture, levels=LEVELS)), None, side=512)
    )
    return Job(
        f"region_features {GLCM}, a cell in each 32×32",
        Input(1, 3200),
        on_cells(lambda image, labels: gputex.region_features(image, labels, GLCM, **CPU).values),
        rivals,
        times_first_peer=20,
        unit="cells",
        count=lambda s: s.pixels.size / 32**2,
    )


def maps() -> Iterator[Job]:
    def job(spec: str, side: int, *rivals: Peer, **options: Any) -> Job:
        def run(sample: Sample) -> np.ndarray:
            return gputex.feature_map(sample.pixels[0], spec, window=WINDOW, **CPU)

        return Job(f"feature_map {spec}", Input(1, side), run, rivals, unit="windows", **options)

    def windowed_histogram(sample: Sample) -> np.ndarray:
        from skimage.filters import rank

        labels = peers.skimage_lbp(sample.pixels[0], 8, 1, "uniform")
        return rank.windowed_histogram(labels, np.ones((WINDOW - 2,) * 2, bool), n_bins=10)

    def check_linear(sample: Sample) -> None:
        if peers.usable("mahotas"):
            some = sample.cut(1, 24)
            close(linear.run(some)[INNER][..., :2], loop.run(some)[..., 1:])

    loop = Peer(
        "mahotas",
        lambda s: peers.mahotas_map(s.pixels[0], LEVELS, WINDOW),
        lambda found, theirs: same_haralick(found[INNER], theirs),
        side=30,
        count=lambda s: s.pixels[0][INNER].size,
    )
    flash = Peer(
        "flash-radiomics",
        lambda s: peers.flash_map(s.pixels[0], LEVELS, WINDOW),
        lambda found, theirs: same_haralick(found[INNER], theirs[INNER]),
        side=96,
    )
    yield job(GLCM, 256, loop, flash, times_first_peer=150)
    linear = job(f"{GLCM}:only={LINEAR}", 1024)
    title = linear.title.replace(f":only={LINEAR}", ", the 8 linear features")
    yield replace(linear, title=title, check=check_linear)
    yield job("riu2:points=8:radius=1", 512, Peer("scikit-image", windowed_histogram, None))
    yield job("oltp,ulbpm", 512)


def drop_ins() -> Iterator[Job]:
    def same_but_ties(found: np.ndarray, theirs: np.ndarray) -> None:
        assert (found == theirs).mean() > 0.9, "more codes differ than rounded ties explain"

    def job(name: str, side: int, given: str, call: Callable[..., Any], agree: Any = close) -> Job:
        def original(sample: Sample) -> Any:
            return call(getattr(import_module("skimage.feature"), name), sample.pixels[0])

        return Job(
            f"compat.{name}({given})",
            Input(1, side),
            lambda sample: call(getattr(gputex.compat, name), sample.pixels[0]),
            [Peer("scikit-image", original, agree)],
            times_first_peer=1 if side == 64 else None,
        )

    for side in (64, 1024):
        yield job("graycomatrix", side, "4 angles", lambda f, x: f(x, [1], peers.ANGLES))
        lbp = "local_binary_pattern", side
        yield job(*lbp, "8, 1", lambda f, x: f(x, 8, 1, "uniform"), same_but_ties)
    yield job("graycomatrix", 32, "1 angle, 32 levels", lambda f, x: f(x >> 3, [1], [0], 32))
    matrices = gputex.compat.graycomatrix(Input(1).make().pixels[0], [1], peers.ANGLES)
    yield job("graycoprops", 64, "correlation", lambda f, _: f(matrices, "correlation"))
    yield replace(
        job("graycoprops", 64, "contrast", lambda f, _: f(matrices, "contrast")),
        times_first_peer=None,
    )


def predict() -> Job:
    """The default model, on tiles that it was not trained on."""
    known = Input(120).make().pixels[:, ::-1]
    model = gputex.TextureClassifier(device="cpu").fit(known, np.arange(120) % len(plates()))
    model.transformer_.threads = 1
    circle = Peer(
        "scikit-image",
        lambda s: [peers.skimage_lbp(t, 24, 3, "uniform") for t in s.pixels],
        None,
        40,
    )
    title = "TextureClassifier.predict, against one LBP(24, 3)"
    return Job(title, Input(), lambda s: model.predict(s.pixels), [circle], times_first_peer=1.8)


def learning() -> Iterator[Job]:
    def spectra(sample: Sample) -> np.ndarray:
        """Stand-ins that cost nothing to make: 25 pixels of each tile."""
        return sample.pixels[:, :5, :5].reshape(-1, 25) + 1.0

    models, classes = np.random.default_rng(0).random((MODELS, 25)) * 255, np.arange(MODELS) % 10

    def neighbours(estimator: Any, sample: Sample) -> np.ndarray:
        return estimator.fit(models, classes).predict(spectra(sample))

    def brute(sample: Sample) -> np.ndarray:
        from sklearn.neighbors import KNeighborsClassifier

        return neighbours(KNeighborsClassifier(1, algorithm="brute", metric="manhattan"), sample)

    def classify(sample: Sample) -> np.ndarray:
        labels = np.arange(len(sample.pixels)) % 2
        return (
            gputex.TextureClassifier(device="cpu").fit(sample.pixels, labels).predict(sample.pixels)
        )

    def vectors(sample: Sample) -> np.ndarray:
        return gputex.TextureFeatures(**CPU).fit_transform(sample.pixels)

    yield Job(
        f"g_statistic, {MODELS:,} models",
        Input(500),
        lambda s: gputex.g_statistic(spectra(s), models, device="cpu"),
    )
    yield Job(
        f"NearestNeighbors manhattan, {MODELS:,} models",
        Input(),
        lambda s: neighbours(gputex.NearestNeighbors(metric="manhattan", device="cpu"), s),
        [Peer("scikit-learn", brute, tiles=2000)],
    )
    yield predict()
    yield Job("TextureFeatures", Input(200), vectors)
    yield Job("TextureClassifier, fit and predict", Input(200), classify)


def augmentation() -> Iterator[Job]:
    def job(name: str, *arguments: Any, peer: str = "", **options: Any) -> Job:
        def loop(sample: Sample) -> list[np.ndarray]:
            module, function = peer.rsplit(".", 1)
            theirs = getattr(import_module(module), function)
            return [theirs(tile, *arguments, **options) for tile in sample.pixels]

        return Job(
            f"augment.{name}",
            Input(500),
            lambda sample: getattr(gputex.augment, name)(sample.pixels, *arguments),
            [Peer("scikit-image", loop, None)] if peer else [],
        )

    yield job("rotate", 30, peer="skimage.transform.rotate")
    yield job("resize", (48, 48), peer="skimage.transform.resize", order=3)
    yield job("equalize", peer="skimage.exposure.equalize_hist")
    yield job("add_noise", 15)
    yield job("scale_gray", 1.5)


def jobs() -> Iterator[Job]:
    yield regions()
    for some in (hand_overs.jobs, maps, drop_ins, learning, augmentation):
        yield from some()
