"""The store's rows as an Arrow table, a batch at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gputex.files.tables import describe
from gputex.files.write.table_writer import Batches, repeated_text, with_description
from gputex.pipeline.resume.store import Chunk, Store
from gputex.pipeline.rows.form import KEYS, NONE, RowForm

_BATCH_ROWS = 1 << 14
_BATCH_BYTES = 1 << 26


def stored_table(store: Store, form: RowForm) -> Batches:
    """Return the table of the rows in a store, which must stay open while it is read."""
    listing, options = form.plan.listing, form.plan.options
    names, annotations, summary = form.table_columns.names, listing.annotations, store.summary()
    axes, sizes = summary.axes, summary.size_columns
    keys, listed, row_bytes = form.keys, form.plan.channels, form.row_bytes
    has_names = not all(isinstance(channel, int) for channel in listed)
    added = [name for name in annotations.columns if name != "label"]
    fields = [("path", pa.string()), *((key, pa.int64()) for key in ("page", "y", "x"))]
    fields.append(("label", pa.string()))
    if options.has_masks:
        fields.append(("object", pa.int64()))
    if form.has_channel_rows:
        fields.append(("channel", pa.string() if has_names else pa.int64()))
    if form.filter_rows:
        fields.append(("filter", pa.string()))
    fields += [(axis, pa.int64()) for axis in "zt" if axis in axes]
    fields += [(name, pa.string()) for name in added]
    fields += [(key, pa.int64() if key == "area" else pa.float64()) for key in keys[len(KEYS) :]]
    if options.has_masks:
        fields.append(("mask", pa.string()))
    fields += [(name, pa.float64()) for name in (*sizes, *names)]
    schema = with_description(pa.schema(fields), describe(form.recorded()))

    def texts(chunks: list[Chunk], numbers: dict[str, np.ndarray]) -> dict[str, pa.Array]:
        """The path, the label and the added columns, from runs of rows that share them."""
        counts = np.array([len(chunk.rows) // row_bytes for chunk in chunks])
        paths, labels = [chunk.name for chunk in chunks], [chunk.label for chunk in chunks]
        masks = [chunk.mask for chunk in chunks]
        has_files = not options.wide and any(chunk.files for chunk in chunks)
        objects = [0] * len(chunks)
        if has_files or annotations.by_object or annotations.regions:
            each = [
                chunk for chunk, count in zip(chunks, counts, strict=True) for _ in range(count)
            ]
            channels = [listed[int(k)] if has_files else None for k in numbers["channel"]]
            paths = list(map(Chunk.name_of, each, channels))
            labels, counts = [chunk.label for chunk in each], np.ones(len(each), int)
            masks = [chunk.mask for chunk in each]
            objects = numbers["object"].astype(int).tolist()
        columns: dict[str, Any] = {"path": paths, "label": labels}
        if options.has_masks:
            columns["mask"] = masks
        if annotations.columns:
            rows = list(map(annotations.of, paths, masks, objects))
            columns |= {name: [row.get(name) for row in rows] for name in annotations.columns}
        return {name: repeated_text(values, counts) for name, values in columns.items()}

    def batch(chunks: list[Chunk]) -> pa.RecordBatch:
        data = b"".join(chunk.rows for chunk in chunks)
        rows = np.frombuffer(data, "<f8").reshape(-1, row_bytes // 8)
        numbers = dict(zip(keys, rows.T, strict=False))
        columns = texts(chunks, numbers)
        for key, column in numbers.items():
            column = column.astype(np.float64 if key.startswith("centroid") else np.int64)
            columns[key] = _numbers(column, column != NONE if key in axes else None)
        if form.has_channel_rows:
            shown = (
                repeated_text(list(map(str, listed)), np.ones(len(listed), int))
                if has_names
                else _numbers(np.array(listed, np.int64))
            )
            columns["channel"] = shown.take(columns["channel"])
        for name in sizes:
            sides = _pixel_sides(chunks, name, numbers["page"], row_bytes)
            columns[name] = _numbers(sides, ~np.isnan(sides))
        values = rows[:, len(keys) :]
        if form.filter_rows:
            columns, values = _a_row_for_each_response(columns, values, form)
        leading = [columns[name] for name in schema.names[: -len(names)]]
        values = np.ascontiguousarray(values.T, np.float64)
        return pa.RecordBatch.from_arrays([*leading, *map(_numbers, values)], schema=schema)

    def batches() -> Iterator[pa.RecordBatch]:
        most = row_bytes * max(1, min(_BATCH_ROWS, _BATCH_BYTES // row_bytes))
        chunks, size = [], 0
        for whole in store.chunks(row_bytes):
            for chunk in whole.pieces(most):
                chunks.append(chunk)
                size += len(chunk.rows)
                if size >= most:
                    yield batch(chunks)
                    chunks, size = [], 0
        if size:
            yield batch(chunks)

    return Batches(schema, batches)


def _a_row_for_each_response(
    columns: dict[str, pa.Array], values: np.ndarray, form: RowForm
) -> tuple[dict[str, pa.Array], np.ndarray]:
    """Return the leading columns and the features, from rows that hold all their responses."""
    count, width = form.response_places.shape
    rows, responses = np.divmod(np.arange(len(values) * count), count)
    columns = {name: column.take(_numbers(rows)) for name, column in columns.items()}
    texts = repeated_text(list(map(str, form.filter_rows)), np.ones(count, int))
    columns["filter"] = texts.take(_numbers(responses))
    return columns, values[:, form.response_places].reshape(-1, width)


def _pixel_sides(chunks: list[Chunk], name: str, pages: np.ndarray, row_bytes: int) -> np.ndarray:
    """Return one column of the pixels' sizes, with NaN where an image has none."""
    sides, start = np.full(len(pages), np.nan), 0
    for chunk in chunks:
        own = slice(start, start := start + len(chunk.rows) // row_bytes)
        for first, size in chunk.sizes:
            sides[own][pages[own] >= first] = size.get(name, np.nan)
    return sides


def _numbers(values: np.ndarray, known: np.ndarray | None = None) -> pa.Array:
    """``pa.array`` would import pandas to make it."""
    valid = None if known is None else pa.py_buffer(np.packbits(known, bitorder="little"))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [valid, pa.py_buffer(values)])
