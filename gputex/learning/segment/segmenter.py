"""A class for each pixel.

Every pattern label carries a learnt vote for each class. That is a linear classifier of
histograms, so the votes of a region are the sum of those of its pixels, and no window is needed:
votes are summed in small cells, and a Potts model draws the borders.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage, special

from gputex.files.read.raster import Raster
from gputex.learning.classify.discriminant import one_thread
from gputex.learning.segment.patches import PATCH, Codebook, squares
from gputex.learning.segment.potts import beliefs
from gputex.slices import batches

CELL = 4
MAX_CLASSES = 255
SAMPLES = 16_000
"""About how many patches a segmenter is fitted to."""
MARGIN = 96
"""How far round a piece of an image the evidence is heard."""

_BORDER_COST = 8.0
_MOST_AGAINST = 12.0  # the most that one cell can count against a class


@dataclass(frozen=True)
class Segmenter:
    """The votes of F codes for K classes."""

    features: str
    weights: np.ndarray  # (F, K)
    bias: np.ndarray  # (K,)

    def scores(self, codes: np.ndarray) -> np.ndarray:
        """``(n, K)`` log-odds of ``(n, h, w, patterns)`` patches. Missing pixels cast no vote."""
        codebook = Codebook(self.features)
        votes = self.weights + self.bias / len(codebook.patterns)
        votes = np.pad(votes, ((0, 1), (0, 0))).astype(np.float32)
        return np.concatenate(
            [codebook.counts(codes[s]) @ votes for s in batches(len(codes), 4096)]
        )

    def cell_beliefs(self, codes: np.ndarray, smoothing: float = 1) -> np.ndarray:
        """``(K, H / CELL, W / CELL)`` probabilities for ``(H, W, patterns)`` codes."""
        cells = squares(codes, CELL)
        scores = self.scores(cells.reshape(-1, *cells.shape[2:])).T.reshape(-1, *cells.shape[:2])
        scores = np.maximum(scores - scores.max(axis=0), -_MOST_AGAINST)
        cost = smoothing * _BORDER_COST
        chances = special.softmax(beliefs(scores, cost) / cost, axis=0)
        return ndimage.gaussian_filter(chances, 1, axes=(1, 2))  # rounds off the grid's corners

    def classify(
        self,
        raster: Raster,
        rows: slice,
        columns: slice,
        smoothing: float = 1,
        device: str = "auto",
    ) -> np.ndarray:
        """The uint8 classes of a rectangle, which starts at multiples of ``CELL``."""
        top, left = max(0, rows.start - MARGIN), max(0, columns.start - MARGIN)
        height = min(rows.stop + MARGIN, raster.shape[0]) - top
        width = min(columns.stop + MARGIN, raster.shape[1]) - left
        codes = codes_of(raster, Codebook(self.features, device), top, left, height, width)
        inside = np.s_[
            rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]
        best = np.full(codes[inside].shape[:2], -1, np.float32)
        classes = np.zeros(best.shape, np.uint8)
        for label, plane in enumerate(self.cell_beliefs(codes, smoothing)):
            full = Image.fromarray(plane).resize(codes.shape[1::-1], Image.Resampling.BILINEAR)
            chance = np.asarray(full)[inside]
            classes[chance > best] = label
            np.maximum(best, chance, out=best)
        return classes


def codes_of(
    raster: Raster, codebook: Codebook, top: int, left: int, height: int, width: int
) -> np.ndarray:
    """The codes of a rectangle, which is widened to whole cells."""
    reach = codebook.reach
    height, width = (side + -side % CELL + 2 * reach for side in (height, width))
    return codebook.codes(*raster.mirrored(top - reach, left - reach, height, width)[0])


def fit_segmenter(
    codebook: Codebook, codes: np.ndarray, labels: np.ndarray, distinct: int | None = None
) -> Segmenter:
    """Learn from ``(n, PATCH, PATCH, patterns)`` codes with labels from 0 to K - 1.

    Linear discriminants of the patches are turned into log-odds by a logistic regression on the
    patches' middles, where the evidence is about as weak as in a cell. ``distinct`` is how many of
    the patches do not overlap, if that is few.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    rows = codebook.histograms(codes)
    means = np.array([rows[labels == k].mean(axis=0, dtype=float) for k in range(labels.max() + 1)])
    rows -= means.astype(np.float32)[labels]
    within = (rows.T @ rows).astype(float) / len(rows)
    variances = within.diagonal() + 0.1 * within.diagonal().mean() + 1e-6
    within += np.diag(variances * (0.01 + 20 / (distinct or len(rows))))
    centre = means.mean(axis=0)
    with one_thread():
        weights = np.linalg.solve(within, (means - centre).T)
    ends = np.cumsum([pattern.size for pattern in codebook.patterns[:-1]])
    for part, mean in zip(np.split(weights, ends), np.split(centre, ends), strict=True):
        part -= mean @ part  # so that a pattern with no data here sways nothing

    middle = slice(PATCH // 4, -PATCH // 4)
    scores = Segmenter(codebook.features, weights, np.zeros(len(means))).scores(
        codes[:, middle, middle]
    )
    spread = scores.std() or 1
    with warnings.catch_warnings(), one_thread():
        warnings.simplefilter("ignore", ConvergenceWarning)
        odds = LogisticRegression(C=10, class_weight="balanced").fit(scores / spread, labels)
    mix, bias = odds.coef_, odds.intercept_
    if len(means) == 2:
        mix, bias = np.vstack([-mix, mix]) / 2, np.hstack([-bias, bias]) / 2
    return Segmenter(codebook.features, weights @ mix.T / spread, bias.astype(float))
