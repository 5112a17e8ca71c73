"""From class folders or painted strokes to a model: the work of ``gputex train``."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gputex.descriptors import Features, Invariance, parse_features
from gputex.docstrings import shared_parameters
from gputex.files.paths import PathLike
from gputex.files.read import MAX_PIXELS, Reading
from gputex.files.read.raster import open_raster
from gputex.learning.classify.discriminant import Discriminant, check_method
from gputex.learning.classify.fitting import fit_discriminants
from gputex.learning.classify.recipe import Recipe
from gputex.learning.data.dataset import Dataset, load_dataset
from gputex.learning.data.layout import TILE, open_layout
from gputex.learning.data.variants import Change, parse_changes, variants
from gputex.learning.model import Model
from gputex.learning.segment.selftaught import from_strokes
from gputex.learning.segment.strokes import read_strokes
from gputex.learning.segment.supervised import from_classes
from gputex.pipeline import ranges
from gputex.pipeline.devices import one_device
from gputex.pipeline.source import Item
from gputex.pixels import pixel_type
from gputex.slices import spread_evenly
from gputex.texture.ranges import Range


@shared_parameters
def train(
    folder: PathLike,
    features: Features | None = None,
    *,
    classifier: str = "kernel",
    tile: int | None = None,
    augment: bool | str | Iterable[str] = False,
    seed: int = 0,
    **options: Any,
) -> tuple[Model, Dataset]:
    """Learn to classify and to segment from a folder of class folders.

    If every class has one large image, it is learnt from tiles even without `tile`, and the model
    still gives one verdict an image. Files that cannot be used are named in a warning.

    Parameters
    ----------
    folder : path
        Laid out as ``folder/class/image``.
    features : str, Pattern, Feature or a sequence of these, optional
        By default a recipe that ignores rotation, brightness and contrast unless it needs them.
    classifier : {"kernel", "lda", "nearest"}
        Gaussian ridge regression, the nearest class mean, or the nearest sample.
    {tile}
    augment : bool, str or iterable of str
        Also learn from changed copies: any of ``"rotate"``, ``"scale"``, ``"noise"`` and
        ``"equalize"``. True means the first two.
    {seed}
    **options
        Those of `extract`, such as ``stride``, ``channel`` and ``device``.

    Returns
    -------
    model : Model
        Its ``save`` method writes the file that ``gputex predict`` takes.
    data : Dataset
        The ``(samples, columns)`` features in ``values``, their ``labels``, and the ``report``.

    See Also
    --------
    TextureClassifier : The same classifier, for arrays.

    Examples
    --------
    >>> model, data = gputex.train("photos/", "riu2,oltp")
    >>> len(model.classes), data.values.shape
    (6, (24, 35))
    """
    check_method(classifier)
    changes, device = parse_changes(augment), one_device(options.get("device", "auto"))
    with open_layout(folder, **options) as layout:
        own_tile = tile
        if tile is None and len(layout.lone_images) == len(layout.classes):
            fits = features is None or parse_features(features).min_side <= TILE
            is_large = layout.tile_for_splitting(layout.lone_images) == TILE
            own_tile = TILE if fits and is_large else None
        recipe = Recipe.of(features, own_tile or layout.side)
        data = load_dataset(layout, recipe.features, own_tile, 2 + len(changes) if changes else 1)
        values, sources = _augmented(data, changes, seed, device)
        origins = data.origins[sources]  # so a copy is held out with its source
        [fitted] = fit_discriminants(
            values, origins, recipe.histograms, [classifier], seed, fallback=recipe.is_fallback
        )
        del values
        segmenter, value_range = (
            from_classes(data, changes, seed, device),
            _value_range(data, fitted),
        )
    types = {facts.pixel_type for facts in data.facts}
    reads_levels = Invariance.GAIN not in data.features.invariances
    model = Model(
        data.classes,
        str(data.features),
        fitted,
        segmenter,
        tile,
        data.channel,
        types.pop() if reads_levels and len(types) == 1 else None,
        axes=layout.reading.axes,
        nodata=layout.reading.nodata,
        gray_range=data.gray_range,
        value_range=value_range,
    )
    data.report.warn()
    return model, data


def train_strokes(
    image: PathLike,
    strokes: PathLike,
    *,
    channel: int | None = None,
    axes: str | None = None,
    nodata: float | str | None = None,
    seed: int = 0,
    device: str = "auto",
    max_pixels: int = MAX_PIXELS,
) -> Model:
    """Learn to segment from an image and a picture, of the same size, of strokes on its classes."""
    reading = Reading.check(axes, nodata, max_pixels)
    with open_raster(image, channel, reading) as raster:
        names, paints, centres, labels = read_strokes(strokes, raster.shape, seed, max_pixels)
        segmenter = from_strokes(raster, centres, labels, names, seed, device)
    return Model(
        names,
        segmenter=segmenter,
        channel=channel,
        pixel_type=pixel_type(raster.dtype),
        paints=paints,
        axes=reading.axes,
        nodata=reading.nodata,
    )


def _augmented(
    data: Dataset, changes: list[Change], seed: int, device: str
) -> tuple[np.ndarray, np.ndarray]:
    """The features of the samples and of their changed copies, and the sample behind each row.

    A copy that comes out too small for the features is left out.
    """
    sources, count = [np.arange(len(data))], len(data)
    if not changes:
        return data.values, sources[0]
    values = np.empty(((1 + len(changes)) * count, data.values.shape[1]))
    values[:count] = data.values
    rng, least = np.random.default_rng(seed), data.features.min_side
    largest = [0] * len(changes)
    for rows, tiles in data.stacks():
        for change, changed in enumerate(variants(tiles, changes, rng)):
            largest[change] = max(largest[change], side := min(changed.values.shape[1:]))
            if side >= least:
                values[count : count + len(rows)] = data.features_of(changed, device)
                sources.append(rows)
                count += len(rows)
    if (side := min(largest)) < least:
        raise ValueError(
            f"augmenting leaves at most {side}×{side} pixels of a sample, and the features need "
            f"{least}×{least}; use larger samples or other features."
        )
    return values[:count], np.concatenate(sources)


def _value_range(data: Dataset, classifier: Discriminant) -> Range | None:
    """The range of the training pixels, if brightness sways a feature that the classifier uses."""
    blind = Invariance.OFFSET | Invariance.GAIN
    sees_brightness = data.features.each_column(blind not in f.invariances for f in data.features)
    if not classifier.scale[sees_brightness].any():
        return None
    if data.gray_range:
        return data.gray_range
    size = sum(Path(path).stat().st_size for path in data.paths)
    items = list(map(Item, spread_evenly(data.paths, ranges.sample_size(len(data.paths), size))))
    files = ranges.sample_files(data.layout.pool, items, data.layout.reading, data.channel, False)
    return ranges.channel_ranges(files)[0]
