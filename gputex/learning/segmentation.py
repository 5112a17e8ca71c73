"""From images of any size to their classes and overlays: the work of ``gputex segment``."""

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from gputex.backends import select
from gputex.core.docstrings import shared_parameters
from gputex.core.pixels import pixel_type
from gputex.core.slices import batches
from gputex.files.paths import PathLike, Paths, printable
from gputex.files.read import Channel, ImageError, Reading, open_image
from gputex.files.read.raster import Raster
from gputex.files.tables import describe
from gputex.files.write import rasters
from gputex.files.write.ownership import claim
from gputex.files.write.seal import sealed_write
from gputex.learning.model import Model, as_model
from gputex.learning.segment.adaptation import prepared
from gputex.learning.segment.patches import PATCH
from gputex.learning.segment.scoring import Score, Scorer
from gputex.learning.segment.segmenter import MAX_CLASSES
from gputex.learning.segment.selftaught import from_clusters
from gputex.pipeline import Report
from gputex.pipeline.batch_job import BatchJob, Task, is_one_image, one_item
from gputex.pipeline.channels import Channels, listed, parse_channels
from gputex.pipeline.choices import offer
from gputex.pipeline.devices import PIXELS_PER_BYTE
from gputex.pipeline.progress import pixel_bar
from gputex.pipeline.source import Item, Source
from gputex.pipeline.workers.pool import Pool, Room
from gputex.plotting import segmentation as pictures
from gputex.plotting.colours import label_colours
from gputex.plotting.thumbnail import Thumbnail

PIECE = 1024
"""The side of the pieces that an image is segmented in: a multiple of ``rasters.TILE``."""
_ORIGIN = "classes"
_NO_DATA = 255
_LABEL_WORK = 8  # of all the patterns together, for a pixel
_OVERLAY_SIDE = 1600
_HELPER_BYTES = 250_000_000  # for one piece and the overlay
_CHANNEL_BYTES = 30_000_000  # more for each channel
_CLUSTERED_IMAGES = 8


@dataclass
class Segmentation:
    classes: list[str]
    values: list[int]
    """Each class's value in the output."""
    shares: list[float]
    """Of the pixels that hold data."""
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
        A label image to measure the accuracy against, or a folder of such, named as masks are.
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
    is_one = is_one_image(image)
    if is_one and Path(output).suffix.lower() not in rasters.SUFFIXES:
        raise ValueError(
            f"classes are a PNG or TIFF, so end {printable(str(output))} in .png or .tif."
        )
    if not 0 < smoothing < math.inf:
        raise ValueError(f"smoothing must be a number above 0, not {smoothing}.")
    select(device)  # a missing card is better known at once
    options["channel"] = channel
    if not isinstance(model, int | np.integer):
        options = (model := _for_segmenting(as_model(model))).read_with(options)
    choice = parse_channels(options.pop("channel", None))
    reading = Reading.only(options).for_channels((), several=choice is not None)
    work = _Work(model, listed(choice), reading, smoothing, seed, overwrite, device)
    if is_one:
        truth = one_item(image, truth).mask if truth and Path(truth).is_dir() else truth
        made = [work.write(one_item(image, masks), Path(output), truth, progress)]
        return _summary(made, made[0].model, made[0].overlay, Report(1), model)
    with Pool(workers, memory) as pool:
        job = BatchJob(image, [output], (".png", ".tif", ".overlay.png"), pool, masks, truth)
        work.channels = job.channels(reading, work.channels)
        work.device = select(device, work=job.size * PIXELS_PER_BYTE * _LABEL_WORK, kernels=10).name
        work.model = trained = model if isinstance(model, Model) else work.clusters_of(job)
        made = job.run(partial(work.write_in, Path(output)), work.device, progress)
    return _summary(made, trained, Path(output), job.report, model)


class _Made(NamedTuple):
    model: Model
    overlay: Path
    counts: np.ndarray
    """The pixels of each class."""
    scorer: Scorer | None


