"""Pairs of images and class masks: points of each class, and the squares round them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gputex.core.pixels import pixel_type
from gputex.core.slices import batches
from gputex.files.read import ImageError, open_image
from gputex.learning.common.sampling import balanced_sample
from gputex.learning.common.tiles import Tiles, joined
from gputex.learning.data.scene import PageScene
from gputex.learning.data.strokes import BAND_PIXELS, check_same_size, read_paints, solid_values
from gputex.learning.segment.patches import PATCH, Codebook
from gputex.learning.segment.segmenter import MAX_CLASSES, SAMPLES, share_of
from gputex.pipeline import Report
from gputex.pipeline.inputs import Input
from gputex.pipeline.plan import Plan
from gputex.pipeline.source import open_source
from gputex.pipeline.task import failure
from gputex.pipeline.workers.pool import Failed, Pool
from gputex.pipeline.workers.worker import Worker

_SPARE = 4  # times its even share of the points, since not every image shows every class
_BYTES_PER_PIXEL = 48
_MOST_SHADES = 8  # that no solid patch has, before a mask counts as blurred
_GREY = 0x010101


class Examples(NamedTuple):
    """Squares whose middle pixels have known classes, about as many of each class."""

    names: list[str]
    paints: list[int]
    """Each class's value, or its colour as 0xRRGGBB if its name starts with ``#``."""
    planes: Tiles
    """The channels and then, if all the images are in colour, the tints."""
    labels: np.ndarray
    distinct: int
    """How many of the squares have middles that do not overlap."""
    pixel_type: str


class _Points(NamedTuple):
    """Some pixels of each class in one image."""

    centres: np.ndarray
    paints: np.ndarray
    """The mask's value at each. A colour is negative, to keep it apart from plain values."""
    pixel_type: str
    offers_tints: bool


