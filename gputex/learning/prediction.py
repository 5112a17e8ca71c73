"""A model's verdicts on image files: the work of ``gputex predict``."""

import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gputex.core.docstrings import shared_parameters
from gputex.files.paths import PathLike, Paths, reusable
from gputex.learning.common.cautions import far_outside, without_colour
from gputex.learning.data.tile_overlays import claim_overlays, draw_overlays
from gputex.learning.model import Model, as_model
from gputex.learning.verdicts import VERDICT, VerdictTask
from gputex.pipeline import Report, extraction
from gputex.pipeline.channels import is_several
from gputex.pipeline.listing import is_one_image, list_images
from gputex.pipeline.options import Options
from gputex.pipeline.plan import make_plan
from gputex.pipeline.resume.table import stored_table
from gputex.pipeline.rows.form import checked_features
from gputex.pipeline.runner import open_pool
from gputex.pipeline.sizes import spacing_in


@shared_parameters
def predict(
    model: Model | PathLike, paths: Paths = (), *, overlay: PathLike | None = None, **options: Any
) -> tuple[pa.Table, Report]:
    """Return the class of each image or tile, and how sure the model is.

    Parameters
    ----------
    model : Model or path
        From `gputex.train`, or its file.
    paths : path or iterable of paths
        Folders and files. Leave them out with a ``manifest``.
    overlay : path, optional
        Also draw the classes of the tiles over each image's own picture: in a ``.png`` for one
        image, or else in a folder.
    **options
        The options of `gputex.extract`. The tile, the channels and the way that files are read are
        the model's unless they are given.

    Returns
    -------
    table : pyarrow.Table
        The columns of `gputex.extract` before the features, then ``predicted`` and ``confidence``.
        Both are null where there is no data.
    report : Report
        Files of a pixel type that does not suit the model are among its failures, and those whose
        values lie far outside the ones trained on are named in its warnings.

    Examples
    --------
    >>> model, _ = gputex.train("photos/", "riu2,oltp")
    >>> table, report = predict(model, "photos/weave/0.png")
    >>> table["predicted"].to_pylist()
    ['weave']
    """
    started, model = time.perf_counter(), as_model(model)
    classifier = model.checked_classifier()
    options = {"tile": model.tile, "match": model.match, **model.read_with(options)}
    if options.get("filter") is not None:
        raise ValueError("a model applies the filters that it learnt with; leave out `filter=`.")
    checked = Options.of(**options | {"wide": is_several(model.channel)})
    if model.has_objects and not checked.has_masks:
        raise ValueError("this model learnt from the objects of masks; give `masks=` here too.")
    chosen = checked_features(model.columns[0].features, checked)
    extra = model.columns[len(model.columns) - len(model.extra) :]
    paths = reusable(paths)
    is_one = is_one_image(paths)
    with ExitStack() as stack:
        pool = stack.enter_context(open_pool(checked))
        outputs = [Path(overlay).expanduser()] if overlay and not is_one else []
        plan = make_plan(checked, list_images(paths, checked, pool, outputs), pool)
        targets = claim_overlays(plan, overlay, is_one) if overlay else {}
        plan = replace(plan, ranges=model.ranges)
        task = VerdictTask(plan, chosen, extra, model.value_ranges, classifier=classifier)
        store, report = stack.enter_context(extraction.computed(task, pool))
        stored = stored_table(store, task.form)
        rows = pa.Table.from_batches(stored.to_batches(), stored.schema)
        unsuited, outside = {}, {}
        for name, stats in store.stats():
            is_scan = any(spacing_in(size, checked.reading.ndim) for _, size in stats.sizes)
            if problem := model.check_pixels(stats.pixel_type) or model.check_unit(is_scan):
                unsuited[name] = problem
            elif model.value_ranges and stats.outside:
                outside[name] = stats.outside / stats.counted
        rows = rows.filter(~compute.field("path").isin(pa.array(list(unsuited), pa.string())))
        if overlay:
            report.warnings += draw_overlays(plan, pool, targets, rows, model.classes)
    table = _with_class_names(rows, model.classes)
    report.failures, report.rows = sorted([*report.failures, *unsuited.items()]), len(table)
    if "object" in table.column_names and (small := table["predicted"].null_count):
        report.warnings.append(
            f"{small:,} of {len(table):,} objects are too small for the features, and get no class."
        )
    report.warnings += far_outside(outside, model.value_ranges)
    if model.extra:
        report.warnings += without_colour(_grey_images(rows))
    report.seconds = time.perf_counter() - started
    return table, report


def _with_class_names(rows: pa.Table, classes: list[str]) -> pa.Table:
    """Return the keys of the rows, and each one's class and confidence, or nulls."""
    numbers, confidence = rows["predicted"].to_numpy(), rows["confidence"].to_numpy()
    is_empty = np.isnan(numbers)
    winners = pa.array(np.where(is_empty, 0, numbers).astype(int), mask=is_empty)
    table = rows.drop_columns(VERDICT).replace_schema_metadata()
    table = table.append_column("predicted", pa.array(classes, pa.string()).take(winners))
    return table.append_column("confidence", pa.array(confidence, mask=is_empty))


def _grey_images(rows: pa.Table) -> list[str]:
    """Return the names of the images in none of whose rows colour shows."""
    paths = rows["path"]
    coloured = paths.filter(compute.equal(rows["shows colour"], 1))
    return sorted(set(paths.unique().to_pylist()) - set(coloured.unique().to_pylist()))
