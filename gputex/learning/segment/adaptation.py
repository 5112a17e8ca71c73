"""A trained segmenter learns from the image that it is about to segment.

Textures drift from the training images, and lighting changes. But within one image a class
mostly keeps its look, its brightness, its contrast and its colour. So the regions that the trained
votes find are learnt again, with all of these, once for the whole image.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import TypeVar

import numpy as np
from scipy import ndimage

from gputex.core.pixels import Pixels
from gputex.core.slices import batches, even_share, spread_evenly
from gputex.learning.common.sampling import balanced_sample
from gputex.learning.segment.patches import PATCH, Codebook
from gputex.learning.segment.scene import Planes, Scene
from gputex.learning.segment.segmenter import (
    CELL,
    Segmenter,
    Voter,
    cell_beliefs,
    fit_segmenter,
    planes_of,
    share_of,
)

AnyScene = TypeVar("AnyScene", bound=Scene)

_AREA = 320
_AREAS = 12
_PATCHES = 3000
_ROUNDS = 2
_LEAST_PATCHES = 8  # that show a class to be in the image
_TRAINED_SHARE = 0.3  # of the votes
_DISTINCT = 1  # so few that the fit is too blunt to learn the first mistakes by heart


@dataclass(frozen=True)
class Adapted(Voter):
    """The image's own votes choose among the classes that were seen in it.

    Any other class stands against the best of those as it did in the trained votes. So one that
    is absent gains nothing, and one that lies outside the sampled areas is still found.
    """

    trained: Segmenter
    local: Segmenter
    """The votes for the classes that were seen. Its patterns start with the trained ones."""
    seen: np.ndarray

    @property
    def codebook(self) -> Codebook:
        return self.local.codebook

    def scores(self, codes: np.ndarray) -> np.ndarray:
        scores = self.trained.scores(self.trained.codebook.own(codes))
        old = scores[:, self.seen]
        new = _TRAINED_SHARE * old + (1 - _TRAINED_SHARE) * self.local.scores(codes)
        scores[:, self.seen] = new + (old.max(axis=1) - new.max(axis=1))[:, None]
        return scores


def prepared(trained: Segmenter, scene: AnyScene, device: str) -> tuple[Voter, AnyScene]:
    """Return the votes for this image, and the image with the planes that they read."""
    if trained.codebook.reads_tints or (trained.adapts and scene.offers_tints):
        scene = scene.with_tints()
    return _adapted(trained, scene, device) if trained.adapts else trained, scene


def _adapted(trained: Segmenter, scene: Scene, device: str) -> Voter:
    """Learn from a bounded and fixed sample of the image's areas."""
    codebook, rng = replace(trained.codebook, device=device), np.random.default_rng(0)
    spans = (batches(length, even_share(length, _AREA)) for length in scene.shape)
    windows = spread_evenly(list(product(*spans)), share_of(_AREAS, codebook.channels))
    areas = [planes_of(scene, codebook.reach, *window) for window in windows]
    sample = _some_rows(areas)
    codebook = codebook.with_steps(sample).with_levels(sample)
    coded = [codebook.codes(area) for area in areas]
    voter: Voter = trained
    for _ in range(_ROUNDS):
        codes, labels = insides(voter, codebook, coded, _PATCHES, rng)
        seen = np.flatnonzero(np.bincount(labels) >= _LEAST_PATCHES)
        if len(seen) < 2:
            break
        kept = np.isin(labels, seen)
        local = fit_segmenter(codebook, codes[kept], np.searchsorted(seen, labels[kept]), _DISTINCT)
        voter = Adapted(trained, local, seen)
    return voter


def insides(
    voter: Voter, codebook: Codebook, areas: list[np.ndarray], most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Patches that lie wholly within one region of these coded areas, and their classes."""
    found = []
    for codes in areas:
        classes = cell_beliefs(voter.cell_scores(voter.codebook.own(codes))).argmax(axis=0)
        size = PATCH // CELL + 2
        lowest = ndimage.minimum_filter(classes, size, mode="constant", cval=-1)
        cells = 2 * np.argwhere((lowest == ndimage.maximum_filter(classes, size))[::2, ::2])
        labels = classes[tuple(cells.T)]
        chosen = balanced_sample(labels, most // len(areas), rng)
        y, x = (cells[chosen] * CELL - PATCH // 2).T[..., None, None]
        patches = codes[y + np.arange(PATCH)[:, None], x + np.arange(PATCH)]
        known = codebook.has_data(patches)
        found.append((patches[known], labels[chosen][known]))
    patches, labels = (np.concatenate(part) for part in zip(*found, strict=True))
    return patches, labels


def _some_rows(areas: list[Planes]) -> Planes:
    """Every fourth row of the areas, end to end. NaN parts them, and stands for no data."""

    def rows(pixels: Pixels) -> np.ndarray:
        some = pixels.at(np.s_[::4]).filled()
        return np.pad(some, ((0, 0), (0, 1)), constant_values=np.nan).ravel()

    return [Pixels(np.concatenate(list(map(rows, plane)))) for plane in zip(*areas, strict=True)]