def read_examples(plan: Plan, pool: Pool, seed: int, report: Report) -> Examples:
    """Return examples of each value in the masks. Pairs that fail are added to the report."""
    found = dict(_points_of_each(plan, pool, seed, report))
    if not found:
        name, reason = report.failures[0]
        raise ValueError(f"no image can be used with its mask; {name}: {reason}")
    if len(kinds := sorted({each.pixel_type for each in found.values()})) > 1:
        raise ValueError(
            f"the images have {' and '.join(kinds)} pixels, and grey levels count in what is "
            "learnt from masks; convert them to one type."
        )
    paints, labels = np.unique(
        np.concatenate([each.paints for each in found.values()]), return_inverse=True
    )
    names, values = _classes(paints.tolist())
    most = share_of(SAMPLES, len(plan.channels))
    chosen = balanced_sample(labels, most, np.random.default_rng(seed))
    owners = np.repeat(range(len(found)), [len(each.paints) for each in found.values()])[chosen]
    centres = np.concatenate([each.centres for each in found.values()])[chosen]
    images = list(found)
    wanted = [(images[k], centres[owners == k]) for k in np.unique(owners).tolist()]
    with_tints = all(each.offers_tints for each in found.values())
    stacks = []
    outcomes = pool.each(partial(_squares, plan.for_workers(), with_tints), wanted)
    for (image, _), outcome in zip(wanted, outcomes, strict=True):
        if isinstance(outcome, Failed):
            raise ImageError(image.path, outcome.reason)
        stacks.append(outcome)
    distinct = len(np.unique(np.column_stack([owners, centres // PATCH]), axis=0))
    order = np.argsort(values)
    names, values, labels = [names[k] for k in order], sorted(values), order.argsort()[labels]
    return Examples(names, values, joined(stacks), labels[chosen], distinct, kinds[0])


def _classes(paints: list[int]) -> tuple[list[str], list[int]]:
    """Return the name and the value of each paint. Among colours, a grey is a colour too."""
    if not 2 <= len(paints) <= MAX_CLASSES:
        found = "only one value" if len(paints) == 1 else f"{len(paints):,} values"
        raise ValueError(
            f"the masks hold {found}; each value is a class, and there must be 2 to {MAX_CLASSES}."
        )
    if min(paints) >= 0:
        return list(map(str, paints)), paints
    if max(paints) > 255:
        raise ValueError("some masks hold colours and others numbers; save them all in one way.")
    colours = [-paint if paint < 0 else paint * _GREY for paint in paints]
    return [f"#{colour:06x}" for colour in colours], colours


def _points_of_each(
    plan: Plan, pool: Pool, seed: int, report: Report
) -> Iterator[tuple[Input, _Points]]:
    report.failures += [(image.name, image.problem) for image in plan.images if image.problem]
    images = [image for image in plan.images if not image.problem]
    most = max(PATCH, _SPARE * SAMPLES // (2 * max(1, len(images))))
    sample = partial(_points, plan.for_workers(), min(most, SAMPLES // 2), seed)
    for image, outcome in zip(images, pool.each(sample, images) if images else (), strict=True):
        if isinstance(outcome, Failed):
            report.failures.append((image.name, outcome.reason))
        else:
            yield image, outcome
    report.failures.sort()


def _points(plan: Plan, most: int, seed: int, image: Input, worker: Worker) -> _Points:
    """Return up to so many points of each class, among the pixels that hold data."""
    source = open_source(image, plan.reading, worker)
    worker.reserve(3 * source.decoder_bytes() + _BYTES_PER_PIXEL * BAND_PIXELS)
    try:
        return _sampled(PageScene.of(plan, source), image, plan, most, np.random.default_rng(seed))
    except ImageError as error:
        raise ImageError(image.path, failure(image, error).reason) from None


def _sampled(
    scene: PageScene, image: Input, plan: Plan, most: int, rng: np.random.Generator
) -> _Points:
    assert image.truth
    scene.check_size()
    height, width = scene.shape
    # Each value keeps the pixels that drew the lowest numbers: an even sample of all the bands.
    kept: dict[int, np.ndarray] = {}
    solid: set[int] = set()
    with open_image(image.truth, plan.reading.for_labels()) as file:
        truth = file[0]
        check_same_size(truth, scene.shape)
        for rows in batches(height, max(3, BAND_PIXELS // width)):
            paints = read_paints(truth, rows)
            known = scene.read(rows, slice(0, width))[0].within(truth.has_data(rows)).mask()
            values = np.unique(paints[known]).tolist()
            solid.update(solid_values(paints).tolist())
            if len({*kept, *values} - solid) > _MOST_SHADES or len(values) > MAX_CLASSES:
                reason = "has soft edges or is no mask; give each class one plain value."
                raise ImageError(truth.path, reason)
            for value in values:
                places = np.flatnonzero(known & (paints == value)) + rows.start * width
                drawn = np.column_stack([rng.integers(1 << 62, size=len(places)), places])
                drawn = np.concatenate([kept.get(value, drawn[:0]), drawn])
                kept[value] = drawn[np.argpartition(drawn[:, 0], min(most, len(drawn)) - 1)[:most]]
        is_rgb = truth.channels > 1 and truth.palette is None
    if not kept:
        raise ImageError(scene.page.path, "holds no data.")
    found = np.repeat(list(kept), list(map(len, kept.values())))
    if is_rgb:
        found = np.where(found == (found & 255) * _GREY, found & 255, -found)
    elif found.min() < 0:
        raise ImageError(image.truth, "holds negative values, but classes count from 0.")
    centres = np.column_stack(np.divmod(np.concatenate(list(kept.values()))[:, 1], width))
    return _Points(centres, found, pixel_type(scene.page.dtype), scene.offers_tints)


def _squares(
    plan: Plan, with_tints: bool, wanted: tuple[Input, np.ndarray], worker: Worker
) -> Tiles:
    image, centres = wanted
    source = open_source(image, plan.reading, worker)
    worker.reserve(3 * source.decoder_bytes() + _BYTES_PER_PIXEL * BAND_PIXELS)
    scene = PageScene.of(plan, source)
    side = PATCH + 2 * Codebook.of_texture(len(scene.channels), "cpu").reach
    return (scene.with_tints() if with_tints else scene).squares(centres - side // 2, side)
