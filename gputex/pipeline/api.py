"""``extract`` and its relatives.

Helper processes import this package too, so what only the main process needs is imported late.
"""

from __future__ import annotations

import itertools
import os
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gputex.errors import DeviceError
from gputex.files import formats
from gputex.files.find import Found, PathLike, Paths, absolute_paths, find_images, printable
from gputex.files.page import MAX_PIXELS
from gputex.pipeline.settings import Channel, Settings
from gputex.texture.vectors import DEFAULT_FEATURES

if TYPE_CHECKING:
    import pyarrow as pa

    from gputex.files.tables import Batches
    from gputex.pipeline.store import Store

PIXELS_PER_BYTE = 2
"""A guess at the work in a folder from its size, to tell whether a GPU pays."""


@dataclass
class Report:
    """What a run did."""

    images: int = 0
    """How many were found, including the unchanged and the failed."""
    unchanged: int = 0
    rows: int = 0
    failures: list[tuple[str, str]] = field(default_factory=list)
    """The name of each file that gave no rows, and the reason."""
    passed_over: Counter[str] = field(default_factory=Counter)
    device: str = "cpu"
    seconds: float = 0.0
    errors_table: Path | None = None


def extract(
    paths: Paths,
    features: Any = DEFAULT_FEATURES,
    *,
    tile: int | None = None,
    stride: int | None = None,
    channel: Channel = None,
    masks: PathLike | None = None,
    device: str = "auto",
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: Any = None,
    max_pixels: int = MAX_PIXELS,
    progress: bool = False,
) -> pa.Table:
    """Texture features of the images in folders or files, as a ``pyarrow.Table``.

    There is a row for each tile, or each image without ``tile``, sorted by path, page, y and x.
    The columns are ``path``, ``page``, ``y``, ``x``, ``label`` and then the features. A file that
    cannot be used gives no rows and is named in a warning.

    Args:
        paths: A folder, a file, or any number of either.
        features: As for ``gputex.features``.
        tile: The side of square tiles. Partial tiles at the right and bottom are left out.
        stride: The step between tiles; by default their side.
        channel: A channel's index, or ``"all"`` for a row for each. By default colour turns grey.
        masks: A folder of label images named as the images are, for a row for each object.
        device: ``"auto"``, ``"cpu"``, ``"cuda"``, ``"cuda:1"`` or ``"cuda:all"``.
        workers: How many processes decode; by default one for each core that ``memory`` allows.
        memory: The most to use, such as ``"8GB"``; by default a quarter of what is available.
        scheduler: The address of a Dask scheduler, or a ``Client``, to run on its cluster.
        max_pixels: The most pixels of one file that may be decoded at once.
        progress: Whether to show a bar.

    Example:
        >>> table = extract("photos/", "oltp,ulbpm", tile=64)  # doctest: +SKIP
    """
    table, report = collect(
        paths,
        features,
        tile=tile,
        stride=stride,
        channel=channel,
        masks=masks,
        device=device,
        workers=workers,
        memory=memory,
        scheduler=scheduler,
        max_pixels=max_pixels,
        progress=progress,
    )
    if report.failures:
        lines = [f"{name}: {reason}" for name, reason in report.failures[:10]]
        if len(report.failures) > len(lines):
            lines.append("gputex.pipeline.collect returns them all.")
        count = f"{len(report.failures):,} of {report.images:,} images gave no rows."
        warnings.warn("\n".join([count, *lines]), stacklevel=2)
    return table


def collect(
    paths: Paths, features: Any = DEFAULT_FEATURES, **options: Any
) -> tuple[pa.Table, Report]:
    """As ``extract``, with a report of the failed files and the rest in place of a warning."""
    import pyarrow as pa

    with stream(paths, features, **options) as (table, report):
        return pa.Table.from_batches(table.to_batches(), table.schema), report


@contextmanager
def stream(
    paths: Paths, features: Any = DEFAULT_FEATURES, **options: Any
) -> Iterator[tuple[Batches, Report]]:
    """As ``collect``, with the rows in a temporary file, to read a batch at a time."""
    from gputex.pipeline.store import open_store
    from gputex.pipeline.table import stored_table

    job = _Extraction(paths, features, **options)
    with open_store(None) as store:
        store.list_files(job.images(), job.settings.masks)
        job.compute(store)
        yield stored_table(store, job.settings), job.finish(store)


