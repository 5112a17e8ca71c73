"""``extract`` and its relatives: from the options to a plan, its rows, and a table."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from gputex.core.docstrings import shared_parameters
from gputex.descriptors import DEFAULT_FEATURES, Features, FeatureSet
from gputex.files.paths import PathLike, Paths, absolute_paths
from gputex.files.read.reading import with_reading_options
from gputex.files.write.ownership import check_not_input
from gputex.filters import Filters
from gputex.pipeline import extraction
from gputex.pipeline.channels import Channels
from gputex.pipeline.listing import Listing, list_images
from gputex.pipeline.options import Options
from gputex.pipeline.plan import Plan, make_plan
from gputex.pipeline.report import Report
from gputex.pipeline.resume import format_1, format_2
from gputex.pipeline.resume.output import Output
from gputex.pipeline.resume.own_code import digest_of_own_code
from gputex.pipeline.resume.store import Store
from gputex.pipeline.resume.table import stored_table
from gputex.pipeline.rows.form import checked_features
from gputex.pipeline.rows.task import RowsTask
from gputex.pipeline.runner import open_pool
from gputex.pipeline.workers.pool import Pool
from gputex.texture.channel_ranges import GrayRanges


@with_reading_options
@shared_parameters
def extract(
    paths: Paths = (),
    features: Features = DEFAULT_FEATURES,
    *,
    tile: int | None = None,
    stride: int | None = None,
    channel: Channels = None,
    filter: Filters | None = None,
    wide: bool = False,
    masks: PathLike | None = None,
    roi: str | Sequence[str] | None = None,
    match: str | None = None,
    metadata: PathLike | None = None,
    manifest: PathLike | None = None,
    key: str | None = None,
    label: str | None = None,
    group: str | None = None,
    device: str = "auto",
    workers: int | None = None,
    memory: int | str | None = None,
    scheduler: Any = None,
    progress: bool = False,
    **reading: Any,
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
    {filter}
        Each response gives a row. Lengths are millimetres in a scan that has a voxel size.
        One such as ``0.002mm`` also serves in any image whose pixels have a size.
    wide : bool
        Put the channels and the responses in one row, with each in the column names. It takes
        all the channels unless `channel` chooses. A lone, filtered channel 0 has no ``ch0_``.
    masks : path, optional
        For a row for each object: a folder of label images named as the images are, which may
        be the images' own, or one label image for all. RTSTRUCT, DICOM SEG, ``.seg.nrrd`` and
        GeoJSON files serve too. Their regions may overlap, and their names go in a column ``roi``.
    roi : str or sequence of str, optional
        The names of the regions to measure, which text joins by commas; put one that holds a comma
        in double quotes. Letter case counts only where a file has that exact name. A column ``roi``
        in the manifest chooses for each image instead.
    match : str, optional
        A regular expression to search each ``path`` for. Each named group becomes a column. A
        group named ``channel`` joins the files that differ only in it.
    metadata : path, optional
        A CSV or Excel table of more columns, with a row for each file, matched value or object.
    manifest : path, optional
        In place of `paths`: such a table with the columns ``image`` and perhaps ``mask``, whose
        paths are relative to it. An image may have several masks. Other columns are carried.
    key : str, optional
        The column of `metadata` that names the files, or those that it shares with `match`.
    label : str, optional
        The column that holds the class, if it has another name.
    group : str, optional
        The column that holds the specimen or patient, or ``"none"``.
    device : {"auto", "cpu", "cuda", "cuda:N", "cuda:all"}
        Where to compute. ``"auto"`` takes a card for a long job.
    {workers, memory}
    scheduler : str or distributed.Client, optional
        A Dask cluster to run on.
    {progress}
    **reading

    Returns
    -------
    pyarrow.Table, shape (tiles or pages, 5 + columns)
        Sorted by path, page, y and x. The columns are ``path``, ``page``, ``y``, ``x`` and
        ``label``; ``object``, ``channel``, ``filter``, ``z``, ``t`` and ``roi`` where they apply;
        those of `match` and `metadata`; ``area``, ``centroid_y`` and ``centroid_x`` with `masks`
        or `tissue`, and ``centroid_z`` in volumes; ``mask``; the size of a scan's voxels in mm
        (``spacing_z``, ``spacing_y``, ``spacing_x``) or of a slide's pixels in µm (``mpp_y``,
        ``mpp_x``); and the features.

    See Also
    --------
    gputex.pipeline.collect, gputex.pipeline.extract_to : With a report, and to a file.

    Examples
    --------
    >>> gputex.extract("photos/", "oltp,ulbpm", tile=64).shape
    (384, 43)
    """
    options = locals().copy()
    table, report = collect(**options.pop("reading"), **options)
    report.warn()
    return table


