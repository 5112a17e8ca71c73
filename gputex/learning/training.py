"""From class folders, a table, masks or strokes to a model: the work of ``gputex train``."""

import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from typing import Any, overload

import numpy as np

from gputex.backends import settled
from gputex.core.docstrings import shared_parameters
from gputex.core.pixels import pixel_type
from gputex.descriptors import Features, Invariance, parse_features
from gputex.descriptors.columns import Columns
from gputex.files.annotations import Annotations
from gputex.files.paths import PathLike, Paths, reusable
from gputex.learning.classify.discriminant import Discriminant, check_method
from gputex.learning.classify.recipe import Recipe
from gputex.learning.classify.training_set import TrainingSet
from gputex.learning.common.changes import Change, parse_changes
from gputex.learning.common.tiles import count_values
from gputex.learning.data.dataset import Dataset, load_dataset
from gputex.learning.data.labelled import TILE, open_labelled
from gputex.learning.data.samples import Samples
from gputex.learning.data.scene import PageScene
from gputex.learning.data.squares import scattered_squares
from gputex.learning.data.stored import is_table, load_table, training_set_of
from gputex.learning.data.strokes import read_strokes
from gputex.learning.data.truth import read_examples
from gputex.learning.model import Model, brightness_counts
from gputex.learning.segment.segmenter import MAX_CLASSES, Segmenter
from gputex.learning.segment.selftaught import from_examples, from_strokes
from gputex.learning.segment.supervised import from_squares, squares_wanted
from gputex.pipeline import Report, ranges
from gputex.pipeline.devices import one_device
from gputex.pipeline.file_task import plan_files
from gputex.pipeline.listing import Listing, is_one_image
from gputex.pipeline.options import Options
from gputex.pipeline.runner import open_pool
from gputex.pipeline.source import Source
from gputex.texture.ranges import Range

_PATTERNS_WORK = 6  # of a segmenter's patterns for a pixel, where a 3×3 pattern is 1


@overload
def train(
    folder: PathLike | None = None, *, truth: PathLike, **options: Any
) -> tuple[Model, Report]: ...
@overload
def train(
    folder: PathLike | None = None, features: Features | None = None, **options: Any
) -> tuple[Model, Samples]: ...
@shared_parameters
def train(
    folder: PathLike | None = None,
    features: Features | None = None,
    *,
    classifier: str = "kernel",
    tile: int | None = None,
    augment: bool | str | Iterable[str] = False,
    seed: int = 0,
    truth: PathLike | None = None,
    **options: Any,
) -> tuple[Model, Samples | Report]:
    """Learn to classify and to segment from a folder of labelled images.

    If every class has one large image, it is learnt from tiles even without `tile`, and the model
    still gives one verdict an image. Files that cannot be used are named in a warning.

    Parameters
    ----------
    folder : path, optional
        Laid out as ``folder/class/image``, unless ``match`` or ``metadata`` gives a ``label``.
        A ``group`` from these is never on both sides of a split. Or a table from `extract`: the
        model then reads images as the table's were read, and does not segment. Leave it out with
        a ``manifest``.
    features : str, Pattern, Feature or a sequence of these, optional
        By default a recipe that also learns from turned, rescaled and noisy copies, and that
        ignores direction, contrast and colour unless they help. For a table, all of its features.
    classifier : {"kernel", "lda", "nearest"}
        Gaussian ridge regression, the nearest class mean, or the nearest sample.
    {tile}
    augment : bool, str or iterable of str
        Also learn from changed copies: any of ``"rotate"``, ``"scale"``, ``"noise"`` and
        ``"equalize"``. True means the first two.
    {seed}
    truth : path, optional
        Learn only to segment, from images and their class masks: a folder of these, named as masks
        are, or one for one image. Each value or colour is a class, and so is the background. Grey
        levels and colours count, so new images must be lit and stored as these were.
    **options
        The options of `extract`, such as ``stride``, ``channel``, ``masks`` and ``device``. Several
        channels go in one row, and with masks each object is a sample. With ``volume``, the
        default recipe is taken in three planes with no copies, and the model does not segment.
        With ``filter``, all the responses go in one row, and the default is ``firstorder``.

    Returns
    -------
    model : Model
        Its ``save`` method writes the file that ``gputex predict`` takes.
    data : Samples
        The ``(samples, columns)`` features in ``values``, their ``labels``, and the ``report``.
        With `truth`, just the report.

    See Also
    --------
    TextureClassifier : Learns the same classifier from arrays.

    Examples
    --------
    >>> model, data = gputex.train("photos/", "riu2,oltp")
    >>> len(model.classes), data.values.shape
    (6, (24, 35))
    """
    if truth is not None:
        for_classes = features, tile, options.get("filter")
        if any(each is not None for each in for_classes) or classifier != "kernel" or augment:
            raise ValueError(
                "`features=`, `filter=`, `classifier=`, `tile=` and `augment=` are for class "
                "folders; leave them out with `truth=`."
            )
        return _train_on_truth(() if folder is None else folder, truth, seed, options)
    check_method(classifier)
    changes = parse_changes(augment)
    if folder is not None and is_table(folder):
        of_pixels: dict[str, Any] = {"tile": tile, "augment": changes}
        data = load_table(folder, **options, **{k: v for k, v in of_pixels.items() if v})
        recipe = Recipe.of(
            features or data.columns[0].features.unfiltered,
            ndim=data.ndim,
            filter=data.plan.options.filter,
        )
        fitted, columns = training_set_of(data, recipe).model(classifier, seed)
        model = _model(data, fitted, columns, data.tile)
        if not data.pixel_types and Invariance.GAIN not in recipe.features.invariances:
            data.report.warnings.append(
                "The model depends on grey levels, but without the images it cannot check their "
                "bit depth; predict only on images like the table's."
            )
        data.report.warn()
        return model, data
    if changes and options.get("volume"):
        raise ValueError("`augment=` changes 2-D images; leave it out with `volume=True`.")
    with open_labelled(folder, **options) as labelled:
        own_tile, ndim = tile, labelled.reading.ndim
        if tile is None and len(labelled.lone_images) == len(labelled.classes):
            fits = features is None or parse_features(features).min_side <= TILE
            is_large = labelled.tile_for_splitting(labelled.lone_images) == TILE
            own_tile = TILE if fits and is_large else None
        side, filters = labelled.sample_side(own_tile), labelled.plan.options.filter
        recipe = Recipe.of(features, side, labelled.is_colour, ndim, filters)
        data = load_dataset(labelled, recipe.features, own_tile, 1 + len(changes), recipe.tints)
        fitted, columns = TrainingSet.with_copies(
            recipe, data.columns, data.values, data.origins, data, seed, changes
        ).model(classifier, seed)
        model = _model(data, fitted, columns, tile, _segmenter(data, changes, seed))
    data.report.warn()
    return model, data


