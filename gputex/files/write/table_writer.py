"""Writing tables as Parquet, CSV, NPZ or ARFF, a batch at a time, with their settings."""

import json
import operator
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gputex.files.paths import PathLike
from gputex.files.tables import ARFF_NOTE, KEY, describe, table_format
from gputex.files.write import seal

_CLASS_COLUMNS = ("label", "predicted")
_PATH_COLUMNS = ("path", "image", "mask")
_PARQUET_RUN = 1 << 14  # values encoded at a time; Arrow's default of 1,024 is slower
_FORMULA = re.compile(r"(?![-+]?[\d.]+\Z)(?:[\t\r]|\s*[-+=@])")
_ARFF_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'", "\n": r"\n", "\r": r"\r", "\t": r"\t"})


@dataclass
class Batches:
    """A table too large for memory. ``to_batches`` may be called more than once."""

    schema: pa.Schema
    to_batches: Callable[[], Iterable[pa.RecordBatch]]


def write_table(
    table: pa.Table | Batches,
    path: PathLike,
    origin: str,
    *,
    settings: Mapping[str, Any] | None = None,
    features: Sequence[str] = (),
) -> None:
    """Write a table atomically and sealed, in the format of its extension.

    ``settings`` travel with it, along with the version and the format version; beside a CSV,
    which has no room for them. NPZ joins the columns named in ``features`` into one matrix.
    """
    kind, note = table_format(path), describe(settings or {})
    with seal.sealed_write(path, origin, None if settings is None else note) as draft:
        if kind == "parquet":
            _write_parquet(table, draft, note)
        elif kind == "npz":
            _write_npz(table, draft, note, features)
        elif kind == "arff":
            _write_arff(table, draft, note)
        else:
            _write_csv(table, draft)


def with_description(schema: pa.Schema, note: Mapping[str, Any]) -> pa.Schema:
    """The schema with a description in its metadata, under ``gputex``."""
    return schema.with_metadata({**(schema.metadata or {}), KEY.encode(): json.dumps(note)})


def repeated_text(texts: Sequence[str | None], counts: np.ndarray) -> pa.Array:
    """A string column with each text so many times. ``pa.array`` would import pandas to make it."""
    encoded = [(text or "").encode() for text in texts]
    ends = np.cumsum(np.repeat([0, *map(len, encoded)], np.append(1, counts)), dtype="i4")
    data = b"".join(map(operator.mul, encoded, counts.tolist()))
    valid = np.packbits(np.repeat([text is not None for text in texts], counts), bitorder="little")
    buffers = [pa.py_buffer(part) for part in (valid, ends, data)]
    return pa.Array.from_buffers(pa.string(), len(ends) - 1, buffers)


