"""What a run would read, with nothing computed: the work of ``gputex inspect``."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from gputex.files.annotations import ROI
from gputex.files.paths import PathLike, Paths, path_from, printable, reusable
from gputex.files.read import Image, ImageError, Page
from gputex.files.read.errors import ChoiceError, errors_of
from gputex.files.write.ownership import claim
from gputex.files.write.table_writer import write_table
from gputex.pipeline.all_channels import own_channels
from gputex.pipeline.channels import listed
from gputex.pipeline.inputs import Input
from gputex.pipeline.listing import Listing, list_images
from gputex.pipeline.options import Options
from gputex.pipeline.plan import Plan, make_plan
from gputex.pipeline.report import Report
from gputex.pipeline.runner import open_pool
from gputex.pipeline.sizes import measured_size, size_warnings
from gputex.pipeline.source import Source, open_source
from gputex.pipeline.task import failure
from gputex.pipeline.workers.pool import Failed
from gputex.pipeline.workers.worker import Worker

_DECLARED = ("axes", "channels", "type", "pixel_size", "levels", "nodata")
_ORIGIN = "manifest"


@dataclass
class Inspection:
    """The plan of a run, as it is shown."""

    table: pa.Table
    """A row of text for each image: ``path``, ``axes``, ``channels``, ``type``, ``pixel_size``,
    ``levels``, ``nodata``, ``mask``, ``label``, and the columns of the names and the metadata."""
    passed_over: list[tuple[str, str]]
    """The name of each file that is not read, and the reason."""
    report: Report
    """Its failures are the images that a run would refuse on opening them."""


def inspect(paths: Paths = (), output: PathLike | None = None, **options: Any) -> Inspection:
    """Return what a run would read. Only headers are opened, so damaged pixels do not show.

    Parameters
    ----------
    paths : path or iterable of paths
        Folders and files.
    output : path, optional
        A ``.csv`` file in which to list the images with their masks and labels, for ``manifest``.
    **options
        The options of `extract`, and ``overwrite``.

    Returns
    -------
    Inspection
        With the ``table`` of images, the files that are ``passed_over``, and a ``report``.

    Examples
    --------
    >>> gputex.pipeline.inspect("photos/").table["axes"][0].as_py()
    'Y256 X256'
    """
    started, checked, paths = time.perf_counter(), Options.of(**options), reusable(paths)
    if output is not None:
        if Path(output).suffix.lower() != ".csv":
            raise ValueError(f"a manifest is a CSV table, so end {printable(str(output))} in .csv.")
        output = claim(output, _ORIGIN, checked.overwrite, checked.side_files())
    skipped: list[tuple[str, str]] = []
    with open_pool(checked) as pool:
        listing = list_images(paths, checked, pool, skipped=skipped)
        try:
            plan = make_plan(checked, listing, pool)
        except ChoiceError:  # each image is shown, and says what it lacks
            plan = Plan(checked, listing, listed(checked.channel) or (None,))
        found = list(pool.each(partial(_look_at, plan.for_workers()), listing.images, 64))
    report, rows, sizes = plan.report(), [], []
    for image, seen in zip(listing.images, found, strict=True):
        seen = _Seen({}, {}, seen.reason) if isinstance(seen, Failed) else seen
        if problem := image.problem or seen.problem:
            report.failures.append((image.name, problem))
        sizes.append((image.name, seen.size))
        rows.append({"path": image.name, **seen.declared, **_columns_of(image, listing)})
    report.warnings += size_warnings(sizes, plan.reading)
    names = dict.fromkeys(["path", *_DECLARED, "mask", "label", *listing.annotations.columns])
    if output is not None:
        write_table(_manifest(listing, checked, Path(output).absolute().parent), output, _ORIGIN)
    report.seconds = time.perf_counter() - started
    return Inspection(_text_table(rows, list(names)), skipped, report)


@dataclass
class _Seen:
    """What opening one image shows."""

    declared: dict[str, str | None]
    size: dict[str, float]
    problem: str | None = None


def _look_at(plan: Plan, image: Input, worker: Worker) -> _Seen:
    seen = _Seen({}, {})
    try:
        with errors_of(printable(image.path)):
            seen.declared = _declared(open_source(image.without_mask(), plan.reading, worker).image)
            source = open_source(image, plan.reading, worker)
            seen.size = measured_size(source, 0)
            _check(source, plan)
    except ImageError as error:
        seen.problem = failure(image, error).reason
    return seen


def _check(source: Source, plan: Plan) -> None:
    """Refuse an image whose channels, mask or slices do not suit the plan."""
    page = source.volumes.first if plan.reading.volume else source.page(0)
    source.check_channels(page, plan.channels_of(page))
    source.mask(0)


def _declared(image: Image) -> dict[str, str | None]:
    page, levels = image[0], image.levels
    return {
        "axes": " ".join(f"{axis}{length}" for axis, length in image.axes.items() if length > 1),
        "channels": _channels(page),
        "type": page.dtype.name,
        "pixel_size": _pixel_size(image),
        "levels": " ".join(f"{w}×{h}" for h, w in levels) if len(levels) > 1 else None,
        "nodata": ", ".join(_no_data(page)) or None,
    }


def _channels(page: Page) -> str:
    if page.is_colour or page.palette is not None:
        return "colour"
    return ",".join(map(str, own_channels(page))) if page.kind == "bands" else "grey"


def _pixel_size(image: Image) -> str | None:
    """Return the stored size, in the order z, y, x."""
    if not (size := image.pixel_size_of(0)):
        return None
    sides = [image.slice_step, *size] if image.slice_step else size
    unit, scale = ("mm", 1e3) if image.convention == "medical" else ("µm", 1)
    return f"{'×'.join(f'{side / scale:.4g}' for side in sides)} {unit}"


def _no_data(page: Page) -> Iterator[str]:
    yield from (f"{value:g}" for value in page.nodata)
    if page.alpha and page.alpha_hides:
        yield "transparent"
    if page.cover:
        yield "masked by the file"


def _columns_of(image: Input, listing: Listing) -> dict[str, str | None]:
    """Return an image's mask, label and other columns. Its objects' values are joined."""
    annotations = listing.annotations
    rows = annotations.rows_of(image.name, image.mask_name)
    values = {
        name: sorted({row[name] for row in rows if name in row}) for name in annotations.columns
    }
    stated = {name: ", ".join(each) or None for name, each in values.items()}
    return {"mask": image.mask_name, "label": image.label, **stated}


def _manifest(listing: Listing, options: Options, folder: Path) -> pa.Table:
    """Return a row for each file, or for each of its listed objects, relative to a folder."""
    annotations, rows = listing.annotations, []
    for image in listing.images:
        mask = image.mask and path_from(folder, image.mask)
        for name, path in _files_of(image):
            place = {"image": path_from(folder, path), "mask": mask}
            label = {} if "label" in annotations.columns else {"label": image.label}
            for number in annotations.objects_of(name, image.mask_name) or [0]:
                known = annotations.of(name, image.mask_name, number)
                rows.append({**place, "object": str(number), **label, **known})
    names = ["image", "mask"] if options.has_masks else ["image"]
    if annotations.by_object:
        names.append("object")
    if any(row.get("label") for row in rows):
        names.append("label")
    # The masks give the regions' names again, unless a manifest has chosen among them.
    left_out = {"label"} if any(ROI in row for row in rows) else {"label", ROI}
    return _text_table(rows, names + [name for name in annotations.columns if name not in left_out])


def _files_of(image: Input) -> Iterator[tuple[str, str]]:
    """Yield the name and the path of each file to list. A series may be its folder."""
    for _, name, path in image.channel_files or [("", image.name, image.path)]:
        slices = next((paths for paths in image.series if paths[0] == path), [path])
        folder = os.path.dirname(path)  # noqa: PTH120
        is_whole_folder = len(slices) > 1 and len(os.listdir(folder)) == len(set(slices))  # noqa: PTH208
        yield from (
            (name, each) for each in ([folder] if is_whole_folder else dict.fromkeys(slices))
        )


def _text_table(rows: list[dict[str, Any]], names: list[str]) -> pa.Table:
    return pa.Table.from_pylist(rows, pa.schema((name, pa.string()) for name in names))
