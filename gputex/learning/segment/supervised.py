"""A segmenter that is learnt from class folders."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gputex.core.colours import TINTS
from gputex.learning.data.cuts import Cut
from gputex.learning.data.dataset import Dataset
from gputex.learning.data.variants import Change, middle, variants
from gputex.learning.segment.choice import Candidate, least_sensitive
from gputex.learning.segment.drift import drifted, is_kept
from gputex.learning.segment.patches import PATCH, Codebook, scatter
from gputex.learning.segment.planes import Planes, joined
from gputex.learning.segment.segmenter import MAX_CLASSES, SAMPLES, Segmenter, share_of

_PAGES = 100  # of each class


def from_classes(data: Dataset, changes: list[Change], seed: int, device: str) -> Segmenter | None:
    """From patches scattered over the images. None if the classes cannot be drawn.

    Texture votes alone if it can. Next comes contrast, and then colour: the tints, or the levels
    of several chosen channels. What is left out is learnt from each image that is segmented.
    """
    if len(data.classes) > MAX_CLASSES:
        return None
    channels, versions, rng = data.layout.channels, 1 + len(changes), np.random.default_rng(seed)
    plain = Codebook.of_texture(len(channels), device)
    codebook, side = plain.with_contrast(), PATCH + 2 * plain.reach
    cut_side = side * 3 // 2 if changes else side  # leaves room to turn and shrink
    each = max(100, share_of(SAMPLES, len(channels)) // len(data.classes) // versions)
    cuts, classes, distinct = _cuts(data, each, cut_side, rng)

    found, count = [], 0
    for [(_, tiles)] in data.read(cuts, channels):
        planes = joined(_middles(v, side) for v in (tiles, *variants(tiles, changes, rng)))
        turns = count + np.arange(len(planes[0].values))
        found.append(codebook.codes([drifted(plane, turns, rng) for plane in planes]))
        count += len(turns)
    labels, codes = np.repeat(classes, list(map(len, found))), np.concatenate(found)
    del found
    known = np.flatnonzero(codebook.has_data(codes))
    labels, codes = labels[known], codes[known]
    if len(set(labels)) < len(data.classes):
        return None

    def candidates() -> Iterator[Candidate]:
        yield plain, plain.own(codes)
        yield codebook, codes
        if data.layout.is_colour or (len(channels) > 1 and len(data.pixel_types) == 1):
            tints = TINTS if data.layout.is_colour else ()
            stacks = (_middles(tiles, PATCH) for [(_, tiles)] in data.read(cuts, channels + tints))
            planes = [p.at(known) for p in joined(s for s in stacks for _ in range(versions))]
            levels = Codebook(device=device).with_levels(planes, first=1 if tints else 0)
            if levels.planes:
                yield codebook.join(codes, levels, levels.codes(planes))

    model = least_sensitive(candidates(), labels, distinct, is_kept(known))
    reads_levels = len(channels) > 1 and len(model.planes) > len(codebook.planes)
    return replace(model, adapts=True, pixel_type=min(data.pixel_types) if reads_levels else None)


def _cuts(
    data: Dataset, each: int, side: int, rng: np.random.Generator
) -> tuple[list[Cut], list[int], int]:
    """About so many squares of each class, each cut's class, and how many do not overlap."""
    cuts, classes, distinct = [], [], 0
    for label in range(len(data.classes)):
        pages = data.by_page(np.flatnonzero(data.labels == label))
        chosen = rng.permutation(len(pages))[:_PAGES]
        for page in chosen:
            rows, centres = _centres(data, pages[page], -(-each // len(chosen)), side, rng)
            cuts.append(data.cut(rows, centres - side // 2, side))
            classes.append(label)
            distinct += len(np.unique(centres // PATCH, axis=0))
    return cuts, classes, distinct


def _centres(
    data: Dataset, rows: np.ndarray, count: int, side: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About so many points on the page of these samples, and the sample that each is for."""
    if not data.has("area"):
        shapes = data.layout.shapes(data.inputs[data.images[rows[0]]].path)
        centres = np.unique(scatter(shapes[data.places[rows[0], 0]], count, side, rng), axis=0)
        return rows[:1].repeat(len(centres)), centres
    # Only objects or tissue count, so the points lie round their centroids.
    rows = rng.choice(rows, count)
    area, centroids = np.split(data.extents[rows], [1], axis=1)
    offsets = np.sqrt(area) * rng.uniform(-0.4, 0.4, (count, 2))
    return rows, data.as_read(rows, centroids) + offsets.astype(int)


def _middles(planes: Planes, side: int) -> Planes:
    """Copies, so that the larger squares can be freed."""
    return [plane.changed(lambda array: middle(array, side, side).copy()) for plane in planes]
