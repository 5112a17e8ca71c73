"""From class folders or painted strokes to a model: the work of ``gputex train``."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gputex.descriptors import Features, Invariance, parse_features
from gputex.docstrings import shared_parameters
from gputex.files.paths import PathLike
from gputex.files.read import Reading
from gputex.files.read.raster import Raster
from gputex.learning.classify.discriminant import Discriminant, check_method
from gputex.learning.classify.fitting import fit_discriminants
from gputex.learning.classify.recipe import Recipe, histograms
from gputex.learning.data.dataset import Dataset, load_dataset
from gputex.learning.data.layout import TILE, open_layout
from gputex.learning.data.variants import Change, parse_changes, variants
from gputex.learning.model import Model
from gputex.learning.segment.selftaught import from_strokes
from gputex.learning.segment.strokes import read_strokes
from gputex.learning.segment.supervised import from_classes
from gputex.pipeline import ranges
from gputex.pipeline.batch_job import one_item
from gputex.pipeline.channels import Channels, Columns, is_several, listed, parse_channels
from gputex.pipeline.choices import offer
from gputex.pipeline.devices import one_device
from gputex.pipeline.source import Source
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
    """Learn to classify and to segment from a folder of labelled images.

    If every class has one large image, it is learnt from tiles even without `tile`, and the model
    still gives one verdict an image. Files that cannot be used are named in a warning.

    Parameters
    ----------
    folder : path
        Laid out as ``folder/class/image``, unless ``match`` or ``metadata`` gives a ``label``.
        A ``group`` from these is never on both sides of a split.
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
        Those of `extract`, such as ``stride``, ``channel``, ``masks`` and ``device``. Several
        channels go in one row, and with masks each object is a sample.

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
        recipe = Recipe.of(features, layout.sample_side(own_tile))
        data = load_dataset(layout, recipe.features, own_tile, 2 + len(changes) if changes else 1)
        values, sources = _augmented(data, changes, seed, device)
        origins = data.origins[sources]  # so a copy is held out with its source
        [fitted] = fit_discriminants(
            values,
            origins,
            histograms(data.columns),
            [classifier],
            seed,
            fallback=recipe.is_fallback(data.columns),
        )
        del values
        segmenter, value_ranges = (
            from_classes(data, changes, seed, device),
            _value_ranges(data, fitted),
        )
    reads_levels = Invariance.GAIN not in data.columns.features.invariances
    model = Model(
        data.classes,
        str(recipe.features),
        fitted,
        segmenter,
        tile,
        layout.channels if is_several(layout.choice) else layout.choice,
        min(data.pixel_types) if reads_levels and len(data.pixel_types) == 1 else None,
        reading=layout.reading.recorded(),
        has_objects=bool(layout.masks),
        match=options["match"] if layout.listing.annotations.has_channels else None,
        ranges=data.ranges,
        value_ranges=value_ranges,
    )
    data.report.warn()
    return model, data


def train_strokes(
    image: PathLike,
    strokes: PathLike,
    *,
    channel: Channels = None,
    masks: PathLike | None = None,
    seed: int = 0,
    device: str = "auto",
    **options: Any,
) -> Model:
    """Learn to segment from an image and a picture, of the same size, of strokes on its classes.

    ``options`` are those of ``Reading``.
    """
    choice = parse_channels(channel)
    reading = Reading.only(options).for_channels((), several=choice is not None)
    with Source(one_item(image, masks), reading) as source:
        raster = Raster(source.only_page(), listed(choice) or offer(source, None).channels)
        found = read_strokes(strokes, raster.shape, seed, reading.max_pixels)
        segmenter = from_strokes(raster, found.centres, found.labels, found.names, seed, device)
    return Model(
        found.names,
        segmenter=segmenter,
        channel=tuple(raster.channels) if is_several(choice) else choice,
        pixel_type=pixel_type(raster.page.dtype),
        paints=found.paints,
        reading=reading.recorded(),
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
    rng, least = np.random.default_rng(seed), data.columns.features.min_side
    largest = [0] * len(changes)
    for rows, tiles in data.stacks():
        for change, changed in enumerate(variants(tiles, changes, rng)):
            largest[change] = max(largest[change], side := min(changed[0].values.shape[1:]))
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


def _value_ranges(data: Dataset, classifier: Discriminant) -> tuple[Range | None, ...]:
    """Those of the training pixels, in each channel whose brightness sways the classifier."""
    blind, used = Invariance.OFFSET | Invariance.GAIN, classifier.scale != 0
    sees = used & data.columns.each_column(lambda _, feature: blind not in feature.invariances)
    sways = [sees[data.columns.places_of(Columns([each]))].any() for each in data.columns]
    if not any(sways):
        return ()
    found = data.ranges.ends
    if not (found and all(found)):
        size = sum(Path(item.path).stat().st_size for item in data.items)
        items = spread_evenly(data.items, ranges.sample_size(len(data.items), size))
        pool, reading = data.layout.pool, data.layout.reading
        found = ranges.channel_ranges(
            ranges.sample_files(pool, items, reading, data.columns.channels, False)
        )
    return tuple(ends if matters else None for ends, matters in zip(found, sways, strict=True))
