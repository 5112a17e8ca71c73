"""From an image file of any size to its classes and an overlay: the work of ``gputex segment``."""

import json
import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gputex.backends import select
from gputex.docstrings import shared_parameters
from gputex.files.paths import PathLike, printable
from gputex.files.read import ImageError, Reading, open_image
from gputex.files.read.page import MAX_PIXELS
from gputex.files.read.raster import Raster, open_raster
from gputex.files.tables import describe
from gputex.files.write import rasters
from gputex.files.write.ownership import claim
from gputex.files.write.seal import sealed_write
from gputex.learning.model import Model, as_model
from gputex.learning.segment.patches import PATCH
from gputex.learning.segment.scoring import Score, Scorer
from gputex.learning.segment.segmenter import MAX_CLASSES
from gputex.learning.segment.selftaught import from_clusters
from gputex.pipeline.progress import pixel_bar
from gputex.pixels import pixel_type
from gputex.plotting import segmentation as pictures
from gputex.plotting.colours import label_colours
from gputex.plotting.thumbnail import Thumbnail
from gputex.slices import batches

PIECE = 1024
"""The side of the pieces that an image is segmented in: a multiple of ``rasters.TILE``."""
_ORIGIN = "classes"
_NO_DATA = 255
_LABEL_WORK = 8  # of all the patterns together, for a pixel
_OVERLAY_SIDE = 1600


@dataclass
class Segmentation:
    classes: list[str]
    values: list[int]
    """Each class's value in the output."""
    shares: list[float]
    """Of the pixels that hold data."""
    overlay: Path
    score: Score | None


@shared_parameters
def segment(
    model: Model | PathLike | int,
    image: PathLike,
    output: PathLike,
    *,
    truth: PathLike | None = None,
    smoothing: float = 1,
    channel: int | None = None,
    axes: str | None = None,
    nodata: float | str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    device: str = "auto",
    max_pixels: int = MAX_PIXELS,
    progress: bool = False,
) -> Segmentation:
    """Write each pixel's class as a palette PNG or TIFF, with an overlay beside it.

    Parameters
    ----------
    model : Model, path or int
        A trained model, its file, or a number of textures to find with no training.
    image : path
        One picture of any size.
    output : path
        A ``.png``, or a ``.tif`` that keeps georeferencing.
    truth : path, optional
        A label image to measure the accuracy against.
    smoothing : float
        More gives larger regions, and less keeps smaller ones.
    channel : int, optional
        One channel, from 0. Like the next two, it is the model's unless it is given.
    {axes, nodata, seed, overwrite, device, max_pixels, progress}

    Returns
    -------
    Segmentation
        The classes, their values in the output, their shares and the score.

    Examples
    --------
    >>> segment(2, "photos/bricks/0.png", "classes.png").classes
    ['cluster 0', 'cluster 1']
    """
    if Path(output).suffix.lower() not in rasters.SUFFIXES:
        raise ValueError(
            f"classes are a PNG or TIFF, so end {printable(str(output))} in .png or .tif."
        )
    if not 0 < smoothing < math.inf:
        raise ValueError(f"smoothing must be a number above 0, not {smoothing}.")
    select(device)  # a missing card is better known at once
    target = claim(output, _ORIGIN, overwrite, [image, truth])
    overlay = claim(target.with_suffix(".overlay.png"), pictures.ORIGIN, overwrite, [image, truth])
    if not isinstance(model, int | np.integer):
        model = as_model(model)
        channel = model.channel if channel is None else channel
        axes, nodata = axes or model.axes, model.nodata if nodata is None else nodata
    with ExitStack() as files:
        reading = Reading.check(axes, nodata, max_pixels)
        raster = files.enter_context(open_raster(image, channel, reading))
        device = select(device, work=math.prod(raster.shape) * _LABEL_WORK, kernels=10).name
        known = truth and files.enter_context(open_image(truth, Reading(max_pixels=max_pixels)))
        names = model.classes if isinstance(model, Model) else _cluster_names(model)
        scorer = Scorer(known[0], raster.shape, names) if known else None
        trained = _suited(model, raster, seed, device)
        values, palette = _legend(trained)
        small = Thumbnail((*raster.shape, 2), _OVERLAY_SIDE, float)
        counts = np.zeros(256, np.int64)

        def bands() -> Iterator[np.ndarray]:
            with pixel_bar(math.prod(raster.shape), progress) as bar:
                for rows in batches(raster.shape[0], PIECE):
                    band = np.empty((rows.stop - rows.start, raster.shape[1]), np.uint8)
                    for columns in batches(raster.shape[1], PIECE):
                        assert trained.segmenter
                        found = trained.segmenter.classify(raster, rows, columns, smoothing, device)
                        grey, mask = raster.read(rows, columns)
                        if mask is not None:
                            found[~mask], grey = _NO_DATA, np.where(mask, grey, np.nan)
                        band[:, columns] = found
                        counts[:] += np.bincount(found.ravel(), minlength=256)
                        small.add(rows.start, columns.start, np.dstack([grey, values[found]]))
                        bar.update(found.size)
                    if scorer:
                        scorer.add(rows, band)
                    yield values[band]

        listed = values[: len(names)].tolist()
        note = json.dumps(describe({"classes": dict(zip(listed, names, strict=True))}))
        place = replace(raster.place, nodata=float(values[_NO_DATA]))
        with sealed_write(target, _ORIGIN) as draft:
            rasters.write_classes(draft, bands(), raster.shape, palette, note, place)
    shares = (counts[: len(names)] / max(1, counts[: len(names)].sum())).tolist()
    score = scorer.score(by_name=isinstance(model, Model)) if scorer else None
    result = Segmentation(names, listed, shares, overlay, score)
    pictures.draw_overlay(result, small, palette, raster.shape)
    return result


def _cluster_names(count: int) -> list[str]:
    if not 2 <= count <= MAX_CLASSES:
        raise ValueError(f"the number of clusters must be from 2 to {MAX_CLASSES}, not {count}.")
    return [f"cluster {number}" for number in range(count)]


def _suited(model: Model | int, raster: Raster, seed: int, device: str) -> Model:
    """The model, checked against the image or learnt from it."""
    height, width = raster.shape
    if min(height, width) < PATCH:
        reason = f"is {width}×{height}, too small to segment; it needs {PATCH}×{PATCH} pixels."
        raise ImageError(raster.page.path, reason)
    if not isinstance(model, Model):
        return Model(_cluster_names(model), segmenter=from_clusters(raster, model, seed, device))
    if model.segmenter is None:
        raise ValueError(
            f"this model cannot segment: that needs at most {MAX_CLASSES} classes, each with "
            f"{PATCH}×{PATCH} patches of data to train on."
        )
    if model.classifier is None and (problem := model.check_pixels(pixel_type(raster.dtype))):
        raise ImageError(raster.page.path, problem)
    return model


def _legend(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The output's value for each class number, and the colour of each value.

    Painted classes keep their colour or, where it fits a byte, their value.
    """
    count, paints = len(model.classes), np.array(model.paints or [], int)
    values, colours = np.arange(256, dtype=np.uint8), label_colours(count)
    if model.paints and model.classes[0].startswith("#"):
        colours = (paints[:, None] >> (16, 8, 0) & 255).astype(np.uint8)
    elif model.paints and 0 <= paints.min() <= paints.max() <= 255:
        values[:count] = paints
        values[_NO_DATA] = np.setdiff1d(range(256), paints)[-1]
    palette = np.zeros((256, 3), np.uint8)
    palette[values[:count]] = colours
    return values, palette
