"""A class for each pixel.

Every pattern label carries a learnt vote for each class. That is a linear classifier of
histograms, so the votes of a region are the sum of those of its pixels, and no window is needed:
votes are summed in small cells, and a Potts model draws the borders.
"""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image
from scipy import ndimage, special

from gputex.core.colours import TINTS
from gputex.core.slices import batches
from gputex.learning.common.executor import one_thread
from gputex.learning.segment.patches import PATCH, Codebook, squares
from gputex.learning.segment.potts import beliefs
from gputex.learning.segment.scene import Planes, Scene

CELL = 4
MAX_CLASSES = 255
SAMPLES = 16_000
"""About how many patches a segmenter is fitted to."""
MARGIN = 96
"""How far round a piece of an image the evidence is heard."""

_BORDER_COST = 8.0
_MOST_AGAINST = 12.0  # the most that one cell can count against a class
_WIDEST_RATIO = 12  # of the scores' spread in one direction to that in a typical one
_CODES_AT_ONCE = 1 << 23


class Voter(ABC):
    """Turns the votes of codes into regions."""

    @property
    @abstractmethod
    def codebook(self) -> Codebook: ...

    @abstractmethod
    def scores(self, codes: np.ndarray) -> np.ndarray:
        """``(n, K)`` log-odds of ``(n, h, w, patterns)`` patches. Missing pixels cast no vote."""

    def cell_scores(self, codes: np.ndarray) -> np.ndarray:
        """``(K, H / CELL, W / CELL)`` log-odds for ``(H, W, patterns)`` codes."""
        cells = squares(codes, CELL)
        return self.scores(cells.reshape(-1, *cells.shape[2:])).T.reshape(-1, *cells.shape[:2])

    def classify(
        self,
        scene: Scene,
        rows: slice,
        columns: slice,
        smoothing: float = 1,
        device: str = "auto",
    ) -> np.ndarray:
        """The uint8 classes of a rectangle, which starts at multiples of ``CELL``."""
        top, left = max(0, rows.start - MARGIN), max(0, columns.start - MARGIN)
        down = slice(top, min(rows.stop + MARGIN, scene.shape[0]))
        across = slice(left, min(columns.stop + MARGIN, scene.shape[1]))
        codebook = replace(self.codebook, device=device)
        planes, rim = planes_of(scene, codebook.reach, down, across), 2 * codebook.reach
        height, width = (side - rim for side in planes[0].values.shape)
        step = CELL * max(1, _CODES_AT_ONCE // (CELL * width * len(codebook.planes)))
        bands = (
            [p.at(np.s_[b.start : b.stop + rim]) for p in planes] for b in batches(height, step)
        )
        scores = np.concatenate([self.cell_scores(codebook.codes(band)) for band in bands], axis=1)
        inside = np.s_[
            rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]
        best = np.full((rows.stop - rows.start, columns.stop - columns.start), -1, np.float32)
        classes = np.zeros(best.shape, np.uint8)
        for label, plane in enumerate(cell_beliefs(scores, smoothing)):
            full = Image.fromarray(plane).resize((width, height), Image.Resampling.BILINEAR)
            chance = np.asarray(full)[inside]
            classes[chance > best] = label
            np.maximum(best, chance, out=best)
        return classes


@dataclass(frozen=True)
class Segmenter(Voter):
    """The votes of F codes for K classes."""

    features: str
    weights: np.ndarray  # (F, K)
    bias: np.ndarray  # (K,)
    planes: tuple[int, ...] = ()
    """The plane that each pattern reads. If none are given, all read the first."""
    adapts: bool = False
    """Whether it is to learn from each image before it segments it."""
    pixel_type: str | None = None
    """The only type of pixel that suits it, if it learnt the levels of class folders' channels."""

    def __post_init__(self) -> None:
        planes = tuple(self.planes) or (0,) * len(self.features.split(","))
        object.__setattr__(self, "planes", planes)

    @property
    def codebook(self) -> Codebook:
        return Codebook(self.features, self.planes)

    def check(self, channels: int) -> None:
        """Refuse settings that do not fit together, or that need more than so many channels."""
        offered = range(1 + len(TINTS) if channels == 1 else channels)
        sound = [isinstance(plane, int) and plane in offered for plane in self.planes]
        sound += [isinstance(self.adapts, bool), isinstance(self.pixel_type, str | None)]
        if not (all(sound) and 0 < self.codebook.channels <= channels):
            raise ValueError("the settings of the segmenter do not fit together")

    def scores(self, codes: np.ndarray) -> np.ndarray:
        codebook = self.codebook
        votes = self.weights + self.bias / len(codebook.patterns)
        votes = np.pad(votes, ((0, 1), (0, 0))).astype(np.float32)
        return np.concatenate(
            [codebook.counts(codes[s]) @ votes for s in batches(len(codes), 4096)]
        )


def cell_beliefs(scores: np.ndarray, smoothing: float = 1) -> np.ndarray:
    """Each class's probability in each cell, from ``(K, rows, columns)`` log-odds."""
    scores = np.maximum(scores - scores.max(axis=0), -_MOST_AGAINST)
    cost = smoothing * _BORDER_COST
    chances = special.softmax(beliefs(scores, cost) / cost, axis=0)
    return ndimage.gaussian_filter(chances, 1, axes=(1, 2))  # rounds off the grid's corners


def planes_of(scene: Scene, reach: int, rows: slice, columns: slice) -> Planes:
    """The pixels of a rectangle, which is widened to whole cells and then by ``reach``."""
    sides = (span.stop - span.start for span in (rows, columns))
    height, width = (side + -side % CELL + 2 * reach for side in sides)
    return scene.mirrored(rows.start - reach, columns.start - reach, height, width)


def share_of(count: int, channels: int) -> int:
    """Return so many patches or areas for one channel, and fewer for several."""
    return max(1, count // min(channels, 6))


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
    unscaled = Segmenter(codebook.features, weights, np.zeros(len(means)), codebook.planes)
    scores = unscaled.scores(codes[:, middle, middle])
    balance = _balance(scores)
    scores, weights = scores @ balance, weights @ balance
    spread = scores.std() or 1
    odds = LogisticRegression(class_weight="balanced")
    # From scikit-learn 1.10 on, the penalty is given as the inverse of C.
    odds.set_params(**({"alpha": 0.1} if "alpha" in odds.get_params() else {"C": 10}))
    with warnings.catch_warnings(), one_thread():
        warnings.simplefilter("ignore", ConvergenceWarning)
        odds.fit(scores / spread, labels)
    mix, bias = odds.coef_, odds.intercept_
    if len(means) == 2:
        mix, bias = np.vstack([-mix, mix]) / 2, np.hstack([-bias, bias]) / 2
    return replace(unscaled, weights=weights @ mix.T / spread, bias=bias.astype(float))


def _balance(scores: np.ndarray) -> np.ndarray:
    """A ``(K, K)`` matrix that shrinks any direction in which the scores spread far the most.

    A class that stands far apart, such as a blank background, would drown out all the rest.
    """
    variances, axes = np.linalg.eigh(np.cov(scores.T))
    # The scores add up to 0, so the first direction is empty.
    typical = variances[max(1, (len(variances) - 1) // 2)]
    widest = max(_WIDEST_RATIO**2 * typical, 1e-6 * variances[-1], 1e-12)
    shrink = np.sqrt(widest / variances.clip(widest))
    return (np.eye(len(axes)) - (axes * (1 - shrink)) @ axes.T).astype(scores.dtype)