def _model(
    data: Samples,
    fitted: Discriminant,
    columns: Columns,
    tile: int | None,
    segmenter: Segmenter | None = None,
) -> Model:
    """Return the model of a classifier of these columns, which reads images as for the samples."""
    options, channels = data.plan.options, data.plan.channels
    return replace(
        Model.of_columns(columns, len(channels), data.ranges, data.pixel_types),
        classes=data.classes,
        classifier=fitted,
        segmenter=segmenter,
        tile=tile,
        channel=channels if options.wide else options.channel,
        reading=options.reading.recorded(),
        has_objects=options.has_masks,
        in_millimetres=data.in_millimetres and columns[0].features.has_lengths,
        match=options.match if Annotations(options.match).has_channels else None,
        value_ranges=_value_ranges(data, columns, fitted),
    )


def train_strokes(image: PathLike, strokes: PathLike, *, seed: int = 0, **options: Any) -> Model:
    """Learn to segment from an image and a picture, of the same size, of strokes on its classes.

    ``options`` are the keywords of ``Options``.
    """
    checked = Options.for_rasters(**options)
    with open_pool(checked, in_this_process=True) as pool:
        plan = plan_files(image, checked, pool, [])
    with closing(Source(plan.images[0], plan.reading)) as source:
        scene, device = PageScene.of(plan, source), one_device(checked.device)
        found = read_strokes(strokes, scene.shape, seed, plan.reading.max_pixels)
        segmenter = from_strokes(scene, found.centres, found.labels, found.names, seed, device)
    return Model(
        found.names,
        segmenter=segmenter,
        channel=plan.channels if checked.wide else checked.channel,
        pixel_type=pixel_type(scene.page.dtype),
        paints=found.paints,
        reading=plan.reading.recorded(),
    )


def _train_on_truth(
    paths: Paths, truth: PathLike, seed: int, options: dict[str, Any]
) -> tuple[Model, Report]:
    """Learn to segment from images and their class masks."""
    started, paths = time.perf_counter(), reusable(paths)
    checked = Options.for_rasters(truth=truth, **options)
    with open_pool(checked, in_this_process=is_one_image(paths)) as pool:
        plan = plan_files(paths, checked, pool, [])
        report = plan.report()
        found = read_examples(plan, pool, seed, report)
    work = _PATTERNS_WORK * count_values(found.planes)
    report.device = settled(one_device(checked.device), work, kernels=10)
    segmenter = from_examples(
        found.planes, found.labels, found.names, found.distinct, len(plan.channels), report.device
    )
    report.seconds = time.perf_counter() - started
    report.warn()
    model = Model(
        found.names,
        segmenter=segmenter,
        channel=plan.channels if checked.wide else checked.channel,
        pixel_type=found.pixel_type,
        paints=found.paints,
        reading=plan.reading.recorded(),
    )
    return model, report


def _segmenter(data: Dataset, changes: list[Change], seed: int) -> Segmenter | None:
    """Return a segmenter of the classes, or None if they cannot be drawn."""
    if data.ndim == 3 or len(data.classes) > MAX_CLASSES:
        return None
    rng = np.random.default_rng(seed)
    count, side = squares_wanted(len(data.labelled.channels), len(data.classes), changes)
    return from_squares(scattered_squares(data, count, side, rng), changes, rng, data.executor)


def _value_ranges(
    data: Samples, columns: Columns, classifier: Discriminant
) -> tuple[Range | None, ...]:
    """Return the training pixels' range in each chosen channel whose brightness counts."""
    sways = brightness_counts(columns, classifier, len(data.plan.channels))
    if not any(sways):
        return ()
    found = data.ranges.ends
    if not (found and all(found)):
        names = set(data.names)
        images = [image for image in data.plan.images if image.name in names]
        if data.plan.options.has_masks:  # a table does not say where its masks are
            images = [image for image in images if image.mask]
        plan = replace(data.plan, listing=Listing(images))
        with data.pool as pool:
            found = ranges.channel_ranges(plan.sample(pool, deep_only=False)) if images else ()
    return tuple(ends if matters else None for ends, matters in zip(found, sways, strict=False))
