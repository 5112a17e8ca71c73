"""Reading back the tables that we write, in any of their formats."""

import codecs
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from csv import Error as CsvError, reader
from itertools import takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv, parquet

from gputex.files.paths import printable
from gputex.files.tables import KEY, table_format

_NOT_COLUMNS = (KEY, "features", "feature_names")
_GUARDS = r"^(?:'|\./)([\t\r]|\s*[-+=@])"  # what keeps a spreadsheet from running a name


def read_table(
    path: Path, numbers: Sequence[str], features: Sequence[str], check: Callable[[int], None]
) -> tuple[pa.Table, np.ndarray]:
    """Return a table's other columns, and its features as a ``(rows, n)`` matrix.

    In a text file, only the features and the columns of ``numbers`` are numbers. ``check`` is told
    the count of rows as soon as possible, and may refuse it.
    """
    try:
        if table_format(path) == "npz":
            with np.load(path) as arrays:
                table = pa.table({key: arrays[key] for key in arrays if key not in _NOT_COLUMNS})
                check(len(table))
                return _with_nulls(table), arrays["features"]
        parts, matrices, count = [], [], 0
        is_feature = set(features)
        for batch in _batches(path, numbers, features, check):
            check(count := count + len(batch))
            parts.append(batch.select([key for key in batch.schema.names if key not in is_feature]))
            matrices.append(np.asarray(batch.select(features).to_tensor(null_to_nan=True)))
        if not count:
            raise ValueError(f"{printable(str(path))} has no rows.")
        values = np.empty((count, len(features)))
        while matrices:  # each is freed as it is copied
            start = count - len(matrices[-1])
            values[start:count], count = matrices.pop(), start
        return _with_nulls(pa.Table.from_batches(parts)), values
    except (pa.ArrowException, KeyError, UnicodeError, CsvError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"{printable(str(path))} is damaged or has been edited ({error}); run gputex extract "
            "again, and give new labels with `metadata=`."
        ) from None


def _batches(
    path: Path, numbers: Sequence[str], features: Sequence[str], check: Callable[[int], None]
) -> Iterator[pa.RecordBatch]:
    with path.open("rb") as file:
        if table_format(path) == "parquet":
            check((stored := parquet.ParquetFile(file)).metadata.num_rows)
            yield from stored.iter_batches(max(1, (1 << 23) // len(features)))
            return
        reading = csv.ReadOptions(block_size=1 << 24)
        converting = csv.ConvertOptions()
        parsing = csv.ParseOptions(newlines_in_values=True)
        if table_format(path) == "arff":
            head = "".join(takewhile(lambda line: line.strip() != "@data", map(bytes.decode, file)))
            reading.column_names = re.findall(r"(?m)^@attribute '((?:[^'\\]|\\.)*)'", head)
            parsing = csv.ParseOptions(quote_char="'", escape_char="\\", double_quote=False)
            converting.null_values, converting.strings_can_be_null = ["?"], True
            converting.quoted_strings_can_be_null = False
        else:
            reading.column_names = next(reader(codecs.iterdecode(file, "utf-8-sig")), [])
        types = {name: pa.string() for name in reading.column_names if name not in numbers}
        converting.column_types = types | dict.fromkeys(features, pa.float64())
        yield from csv.open_csv(file, reading, parsing, converting)


def _with_nulls(table: pa.Table) -> pa.Table:
    """Return the table with guards against formulas removed, and nulls for empty texts."""
    for index, name in enumerate(table.column_names):
        if pa.types.is_string(table[name].type):
            text = compute.replace_substring_regex(table[name], _GUARDS, r"\1")
            table = table.set_column(
                index, name, compute.if_else(compute.equal(text, ""), None, text)
            )
    return table
