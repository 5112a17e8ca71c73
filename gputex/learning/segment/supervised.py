"""A segmenter that is learnt from class folders."""

from collections.abc import Iterable

import numpy as np

from gputex.learning.data.dataset import Dataset
from gputex.learning.data.variants import Change, middle, variants
from gputex.learning.segment.patches import CONTRASTS, PATCH, PATTERNS, Codebook, scatter
from gputex.learning.segment.segmenter import MAX_CLASSES, SAMPLES, Segmenter, fit_segmenter

_PAGES = 100  # of each class
_TOLERATED_ERROR = 0.35  # of a class's patches, before they are pooled into regions


def from_classes(data: Dataset, changes: list[Change], seed: int, device: str) -> Segmenter | None:
    """From patches scattered over the images. None if the classes cannot be drawn."""
    if len(data.classes) > MAX_CLASSES:
        return None
    codebook, rng = Codebook(f"{PATTERNS},{CONTRASTS}", device), np.random.default_rng(seed)
    side = PATCH + 2 * codebook.reach
    cut_side = side * 3 // 2 if changes else side  # leaves room to turn and shrink
    each = max(100, SAMPLES // len(data.classes) // (1 + len(changes)))
    cuts, classes, distinct = [], [], 0
    for label in range(len(data.classes)):
        pages = data.by_page(np.flatnonzero(data.labels == label))
        chosen = rng.permutation(len(pages))[:_PAGES]
        for page in chosen:
            rows, centres = _centres(data, pages[page], -(-each // len(chosen)), cut_side, rng)
            cuts.append(data.cut(rows, centres - cut_side // 2, cut_side))
            classes.append(label)
            distinct += len(np.unique(centres // PATCH, axis=0))

    def middles(stacks: Iterable[np.ndarray]) -> np.ndarray:
        return np.concatenate([middle(stack, side, side) for stack in stacks])

    codes, labels = [], []
    for label, [(_, [pixels])] in zip(
        classes, data.read(cuts, data.columns.channels[:1]), strict=True
    ):
        values, valid = zip(pixels, *(v[0] for v in variants([pixels], changes, rng)), strict=True)
        found = codebook.codes(middles(values), None if pixels.valid is None else middles(valid))
        codes.append(found[codebook.has_data(found)])
        labels += [label] * len(codes[-1])
    if len(set(labels)) < len(data.classes):
        return None
    return _least_sensitive(codebook, np.concatenate(codes), np.array(labels), distinct)


def _centres(
    data: Dataset, rows: np.ndarray, count: int, side: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About so many points on the page of these samples, and the sample that each is for."""
    if not data.has("area"):
        shapes = data.layout.shapes(data.items[data.images[rows[0]]].path)
        centres = np.unique(scatter(shapes[data.places[rows[0], 0]], count, side, rng), axis=0)
        return rows[:1].repeat(len(centres)), centres
    # Only objects or tissue count, so the points lie round their centroids.
    rows = rng.choice(rows, count)
    area, centroids = np.split(data.extents[rows], [1], axis=1)
    offsets = np.sqrt(area) * rng.uniform(-0.4, 0.4, (count, 2))
    return rows, data.as_read(rows, centroids) + offsets.astype(int)


def _least_sensitive(
    codebook: Codebook, codes: np.ndarray, labels: np.ndarray, distinct: int
) -> Segmenter:
    """Contrast changes from one image to the next, so it votes only if some class needs it."""
    plain = Codebook(PATTERNS)
    plain_codes = codes[..., : len(plain.patterns)].clip(max=plain.columns)
    # A class's patches come image by image and from the top down, so its halves barely overlap.
    counts = np.bincount(labels)
    first = 2 * (np.arange(len(labels)) - np.searchsorted(labels, labels)) < counts[labels]

    def worst_error(chosen: Codebook, seen: np.ndarray) -> float:
        model = fit_segmenter(chosen, seen[first], labels[first], distinct // 2 + 1)
        wrong = model.scores(seen[~first]).argmax(axis=1) != labels[~first]
        return float((np.bincount(labels[~first], wrong) / (counts // 2)).max())

    error = worst_error(plain, plain_codes) if counts.min() > 1 else 0
    if error > _TOLERATED_ERROR and worst_error(codebook, codes) < error / 2:
        return fit_segmenter(codebook, codes, labels, distinct)
    return fit_segmenter(plain, plain_codes, labels, distinct)