def _is_text(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return _is_text(kind.value_type)
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _rewrite(column: pa.Array, change: Callable[[str], str]) -> pa.Array:
    """Apply a function to each distinct string of a column."""
    coded = column.cast(pa.string()).dictionary_encode()
    changed = [change(text) for text in coded.dictionary.to_pylist()]
    return pa.array(changed, pa.string()).take(coded.indices)


def _write_parquet(table: pa.Table | Batches, path: Path, note: dict[str, Any]) -> None:
    from pyarrow import parquet

    schema = with_description(table.schema, note)
    repetitive = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with (
        path.open("wb") as file,
        parquet.ParquetWriter(
            file,
            schema,
            use_dictionary=repetitive,
            write_statistics=repetitive,
            write_batch_size=_PARQUET_RUN,
        ) as writer,
    ):
        for batch in table.to_batches():
            writer.write_batch(batch)
        writer.add_key_value_metadata({f"{KEY}.seal": seal.BLANK})


def _write_csv(table: pa.Table | Batches, path: Path) -> None:
    from pyarrow import csv

    def defuse(text: str, guard: str = "'") -> str:
        return guard + text if _FORMULA.match(text) else text

    def cells(name: str, column: pa.Array) -> pa.Array:
        if not _is_text(column.type):
            return column
        # A spreadsheet would run =1+1.png. With ./ in front it is text, and still a path.
        return _rewrite(column, lambda text: defuse(text, "./" if name in _PATH_COLUMNS else "'"))

    schema = pa.schema(
        (defuse(field.name), pa.string() if _is_text(field.type) else field.type)
        for field in table.schema
    )
    with path.open("wb") as file, csv.CSVWriter(file, schema) as writer:
        for batch in table.to_batches():
            columns = list(map(cells, batch.schema.names, batch.columns))
            writer.write_batch(pa.record_batch(columns, schema=schema))


def _write_arff(table: pa.Table | Batches, path: Path, note: dict[str, Any]) -> None:
    from pyarrow import compute

    def quote(text: str) -> str:
        return f"'{text.translate(_ARFF_ESCAPES)}'"

    def cells(column: pa.Array) -> pa.Array:
        if _is_text(column.type):
            return _rewrite(column, quote).fill_null("?")
        text = column.cast(pa.string())
        if pa.types.is_floating(column.type):
            text = compute.if_else(compute.is_nan(column), "?", text)
            text = compute.replace_substring(text, "inf", "Infinity")
        return text.fill_null("?")

    classes: dict[str, set[str]] = {
        field.name: set()
        for field in table.schema
        if field.name in _CLASS_COLUMNS and _is_text(field.type)
    }
    if classes:
        for batch in table.to_batches():
            for name, seen in classes.items():
                seen.update(batch[name].drop_null().unique().to_pylist())
    fields = sorted(table.schema, key=lambda field: field.name in classes)  # Weka's class is last
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f"{ARFF_NOTE}{json.dumps(note)}\n% {seal.BLANK}\n@relation {KEY}\n\n")
        for field in fields:
            if classes.get(field.name):
                kind = "{" + ",".join(map(quote, sorted(classes[field.name]))) + "}"
            elif pa.types.is_boolean(field.type):
                kind = "{false,true}"
            else:
                kind = "string" if _is_text(field.type) else "numeric"
            file.write(f"@attribute {quote(field.name)} {kind}\n")
        file.write("\n@data\n")
        for batch in table.to_batches():
            lines = compute.binary_join_element_wise(*(cells(batch[f.name]) for f in fields), ",")
            file.writelines(f"{line}\n" for line in lines.to_pylist())


def _write_npz(
    table: pa.Table | Batches, path: Path, note: dict[str, Any], features: Sequence[str]
) -> None:
    def values(column: pa.Array) -> np.ndarray:
        if _is_text(column.type):
            return np.array([text or "" for text in column.to_pylist()], str)
        return column.to_numpy(zero_copy_only=False)

    def pieces(name: str) -> Iterator[np.ndarray]:
        for batch in table.to_batches():
            if name in types:
                yield values(batch[name]).astype(types[name])
            else:
                yield np.stack([values(batch[column]) for column in features], 1, dtype=np.float64)

    # An array's header gives its length and type, so a first pass must find them.
    joined = set(features)
    types = {
        field.name: values(pa.nulls(0, field.type)).dtype
        for field in table.schema
        if field.name not in joined
    }
    rows = 0
    for batch in table.to_batches():
        rows += batch.num_rows
        types = {name: np.result_type(kind, values(batch[name])) for name, kind in types.items()}
    arrays: dict[str, tuple[np.dtype, tuple[int, ...]]] = {
        name: (dtype, (rows,)) for name, dtype in types.items()
    }
    small = {KEY: np.array(json.dumps(note))}
    if features:
        arrays["features"] = (np.dtype(np.float64), (rows, len(features)))
        small["feature_names"] = np.array(features)
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = seal.BLANK.encode()
        for name, (dtype, shape) in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                for piece in pieces(name):
                    file.write(piece.tobytes())
        for name, array in small.items():
            with archive.open(f"{name}.npy", "w") as file:
                np.lib.format.write_array(file, array)
