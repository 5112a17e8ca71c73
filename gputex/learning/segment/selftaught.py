"""Segmenters that are learnt from whole scenes: from strokes, from masks, or from no labels."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import linalg

from gputex.core.slices import batches
from gputex.learning.common.executor import one_thread
from gputex.learning.common.tiles import joined
from gputex.learning.segment.adaptation import insides
from gputex.learning.segment.choice import least_sensitive
from gputex.learning.segment.patches import PATCH, Codebook, scatter, squares
from gputex.learning.segment.scene import Planes, Scene
from gputex.learning.segment.segmenter import SAMPLES, Segmenter, fit_segmenter, planes_of, share_of

_AREA = 512
_AREAS = 8
_CLUSTER_PATCHES = 3000
_SPARE_AXES = 2
_ROUNDS = 2
_LEAST_GROWN = (16, 100)  # patches to cross-validate on: for the two largest classes, and the rest
_COLOUR_GAIN = 1.1  # how much more clusters must be worth with colour, for it to draw them


def from_strokes(
    scene: Scene,
    centres: np.ndarray,
    labels: np.ndarray,
    names: list[str],
    seed: int,
    device: str,
) -> Segmenter:
    """Learn from ``(n, 2)`` painted pixels, and then from the regions that grow out of them.

    Colour helps the regions to grow. But it would tie the model to this image's lighting, so the
    model of a colour image keeps only what it needs, and learns the rest from each image.
    """
    codebook, codes = _patches([scene], [centres], PATCH, device)
    known = codebook.has_data(codes)
    if len(lost := np.setdiff1d(labels, labels[known])):
        raise ValueError(
            f"the strokes of {names[lost[0]]} lie where the image has no data; move them."
        )
    distinct = len(np.unique(centres[known] // PATCH, axis=0))
    codes, labels, distinct = _grown(
        [scene], codebook, codes[known], labels[known], distinct, seed, keep=True
    )
    is_grown = np.arange(len(labels)) >= known.sum()  # those on the strokes overlap too much
    sizes = np.bincount(labels, is_grown)
    is_large = sizes >= np.clip(np.sort(sizes)[-2], *_LEAST_GROWN)
    if not codebook.reads_tints or is_large.sum() < 2:
        return fit_segmenter(codebook, codes, labels, distinct)
    plain = Codebook.of_texture(codebook.channels, device)
    with_contrast = codebook.first(len(plain.with_contrast().planes))
    codebooks = plain, with_contrast, codebook.without_tints(), codebook
    candidates = ((each, each.own(codes)) for each in codebooks)
    model = least_sensitive(candidates, labels, distinct, is_grown & is_large[labels])
    return replace(model, adapts=True)


def from_examples(
    planes: Planes, labels: np.ndarray, names: list[str], distinct: int, channels: int, device: str
) -> Segmenter:
    """Learn from squares whose middle pixels have known classes.

    Such images mostly come from one camera, and a defect or a lesion is often just darker. So
    brightness, contrast and colour vote, and nothing is learnt from the image to be segmented.
    """
    codebook, codes = _coded(Codebook.of_texture(channels, device), planes)
    known = codebook.has_data(codes)
    if len(lost := np.setdiff1d(labels, labels[known])):
        raise ValueError(f"the class {names[lost[0]]} has too little data round it to be learnt.")
    return fit_segmenter(codebook, codes[known], labels[known], distinct)


def from_clusters(scenes: Sequence[Scene], count: int, seed: int, device: str) -> Segmenter:
    """Find ``count`` textures with no labels, in some images of one pixel type.

    The quarters of a small square mostly show one texture, so the directions in which squares
    differ more than their own quarters do are those that tell textures apart. K-means runs there.
    """
    too_plain = ValueError(f"the image is too small, flat or empty to show {count} textures.")
    rng = np.random.default_rng(seed)
    each = share_of(_CLUSTER_PATCHES, len(scenes[0].channels)) // len(scenes)
    centres = [np.unique(scatter(scene.shape, each, 2 * PATCH, rng), axis=0) for scene in scenes]
    codebook, codes = _patches(scenes, centres, 2 * PATCH, device)
    quarters = squares(codes, PATCH).reshape(-1, PATCH, PATCH, codes.shape[-1])
    quarters = quarters[codebook.has_data(quarters).reshape(-1, 4).all(axis=1).repeat(4)]
    if len(quarters) < 4 * count:
        raise too_plain
    rows = np.sqrt(codebook.histograms(quarters)).reshape(-1, 4, codebook.columns)
    distinct = min(
        len(rows), sum(math.prod(scene.shape) for scene in scenes) // (2 * PATCH) ** 2 + 1
    )
    worth, found = _k_means(_projected(rows, count, distinct), count, seed)
    if codebook.reads_tints:
        grey = rows[..., : codebook.without_tints().columns]
        grey_worth, grey_found = _k_means(_projected(grey, count, distinct), count, seed)
        # Half of the greatest worth is more than the noise of a small image reaches.
        if grey_worth > max(worth / _COLOUR_GAIN, math.log(count) / 2):
            found = grey_found
    if len(set(found) - {-1}) < count:
        raise too_plain
    labels = found.repeat(4)
    kept = labels >= 0
    grown = _grown(scenes, codebook, quarters[kept], labels[kept], 4 * distinct, seed, keep=False)
    return fit_segmenter(codebook, *grown)


def _projected(rows: np.ndarray, count: int, distinct: int) -> np.ndarray:
    """``(squares, 4, columns)`` rows, on the few axes that best tell so many textures apart."""
    columns, means = rows.shape[2], rows.mean(axis=1)
    offsets = (rows - means[:, None]).reshape(-1, columns)
    within = (offsets.T @ offsets).astype(float) / len(offsets)
    within += (200 / distinct * within.diagonal().mean() + 1e-9) * np.eye(columns)
    best = (columns - count - _SPARE_AXES, columns - 1)
    with one_thread():
        _, axes = linalg.eigh(np.cov(means.T), within, subset_by_index=best)
    return (rows - means.mean(axis=0)) @ axes


def _k_means(points: np.ndarray, count: int, seed: int) -> tuple[float, np.ndarray]:
    """The clusters' worth, and each square's cluster or -1, from ``(squares, 4, axes)`` quarters.

    Squares whose quarters differ most may lie on a border, and a point's direction often says
    more than its length; but either idea can lose a small region. So each is tried, and the
    clusters win in which one quarter of a square tells most about the opposite one.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.metrics import mutual_info_score
    from sklearn.preprocessing import normalize

    purest = np.argsort(points.var(axis=1).sum(axis=1), kind="stable")
    trials = []
    with warnings.catch_warnings(), one_thread():
        warnings.simplefilter("ignore", ConvergenceWarning)
        for share, change in product((0.6, 1), (normalize, np.asarray)):
            used = purest[: max(count, round(share * len(points)))]
            means = KMeans(count, n_init=10, random_state=seed).fit(change(points[used].mean(1)))
            each = means.predict(change(points.reshape(-1, points.shape[2]))).reshape(-1, 4)
            found = np.full(len(points), -1)
            found[used] = means.labels_
            trials.append((mutual_info_score(each[:, :2].ravel(), each[:, :1:-1].ravel()), found))
    return max(trials, key=lambda trial: trial[0])


