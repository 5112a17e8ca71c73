"""Segmenters that are learnt from the image itself: from a few strokes, or from no labels."""

import math
import warnings
from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import linalg, ndimage

from gputex.files.read.raster import Raster
from gputex.learning.classify.discriminant import balanced_sample, one_thread
from gputex.learning.segment.patches import PATCH, Codebook, scatter, squares
from gputex.learning.segment.segmenter import CELL, SAMPLES, Segmenter, codes_of, fit_segmenter
from gputex.slices import batches

_AREA = 512
_AREAS = 8
_CLUSTER_PATCHES = 3000
_SPARE_AXES = 2
_ROUNDS = 2


def from_strokes(
    raster: Raster,
    centres: np.ndarray,
    labels: np.ndarray,
    names: list[str],
    seed: int,
    device: str,
) -> Segmenter:
    """Learn from ``(n, 2)`` painted pixels, and then from the regions that grow out of them."""
    codebook, codes = _patches([raster], [centres], PATCH, device)
    known = codebook.has_data(codes)
    for label in np.setdiff1d(labels, labels[known]):
        raise ValueError(
            f"the strokes of {names[label]} lie where the image has no data; move them."
        )
    distinct = len(np.unique(centres[known] // PATCH, axis=0))
    return _refined([raster], codebook, codes[known], labels[known], distinct, seed, keep=True)


def from_clusters(rasters: Sequence[Raster], count: int, seed: int, device: str) -> Segmenter:
    """Find ``count`` textures with no labels, in some images of one pixel type.

    The quarters of a small square mostly show one texture, so the directions in which squares
    differ more than their own quarters do are those that tell textures apart. K-means runs there.
    """
    too_plain = ValueError(f"the image is too small, flat or empty to show {count} textures.")
    rng, each = np.random.default_rng(seed), _CLUSTER_PATCHES // len(rasters)
    centres = [np.unique(scatter(r.shape, each, 2 * PATCH, rng), axis=0) for r in rasters]
    codebook, codes = _patches(rasters, centres, 2 * PATCH, device)
    quarters = squares(codes, PATCH).reshape(-1, PATCH, PATCH, codes.shape[-1])
    quarters = quarters[codebook.has_data(quarters).reshape(-1, 4).all(axis=1).repeat(4)]
    if len(quarters) < 4 * count:
        raise too_plain
    rows = np.sqrt(codebook.histograms(quarters)).reshape(-1, 4, codebook.columns)
    means = rows.mean(axis=1)
    offsets = (rows - means[:, None]).reshape(-1, codebook.columns)
    within = (offsets.T @ offsets).astype(float) / len(offsets)
    distinct = min(len(means), sum(math.prod(r.shape) for r in rasters) // (2 * PATCH) ** 2 + 1)
    within += (200 / distinct * within.diagonal().mean() + 1e-9) * np.eye(len(within))
    best = (codebook.columns - count - _SPARE_AXES, codebook.columns - 1)
    with one_thread():
        _, axes = linalg.eigh(np.cov(means.T), within, subset_by_index=best)
    found = _k_means((rows - means.mean(axis=0)) @ axes, count, seed)
    if len(set(found) - {-1}) < count:
        raise too_plain
    labels = found.repeat(4)
    kept = labels >= 0
    return _refined(rasters, codebook, quarters[kept], labels[kept], 4 * distinct, seed, keep=False)


def _k_means(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each square's cluster, or -1, given the ``(squares, 4, axes)`` points of its quarters.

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
    return max(trials, key=lambda trial: trial[0])[1]


def _patches(
    rasters: Sequence[Raster], centres: Sequence[np.ndarray], side: int, device: str
) -> tuple[Codebook, np.ndarray]:
    """Within one image the lighting is the same, so brightness and contrast are worth a vote."""
    codebook = Codebook(device=device)
    side += 2 * codebook.reach
    cut = [r.squares(c - side // 2, side)[0] for r, c in zip(rasters, centres, strict=True)]
    pixels = np.concatenate([values for values, _ in cut])
    mask = np.concatenate([np.ones(v.shape, bool) if m is None else m for v, m in cut])
    codebook = codebook.with_lighting(pixels, mask)
    return codebook, codebook.codes(pixels, mask)


def _refined(
    rasters: Sequence[Raster],
    codebook: Codebook,
    codes: np.ndarray,
    labels: np.ndarray,
    distinct: int,
    seed: int,
    keep: bool,
) -> Segmenter:
    """Fit, segment some of the image, and fit again to the insides of the regions found.

    The first patches stay in if ``keep``, and otherwise only for a class that found no region.
    """
    rng = np.random.default_rng(seed)
    model = fit_segmenter(codebook, codes, labels, distinct)
    windows = [(r, *w) for r in rasters for w in product(*(batches(n, _AREA) for n in r.shape))]
    chosen = [windows[k] for k in np.sort(rng.permutation(len(windows))[:_AREAS])]
    areas = [
        codes_of(raster, codebook, y.start, x.start, y.stop - y.start, x.stop - x.start)
        for raster, y, x in chosen
    ]
    for _ in range(_ROUNDS):
        found = [_insides(model, codebook, area, SAMPLES // len(areas), rng) for area in areas]
        more, more_labels = (np.concatenate(part) for part in zip(*found, strict=True))
        kept = keep | ~np.isin(labels, more_labels)
        model = fit_segmenter(
            codebook,
            np.concatenate([codes[kept], more]),
            np.concatenate([labels[kept], more_labels]),
            distinct * keep + len(more) // 4 + 1,
        )
    return model


def _insides(
    model: Segmenter, codebook: Codebook, codes: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Patches that lie wholly within one region, and their classes."""
    classes = model.cell_beliefs(codes).argmax(axis=0)
    size = PATCH // CELL + 2
    pure = ndimage.minimum_filter(
        classes, size, mode="constant", cval=-1
    ) == ndimage.maximum_filter(classes, size)
    cells = 2 * np.argwhere(pure[::2, ::2])
    labels = classes[tuple(cells.T)]
    chosen = balanced_sample(labels, most, rng)
    y, x = (cells[chosen] * CELL - PATCH // 2).T[..., None, None]
    patches = codes[y + np.arange(PATCH)[:, None], x + np.arange(PATCH)]
    known = codebook.has_data(patches)
    return patches[known], labels[chosen][known]
