"""From images of any size to their classes and overlays: the work of ``gputex segment``."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from gputex.core.docstrings import shared_parameters
from gputex.core.pixels import pixel_type
from gputex.files.paths import PathLike, Paths, printable, reusable
from gputex.files.read import ImageError, open_image
from gputex.files.read.overview import SIDE, overview_of
from gputex.files.tables import describe
from gputex.files.write import rasters
from gputex.files.write.ownership import claim
from gputex.files.write.seal import sealed_write
from gputex.learning.data.scene import NO_DATA, PageScene, check_smoothing
from gputex.learning.data.scoring import Score, Scorer
from gputex.learning.data.strokes import read_paints
from gputex.learning.model import Model, as_model
from gputex.learning.segment.segmenter import MAX_CLASSES
from gputex.learning.segment.selftaught import from_clusters
from gputex.pipeline import Report
from gputex.pipeline.channels import Channels
from gputex.pipeline.devices import one_device
from gputex.pipeline.file_task import Destination, FileTask, plan_files, write_files
from gputex.pipeline.inputs import Input
from gputex.pipeline.listing import is_one_image
from gputex.pipeline.options import Options
from gputex.pipeline.plan import Plan
from gputex.pipeline.progress import pixel_bar
from gputex.pipeline.runner import open_pool
from gputex.pipeline.source import Source
from gputex.pipeline.task import Effort, Job
from gputex.pipeline.workers.pool import Failed, Pool
from gputex.pipeline.workers.worker import Worker
from gputex.plotting import segmentation as pictures
from gputex.plotting.figure import shorten
from gputex.plotting.overview import Cells
from gputex.plotting.thumbnail import Thumbnail

_ORIGIN = "classes"
# Labelling one pixel with a 3×3 pattern is 1. So a card saves at most an eighth of the work.
_LABEL_WORK = 6  # of all the patterns for a pixel, less what sending it to a card costs
_VOTING_WORK = 45  # of a pixel's votes, smoothing and writing, which stay on the host
_IMAGE_WORK = 1 << 28  # of learning from one image and drawing its overlay, also on the host
_PIECE_BYTES = 250_000_000  # for one piece and the overlay
_CHANNEL_BYTES = 30_000_000  # more for each channel
_CLUSTERED_IMAGES = 8


@dataclass
class Segmentation:
    classes: list[str]
    values: list[int]
    """Each class's value in the output."""
    shares: list[float]
    """Each class's share of the pixels that hold data."""
    overlay: Path
    """The picture, or the folder of the pictures."""
    score: Score | None
    report: Report


