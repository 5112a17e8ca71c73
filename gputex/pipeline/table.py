"""The store's rows as an Arrow table, a batch at a time."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from gputex.files.tables import describe
from gputex.files.write.tables import Batches, repeated_text, with_description
from gputex.pipeline.resume.store import Store
from gputex.pipeline.settings import KEYS, NONE, Settings

_BATCH_ROWS = 1 << 14
_BATCH_BYTES = 1 << 26


def stored_table(store: Store, settings: Settings) -> Batches:
    names, axes = settings.features.names, store.summary().axes
    fields = [("path", pa.string()), *((key, pa.int64()) for key in ("page", "y", "x"))]
    fields.append(("label", pa.string()))
    if settings.masks:
        fields.append(("object", pa.int64()))
    if settings.channel == "all":
        fields.append(("channel", pa.int64()))
    fields += [(axis, pa.int64()) for axis in "zt" if axis in axes]
    fields += [(name, pa.float64()) for name in names]
    schema = with_description(pa.schema(fields), describe(settings.recorded()))
    row_bytes = settings.row_bytes

    def batch(chunks: list[tuple[str, str | None, bytes]]) -> pa.RecordBatch:
        paths, labels, blobs = zip(*chunks, strict=True)
        counts = np.array([len(blob) // row_bytes for blob in blobs])
        rows = np.frombuffer(b"".join(blobs), "<f8").reshape(-1, row_bytes // 8)
        columns = {"path": repeated_text(paths, counts), "label": repeated_text(labels, counts)}
        for index, key in enumerate(KEYS):
            numbers = rows[:, index].astype(np.int64)
            columns[key] = _numbers(numbers, numbers != NONE if key in axes else None)
        leading = [columns[name] for name in schema.names[: -len(names)]]
        values = np.ascontiguousarray(rows[:, len(KEYS) :].T, np.float64)
        return pa.RecordBatch.from_arrays([*leading, *map(_numbers, values)], schema=schema)

    def batches() -> Iterator[pa.RecordBatch]:
        chunks, size = [], 0
        for chunk in store.chunks():
            chunks.append(chunk)
            size += len(chunk[2])
            if size >= min(_BATCH_ROWS * row_bytes, _BATCH_BYTES):
                yield batch(chunks)
                chunks, size = [], 0
        if size:
            yield batch(chunks)

    return Batches(schema, batches)


def _numbers(values: np.ndarray, known: np.ndarray | None = None) -> pa.Array:
    """``pa.array`` would import pandas to make it."""
    valid = None if known is None else pa.py_buffer(np.packbits(known, bitorder="little"))
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [valid, pa.py_buffer(values)])