def extract_to(
    output: PathLike,
    paths: Paths,
    features: Any = DEFAULT_FEATURES,
    *,
    overwrite: bool = False,
    **options: Any,
) -> Report:
    """As ``extract``, but streamed to a Parquet, CSV, NPZ or ARFF file in bounded memory.

    Called again, it resumes a broken run, or brings the table up to date with the folder.
    """
    from gputex.pipeline.output import Output
    from gputex.pipeline.table import stored_table

    job = _Extraction(paths, features, **options)
    target = Output(output, job.settings, job.inputs, overwrite)
    images = job.images(target.files)
    with target.open() as store:
        store.list_files(images, job.settings.masks)
        target.begin(store, reused=store.counts()[1])
        job.compute(store)
        target.finish(store, stored_table(store, job.settings), job.report.failures)
        job.report.errors_table = target.errors if job.report.failures else None
        return job.finish(store)


def some_images(inputs: list[str], images: Iterator[Found]) -> Iterator[Found]:
    """The images, if there are any. None at all usually means a wrong or unmounted folder."""
    first = next(images, None)
    if first is None and inputs:
        where = printable(inputs[0]) + (" or the other inputs" if len(inputs) > 1 else "")
        raise ValueError(f"There are no images in {where}; give {formats.NAMES} files.")
    return itertools.chain([first] if first else [], images)


class _Extraction:
    """One call's checked options, and the steps that do not depend on where its table goes."""

    def __init__(
        self,
        paths: Paths,
        features: Any,
        *,
        tile: int | None = None,
        stride: int | None = None,
        channel: Channel = None,
        masks: PathLike | None = None,
        device: str = "auto",
        workers: int | None = None,
        memory: int | str | None = None,
        scheduler: Any = None,
        max_pixels: int = MAX_PIXELS,
        progress: bool = False,
        missing_ok: bool = False,
    ) -> None:
        from gputex.pipeline.budget import Budget
        from gputex.pipeline.runners import choose_devices

        self.started = time.perf_counter()
        self.settings = Settings.check(features, tile, stride, channel, masks, max_pixels)
        self.inputs = absolute_paths(paths)
        self.budget = Budget(workers, memory)
        if isinstance(scheduler, str) and not scheduler.strip():  # as an unset variable gives
            raise ValueError("The scheduler's address is empty; give one, such as tcp://HEAD:8786.")
        self.device, self.scheduler = device, scheduler
        self.progress, self.missing_ok = progress, missing_ok
        self.report = Report()
        # A missing card is better known before a long listing. A cluster has cards of its own.
        with nullcontext() if scheduler is None else suppress(DeviceError):
            choose_devices(device, features, 0)

    def images(self, outputs: Iterable[Path] = ()) -> Iterator[Found]:
        exclude: list[PathLike] = [*outputs]
        if masks := self.settings.masks:
            if os.path.realpath(masks) in map(os.path.realpath, self.inputs):
                raise ValueError("The masks are among the images; give them a folder of their own.")
            exclude.append(masks)
        found = find_images(
            self.inputs,
            exclude=exclude,
            passed_over=self.report.passed_over,
            missing_ok=self.missing_ok,
        )
        return some_images(self.inputs, found)

    def compute(self, store: Store) -> None:
        from gputex.pipeline import runners
        from gputex.pipeline.run import progress_bar, run

        report = self.report
        report.images, report.unchanged, files, size = store.counts()
        pixels = size * PIXELS_PER_BYTE
        if self.scheduler is None:
            devices = runners.choose_devices(self.device, self.settings.features, pixels)
            place = runners.local(self.settings, devices, self.budget, files)
        else:
            devices = []
            place = runners.cluster(self.settings, self.scheduler, self.device, pixels)
        with place as runner, progress_bar(files, self.progress) as bar:
            used = ", ".join(sorted(run(store, runner, bar)) or devices)
        report.device = used if self.scheduler is None else f"a Dask cluster ({used or 'idle'})"
        report.failures = store.failures()

    def finish(self, store: Store) -> Report:
        self.report.rows = store.table_bytes() // self.settings.row_bytes
        self.report.seconds = time.perf_counter() - self.started
        return self.report
