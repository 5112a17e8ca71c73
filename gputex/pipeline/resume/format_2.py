"""Taking up resume state of format 2, whose rows may come from a reading that has since changed."""

from functools import partial

import numpy as np

from gputex.core.slices import batches
from gputex.files.read import Image, Reading
from gputex.pipeline.inputs import Input
from gputex.pipeline.resume.store import Store
from gputex.pipeline.rows.form import RowForm
from gputex.pipeline.source import open_source
from gputex.pipeline.workers.pool import Pool
from gputex.pipeline.workers.worker import Worker


def adopt_rows(store: Store, form: RowForm, pool: Pool) -> None:
    """Keep the old rows of the files that read as they did. The others are computed again."""
    plan, numbers = form.plan, store.with_rows_of_format_2()
    for some in batches(len(numbers), 4096):
        images = [plan.images[number] for number in numbers[some]]
        verdicts = pool.each(partial(_reads_as_before, plan.reading), images, 256)
        for image, is_same in zip(images, verdicts, strict=True):
            if is_same is True:
                store.complete_stats(image, partial(_counts, form))
            else:
                store.drop_rows_of(image)
    if numbers:
        store.mark_done()


def _counts(form: RowForm, data: bytes) -> tuple[int, int]:
    """Return how many of some rows have any value, and how many have a NaN."""
    is_nan = np.isnan(np.frombuffer(data, "<f8").reshape(-1, form.row_bytes // 8))
    is_nan = is_nan[:, len(form.keys) :]
    return int((~is_nan.all(axis=1)).sum()), int(is_nan.any(axis=1).sum())


def _reads_as_before(reading: Reading, image: Input, worker: Worker) -> bool:
    """Whether it is an ordinary picture. Scans, slides and stacks are read by their libraries."""
    source = open_source(image, reading, worker)
    if reading.volume or reading.tissue or reading.mpp:
        return False
    if source.masks is None:
        return _is_plain(source.image)
    # A mask is now placed by its coordinates.
    return _is_plain(source.image) and _is_plain(source.masks) and not source.image.place.tags


def _is_plain(image: Image) -> bool:
    first = image[0]
    if image.is_slide or first.calibration or first.channel_numbers:
        return False
    if image.convention in ("ome", "imagej"):
        return len(image) == 1
    return image.convention in ("", "array")
