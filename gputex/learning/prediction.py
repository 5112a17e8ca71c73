"""A model's verdicts on image files: the work of ``gputex predict``."""

import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from gputex.core.docstrings import shared_parameters
from gputex.files.paths import PathLike, Paths
from gputex.learning.model import Model, as_model
from gputex.learning.verdicts import VERDICT, VerdictTask
from gputex.pipeline import Report, extraction
from gputex.pipeline.channels import is_several
from gputex.pipeline.listing import list_images
from gputex.pipeline.options import Options
from gputex.pipeline.plan import make_plan
from gputex.pipeline.resume.table import stored_table
from gputex.pipeline.rows.form import checked_features
from gputex.pipeline.runner import open_pool
from gputex.texture.ranges import Range

_FAR_OUTSIDE = 0.25  # of an image's pixels
_NAMED = 20


@shared_parameters
def predict(model: Model | PathLike, paths: Paths = (), **options: Any) -> tuple[pa.Table, Report]:
    """Return the class of each image or tile, and how sure the model is.

    Parameters
    ----------
    model : Model or path
        From `gputex.train`, or its file.
    paths : path or iterable of paths
        Folders and files. Leave them out with a ``manifest``.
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
    if model.classifier is None or model.features is None:
        raise ValueError(
            "this model was trained on strokes, so it classifies pixels; use `gputex segment`."
        )
    options = {"tile": model.tile, "match": model.match, **model.read_with(options)}
    checked = Options.of(**options | {"wide": is_several(model.channel)})
    if model.has_objects and not checked.has_masks:
        raise ValueError("this model learnt from the objects of masks; give `masks=` here too.")
    chosen = checked_features(model.features, checked)
    extra = model.columns[len(model.columns) - len(model.extra) :]
    with ExitStack() as stack:
        pool = stack.enter_context(open_pool(checked))
        plan = make_plan(checked, list_images(paths, checked, pool), pool)
        plan = replace(plan, ranges=model.ranges)
        task = VerdictTask(plan, chosen, extra, model.value_ranges, classifier=model.classifier)
        store, report = stack.enter_context(extraction.computed(task, pool))
        stored = stored_table(store, task.form)
        rows = pa.Table.from_batches(stored.to_batches(), stored.schema)
        unsuited, unusual = {}, []
        for name, stats in store.stats():
            if problem := model.check_pixels(stats.pixel_type):
                unsuited[name] = problem
            elif model.value_ranges and stats.outside > _FAR_OUTSIDE * stats.counted:
                unusual.append(f"{name} ({stats.outside / stats.counted:.0%})")
    rows = rows.filter(~compute.field("path").isin(pa.array(list(unsuited), pa.string())))
    table = _with_class_names(rows, model.classes)
    report.failures, report.rows = sorted([*report.failures, *unsuited.items()]), len(table)
    if "object" in table.column_names and (small := table["predicted"].null_count):
        report.warnings.append(
            f"{small:,} of {len(table):,} objects are too small for the features, and get no class."
        )
    if unusual:
        report.warnings.append(_far_outside(unusual, model.value_ranges))
    if model.extra and (grey := _grey_images(rows)):
        report.warnings.append(
            "The model uses colour. These images show none, so their classes may be wrong: "
            f"{_some(grey)}."
        )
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


def _some(images: list[str]) -> str:
    more = f" and {len(images) - _NAMED:,} more" if len(images) > _NAMED else ""
    return ", ".join(images[:_NAMED]) + more


def _far_outside(images: list[str], trained: Iterable[Range | None]) -> str:
    spans = ", ".join(f"{low:.7g} to {high:.7g}" for low, high in filter(None, trained))
    return (
        f"The model depends on grey levels, and learnt from values of {spans}. Much of these "
        f"images lies outside that, so their classes may be wrong: {_some(images)}."
    )
