"""Noticing that images may belong to groups, such as patients, that the user has not named."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

import pyarrow as pa
from pyarrow import compute

from gputex.core.some import Some
from gputex.files.annotations import ROI
from gputex.files.sheets import Row
from gputex.learning.data.headers import ImageHeader
from gputex.pipeline import Report


def check_groups(
    rows: Iterable[tuple[str, Row]], must_be_stated: bool, has_regions: bool
) -> list[str]:
    """Refuse, or else warn of, what could be the group, given each image's name and columns.

    With ``has_regions``, the column ``roi`` holds their names, which all the patients share.
    """
    labelled = [(name, row) for name, row in rows if "label" in row]
    columns = [name for name in _possible_groups(labelled) if name != ROI or not has_regions]
    if not columns:
        return _subfolder_warning(labelled)
    choices = " or ".join(f"`group={column!r}`" for column in columns)
    question = (
        f"Several images share their {' or '.join(columns)}. If that is a specimen, patient or "
        f"slide, keep it on one side of every split with {choices}; if not, pass `group='none'`."
    )
    if must_be_stated:
        raise ValueError(question)
    return [question]


def with_groups(keys: pa.Table, headers: Mapping[str, ImageHeader], report: Report) -> pa.Table:
    """Return the keys of rows, with each DICOM series as a group if the user has named none."""
    if "group" in keys.column_names:
        lacking = keys.filter(keys["label"].is_valid()).filter(compute.field("group").is_null())
        if alone := Some(lacking["path"].unique().to_pylist()):
            report.warnings.append(f"There is no group for {alone.of('image')}. Each is its own.")
        return keys
    files = Counter(header.series for header in headers.values() if header.series)
    if max(files.values(), default=0) < 2:
        return keys
    names = {series: f"series {number}" for number, series in enumerate(files, 1)}
    report.warnings.append(
        "The files of each DICOM series stay on one side of every split; `group=` changes that."
    )
    series = (headers[path].series if path in headers else "" for path in keys["path"].to_pylist())
    return keys.append_column("group", pa.array(map(names.get, series), pa.string()))


def _possible_groups(rows: list[tuple[str, Row]]) -> list[str]:
    """Return the columns that vary, have a value in several images, and are not the label."""
    cells = defaultdict(set)
    for name, row in rows:
        for column, value in row.items():
            cells[column].add((value, name, row["label"]))
    possible = []
    for column, found in cells.items():
        values = {value for value, _, _ in found}
        is_shared = len({(value, name) for value, name, _ in found}) > len(values)
        pairs = {(value, label) for value, _, label in found}
        is_label = len(pairs) == len(values) == len({label for _, label in pairs})
        if len(values) > 1 and is_shared and not is_label:
            possible.append(column)
    return possible


def _subfolder_warning(rows: list[tuple[str, Row]]) -> list[str]:
    """Return a warning if the images' folders, or their subfolders, could be the groups."""
    patterns = {2: "/(?P<group>[^/]+)/", 1: "(?P<group>[^/]+)/", -1: "(?P<group>.+)/"}
    for depth, pattern in patterns.items():
        folders = [
            (name, {"folder": "/".join(parts[:depth]), "label": row["label"]})
            for name, row in rows
            if len(parts := name.split("/")) > abs(depth)
        ]
        if _possible_groups(folders):
            largest = Counter(row["folder"] for _, row in folders).most_common(1)[0][0]
            return [
                f"Subfolders such as {largest} look like groups. If each is one specimen, patient "
                f"or slide, keep it on one side of every split with `match='{pattern}'`."
            ]
    return []
