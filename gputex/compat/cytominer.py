"""A table of objects under the column names that CellProfiler writes and pycytominer reads."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from gputex.descriptors import CellProfiler, Shape
from gputex.descriptors.columns import Columns, Measure
from gputex.descriptors.responses import filter_of, plain
from gputex.files.paths import PathLike, printable
from gputex.files.read.table_reader import read_table
from gputex.files.tables import KEY, read_description
from gputex.texture.vectors import features_for

if TYPE_CHECKING:
    import pandas as pd

_COMPARTMENTS = ("Cells", "Nuclei", "Cytoplasm", "Image")
_IDENTIFIERS = [f"Metadata_{name}" for name in ("Path", "Mask", "Label", "Roi", "Plate", "Well")]
"""These stay text, even if they look like numbers."""
_WHOLE = r"[-+]?(0|[1-9]\d{0,14})"  # 007 and a long barcode would lose digits
_NUMBER = rf"({_WHOLE}(\.\d*)?|[-+]?\.\d+)([eE][-+]?\d+)?"


def to_cytominer(
    table: pa.Table | PathLike, compartment: str = "Cells", *, plate: str | None = None
) -> "pd.DataFrame":
    """A table from `extract` as a data frame that pycytominer takes as it is.

    The column ``DNA_cellprofiler_Contrast_3_00_256`` gets the name that CellProfiler gives it,
    ``Cells_Texture_Contrast_DNA_3_00_256``. Other features become such as
    ``Cells_Texture_ulbpm_contrast_DNA``, and those of ``shape`` are under ``AreaShape``.

    Every other column is metadata: ``well`` becomes ``Metadata_Well``, and ``object`` becomes
    ``Metadata_ObjectNumber``. Text becomes numbers if each cell of its column is a number, such as
    0.5 or 1e-6, or is missing, such as NA. A number with a leading zero or a decimal comma keeps
    its column text, as plates, wells and labels always are.

    Parameters
    ----------
    table : pyarrow.Table or path
        What `extract` returned or wrote, with ``wide`` if it has several channels or filters.
    compartment : {"Cells", "Nuclei", "Cytoplasm", "Image"}
        What the rows are.
    plate : str, optional
        The value of ``Metadata_Plate``, for a table of one plate that has no column ``plate``.
        pycytominer groups by plate and well.

    Returns
    -------
    pandas.DataFrame
        The same rows and values. It needs pandas, as pycytominer does.

    See Also
    --------
    extract, CellProfiler

    Examples
    --------
    >>> table = gputex.extract("photos/", "cellprofiler", channel=0, match="^(?P<well>[a-z]+)")
    >>> list(gputex.to_cytominer(table, plate="P1").columns[5:8])
    ['Metadata_Well', 'Metadata_Plate', 'Cells_Texture_AngularSecondMoment_ch0_3_00_256']
    """
    if compartment not in _COMPARTMENTS:
        raise ValueError(
            f"`compartment=` must be one of {', '.join(_COMPARTMENTS)}, not {compartment!r}."
        )
    columns = _feature_columns(table)
    if isinstance(table, pa.Table):
        if missing := set(columns.names) - set(table.column_names):
            raise ValueError(f"the table has lost its column {min(missing)}; pass it whole.")
        others, features = table.drop_columns(columns.names), table.select(columns.names).columns
    else:
        others, values = read_table(Path(table).expanduser(), (), columns.names, lambda rows: None)
        features = list(np.asfortranarray(values).T)
    if plate is not None:
        others = others.append_column("plate", pa.repeat(str(plate), len(others)))
    names = list(map(_metadata_name, others.column_names))
    metadata = [
        column if name in _IDENTIFIERS else _as_numbers(column)
        for name, column in zip(names, others.columns, strict=True)
    ]
    names += [f"{compartment}_{name}" for measure in columns for name in _feature_names(measure)]
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        cure = "leave out `plate=`" if name == "Metadata_Plate" and plate else "rename one"
        raise ValueError(f"two columns would be named {name}; {cure}.")
    return pa.table([*metadata, *features], names).to_pandas()


def _feature_columns(table: pa.Table | PathLike) -> Columns:
    """Return the features in a table's rows, by the settings that travel with it."""
    if isinstance(table, pa.Table):
        name, note = "the table", json.loads((table.schema.metadata or {}).get(KEY.encode(), "{}"))
    elif isinstance(table, str) or hasattr(table, "__fspath__"):
        name, file = printable(str(table)), Path(table).expanduser()
        if not file.is_file():
            raise FileNotFoundError(f"There is no file {name}.")
        note = read_description(file) or {}
    else:
        raise TypeError(f"pass what extract returned, or its file; not a {type(table).__name__}.")
    made: dict[str, Any] = note.get("settings", {})
    if "stride" not in made:
        raise ValueError(f"{name} is not a table from gputex extract, or its settings are gone.")
    channels, filters, is_wide = made.get("channels"), made.get("filter"), bool(made.get("wide"))
    has_several = made["channel"] == "all" or isinstance(made["channel"], list)
    if (has_several or filters) and not is_wide:
        raise ValueError(
            f"{name} has a row for each channel or filter, which pycytominer would average; "
            "extract it with `wide=True`."
        )
    features = features_for(made["features"], 3 if made.get("volume") else 2, filters)
    return Columns.of(channels or [made["channel"]], features, is_wide).in_a_table


def _feature_names(measure: Measure) -> list[str]:
    """Return the names of a channel's columns, as ``Category_Feature_Image_Options``."""
    channel = f"ch{measure.channel}" if isinstance(measure.channel, int) else measure.channel
    ours, names = iter(measure.features.names), []
    measures = [each for each in measure.features.unfiltered if isinstance(each, CellProfiler)]
    endings = [ending for each in measures for ending in each.columns]
    endings_differ = len(set(endings)) == len(endings)  # not so if only `high` or `zeros` does
    for feature in measure.features:
        response = filter_of(feature).prefix
        category = "AreaShape" if isinstance(feature, Shape) else "Texture"
        for ending in feature.columns:
            name, options = next(ours).removeprefix(response), ""
            if isinstance(plain(feature), CellProfiler) and endings_differ:
                name, options = ending.split("_", 1)
            words = category, name, channel, response.removesuffix("_"), options
            names.append("_".join(filter(None, words)))
    return names


def _metadata_name(name: str) -> str:
    if name == "object":
        return "Metadata_ObjectNumber"
    words = name.removeprefix("metadata_").replace(" ", "_")
    return f"Metadata_{words[:1].upper()}{words[1:]}"


def _as_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column of text as numbers if that loses nothing, and any other as it is."""
    if not pa.types.is_string(column.type):
        return column
    is_missing = compute.is_in(column, pa.array(csv.ConvertOptions().null_values))
    texts = compute.if_else(is_missing, None, compute.replace_substring_regex(column, r"^\+", ""))
    distinct = texts.unique()
    for pattern, kind in ((_WHOLE, pa.int64()), (_NUMBER, pa.float64())):
        if compute.all(compute.match_substring_regex(distinct, f"^{pattern}$")).as_py():
            return texts.cast(kind)
    return column
