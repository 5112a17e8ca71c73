"""A table that ``extract`` wrote, as labelled samples."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gputex.core.pixels import pixel_type
from gputex.core.some import Some
from gputex.descriptors.columns import Columns
from gputex.files.annotations import NO_GROUP, Annotations
from gputex.files.find import Found, holds_images, is_dicom
from gputex.files.paths import PathLike, printable
from gputex.files.read import Reading
from gputex.files.read.table_reader import read_table
from gputex.files.sheets import column_name
from gputex.files.tables import EXTENSIONS, read_description
from gputex.learning.classify.recipe import Recipe
from gputex.learning.classify.training_set import TrainingSet
from gputex.learning.data.groups import with_groups
from gputex.learning.data.headers import ImageHeader, read_headers
from gputex.learning.data.samples import Samples, check_count
from gputex.learning.data.stored_labels import labelled_keys
from gputex.pipeline.channels import is_several, listed, parse_channels
from gputex.pipeline.inputs import Input
from gputex.pipeline.listing import Listing, list_images
from gputex.pipeline.options import Options
from gputex.pipeline.plan import Plan
from gputex.pipeline.rows.form import KEYS, VOLUME_EXTENT
from gputex.pipeline.runner import open_pool
from gputex.pipeline.sizes import MPP, SPACING
from gputex.pipeline.workers.pool import Pool
from gputex.texture.channel_ranges import GrayRanges
from gputex.texture.vectors import features_for

_FOR_LABELS = {"match", "metadata", "key", "label", "group"}
_FOR_WORKERS = {"device", "workers", "memory", "progress"}


def is_table(path: PathLike) -> bool:
    return Path(path).suffix.lower() in EXTENSIONS and not Path(path).expanduser().is_dir()


def load_table(path: PathLike, needs_group: bool = False, **options: Any) -> Samples:
    """Return a table's samples. Its images are read only to find copies, if they are still there.

    ``options`` may give it other labels and groups. ``needs_group`` is that of ``open_labelled``.
    """
    if unusable := options.keys() - _FOR_LABELS - _FOR_WORKERS:
        name = min(unusable)
        raise ValueError(f"the table's images have been measured already; leave out `{name}=`.")
    name, file = printable(str(path)), Path(path).expanduser()
    description = read_description(file) or {}
    made = description.get("settings", {})
    if "stride" not in made:
        raise ValueError(f"{name} is not a table from gputex extract, or its settings are gone.")
    keys, values, columns = _read(file, made)
    root = os.path.normpath(file.parent.resolve() / made["folder"]) if made.get("folder") else ""
    stated = {option: options.pop(option) for option in _FOR_LABELS & options.keys()}
    if stated.keys() <= {"label"} and "group" not in keys.column_names and made.get("group"):
        stated["group"] = made["group"]  # the user told extract that there is none
    has_regions = bool(made.get("named_regions"))
    keys, report = labelled_keys(keys, root, needs_group, has_regions, made.get("key"), **stated)

    reading = {key: made[key] for key in Reading._fields if made.get(key) is not None}
    as_made = Options.of(
        channel=made["channel"],
        match=made.get("match"),
        filter=made.get("filter"),
        **reading,
        **options,
    )
    as_made = replace(as_made.side_by_side(), has_masks=bool(made.get("masks")))
    ranges = GrayRanges.of(made.get("gray_ranges"), made.get("zeros"), made.get("response_ranges"))
    ranges = ranges._replace(by_tile=description["format_version"] == 1)
    names = keys.filter(keys["label"].is_valid())["path"].unique().to_pylist()
    # If channels are files, a row names only the first.
    channel = None if Annotations(as_made.match).has_channels else columns.channels[0]
    with open_pool(as_made) as pool:
        images = _images(root, names, as_made.reading, pool) if root else []
        found = zip(images, read_headers(pool, images, as_made.reading, channel), strict=True)
        headers = {image.name: each for image, each in found if isinstance(each, ImageHeader)}
    if not root:
        report.warnings.append(
            f"Copies were not looked for, as {name} does not say where its images are."
        )
    elif missing := Some(each for each in names if each not in headers):
        report.warnings.append(
            f"Copies were not looked for among what can no longer be read in {printable(root)}, "
            f"{missing.of('image')}."
        )
    if column_name(stated.get("group") or "") != NO_GROUP:
        keys = with_groups(keys, headers, report)
    data = Samples.of(
        keys,
        values,
        report,
        columns=columns,
        tile=made["tile"],
        stride=made["stride"],
        plan=Plan(as_made, Listing(images), columns.channels, ranges),
        pool=pool,
        signatures={key: each.signature for key, each in headers.items() if each.signature},
        pixel_types={pixel_type(each.dtype) for each in headers.values()},
    )
    if len(data.classes) < 2:
        raise ValueError(
            f"{name} has {'only one class' if data.classes else 'no labels'}, and a classifier "
            "needs two or more; give `match=` a group, or `metadata=` a column, that is named "
            "label, or choose a column with `label=`."
        )
    return data


def training_set_of(data: Samples, recipe: Recipe) -> TrainingSet:
    """Return a table's samples with some of its features."""
    held = data.columns[0].features
    if missing := [each for each in recipe.features.unfiltered if each not in held.unfiltered]:
        raise ValueError(f"the table has no {missing[0]}; choose `features=` from {held}.")
    columns = recipe.among(data.columns)
    return TrainingSet(recipe, columns, data.values_in(columns), data.origins)


