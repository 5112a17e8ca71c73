"""From an image file of any size to its classes and an overlay: the work of ``gputex segment``."""

import json
import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from gputex.backends import select
from gputex.backends.block import batches
from gputex.files import classmap
from gputex.files.atomic import atomic_write
from gputex.files.colours import label_colours
from gputex.files.drawing import DPI, drawing, shorten
from gputex.files.find import PathLike, printable
from gputex.files.images import open_image
from gputex.files.outputs import claim, is_our_picture
from gputex.files.page import MAX_PIXELS, ImageError
from gputex.files.tables import describe
from gputex.learning.model import Model, pixel_type
from gputex.learning.patches import PATCH
from gputex.learning.scoring import Score, Scorer
from gputex.learning.segmenter import MAX_CLASSES
from gputex.learning.selftaught import from_clusters
from gputex.pipeline.raster import Raster, Thumbnail, display_range, open_raster, pixel_bar

PIECE = 1024
"""The side of the pieces that an image is segmented in: a multiple of ``classmap.TILE``."""
_NO_DATA = 255
_LABEL_WORK = 8  # of all the patterns together, for a pixel
_OVERLAY_SIDE = 1600
_LEGEND_ROWS = 28


@dataclass
class Segmentation:
    classes: list[str]
    values: list[int]
    """Each class's value in the output."""
    shares: list[float]
    """Of the pixels that hold data."""
    overlay: Path
    score: Score | None


def segment(
    model: Model | int,
    image: PathLike,
    output: PathLike,
    *,
    truth: PathLike | None = None,
    smoothing: float = 1,
    channel: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
    device: str = "auto",
    max_pixels: int = MAX_PIXELS,
    progress: bool = False,
) -> Segmentation:
    """Write each pixel's class as a palette PNG or TIFF, with an overlay beside it.

    ``model`` is a trained model, or a number of clusters to find with no training.
    """
    if Path(output).suffix.lower() not in classmap.SUFFIXES:
        raise ValueError(
            f"classes are a PNG or TIFF, so end {printable(str(output))} in .png or .tif."
        )
    if not 0 < smoothing < math.inf:
        raise ValueError(f"smoothing must be a number above 0, not {smoothing}.")
    select(device)  # a missing card is better known at once
    target = claim(
        output, overwrite, partial(is_our_picture, holding="classes"), inputs=[image, truth]
    )
    overlay = claim(target.with_suffix(".overlay.png"), overwrite, inputs=[image, truth])
    if isinstance(model, Model) and channel is None:
        channel = model.channel
    with ExitStack() as files:
        raster = files.enter_context(open_raster(image, channel, max_pixels))
        device = select(device, work=math.prod(raster.shape) * _LABEL_WORK, kernels=10).name
        known = truth and files.enter_context(open_image(truth, max_pixels=max_pixels))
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
        with atomic_write(target) as draft:
            classmap.write_classes(draft, bands(), raster.shape, palette, note, place)
    shares = (counts[: len(names)] / max(1, counts[: len(names)].sum())).tolist()
    score = scorer.score(by_name=isinstance(model, Model)) if scorer else None
    result = Segmentation(names, listed, shares, overlay, score)
    _draw(result, small, palette, raster.shape)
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


def _draw(
    result: Segmentation, small: Thumbnail, palette: np.ndarray, shape: tuple[int, int]
) -> None:
    from matplotlib.patches import Patch

    grey, values = small.pixels[..., 0], small.pixels[..., 1].astype(np.uint8)
    inches = max(6, max(grey.shape) / DPI) / max(grey.shape)
    columns = math.ceil(len(result.classes) / _LEGEND_ROWS)
    width = grey.shape[1] * inches + 0.7 + 2.3 * columns
    height = max(grey.shape[0] * inches, 0.22 * len(result.classes) / columns + 0.5) + 0.7
    with drawing(result.overlay, width, height) as figure:
        axes = figure.subplots()
        extent = (0, shape[1], shape[0], 0)
        axes.imshow(grey, "gray", extent=extent, **display_range(grey))
        tint = np.dstack([palette[values], np.where(np.isnan(grey), 0, 140).astype(np.uint8)])
        axes.imshow(tint, extent=extent, interpolation="nearest")
        if result.score:
            axes.set_title(f"{result.score.accuracy:.1%} of pixels agree with the ground truth")
        entries = [
            Patch(color=palette[value] / 255, label=f"{value}: {shorten(name, 20)} ({share:.1%})")
            for value, name, share in zip(result.values, result.classes, result.shares, strict=True)
        ]
        figure.legend(handles=entries, loc="outside right center", ncols=columns, frameon=False)
