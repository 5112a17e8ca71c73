"""Taking up resume state of format 1, whose rows may come from a reading that has since changed."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from gputex.core.pixels import is_8_bit, pixel_type
from gputex.files.write.seal import sealed_write
from gputex.pipeline.resume.store import Job, Store
from gputex.pipeline.rows.outcomes import Facts, Rows
from gputex.pipeline.settings import KEYS, NONE, Settings
from gputex.pipeline.source import Item, open_source
from gputex.pipeline.workers.pool import Failed, Pool, Room

_OLD_KEYS = 5
_ERRORS_HEADER = b'"path","error"\n'


def adopt_rows(store: Store, settings: Settings, pool: Pool) -> None:
    """Keep the old rows of the files that read as they did. The others are computed again."""
    jobs = store.jobs(with_old_rows=True)
    while some := list(islice(jobs, 4096)):
        verdicts = pool.each(partial(_unchanged, settings), [job.item for job in some], 256)
        for job, verdict in zip(some, verdicts, strict=True):
            if verdict is not None and not isinstance(verdict, Failed):
                _convert(store, job, settings, *verdict)
            store.drop_old_rows(job)
        store.checkpoint()
    store.mark_done()


def adopt_errors_table(path: Path, origin: str) -> None:
    """Seal the table of failures that lies beside such a state, which had no seal."""
    if path.is_file() and (text := path.read_bytes()).startswith(_ERRORS_HEADER):
        with sealed_write(path, origin) as draft:
            draft.write_bytes(text)


def _convert(store: Store, job: Job, settings: Settings, pages: int, facts: Facts) -> None:
    def old() -> Iterator[tuple[Job, np.ndarray]]:
        for part, data in store.old_rows(job):
            yield part, np.frombuffer(data, "<f8").reshape(-1, _OLD_KEYS + settings.features.width)

    # Otherwise its channels or levels were taken for pages, or it was not finished.
    if max(rows[:, 0].max() for _, rows in old()) == pages - 1:
        for part, rows in old():
            rows = np.insert(rows, [_OLD_KEYS] * (len(KEYS) - _OLD_KEYS), NONE, axis=1)
            store.add([(part, Rows(rows.tobytes(), facts))])


def _unchanged(settings: Settings, item: Item, _: Room) -> tuple[int, Facts] | None:
    """A file's number of pages and its facts, if nothing in it is read or binned otherwise now."""
    image = open_source(item, settings.reading).image
    if item.mask or image.convention or (settings.ranges and settings.ranges.ends):
        return None
    for page in [image[0]] if image.uniform else image:
        is_binned = not is_8_bit(page.dtype) and settings.features.lacks_range()
        if is_binned or page.may_lack_data or (page.z, page.t) != (None, None):
            return None
    return len(image), Facts(pixel_type(page.dtype))
