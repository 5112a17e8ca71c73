"""A folder of labelled images as samples, whose pixels can be read again."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from gputex.core.slices import batches
from gputex.descriptors import Features
from gputex.descriptors.columns import Columns, Measure
from gputex.files.read import Channel, ImageError, Reading
from gputex.learning.common.tiles import SampleTiles
from gputex.learning.data.cuts import Cut, read_cut
from gputex.learning.data.groups import with_groups
from gputex.learning.data.headers import ImageHeader
from gputex.learning.data.labelled import LabelledImages, unusable_class
from gputex.learning.data.samples import KEY_COLUMNS, MAX_BYTES, Samples, check_count, coded
from gputex.learning.data.workers import PoolExecutor
from gputex.pipeline import extraction
from gputex.pipeline.inputs import Input
from gputex.pipeline.resume.table import stored_table
from gputex.pipeline.rows.form import checked_features
from gputex.pipeline.rows.parts import tile_grid
from gputex.pipeline.rows.task import RowsTask
from gputex.pipeline.workers.pool import Failed

_PIXELS_AT_ONCE = 1 << 24
_OBJECTS_AT_ONCE = 2048
_SMALL_CUT_PIXELS = 1 << 16
_SMALL_CUTS_AT_ONCE = 16


@dataclass
class Dataset(Samples):
    """Samples that were measured from images. It is a ``SampleSource``."""

    labelled: LabelledImages

    def header_of(self, image: int) -> ImageHeader:
        """Return the header of one of ``names``."""
        return self.labelled.headers[self.names[image]]

    def input_of(self, row: int) -> Input:
        """Return the image of a sample, with its mask."""
        mask = self.keys["mask"][row].as_py() if self.plan.options.has_masks else None
        return self._inputs[self.names[self.images[row]], mask]

    @property
    def side(self) -> int:
        """The side of a typical sample."""
        return self.labelled.sample_side(self.tile)

    @property
    def executor(self) -> PoolExecutor:
        """The workers that read the images, on the device that was asked for."""
        return PoolExecutor(self.labelled.pool, self.labelled.plan.options.device)

    def as_read(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return these samples' ``(n, 2)`` full-resolution points in the pixels that are read."""
        pages = zip(self.images[rows].tolist(), self.places[rows, 0].tolist(), strict=True)
        scales = [self.header_of(image).scales[page] for image, page in pages]
        return np.rint(points / scales).astype(int)

    def cut(self, rows: np.ndarray, corners: np.ndarray, side: int | None) -> Cut:
        """Squares for these samples of one page, in which only the samples' objects count."""
        objects = self._objects[rows] if self.has("object") else None
        return Cut(
            self.input_of(int(rows[0])), int(self.places[rows[0], 0]), corners, side, objects
        )

    def by_page(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return these samples in order, in a run for each page and mask."""
        rows = np.sort(rows)
        pages = np.column_stack([self.images[rows], self._masks[rows], self.places[rows, 0]])
        return np.split(rows, np.flatnonzero(np.diff(pages, axis=0).any(axis=1)) + 1)

    def stacks(
        self, rows: np.ndarray | None = None, channels: Sequence[Channel] | None = None
    ) -> Iterator[SampleTiles]:
        """Yield all the samples or these, read again in bounded memory."""
        features, options = self.columns.features, self.plan.options
        is_placed = options.has_masks or self.in_millimetres
        if features.has_shape or (features.is_filtered and is_placed):
            raise ValueError(
                "a changed copy keeps neither a sample's outline, the image round it nor its voxel "
                "size; leave out `augment=`, or else shape and `filter=`."
            )
        step = max(1, _PIXELS_AT_ONCE // self.tile**2) if self.tile else _OBJECTS_AT_ONCE
        runs = self.by_page(np.arange(len(self)) if rows is None else rows)
        groups = [run[some] for run in runs for some in batches(len(run), step)]
        cuts = [self.cut(g, self.as_read(g, self.places[g, 1:]), self.tile) for g in groups]
        for group, stacks in zip(groups, self.read(cuts, channels), strict=True):
            for some, tiles in stacks:
                yield SampleTiles(group[some], tiles)

    def read(
        self,
        cuts: list[Cut],
        channels: Sequence[Channel] | None = None,
        reading: Reading | None = None,
    ) -> Iterator[list[SampleTiles]]:
        """Yield each cut's stacks from the workers, by default read as the samples were."""
        read = partial(
            read_cut, reading or self.labelled.reading, channels or self.columns.channels
        )
        together = _SMALL_CUTS_AT_ONCE if all(map(_is_small, cuts)) else 1
        with self.labelled.pool as pool:
            for cut, found in zip(cuts, pool.each(read, cuts, together), strict=True):
                if isinstance(found, Failed):
                    raise ImageError(cut.image.path, found.reason)
                yield found

    @cached_property
    def _inputs(self) -> dict[tuple[str, str | None], Input]:
        return {(image.name, image.mask_name): image for image in self.plan.images}

    @cached_property
    def _masks(self) -> np.ndarray:
        """A number for each sample's mask."""
        has_masks = self.plan.options.has_masks
        return coded(self.keys["mask"])[1] if has_masks else np.zeros(len(self), int)

    @cached_property
    def _objects(self) -> np.ndarray:
        return self.numbers("object")[:, 0]


def _is_small(cut: Cut) -> bool:
    """Whether a call to a worker would cost about as much as reading the cut."""
    return cut.side is not None and len(cut.corners) * cut.side**2 <= _SMALL_CUT_PIXELS


def load_dataset(
    labelled: LabelledImages,
    features: Features,
    tile: int | None = None,
    versions: int = 1,
    extra: Sequence[Measure] = (),
) -> Dataset:
    """The features, of each of the images' channels, and the labels of its samples.

    Files that cannot be used or that hold no data are left out, and listed in ``report``. So are
    tiles with no data. ``versions`` is how many rows of features the caller will hold for each.
    """
    options, pool = labelled.plan.options.with_tile(tile, labelled.stride), labelled.pool
    chosen = checked_features(features, options)
    plan = replace(labelled.plan, options=options).with_ranges(chosen, pool)
    task = RowsTask(plan, chosen, tuple(extra))
    columns = task.form.columns
    check = partial(check_count, width=columns.width, versions=versions)
    shapes = [shape for image in plan.images for shape in labelled.shapes(image.name)]
    count = sum(math.prod(tile_grid(shape, options)) for shape in shapes)
    if not task.form.has_extents:
        check(count)
    elif tile and count > MAX_BYTES / (8 * columns.width * versions):
        # Tiles of background give no rows, and only a sample shows how many those are.
        check(extraction.expected_rows(task.form, pool, np.flatnonzero(plan.sizes >= 0)))
    with extraction.computed(task, pool) as (store, report):
        check(report.rows)
        stats, rows = dict(store.stats()), stored_table(store, task.form)
        wanted = [key for key in KEY_COLUMNS if key in rows.schema.names]
        values, keys, start = np.empty((report.rows, columns.width)), [], 0
        for batch in rows.to_batches():
            values[start : start + len(batch)] = feature_matrix(batch, columns)
            keys.append(batch.select(wanted))
            start += len(batch)
    table = pa.Table.from_batches(keys, pa.schema(map(rows.schema.field, wanted)))
    if not plan.listing.annotations.has_no_group:
        table = with_groups(table, labelled.headers, report)
    data = Dataset.of(
        table,
        values,
        report,
        columns=columns,
        tile=tile,
        stride=options.stride,
        plan=plan,
        pool=pool,
        signatures={
            name: each.signature for name, each in labelled.headers.items() if each.signature
        },
        labelled=labelled,
        pixel_types={each.pixel_type for each in stats.values()},
    )
    for name in sorted(labelled.classes.keys() - data.classes):
        image = labelled.classes[name][0].name
        raise unusable_class(name, image, dict(report.failures).get(image, "has no such object."))
    return data


def load_splittable(
    labelled: LabelledImages, load: Callable[[int | None], Dataset], tile: int | None
) -> Dataset:
    """Return ``load(tile)``, where a class of one image brings a tile, so that it can be split."""
    if (
        labelled.plan.options.has_masks
        or labelled.reading.volume
        or "group" in labelled.plan.listing.annotations.columns
    ):
        return load(tile)
    data = load(tile := tile or labelled.tile_for_splitting(labelled.lone_images))
    if tile or not data.lone_images:
        return data
    # Copies and unusable files show only now.
    return load(labelled.tile_for_splitting(data.lone_images.values()))


def feature_matrix(batch: pa.RecordBatch, columns: Columns) -> np.ndarray:
    """The ``(rows, columns)`` features of some rows from ``extract``."""
    return np.asarray(batch.select(columns.names).to_tensor())