def _read(file: Path, made: dict[str, Any]) -> tuple[pa.Table, np.ndarray, Columns]:
    """Return a table's keys and features, with all that it has of a sample in one row."""
    choice, is_wide = parse_channels(made["channel"]), bool(made.get("wide"))
    channels: Any = made.get("channels") or listed(choice) or [None]
    ndim = 3 if made.get("volume") else 2
    features = features_for(made["features"], ndim, made.get("filter"))
    columns = Columns.of(channels if is_wide else channels[:1], features, is_wide)
    held = columns.in_a_table
    if has_filter_rows := made.get("filter") and features.filters and not is_wide:
        held, places = columns.by_response(ndim)
    numbers = [key for key in (*KEYS, *VOLUME_EXTENT, *SPACING, *MPP) if key != "channel"]
    keys, values = read_table(file, numbers, held.names, partial(check_count, width=held.width))
    if has_filter_rows:
        count = len(keys) // len(places)
        if keys["filter"].to_pylist() != list(map(str, features.filters)) * count:
            name = printable(str(file))
            raise ValueError(f"the rows of {name} lack some responses, or have been sorted.")
        keys, rows, values = keys[:: len(places)], values, np.empty((count, columns.width))
        values[:, places] = rows.reshape(count, *places.shape)
    if is_several(choice) and not is_wide:
        texts = keys["channel"].cast(pa.string()).to_pylist()
        channels = made.get("channels") or list(map(parse_channels, dict.fromkeys(texts)))
        if texts != list(map(str, channels)) * (len(keys) // len(channels)):
            name = printable(str(file))
            raise ValueError(f"the images of {name} differ in their channels; extract some alike.")
        columns = Columns.of(channels, features, True)
        keys, values = keys[:: len(channels)], values.reshape(-1, columns.width)
    return keys, values, columns


def _images(root: str, names: Iterable[str], reading: Reading, pool: Pool) -> list[Input]:
    """Return those of a table's images that are still under this folder."""
    paths = {name: os.path.normpath(Path(root, name)) for name in names}
    paths = {name: path for name, path in paths.items() if Path(path).exists()}
    # A DICOM series is named by its folder or by its first file, and must be joined again.
    folders = {path for path in paths.values() if holds_images(path)}
    if reading.volume:
        folders |= {str(Path(path).parent) for path in paths.values() if is_dicom(path)}
    series: dict[str, Input] = {}
    with suppress(ValueError):  # the folders have been emptied
        for image in list_images(folders, Options(reading), pool).images:
            if image.series:
                series[image.path] = series[str(Path(image.path).parent)] = image
    return [
        series[path]._replace(name=name) if path in series else Input.of(Found(path, name, None))
        for name, path in paths.items()
    ]
