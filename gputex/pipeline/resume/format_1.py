"""Taking up resume state of format 1, whose rows may come from a reading that has since changed."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from gputex.core.pixels import is_8_bit, pixel_type
from gputex.core.slices import batches
from gputex.files.write.seal import sealed_write
from gputex.pipeline.inputs import Input
from gputex.pipeline.plan import Plan
from gputex.pipeline.resume.store import Store
from gputex.pipeline.rows.form import KEYS, NONE, RowForm
from gputex.pipeline.rows.stats import PixelStats, Rows
from gputex.pipeline.source import open_source
from gputex.pipeline.task import PartNumber, Result
from gputex.pipeline.workers.pool import Failed, Pool
from gputex.pipeline.workers.worker import Worker

_OLD_KEYS = 5
_ERRORS_HEADER = b'"path","error"\n'


def adopt_rows(store: Store, form: RowForm, pool: Pool) -> None:
    """Keep the old rows of the files that read as they did. The others are computed again."""
    plan, numbers = form.plan, store.left_to_do(with_old_rows=True).tolist()
    look = partial(_unchanged, plan.for_workers(), form.features.lacks_range())
    for some in batches(len(numbers), 4096):
        images = [plan.images[number] for number in numbers[some]]
        verdicts = pool.each(look, images, 256)
        for number, image, verdict in zip(numbers[some], images, verdicts, strict=True):
            if verdict is not None and not isinstance(verdict, Failed):
                _convert(store, number, form, *verdict)
            store.drop_old_rows(image)
    if numbers:
        store.mark_done()


def adopt_errors_table(path: Path, origin: str) -> None:
    """Seal the table of failures that lies beside such a state, which had no seal."""
    if path.is_file() and (text := path.read_bytes()).startswith(_ERRORS_HEADER):
        with sealed_write(path, origin) as draft:
            draft.write_bytes(text)


def _convert(store: Store, number: int, form: RowForm, pages: int, stats: PixelStats) -> None:
    def old() -> Iterator[tuple[PartNumber, np.ndarray]]:
        for which, data in store.old_rows(form.plan.images[number]):
            yield which, np.frombuffer(data, "<f8").reshape(-1, _OLD_KEYS + form.features.width)

    # Otherwise its channels or levels were taken for pages, or it was not finished.
    if max(rows[:, 0].max() for _, rows in old()) == pages - 1:
        for which, rows in old():
            rows = np.insert(rows, [_OLD_KEYS] * (len(KEYS) - _OLD_KEYS), NONE, axis=1)
            store.add([Result(number, which, Rows(rows.tobytes(), stats))])


def _unchanged(
    plan: Plan, lacks_range: bool, given: Input, worker: Worker
) -> tuple[int, PixelStats] | None:
    """Return a file's number of pages and its statistics, if it is read and binned as it was."""
    image = open_source(given, plan.reading, worker).image
    if given.mask or image.convention or plan.ranges.ends or plan.ranges.zeros:
        return None
    for page in [image[0]] if image.uniform else image:
        is_binned = lacks_range and not is_8_bit(page.dtype)
        if is_binned or page.calibration or page.may_lack_data or (page.z, page.t) != (None, None):
            return None
    return len(image), PixelStats(pixel_type(page.dtype))
