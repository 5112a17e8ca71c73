"""The labels and groups of a table's rows: from its own columns, or from newer annotations."""

from typing import Any

import numpy as np
import pyarrow as pa

from gputex.files.annotations import NO_GROUP, Annotations, check_names
from gputex.files.keyed_rows import KeyedRows, chosen_column
from gputex.files.manifest import Manifest
from gputex.files.metadata import Metadata
from gputex.files.paths import PathLike
from gputex.files.sheets import Sheet, column_name, read_sheet
from gputex.learning.data.groups import check_groups
from gputex.learning.data.samples import KEY_COLUMNS
from gputex.pipeline import Report

_NOT_CARRIED = ("path", "mask", "channel")


class _TableAsManifest(Manifest):
    """Some columns of a table, by which the rows of metadata can find its images."""

    def __init__(self, keys: pa.Table, columns: list[str]) -> None:
        KeyedRows.__init__(self, Sheet("the table", list(map(column_name, columns)), []), [])
        self.has_masks = "mask" in keys.column_names
        for row in _distinct(keys, ["path", "mask", *columns]):
            values = {column_name(name): row[name] for name in columns if name in row}
            self.add((row["path"], row.get("mask", "")), row["path"], values)


def labelled_keys(
    keys: pa.Table,
    root: str,
    needs_group: bool,
    has_regions: bool,
    earlier_key: str | None,
    *,
    match: str | None = None,
    metadata: PathLike | None = None,
    key: str | None = None,
    label: str | None = None,
    group: str | None = None,
) -> tuple[pa.Table, Report]:
    """Return the ``KEY_COLUMNS`` of a table's rows, and a report on their annotations.

    A column of ``match`` or ``metadata`` takes the place of the table's own of that name.
    ``earlier_key`` is that of any metadata that the table was made with.
    """
    own = {column_name(name): name for name in _carried(keys)}
    stated = _names_in(key)
    if key is None and metadata is not None:
        stated = _evident_key(keys, metadata, root, match, label, group, earlier_key)
    joining = [own[name] for name in stated if name in own]
    roles = {role: name for role, name in [("label", label), ("group", group)] if name is not None}
    is_annotated = match is not None or metadata is not None
    annotations = Annotations(
        match,
        metadata,
        manifest=_TableAsManifest(keys, joining) if joining else None,
        key=key,
        root=root,
        has_masks=False,  # the table has the names of any regions already
        **{
            role: name
            for role, name in roles.items()
            if is_annotated and column_name(name) not in own
        },
    )
    report = Report(len(keys["path"].unique()), key=annotations.recorded()["key"])
    if is_annotated:
        keys, report.warnings = _annotated(keys, annotations)
    has_no_group = column_name(roles.get("group", "")) == NO_GROUP
    if has_no_group:
        del roles["group"]
        keys = keys.select([name for name in keys.column_names if name != "group"])
    columns = dict(zip(keys.column_names, keys.columns, strict=True))
    for role, name in roles.items():
        columns[role] = keys[chosen_column(role, name, _carried(keys), "the table")]
    keys = pa.table(columns)
    if not has_no_group and "group" not in columns:
        rows = _distinct(keys, ["path", *_carried(keys)])
        named = ((row.pop("path"), row) for row in rows)
        report.warnings += check_groups(named, needs_group, has_regions)
    return keys.select([name for name in KEY_COLUMNS if name in columns]), report


def _names_in(key: str | None) -> list[str]:
    return [column_name(name) for name in key.split(",")] if key else []


def _evident_key(
    keys: pa.Table,
    metadata: PathLike,
    root: str,
    match: str | None,
    label: str | None,
    group: str | None,
    earlier_key: str | None,
) -> list[str]:
    """Return the table's columns that ``extract`` would find the metadata's rows by.

    The other columns that both have are those that the metadata is to replace.
    """
    own = {column_name(name): name for name in _carried(keys)}
    earlier, roles = (
        _names_in(earlier_key),
        ["label", "group", *_names_in(label), *_names_in(group)],
    )
    header = read_sheet(metadata, {*own, *earlier, *roles}.__contains__).columns
    images = len(_distinct(keys, ["path", "mask"]))
    shared = [
        name
        for name in header
        if name in own
        and name not in ("label", *_names_in(label))
        and len(_distinct(keys, ["path", "mask", own[name]])) == images  # one value an image
    ]
    if earlier and {*earlier} <= {*header}:
        shared = [name for name in shared if name in earlier]
    shared = [name for name in shared if name != "group"] or shared
    if not shared or {*header} & {*map(column_name, Annotations(match).columns)}:
        return []
    table = Metadata(metadata, None, shared, roles, root)
    return [] if table.is_by_file else table.keys


def _carried(keys: pa.Table) -> list[str]:
    """Return the names of the columns that hold the user's own text."""
    texts = [field.name for field in keys.schema if pa.types.is_string(field.type)]
    return [name for name in texts if name not in _NOT_CARRIED]


def _distinct(keys: pa.Table, names: list[str]) -> list[dict[str, Any]]:
    """Return the distinct rows of those columns that a table has, without their empty cells."""
    grouped = keys.group_by(
        [name for name in names if name in keys.column_names], use_threads=False
    )
    rows = grouped.aggregate([]).to_pylist()
    return [{name: cell for name, cell in row.items() if cell is not None} for row in rows]


def _annotated(keys: pa.Table, annotations: Annotations) -> tuple[pa.Table, list[str]]:
    """Return the table with the annotations' columns, and the warnings about these."""
    if annotations.by_object and "object" not in keys.column_names:
        raise ValueError("the metadata has a row for each object, but the table has none.")
    masks = keys["mask"].to_pylist() if "mask" in keys.column_names else [None] * len(keys)
    objects = keys["object"].to_numpy() if annotations.by_object else np.zeros(len(keys), int)
    samples = list(zip(keys["path"].to_pylist(), masks, objects.tolist(), strict=True))
    rows = {sample: annotations.of(*sample) for sample in dict.fromkeys(samples)}
    warnings = annotations.check(dict.fromkeys((name, mask) for name, mask, _ in rows))
    warnings += annotations.check_objects((name, mask, [number]) for name, mask, number in rows)
    check_names(annotations.columns, set(keys.column_names) - set(_carried(keys)))
    new = {column_name(name) for name in annotations.columns}
    keys = keys.drop_columns([name for name in _carried(keys) if column_name(name) in new])
    for name in annotations.columns:
        keys = keys.append_column(name, pa.array([rows[s].get(name) for s in samples], pa.string()))
    return keys, warnings