@shared_parameters
def segment(
    model: Model | PathLike | int,
    image: Paths,
    output: PathLike,
    *,
    truth: PathLike | None = None,
    smoothing: float = 1,
    channel: Channels = None,
    masks: PathLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    device: str = "auto",
    workers: int | None = None,
    memory: int | str | None = None,
    progress: bool = False,
    **options: Any,
) -> Segmentation:
    """Write each pixel's class as a palette PNG or TIFF, with an overlay beside it.

    Parameters
    ----------
    model : Model, path or int
        A trained model, its file, or a number of textures to find with no training.
    image : path or iterable of paths
        One picture of any size; or folders and files, which all get the same classes.
    output : path
        A ``.png``, or a ``.tif`` that keeps georeferencing. For several images, a folder.
    truth : path, optional
        A label image to measure recall, IoU and accuracy against, or a folder of such, named as
        masks are. Its outline is drawn on the overlay.
    smoothing : float
        More gives larger regions, and less keeps smaller ones.
    channel : int, str or a sequence of these, optional
        As for `gputex.extract`. It is the model's unless it is given.
    masks : path, optional
        A mask, or a folder of them. The background gets no class.
    {seed, overwrite, device, workers, memory, progress}
    **options
        ``level``, ``mpp``, ``tissue``, ``axes``, ``nodata`` and ``max_pixels``, as for
        `gputex.extract`. They too are the model's unless they are given.

    Returns
    -------
    Segmentation
        The classes, their values in the output, their shares, the score, and a report of the
        images that failed.

    Examples
    --------
    >>> segment(2, "photos/bricks/0.png", "classes.png").classes
    ['cluster 0', 'cluster 1']
    """
    image = reusable(image)
    is_one = is_one_image(image)
    if is_one and Path(output).suffix.lower() not in rasters.SUFFIXES:
        raise ValueError(
            f"classes are a PNG or TIFF, so end {printable(str(output))} in .png or .tif."
        )
    check_smoothing(smoothing)
    started = time.perf_counter()
    options |= {"channel": channel, "masks": masks, "truth": truth, "overwrite": overwrite}
    options |= {"device": device, "workers": workers, "memory": memory, "progress": progress}
    if not isinstance(model, int | np.integer):
        model = as_model(model).for_segmenting()
        options = model.read_with(options)
    checked = Options.for_rasters(**options)
    with open_pool(checked, in_this_process=is_one) as pool:
        plan = plan_files(image, checked, pool, [output])
        target = Destination.of(output, (".png", ".tif", ".overlay.png"), plan, is_one)
        if is_one:  # before the search for clusters
            _claim_outputs(target, plan.images[0], overwrite)
        trained = model if isinstance(model, Model) else _find_clusters(plan, pool, model, seed)
        task = SegmentTask(plan, target, trained, isinstance(model, Model), smoothing)
        made, report = write_files(task, pool, started)
    return task.summary(made, _overlay_of(target.path) if is_one else Path(output), report)


class _Classified(NamedTuple):
    counts: np.ndarray
    """The pixels of each class."""
    scorer: Scorer | None


