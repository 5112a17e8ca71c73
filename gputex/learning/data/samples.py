"""Labelled rows of features, whether they were just computed or come from a table."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from gputex.descriptors.columns import Columns
from gputex.learning.classify.splits import Origins, Split
from gputex.learning.common.signatures import Signature, copy_pairs
from gputex.pipeline import Report
from gputex.pipeline.plan import Plan
from gputex.pipeline.rows.form import EXTENT
from gputex.pipeline.sizes import SPACING
from gputex.pipeline.workers.pool import Pool
from gputex.texture.channel_ranges import GrayRanges

MAX_BYTES = 4_000_000_000
"""The most that the features of all samples, and of their changed copies, may take."""
KEY_COLUMNS = (
    *("path", "page", "y", "x", "label", "mask", "object", "roi", "group"),
    *EXTENT,
    *SPACING,
)


@dataclass
class Samples:
    """Tiles, objects or whole images. Arrays have a row for each."""

    columns: Columns
    values: np.ndarray
    """``(samples, columns)`` features."""
    classes: list[str]
    labels: np.ndarray
    """Indices into ``classes``."""
    names: list[str]
    """The images, relative to the folder."""
    images: np.ndarray
    """Indices into ``names``."""
    keys: pa.Table
    """The columns of ``KEY_COLUMNS`` that the rows have."""
    tile: int | None
    stride: int | None
    plan: Plan
    """How the images were read, and the grey ranges and zeros that were chosen for them."""
    pool: Pool
    pixel_types: set[str]
    report: Report
    signatures: dict[str, Signature]
    """Each image's, by its name, where it is known."""

    @property
    def in_millimetres(self) -> bool:
        """Whether the images are scans that have a voxel size, in which lengths were measured."""
        return set(SPACING[-self.ndim :]) <= set(self.keys.column_names)

    @classmethod
    def of(cls, keys: pa.Table, values: np.ndarray, report: Report, **more: Any) -> Self:
        """Rows with no label or no data are left out, which the report tells."""
        every, images = coded(keys["path"])
        is_labelled = keys["label"].is_valid().to_numpy()
        keep = is_labelled & np.isfinite(values).any(axis=1)
        labelled, used = (
            np.bincount(images[k], minlength=len(every)) > 0 for k in (is_labelled, keep)
        )
        report.failures += [(every[k], "holds no data.") for k in np.flatnonzero(labelled & ~used)]
        if unlabelled := np.count_nonzero(~is_labelled):
            report.warnings.append(
                f"{unlabelled:,} of {len(keep):,} rows have no label, and are left out."
            )
        if "object" in keys.column_names and (small := np.count_nonzero(is_labelled & ~keep)):
            report.warnings.append(
                f"{small:,} of {len(keep):,} objects are too small for the features, and are left "
                "out."
            )
        if not keep.all():
            keys, values = keys.filter(keep), values[keep]
        (classes, labels), (names, images) = coded(keys["label"]), coded(keys["path"])
        report.rows, spellings = len(labels), defaultdict(list)
        for name in classes:
            spellings[name.casefold()].append(name)
        for alike in filter(lambda names: len(names) > 1, spellings.values()):
            report.warnings.append(
                f"{' and '.join(map(repr, alike))} are taken as different classes."
            )
        return cls(
            values=values,
            classes=classes,
            labels=labels,
            names=names,
            images=images,
            keys=keys,
            report=report,
            **more,
        )

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def ndim(self) -> int:
        """3 if the samples are volumes, or objects in them."""
        return self.plan.reading.ndim

    @property
    def ranges(self) -> GrayRanges:
        return self.plan.ranges

    @cached_property
    def places(self) -> np.ndarray:
        """``(samples, 3)``: page, y and x."""
        return self.numbers("page", "y", "x")

    @cached_property
    def extents(self) -> np.ndarray:
        """``(samples, 3)``: the area and the centroid, of objects and masked tiles."""
        return self.numbers(*EXTENT)

    def numbers(self, *keys: str) -> np.ndarray:
        """``(samples, keys)``."""
        return np.column_stack([self.keys[key].to_numpy() for key in keys])

    def values_in(self, columns: Columns) -> np.ndarray:
        """Return the samples' features in some of the columns."""
        return self.values[:, self.columns.places_of(columns)]

    def has(self, key: str) -> bool:
        return key in self.keys.column_names

    @property
    def kind(self) -> str:
        """What a sample is, in the plural."""
        if self.tile:
            return f"tiles of {self.tile}×{self.tile}"
        return "objects" if self.has("object") else "volumes" if self.ndim == 3 else "images"

    @cached_property
    def originals(self) -> np.ndarray:
        """For each image, the first of its class with that picture: itself, if it is no copy."""
        comparable = defaultdict(list)
        for label, image in np.unique([self.labels, self.images], axis=1).T.tolist():
            if signature := self.signatures.get(self.names[image]):
                comparable[label, signature.shape].append(image)
        pairs = [
            (images[first], images[second])
            for images in comparable.values()
            for first, second in copy_pairs([self.signatures[self.names[k]] for k in images])
        ]
        firsts, seconds = np.array(pairs, int).reshape(-1, 2).T
        pictures = _linked(firsts, seconds, len(self.names))
        return np.unique(pictures, return_index=True)[1][pictures]

    @cached_property
    def origins(self) -> Origins:
        images, corners, side = self.originals[self.images], self.places[:, 1:], 1.0
        if self.tile:  # places are at the full resolution, where a tile may be larger
            steps = np.concatenate([np.diff(np.unique(along)) for along in corners.T])
            side = self.tile * (steps.min() / (self.stride or self.tile) if len(steps) else 1)
        elif self.has("area"):
            corners = self.extents[:, 1:]
            if self.has("roi"):  # named regions may overlap, so near ones are kept out of training
                side = 2 * float(self.extents[:, 0].max()) ** (1 / self.ndim)
        return Origins(self.labels, images, corners, side, self._groups(images))

    @property
    def lone_images(self) -> dict[str, str]:
        """The classes that can only be split by region, with the name of each one's image."""
        if self.has("group"):
            return {}
        labels, images = np.unique([self.labels, self.origins.images], axis=1)
        lone = np.bincount(labels)[labels] == 1
        return {
            self.classes[k]: self.names[i] for k, i in zip(labels[lone], images[lone], strict=True)
        }

    def splits(self, folds: int = 5, seed: int = 0) -> list[Split]:
        """Return splits that test every sample. A class that is too small for that is refused."""
        splits, is_tested = self.origins.splits(folds, seed), np.zeros(len(self), bool)
        for split in splits:
            is_tested[split.test] = True
        if is_tested.all():
            return splits
        name = self.classes[np.bincount(self.labels, is_tested).argmin()]
        if self.has("group"):
            raise ValueError(
                f"the class {name!r} is in too few groups to be tested on one and trained on "
                "another; add groups, leave the class out, or pass `group='none'`."
            )
        fix = "use a smaller `tile=`" if self.tile else "cut it into tiles with `tile=`"
        fix = "mark objects in it with `masks=`" if self.ndim == 3 else fix
        raise ValueError(
            f"the class {name!r} has one image, or copies of one, with no part left to "
            f"train on while another is tested; add images, or {fix}."
        )

    def _groups(self, images: np.ndarray) -> np.ndarray | None:
        """Groups that share an image become one, and an image with no group is its own."""
        if not self.has("group"):
            return None
        named = self.keys["group"].is_valid().to_numpy()
        groups = coded(self.keys["group"].drop_null())[1] + len(self.names)
        return _linked(images[named], groups, len(self.names) + len(groups))[images]


def _linked(firsts: np.ndarray, seconds: np.ndarray, count: int) -> np.ndarray:
    """Return a number for each of so many things, which those linked by these pairs share."""
    links = sparse.coo_array((np.ones(len(firsts)), (firsts, seconds)), (count, count))
    return sparse.csgraph.connected_components(links, directed=False)[1]


def check_count(samples: float, width: int, versions: int = 1) -> None:
    """Refuse more than memory holds, if so many rows of features are kept for each sample."""
    if samples > (most := MAX_BYTES // (8 * width * versions)):
        raise ValueError(
            f"there are {samples:,.0f} samples, and with these features and options at most "
            f"{most:,} are held in memory; use fewer images or features, or a larger `tile=` or "
            "`stride=`."
        )


def coded(column: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    """The distinct texts in order, and each row's number among them."""
    texts = sorted(column.unique().to_pylist())
    return texts, compute.index_in(column, pa.array(texts, pa.string())).to_numpy().astype(int)