def _patches(
    scenes: Sequence[Scene], centres: Sequence[np.ndarray], side: int, device: str
) -> tuple[Codebook, np.ndarray]:
    """Return a codebook, and its codes of the squares at these centres.

    Within one image the lighting is the same, so brightness, contrast and colour may vote.
    """
    codebook = Codebook.of_texture(len(scenes[0].channels), device)
    side += 2 * codebook.reach
    if all(scene.offers_tints for scene in scenes):
        scenes = [scene.with_tints() for scene in scenes]
    pairs = zip(scenes, centres, strict=True)
    planes = joined(scene.squares(points - side // 2, side) for scene, points in pairs)
    return _coded(codebook, planes)


def _coded(plain: Codebook, planes: Planes) -> tuple[Codebook, np.ndarray]:
    """Return the codebook with the contrast and the levels of some squares, and their codes."""
    codebook = plain.with_contrast([planes]).with_levels(planes)
    return codebook, codebook.codes(planes)


def _grown(
    scenes: Sequence[Scene],
    codebook: Codebook,
    codes: np.ndarray,
    labels: np.ndarray,
    distinct: int,
    seed: int,
    keep: bool,
) -> tuple[np.ndarray, np.ndarray, int]:
    """Fit, segment some of the images, and take the insides of the regions found as patches.

    The first patches stay in if ``keep``, and otherwise only for a class that found no region.
    """
    rng = np.random.default_rng(seed)
    areas, most = _areas(scenes, codebook, rng), share_of(SAMPLES, codebook.channels)
    grown = codes, labels, distinct
    for _ in range(_ROUNDS):
        more, more_labels = insides(fit_segmenter(codebook, *grown), codebook, areas, most, rng)
        kept = keep | ~np.isin(labels, more_labels)
        grown = (
            np.concatenate([codes[kept], more]),
            np.concatenate([labels[kept], more_labels]),
            (distinct if keep else 0) + len(more) // 4 + 1,
        )
    return grown


def _areas(
    scenes: Sequence[Scene], codebook: Codebook, rng: np.random.Generator
) -> list[np.ndarray]:
    """The codes of a few areas of each image."""
    areas, each = [], -(-share_of(_AREAS, codebook.channels) // len(scenes))
    if codebook.reads_tints:
        scenes = [scene.with_tints() for scene in scenes]
    for scene in scenes:
        windows = list(product(*(batches(length, _AREA) for length in scene.shape)))
        for k in np.sort(rng.permutation(len(windows))[:each]):
            areas.append(codebook.codes(planes_of(scene, codebook.reach, *windows[k])))
    return areas
