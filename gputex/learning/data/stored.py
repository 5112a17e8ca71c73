"""A table that ``extract`` wrote, as labelled samples."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gputex.descriptors.columns import Columns
from gputex.files.annotations import Annotations
from gputex.files.paths import PathLike, printable
from gputex.files.read.table_reader import read_table
from gputex.files.tables import EXTENSIONS, read_description
from gputex.learning.classify.recipe import Recipe
from gputex.learning.classify.training_set import TrainingSet
from gputex.learning.data.labelled import like_groups
from gputex.learning.data.samples import KEY_COLUMNS, Samples, check_count
from gputex.pipeline import Report
from gputex.texture.channel_ranges import GrayRanges
from gputex.texture.vectors import features_for

_FOR_WORKERS = {"device", "workers", "memory", "progress"}


@dataclass
class StoredSamples(Samples):
    """Samples that ``extract`` measured."""

    settings: dict[str, Any]
    """What the table records of how it was made."""
    ranges: GrayRanges

    def training_set(self, recipe: Recipe) -> TrainingSet:
        """Return the samples with some of the table's features."""
        held = self.columns[0].features
        if missing := [each for each in recipe.features if each not in held]:
            raise ValueError(f"the table has no {missing[0]}; choose `features=` from {held}.")
        columns = recipe.among(self.columns)
        return TrainingSet(recipe, columns, self.values_in(columns), self.origins)


def is_table(path: PathLike) -> bool:
    return Path(path).suffix.lower() in EXTENSIONS and not Path(path).expanduser().is_dir()


def load_table(
    path: PathLike, match: str | None = None, metadata: PathLike | None = None, **options: Any
) -> StoredSamples:
    """``match`` and ``metadata`` may give it a label and a group, in place of those it has."""
    if unusable := options.keys() - _FOR_WORKERS:
        name = min(unusable)
        raise ValueError(f"the table's images have been measured already; leave out `{name}=`.")
    name, annotations = printable(str(path)), Annotations(match, metadata)
    description = read_description(Path(path).expanduser()) or {}
    settings = description.get("settings", {})
    if "stride" not in settings:
        raise ValueError(f"{name} is not a table from gputex extract, or its settings are gone.")
    is_wide, ndim = bool(settings.get("wide")), 3 if settings.get("volume") else 2
    channels = (settings.get("channels") or [settings["channel"]]) if is_wide else [None]
    columns = Columns.of(channels, features_for(settings["features"], ndim), is_wide)
    keys, values = read_table(
        Path(path).expanduser(),
        [*KEY_COLUMNS, "channel"],
        columns.names,
        lambda rows: check_count(rows, columns.width),
    )
    if "channel" in keys.column_names:
        channels = keys["channel"].unique().to_pylist()
        if keys["channel"].to_pylist() != channels * (len(keys) // len(channels)):
            raise ValueError(f"the images of {name} differ in their channels; extract some alike.")
        columns = Columns.of(channels, columns.features, True)
        keys, values = keys[:: len(channels)], values.reshape(-1, columns.width)
    names = keys["path"].unique().to_pylist()
    report = Report(len(names), warnings=annotations.check(names, None))
    keys = _annotated(keys, annotations)
    if annotations.by_object and "object" in keys.column_names:
        found = keys.group_by("path").aggregate([("object", "list")]).to_pydict()
        pairs = zip(found["path"], found["object_list"], strict=True)
        report.warnings += annotations.check_objects(pairs, None)
    if "group" not in keys.column_names:
        columns_given = annotations.columns or Annotations(settings.get("match"), None).columns
        report.warnings += like_groups(names, columns_given)
    ranges = GrayRanges.of(settings.get("gray_ranges"))
    data = StoredSamples.of(
        keys,
        values,
        report,
        columns=columns,
        tile=settings["tile"],
        stride=settings["stride"],
        ndim=ndim,
        signatures={},
        settings=settings,
        ranges=ranges._replace(by_tile=description["format_version"] == 1),
    )
    if len(data.classes) < 2:
        raise ValueError(
            f"{name} has {'only one class' if data.classes else 'no labels'}, and a classifier "
            "needs two or more; give `match=` a group, or `metadata=` a column, that is named "
            "label."
        )
    return data


def _annotated(keys: pa.Table, annotations: Annotations) -> pa.Table:
    if not (wanted := [name for name in ("label", "group") if name in annotations.columns]):
        return keys
    if annotations.by_object and "object" not in keys.column_names:
        raise ValueError("the metadata has a row for each object, but the table has none.")
    objects = keys["object"].to_numpy() if annotations.by_object else np.zeros(len(keys), int)
    pairs = list(zip(keys["path"].to_pylist(), objects.tolist(), strict=True))
    rows = {pair: annotations.of(pair[0], None, pair[1]) for pair in set(pairs)}
    keys = keys.drop_columns([name for name in wanted if name in keys.column_names])
    for name in wanted:
        keys = keys.append_column(name, pa.array([rows[p].get(name) for p in pairs], pa.string()))
    return keys