@dataclass
class _Work:
    model: Model | int
    channels: Sequence[Channel] | None
    reading: Reading
    smoothing: float
    seed: int
    overwrite: bool
    device: str

    def clusters_of(self, job: BatchJob) -> Model:
        """The textures in some images from all over a folder."""
        with ExitStack() as files:
            found, problem = [], ""
            for item in job.spread(_CLUSTERED_IMAGES):
                try:
                    raster = self._raster(files.enter_context(Source(item, self.reading)))
                    raster.read(slice(0, 1), slice(0, 1))
                    found.append(raster)
                except ImageError as error:  # it is reported in its turn
                    problem = problem or f"; {error}"
            if not found:
                raise ValueError(f"no image could be read to find clusters in{problem or '.'}")
            return self._clusters(found, self.device)

    def write_in(self, folder: Path, task: Task, room: Room | None) -> _Made:
        """One of a folder's images. A TIFF's classes are a TIFF, which keeps its place."""
        ending = ".tif" if task.image.name.lower().endswith((".tif", ".tiff")) else ".png"
        truth = task.labels.path if task.labels else None
        made = self.write(task.item, folder / f"{task.stem}{ending}", truth, False, room)
        return made._replace(model=Model([]))  # it need not be sent back

    def write(
        self, item: Item, output: Path, truth: PathLike | None, progress: bool, room: Any = None
    ) -> _Made:
        inputs = [item.path, item.mask, truth]
        target = claim(output, _ORIGIN, self.overwrite, inputs)
        overlay = claim(target.with_suffix(".overlay.png"), pictures.ORIGIN, self.overwrite, inputs)
        with ExitStack() as files:
            source = files.enter_context(Source(item, self.reading))
            raster, model = self._raster(source), self.model
            if room:
                pieces = len(raster.channels) * _CHANNEL_BYTES
                room.claim(_HELPER_BYTES + pieces + 3 * raster.page.block_bytes)
            shape, limit = raster.shape, self.reading.for_labels()
            device = select(self.device, work=math.prod(shape) * _LABEL_WORK, kernels=10).name
            known = files.enter_context(open_image(truth, limit))[0] if truth else None
            names = model.classes if isinstance(model, Model) else _cluster_names(model)
            scorer = Scorer(known, shape, names) if known else None
            trained = model if isinstance(model, Model) else self._clusters([raster], device)
            if problem := trained.check_pixels(pixel_type(raster.page.dtype)):
                raise ImageError(raster.page.path, problem)
            assert trained.segmenter
            voter, raster = prepared(trained.segmenter, raster, device)
            values, palette = _legend(trained)
            small, counts = Thumbnail((*shape, 2), _OVERLAY_SIDE, float), np.zeros(256, np.int64)

            def piece(rows: slice, columns: slice) -> np.ndarray:
                found = voter.classify(raster, rows, columns, self.smoothing, device)
                first = raster.read(rows, columns)[0]
                if first.valid is not None:
                    found[~first.valid] = _NO_DATA
                counts[:] += np.bincount(found.ravel(), minlength=256)
                small.add(rows.start, columns.start, np.dstack([first.filled(), values[found]]))
                bar.update(found.size)
                return found

            def bands() -> Iterator[np.ndarray]:
                for rows in batches(shape[0], PIECE):
                    band = np.hstack([piece(rows, some) for some in batches(shape[1], PIECE)])
                    if scorer and known:
                        scorer.add(known, rows, band)
                    yield values[band]

            note = json.dumps(
                describe({"classes": dict(zip(values.tolist(), names, strict=False))})
            )
            place = replace(source.place, nodata=float(values[_NO_DATA]))
            with (
                sealed_write(target, _ORIGIN) as draft,
                pixel_bar(math.prod(shape), progress) as bar,
            ):
                rasters.write_classes(draft, bands(), shape, palette, note, place)
        made = _Made(trained, overlay, counts[: len(names)], scorer)
        pictures.draw_overlay(
            _summary([made], trained, overlay, Report(), model), small, palette, shape
        )
        return made

    def _raster(self, source: Source) -> Raster:
        raster = Raster(source.only_page(), self.channels or offer(source, None).channels)
        height, width = raster.shape
        if min(height, width) < PATCH:
            reason = f"is {width}×{height}, too small to segment; it needs {PATCH}×{PATCH} pixels."
            raise ImageError(raster.page.path, reason)
        return raster

    def _clusters(self, images: list[Raster], device: str) -> Model:
        """Grey levels vote, so the clusters are those of the commonest type of pixel."""
        assert not isinstance(self.model, Model)
        names, kind = _cluster_names(self.model), mode(pixel_type(r.page.dtype) for r in images)
        images = [raster for raster in images if pixel_type(raster.page.dtype) == kind]
        segmenter = from_clusters(images, self.model, self.seed, device)
        return Model(names, segmenter=segmenter, pixel_type=kind)


def _summary(
    made: list[_Made], trained: Model, overlay: Path, report: Report, given: Model | int
) -> Segmentation:
    counts = sum((each.counts for each in made), np.zeros(len(trained.classes)))
    scorers = [each.scorer for each in made if each.scorer]
    score = (
        reduce(Scorer.join, scorers).score(by_name=isinstance(given, Model)) if scorers else None
    )
    values, shares = _legend(trained)[0][: len(counts)], counts / max(1, counts.sum())
    return Segmentation(trained.classes, values.tolist(), shares.tolist(), overlay, score, report)


def _cluster_names(count: int) -> list[str]:
    if not 2 <= count <= MAX_CLASSES:
        raise ValueError(f"the number of clusters must be from 2 to {MAX_CLASSES}, not {count}.")
    return [f"cluster {number}" for number in range(count)]


def _for_segmenting(model: Model) -> Model:
    """The model without its classifier, and without that one's type of pixel."""
    if model.has_volumes:
        raise ValueError("this model learnt from volumes, so cannot segment; use `gputex predict`.")
    if model.segmenter is None:
        raise ValueError(
            f"this model cannot segment: that needs at most {MAX_CLASSES} classes, each with "
            f"{PATCH}×{PATCH} patches of data to train on."
        )
    kind = model.segmenter.pixel_type if model.classifier else model.pixel_type
    return replace(model, classifier=None, pixel_type=kind)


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