@dataclass(frozen=True)
class SegmentTask(FileTask):
    model: Model
    has_names: bool
    """Whether the classes are the user's, and not clusters."""
    smoothing: float

    @property
    def effort(self) -> Effort:
        return Effort(_LABEL_WORK, _VOTING_WORK, _IMAGE_WORK, kernels=10)

    def need(self, job: Job, source: Source) -> int:
        channels = len(self.plan.channels_of(source.page(0)))
        return _PIECE_BYTES + channels * _CHANNEL_BYTES + 3 * source.decoder_bytes()

    def write(self, image: Input, source: Source, worker: Worker) -> _Classified:
        model, options = self.model, self.plan.options
        target, overlay = _claim_outputs(self.output, image, options.overwrite)
        scene, (values, palette) = PageScene.of(self.plan, source), model.legend()
        shape, counts = scene.shape, np.zeros(256, np.int64)
        small, small_truth = (Thumbnail(shape, SIDE, kind) for kind in (np.uint8, np.int64))

        def noted(bands: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            rows = slice(0, 0)
            for band in bands:
                rows = slice(rows.stop, rows.stop + len(band))
                counts[:] += np.bincount(band.ravel(), minlength=256)
                small.add(rows.start, 0, band)
                if scorer and known:
                    paints = read_paints(known, rows)
                    scorer.add(paints, known.has_data(rows), band)
                    small_truth.add(rows.start, 0, paints)
                yield values[band]

        note = json.dumps(
            describe({"classes": dict(zip(values.tolist(), model.classes, strict=False))})
        )
        place = replace(source.place, nodata=float(values[NO_DATA]))
        with ExitStack() as stack:
            known = scorer = None
            if image.truth:
                truth = stack.enter_context(open_image(image.truth, options.reading.for_labels()))
                known = truth[0]
                scorer = Scorer(known, shape, model.classes)
            shows_bar = options.progress and self.output.is_one_file
            bar = stack.enter_context(pixel_bar(math.prod(shape), shows_bar))
            bands = model.class_bands(scene, self.smoothing, worker.device, bar.update)
            draft = stack.enter_context(sealed_write(target, _ORIGIN))
            rasters.write_classes(draft, noted(bands), shape, palette, note, place)
        made = _Classified(counts[: len(model.classes)], scorer)
        classes, outlined = (
            Cells.of_pixels(each.pixels, scene.page.scale, each.step)
            for each in (small, small_truth)
        )
        pictures.draw_classes(
            overlay,
            overview_of(source.image, scene.channels[0]),
            classes,
            self._legend(self.summary([made], overlay, Report())),
            shorten(printable(Path(image.path).name), 60),
            outlined if scorer else None,
        )
        return made

    def _legend(self, found: Segmentation) -> list[pictures.Entry]:
        """Return an entry for each class. The background of masks is not tinted."""
        palette, entries = self.model.legend()[1], []
        for k, (name, value) in enumerate(zip(found.classes, found.values, strict=True)):
            is_background = bool(self.model.paints) and name in ("0", "#000000")
            note = ""
            if found.score and (own := found.score.classes[k]).pixels:
                note = f"recall {own.recall:.1%}, IoU {own.iou:.1%}"
            colour = None if is_background else palette[value]
            label = name if name == str(value) else f"{value}: {name}"
            entries.append(pictures.Entry(label, colour, found.shares[k], note))
        return entries

    def summary(self, made: list[_Classified], overlay: Path, report: Report) -> Segmentation:
        classes = self.model.classes
        counts = sum((each.counts for each in made), np.zeros(len(classes)))
        scorers = [each.scorer for each in made if each.scorer]
        score = reduce(Scorer.join, scorers).score(by_name=self.has_names) if scorers else None
        values, shares = self.model.legend()[0][: len(counts)], counts / max(1, counts.sum())
        return Segmentation(classes, values.tolist(), shares.tolist(), overlay, score, report)


def _overlay_of(target: Path) -> Path:
    return target.expanduser().with_suffix(".overlay.png")


def _claim_outputs(output: Destination, image: Input, overwrite: bool) -> tuple[Path, Path]:
    """Return where an image's classes and overlay go. A TIFF gives a TIFF, to keep its place."""
    ending = ".tif" if image.name.lower().endswith((".tif", ".tiff")) else ".png"
    inputs = [image.path, image.mask, image.truth]
    target = claim(output.file_for(image, ending), _ORIGIN, overwrite, inputs)
    return target, claim(_overlay_of(target), pictures.ORIGIN, overwrite, inputs)


def _find_clusters(plan: Plan, pool: Pool, count: int, seed: int) -> Model:
    """Return a model of the textures in some images from all over a folder."""
    search = partial(_clusters_in, plan.for_workers(), _cluster_names(count), seed)
    found = pool.one(search, plan.spread(_CLUSTERED_IMAGES))
    if isinstance(found, Failed):
        raise ValueError(f"an image in which clusters were sought {found.reason}")
    return found


def _clusters_in(
    plan: Plan, names: list[str], seed: int, images: list[Input], worker: Worker
) -> Model:
    """Return a model of the images with the commonest type of pixel, since grey levels vote."""
    with ExitStack() as files:
        found, problem, held = [], "", _PIECE_BYTES
        for image in images:
            try:
                source = files.enter_context(closing(Source(image, plan.reading)))
                held += 2 * source.decoder_bytes()
                worker.reserve(held)
                scene = PageScene.of(plan, source)
                scene.check_size()
                scene.read(slice(0, 1), slice(0, 1))
                found.append(scene)
            except ImageError as error:  # it is reported in its turn
                problem = problem or f"; {error}"
        if not found:
            raise ValueError(f"no image could be read to find clusters in{problem or '.'}")
        kind = mode(pixel_type(scene.page.dtype) for scene in found)
        alike = [scene for scene in found if pixel_type(scene.page.dtype) == kind]
        segmenter = from_clusters(alike, len(names), seed, one_device(plan.options.device))
    return Model(names, segmenter=segmenter, pixel_type=kind)


def _cluster_names(count: int) -> list[str]:
    if not 2 <= count <= MAX_CLASSES:
        raise ValueError(f"the number of clusters must be from 2 to {MAX_CLASSES}, not {count}.")
    return [f"cluster {number}" for number in range(count)]
