"""``extract`` and its relatives.

Helper processes import this package too, so what only the main process needs is imported late.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from gputex.core.docstrings import shared_parameters
from gputex.descriptors import DEFAULT_FEATURES, Features
from gputex.files.paths import PathLike, Paths
from gputex.files.read import MAX_PIXELS
from gputex.pipeline.channels import Channels
from gputex.pipeline.report import Report

if TYPE_CHECKING:
    import pyarrow as pa


@shared_parameters
def extract(
    paths: Paths,
    features: Features = DEFAULT_FEATURES,
    *,
    tile: int | None = None,
    stride: int | None = None,
    channel: Channels = None,
    wide: bool = False,
    masks: PathLike | None = None,
    match: str | None = None,
    metadata: PathLike | None = None,
    level: int | None = None,
    mpp: float | None = None,
    tissue: bool = False,
    volume: bool = False,
    spacing: float | None = None,
    keep: Sequence[float] | str | None = None,
    axes: str | None = None,
    nodata: float | str | None = None,
    device: str = "auto",
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: Any = None,
    max_pixels: int = MAX_PIXELS,
    progress: bool = False,
) -> pa.Table:
    """Texture features of the images in folders or files.

    Features that bin grey levels get one range for all the images, unless these are 8-bit. A file
    that cannot be used gives no rows, and is named in a warning.

    Parameters
    ----------
    paths : path or iterable of paths
        Folders and files.
    {features, tile, stride}
    channel : int, str or a sequence of these, optional
        A number from 0, a name in the file, ``"red"``, ``"green"``, ``"blue"``, or the stain
        ``"hematoxylin"``, ``"eosin"`` or ``"dab"``. Several, or ``"all"``, give a row for each.
        By default colour turns grey.
    wide : bool
        Put all the channels in one row, with the channel in the column names.
    masks : path, optional
        For a row for each object: a folder of label images named as the images are, which may
        be the images' own, or one label image for all.
    match : str, optional
        A regular expression to search each ``path`` for. Each named group becomes a column. A
        group named ``channel`` joins the files that differ only in it.
    metadata : path, optional
        A CSV table of more columns, with a row for each file, matched value or object.
    {level, mpp, tissue}
    volume : bool
        Measure each stack of slices in 3-D: a row for each volume, or for each of its objects.
    spacing : float, optional
        Resample volumes trilinearly to cubic voxels of this side, in millimetres.
    {keep, axes, nodata}
    device : {"auto", "cpu", "cuda", "cuda:N", "cuda:all"}
        Where to compute. ``"auto"`` takes a card for a long job.
    {workers, memory}
    scheduler : str or distributed.Client, optional
        A Dask cluster to run on.
    {max_pixels, progress}

    Returns
    -------
    pyarrow.Table, shape (tiles or pages, 5 + columns)
        Sorted by path, page, y and x. The columns are ``path``, ``page``, ``y``, ``x`` and
        ``label``; ``object``, ``channel``, ``z`` and ``t`` where they apply; those of
        `match` and `metadata`; ``area``, ``centroid_y`` and ``centroid_x`` with `masks` or
        `tissue`, and ``centroid_z`` in volumes; and the features.

    See Also
    --------
    gputex.pipeline.collect, gputex.pipeline.extract_to : With a report, and to a file.

    Examples
    --------
    >>> gputex.extract("photos/", "oltp,ulbpm", tile=64).shape
    (384, 43)
    """
    table, report = collect(**locals())
    report.warn()
    return table


@shared_parameters
def collect(
    paths: Paths, features: Features = DEFAULT_FEATURES, **options: Any
) -> tuple[pa.Table, Report]:
    """As `extract`, with a report of the failed files and the rest in place of a warning.

    Parameters
    ----------
    paths : path or iterable of paths
        Folders and files.
    {features}
    **options
        Those of `extract`.

    Returns
    -------
    table : pyarrow.Table
    report : Report

    Examples
    --------
    >>> table, report = gputex.pipeline.collect("photos/", "riu2")
    >>> report.images, report.failures
    (24, [])
    """
    import pyarrow as pa

    from gputex.pipeline.extraction import Extraction

    job = Extraction(paths, features, **options)
    with job.computed() as table:
        return pa.Table.from_batches(table.to_batches(), table.schema), job.report


@shared_parameters
def extract_to(
    output: PathLike,
    paths: Paths,
    features: Features = DEFAULT_FEATURES,
    *,
    overwrite: bool = False,
    reword: Callable[[str], str] = str,
    **options: Any,
) -> Report:
    """As `extract`, but streamed to a file in bounded memory.

    Called again, it resumes a broken run, or brings the table up to date with the folder.

    Parameters
    ----------
    output : path
        A ``.parquet``, ``.csv``, ``.npz`` or ``.arff`` file.
    paths : path or iterable of paths
        Folders and files.
    {features, overwrite}
    reword : callable
        Applied to each reason in the table of failures. The command names its flags with it.
    **options
        Those of `extract`.

    Returns
    -------
    Report

    Examples
    --------
    >>> gputex.pipeline.extract_to("features.parquet", "photos/", tile=64).rows
    384
    """
    from gputex.files.write.ownership import check_not_input
    from gputex.pipeline.extraction import Extraction

    job = Extraction(paths, features, **options)
    check_not_input(output, [options.get("metadata")])
    report = job.report
    with job.running():
        from gputex.pipeline.resume.output import Output

        target = Output(output, job.settings, job.inputs, overwrite)
        images = job.find(target.files)
        with target.open() as store:
            job.prepare(store, images, target.path, check=lambda: target.check_inputs(store))
            target.begin(store)
            job.compute()
            job.pool.helpers.end_idle()  # their memory is free for writing the table
            failures = [(name, reword(reason)) for name, reason in report.failures]
            more = job.listing.annotations.recorded()
            target.finish(store, job.table(), job.settings, more, failures)
    report.errors_table = target.errors if failures else None
    report.seconds = time.perf_counter() - job.started
    return report
