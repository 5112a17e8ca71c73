"""Class folders as labelled samples."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from gputex.descriptors import Features, FeatureSet, parse_features
from gputex.files.read import ImageError, Pixels
from gputex.learning.data.cuts import Cut, read_cut
from gputex.learning.data.layout import Layout, unusable_class
from gputex.learning.data.splits import Origins, Split
from gputex.pipeline import Report
from gputex.pipeline.extraction import Extraction
from gputex.pipeline.rows.outcomes import Facts
from gputex.pipeline.workers.pool import Failed
from gputex.slices import batches
from gputex.texture import vectors
from gputex.texture.ranges import Range

MAX_BYTES = 4_000_000_000
"""The most that the features of all samples, and of their changed copies, may take."""
_PIXELS_AT_ONCE = 1 << 24
_KEYS = ["path", "page", "y", "x"]


@dataclass
class Dataset:
    """The samples of class folders: tiles, or whole images. Arrays have a row for each."""

    layout: Layout
    features: FeatureSet
    values: np.ndarray
    """``(samples, columns)`` features."""
    labels: np.ndarray
    """Indices into ``classes``."""
    names: list[str]
    """The files, relative to the folder."""
    paths: list[str]
    facts: list[Facts]
    images: np.ndarray
    """Indices into ``names``, ``paths`` and ``facts``."""
    places: np.ndarray
    """``(samples, 3)``: page, y and x."""
    tile: int | None
    report: Report

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> list[str]:
        return list(self.layout.classes)

    @property
    def channel(self) -> int | None:
        return self.layout.options.get("channel")

    @property
    def gray_range(self) -> Range | None:
        """The range that was chosen for the features, if they needed one."""
        return next(iter(self.report.gray_ranges), None)

    def features_of(self, tiles: Pixels, device: str) -> np.ndarray:
        """The features of other ``(n, h, w)`` tiles, binned as the samples were."""
        chosen = self.features.with_range(self.gray_range) if self.gray_range else self.features
        # The extra axis says that narrow tiles are not channels.
        mask = None if tiles.valid is None else tiles.valid[:, None]
        return vectors.features(tiles.values[:, None], chosen, mask=mask, device=device)[:, 0]

    @cached_property
    def originals(self) -> np.ndarray:
        """For each image, the first of its class with that picture: itself, if it is no copy."""
        labels = self.labels[np.unique(self.images, return_index=True)[1]].tolist()
        first: dict[tuple[int, int], int] = {}
        keys = zip(labels, (facts.fingerprint for facts in self.facts), strict=True)
        return np.array([first.setdefault(key, image) for image, key in enumerate(keys)])

    @property
    def lone_images(self) -> dict[str, str]:
        """The classes that can only be split by region, with the path of each one's image."""
        _, first = np.unique(self.originals[self.images], return_index=True)
        lone = first[np.bincount(self.labels[first])[self.labels[first]] == 1]
        return dict(
            sorted((self.classes[self.labels[i]], self.paths[self.images[i]]) for i in lone)
        )

    def stacks(self, rows: np.ndarray | None = None) -> Iterator[tuple[np.ndarray, Pixels]]:
        """Read samples again, in bounded memory: their numbers, and their ``(n, H, W)`` pixels."""
        rows = np.arange(len(self)) if rows is None else np.sort(rows)
        step = max(1, _PIXELS_AT_ONCE // self.tile**2) if self.tile else 1
        pages = np.column_stack([self.images[rows], self.places[rows, 0]])
        runs = np.split(rows, np.flatnonzero(np.diff(pages, axis=0).any(axis=1)) + 1)
        groups = [run[some] for run in runs for some in batches(len(run), step)]
        cuts = [
            Cut(
                self.paths[self.images[g[0]]],
                int(self.places[g[0], 0]),
                self.places[g, 1:],
                self.tile,
            )
            for g in groups
        ]
        return zip(groups, self.read(cuts), strict=True)

    def read(self, cuts: list[Cut]) -> Iterator[Pixels]:
        """The ``(n, h, w)`` pixels of each cut, from the helpers."""
        read = partial(read_cut, self.layout.reading, self.channel)
        with self.layout.pool as pool:
            for cut, pixels in zip(cuts, pool.each(read, cuts), strict=True):
                if isinstance(pixels, Failed):
                    raise ImageError(cut.path, pixels.reason)
                yield pixels

    @property
    def origins(self) -> Origins:
        images = self.originals[self.images]
        return Origins(self.labels, images, self.places[:, 1:], self.tile or 1)

    def splits(self, folds: int = 5, seed: int = 0) -> list[Split]:
        """As ``Origins.splits``, but a class that is too small to be tested is refused."""
        splits = self.origins.splits(folds, seed)
        tested = {label for split in splits for label in self.labels[split.test].tolist()}
        for label, name in enumerate(self.classes):
            if label not in tested:
                fix = "use a smaller `tile=`" if self.tile else "cut it into tiles with `tile=`"
                raise ValueError(
                    f"the class {name!r} has one image, or copies of one, with no part left to "
                    f"train on while another is tested; add images, or {fix}."
                )
        return splits


def load_dataset(
    layout: Layout, features: Features, tile: int | None = None, versions: int = 1
) -> Dataset:
    """The features and labels of the class folders' samples.

    Files that cannot be used, that hold no data or that lie outside the class folders are left
    out, and listed in ``report``. So are tiles with no data. ``versions`` is how many rows of
    features the caller will hold for each sample, which counts toward ``MAX_BYTES``.
    """
    classes, chosen = list(layout.classes), parse_features(features)
    samples, most = layout.samples(tile), MAX_BYTES // (8 * chosen.width * versions)
    if samples > most:
        raise ValueError(
            f"there are {samples:,} samples, and with these features and options at most {most:,} "
            "are held in memory; use fewer images or features, or a larger `tile=` or `stride=`."
        )
    options: dict[str, Any] = layout.options | layout.reading._asdict()
    job = Extraction(
        layout.folder, chosen, tile=tile, pool=layout.pool, fingerprints=True, **options
    )
    with job.computed() as rows:
        report, facts = job.report, dict(job.store.facts())
        values, keys, start = np.empty((report.rows, chosen.width)), [], 0
        for batch in rows.to_batches():
            values[start : start + len(batch)] = feature_matrix(batch, chosen)
            keys.append(batch.select(_KEYS))
            start += len(batch)
        table = pa.Table.from_batches(keys, pa.schema(map(rows.schema.field, _KEYS)))
    found = {image.name: image for images in layout.classes.values() for image in images}
    names, images = np.unique(table["path"].to_numpy().astype(str), return_inverse=True)
    index: dict[str | None, int] = {name: label for label, name in enumerate(classes)}
    labels = np.array([index[found[name].label] if name in found else -1 for name in names], int)

    keep = (labels[images] >= 0) & np.isfinite(values).any(axis=1)
    used = np.bincount(images[keep], minlength=len(names)) > 0
    for name, label in zip(names[~used].tolist(), labels[~used], strict=True):
        if label < 0:
            report.images -= 1
            report.passed_over["outside the class folders"] += 1
        else:
            report.failures.append((name, "holds no data."))
    for label in np.setdiff1d(range(len(classes)), labels[used]):
        name = layout.classes[classes[label]][0].name
        raise unusable_class(classes[label], name, dict(report.failures)[name])

    report.rows = int(keep.sum())
    return Dataset(
        layout,
        chosen,
        values if keep.all() else values[keep],
        labels[images[keep]],
        names[used].tolist(),
        [found[name].path for name in names[used]],
        [facts[name] for name in names[used]],
        (used.cumsum() - 1)[images[keep]],
        np.column_stack([table[key].to_numpy() for key in _KEYS[1:]])[keep],
        tile,
        report,
    )


def load_splittable(
    layout: Layout,
    features_for: Callable[[int | None], Features],
    tile: int | None,
    versions: int = 1,
) -> Dataset:
    """As ``load_dataset``, but a class of one image brings a tile, so that it can be split.

    ``features_for`` gives the features for a tile, or for whole images.
    """
    tile = tile or layout.tile_for_splitting(layout.lone_images)
    data = load_dataset(layout, features_for(tile), tile, versions)
    if tile or not data.lone_images:
        return data
    # Copies and unusable files show only now.
    tile = layout.tile_for_splitting(data.lone_images.values())
    return load_dataset(layout, features_for(tile), tile, versions)


def feature_matrix(batch: pa.RecordBatch, features: FeatureSet) -> np.ndarray:
    """The ``(rows, columns)`` features of some rows from ``extract``."""
    return np.asarray(batch.select(list(features.names)).to_tensor())
