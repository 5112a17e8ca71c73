"""Filling a store with the rows of a task: the steps of ``extract``, ``train`` and ``predict``."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir

import numpy as np

from gputex.files.annotations import check_names
from gputex.files.write.ownership import check_room, room_at
from gputex.pipeline import notices, ranges
from gputex.pipeline.report import Report
from gputex.pipeline.resume.store import Store, open_store
from gputex.pipeline.rows.form import RowForm
from gputex.pipeline.rows.parts import tile_grid
from gputex.pipeline.rows.task import RowsTask
from gputex.pipeline.runner import Runner
from gputex.pipeline.sizes import MPP, SPACING
from gputex.pipeline.workers.pool import Pool

_OUR_COLUMNS = ("path", "predicted", "confidence", "features", "feature_names", "gputex")
_SAMPLED_FILES = 16
_MOST_PIXELS_PER_BYTE = 8192  # a blank page of single bits, deflated
_DISK_ADVICE = "use a larger `stride=`, fewer features or another disk"


@contextmanager
def computed(task: RowsTask, pool: Pool) -> Iterator[tuple[Store, Report]]:
    """Compute all of a task's rows into a temporary store."""
    with pool, open_store(None) as store:
        store.list_images(task.plan.listing, task.plan.options.has_masks)
        check_form(task.form, store, pool, Path(gettempdir(), "the table"))
        yield store, fill(store, task, pool)


def check_form(form: RowForm, store: Store, pool: Pool, output: Path) -> None:
    """Refuse columns of the user's that a table cannot hold, and rows that its disk cannot."""
    annotations = form.plan.listing.annotations
    check_names(
        annotations.columns, [*_OUR_COLUMNS, *SPACING, *MPP, *form.keys, *form.columns.names]
    )
    if form.plan.options.has_masks:
        check_names(annotations.columns, ["mask"])
    if form.filter_rows:
        check_names(annotations.columns, ["filter", *form.table_columns.names])
    if annotations.by_object and not form.plan.options.has_masks:
        raise ValueError("the metadata has a row for each object; give `masks=` too.")
    # The rows are held twice: as the resume state, and as the table.
    fitting = room_at(output, files=2) / form.row_bytes
    rows = expected_rows(form, pool, store.left_to_do(), fitting)
    check_room(output, rows * form.row_bytes, _DISK_ADVICE, files=2)


def expected_rows(form: RowForm, pool: Pool, numbers: np.ndarray, harmless: float = 0) -> float:
    """Estimate the rows of some images, from a sample if they may be more than so many."""
    plan, stride = form.plan, form.plan.options.stride
    size = int(plan.sizes[numbers].sum())
    if not stride or size * _MOST_PIXELS_PER_BYTE / stride**2 < harmless:
        return len(numbers)
    images, deep_only = plan.spread(_SAMPLED_FILES, numbers), not form.has_extents
    rows = sampled = 0.0
    for file in ranges.sample_files(pool, images, plan.sampling(deep_only)):
        tiles = [math.prod(tile_grid(shape, plan.options)) for shape in file.shapes]
        planes: float = file.planes
        if form.has_extents:  # only tiles that hold an object give rows
            area = sum(map(math.prod, file.shapes)) / len(tiles)
            planes = sum(sample.pixels for sample in itertools.chain(*file.values.values())) / area
        rows += planes / len(form.columns) * sum(tiles) / len(tiles)
        sampled += file.image.size
    return rows * min(size / max(sampled, 1), max(1, len(numbers) / _SAMPLED_FILES))


def fill(store: Store, task: RowsTask, pool: Pool) -> Report:
    """Compute the rows that the store lacks, and return a report of all that it then holds."""
    form, report = task.form, task.plan.report()
    report.device = Runner(task, pool, store.left_to_do(), store.parts_done()).run(store.add)
    if task.plan.has_chosen_ranges:
        notices.fail_unserved(store, form, pool)
    summary = store.summary()
    report.images, report.unchanged = store.counts()
    report.failures = store.failures()
    report.rows = summary.bytes // form.row_bytes * max(len(form.filter_rows), 1)
    report.warnings += notices.row_warnings(store, form, summary)
    return report
