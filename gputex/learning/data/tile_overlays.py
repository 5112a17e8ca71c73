"""The predicted classes of tiles, drawn over the pictures of their images."""

from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gputex.files.paths import PathLike, printable
from gputex.files.read.overview import overview_of
from gputex.files.write.ownership import claim
from gputex.learning.data.samples import coded
from gputex.pipeline.file_task import Destination
from gputex.pipeline.inputs import Input
from gputex.pipeline.plan import Plan
from gputex.pipeline.rows.parts import tile_grid
from gputex.pipeline.source import open_source
from gputex.pipeline.workers.pool import Failed, Pool
from gputex.pipeline.workers.worker import Worker
from gputex.plotting import segmentation as pictures
from gputex.plotting.colours import label_colours
from gputex.plotting.figure import shorten
from gputex.plotting.overview import Cells

_DRAWING_BYTES = 400_000_000


class _Tiles(NamedTuple):
    """The tiles of one image that got a class."""

    image: Input
    target: Path
    corners: np.ndarray
    """``(n, 2)``, at the full resolution."""
    classes: np.ndarray


def claim_overlays(plan: Plan, output: PathLike, is_one: bool) -> dict[str, Path]:
    """Return where each image's picture goes, by the image's name."""
    options = plan.options
    if not options.tile or options.has_masks:
        raise ValueError(
            "`overlay=` draws the classes of tiles; give `tile=`, and leave out `masks=`."
        )
    if is_one and Path(output).suffix.lower() != ".png":
        raise ValueError(f"the overlay is a PNG, so end {printable(str(output))} in .png.")
    destination = Destination.of(output, [".png"], plan, is_one)
    return {
        image.name: claim(
            destination.file_for(image, ".png"), pictures.ORIGIN, options.overwrite, [image.path]
        )
        for image in plan.images
    }


def draw_overlays(
    plan: Plan, pool: Pool, targets: dict[str, Path], rows: pa.Table, classes: list[str]
) -> list[str]:
    """Draw the class numbers in ``predicted``. Return a warning for each picture that fails."""
    names, owners = coded(rows["path"])
    corners = np.column_stack([rows["y"].to_numpy(), rows["x"].to_numpy()])
    found, images = rows["predicted"].to_numpy(), {image.name: image for image in plan.images}
    jobs = []
    runs = np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum())
    for name, own in zip(names, runs, strict=False):
        known = own[~np.isnan(found[own])]
        jobs.append(_Tiles(images[name], targets[name], corners[known], found[known].astype(int)))
    outcomes = pool.each(partial(_draw, plan.for_workers(), classes), jobs) if jobs else ()
    return [
        f"No overlay was drawn of {job.image.name}, which {outcome.reason}"
        for job, outcome in zip(jobs, outcomes, strict=True)
        if isinstance(outcome, Failed)
    ]


def _draw(plan: Plan, names: list[str], tiles: _Tiles, worker: Worker) -> None:
    """Where tiles overlap or lie apart, each tints a square of the stride round its centre."""
    source, options = open_source(tiles.image, plan.reading, worker), plan.options
    assert options.tile and options.stride
    worker.reserve(_DRAWING_BYTES + 2 * source.decoder_bytes())
    page = source.only_page()
    down, across = page.scale
    step = options.stride * down, options.stride * across
    grid = np.full(tile_grid(page.shape, options), len(names))
    grid[tuple(np.rint(tiles.corners / step).astype(int).T)] = tiles.classes
    shares = np.bincount(tiles.classes, minlength=len(names)) / max(1, len(tiles.classes))
    legend = list(map(pictures.Entry, names, label_colours(len(names)), shares))
    cells = Cells(grid, step, (options.tile * down / 2, options.tile * across / 2))
    title = f"{shorten(tiles.image.name, 50)}, tiles of {options.tile}×{options.tile}"
    overview = overview_of(source.image, plan.channels[0])
    pictures.draw_classes(tiles.target, overview, cells, legend, title)