@shared_parameters
def collect(
    paths: Paths = (), features: Features = DEFAULT_FEATURES, **options: Any
) -> tuple[pa.Table, Report]:
    """Return a table of features, and a report of the failed files in place of a warning.

    Parameters
    ----------
    paths : path or iterable of paths
        Folders and files.
    {features}
    **options
        The options of `extract`.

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
    started, checked = time.perf_counter(), Options.of(**options)
    chosen = checked_features(features, checked)
    with open_pool(checked) as pool:
        plan = make_plan(checked, list_images(paths, checked, pool), pool)
        task = RowsTask(plan.with_ranges(chosen, pool), chosen)
        with extraction.computed(task, pool) as (store, report):
            pool.processes.end_idle()  # their memory is free for the table
            rows = stored_table(store, task.form)
            table = pa.Table.from_batches(rows.to_batches(), rows.schema)
    report.seconds = time.perf_counter() - started
    return table, report


@shared_parameters
def extract_to(
    output: PathLike,
    paths: Paths = (),
    features: Features = DEFAULT_FEATURES,
    *,
    overwrite: bool = False,
    missing_ok: bool = False,
    reword: Callable[[str], str] = str,
    **options: Any,
) -> Report:
    """Write the table of `extract` to a file, in bounded memory.

    Called again, it resumes a broken run, or brings the table up to date with the folder.

    Parameters
    ----------
    output : path
        A ``.parquet``, ``.csv``, ``.npz`` or ``.arff`` file.
    paths : path or iterable of paths
        Folders and files.
    {features, overwrite}
    missing_ok : bool
        Count a path that does not exist as a file that failed, and do not refuse the job.
    reword : callable
        Applied to each reason in the table of failures. The command names its flags with it.
    **options
        The options of `extract`.

    Returns
    -------
    Report

    Examples
    --------
    >>> gputex.pipeline.extract_to("features.parquet", "photos/", tile=64).rows
    384
    """
    started, checked = time.perf_counter(), Options.of(overwrite=overwrite, **options)
    chosen, inputs = checked_features(features, checked), absolute_paths(paths)
    check_not_input(output, checked.side_files())
    with open_pool(checked) as pool:
        target = Output(output, chosen, checked, inputs)
        listing = list_images(inputs, checked, pool, target.files, missing_ok)
        with target.open() as store:
            store.list_images(listing, checked.has_masks)
            target.check_inputs(store)
            task = RowsTask(_resumed_plan(store, checked, listing, chosen, pool), chosen)
            format_2.adopt_rows(store, task.form, pool)
            format_1.adopt_rows(store, task.form, pool)
            extraction.check_form(task.form, store, pool, target.path)
            target.begin(store)
            report = extraction.fill(store, task, pool)
            pool.processes.end_idle()  # their memory is free for the table
            failures = [(name, reword(reason)) for name, reason in report.failures]
            target.finish(store, task.form, failures)
    report.errors_table = target.errors if failures else None
    report.seconds = time.perf_counter() - started
    return report


def _resumed_plan(
    store: Store, options: Options, listing: Listing, features: FeatureSet, pool: Pool
) -> Plan:
    """Return a plan that goes on from the stored rows. Rows that it cannot use are dropped."""
    earlier = tuple(store.note("channels") or ()) or None
    plan = make_plan(options, listing, pool, earlier)
    # Format 2 noted no channels where each had rows of its own, and numbered them.
    if plan.channels != (earlier or tuple(range(len(plan.channels)))):
        has_fewer = len(plan.channels) < len(earlier or ())
        if options.wide and has_fewer and store.has_usable_rows() and not options.overwrite:
            raise FileExistsError(
                "The table's rows have more channels than their files now give; pass `axes='CYX'` "
                "if the pages are channels, and `overwrite=True` to replace it."
            )
        store.drop_rows()
    code = digest_of_own_code(features, options.reading.ndim)
    if code != store.note("own_code"):
        store.drop_rows(and_old=True)
    stored = GrayRanges.of(
        store.note("gray_ranges"), store.note("zeros"), store.note("response_ranges")
    )
    if store.kept():  # images that cannot be reached have no say in a fresh choice
        plan = plan.keeping(stored)
    else:
        plan = plan.with_ranges(features, pool, stored if store.has_usable_rows() else None)
    if plan.ranges != stored:
        store.drop_rows()
    ends, zeros = plan.ranges.ends, plan.ranges.zeros
    chosen = {"gray_ranges": ends, "zeros": zeros, "response_ranges": plan.ranges.responses}
    store.set_notes(channels=plan.channels, own_code=code, **chosen)
    return plan
