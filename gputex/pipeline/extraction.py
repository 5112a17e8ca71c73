"""One run of ``extract``: its checked options, and the steps that fill a store with its rows."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import gettempdir
from typing import TYPE_CHECKING, Any

import numpy as np

from gputex.core.errors import DeviceError
from gputex.descriptors import Invariance
from gputex.files.annotations import Annotations, Some
from gputex.files.find import Found
from gputex.files.paths import PathLike, Paths, absolute_paths
from gputex.files.read import Channel
from gputex.files.write.ownership import check_room, room_at
from gputex.pipeline import ranges
from gputex.pipeline.choices import MOST_FILES, point_out_pages, point_out_slices, try_choices
from gputex.pipeline.devices import choose_devices
from gputex.pipeline.listing import Listing
from gputex.pipeline.progress import image_bar
from gputex.pipeline.report import Report
from gputex.pipeline.resume import format_1
from gputex.pipeline.resume.store import Store, open_store
from gputex.pipeline.rows.compute import compute
from gputex.pipeline.rows.parts import tile_grid
from gputex.pipeline.run import Worker, run
from gputex.pipeline.settings import KEYS, Settings
from gputex.pipeline.workers.cluster import runner_for
from gputex.pipeline.workers.pool import Pool
from gputex.texture.ranges import outside_warning

if TYPE_CHECKING:
    from gputex.files.write.table_writer import Batches

_ROOM_FILES = 16
_MOST_PIXELS_PER_BYTE = 8192  # a blank page of single bits, deflated
_ROOM_ADVICE = "use a larger `stride=`, fewer features or another disk"


class Extraction:
    """It takes the options of ``extract``, a ``pool`` to share, and more fields of ``Settings``.

    A caller that has listed the images, and checked its channels on them, gives its ``listing``.
    """

    store: Store
    check_rows: Callable[[float], None] | None = None
    """Is told about how many rows there will be, and may refuse them."""

    def __init__(
        self,
        paths: Paths,
        features: Any,
        *,
        match: str | None = None,
        metadata: PathLike | None = None,
        device: str = "auto",
        workers: int | None = None,
        memory: int | str | None = None,
        scheduler: Any = None,
        progress: bool = False,
        missing_ok: bool = False,
        pool: Pool | None = None,
        listing: Listing | None = None,
        **settings: Any,
    ) -> None:
        self.started, annotations = time.perf_counter(), Annotations(match, metadata)
        if annotations.has_channels and settings.get("channel") is None:
            settings["channel"] = "all"
        self.settings = chosen = Settings.check(features, **settings)
        self.inputs, self.pool = absolute_paths(paths), pool or Pool(workers, memory)
        self.listing = listing or Listing(self.inputs, chosen.masks, annotations, chosen.wide)
        self._is_checked = listing is not None
        self.report = Report(passed_over=self.listing.passed_over)
        if isinstance(scheduler, str) and not scheduler.strip():  # as an unset variable gives
            raise ValueError("The scheduler's address is empty; give one, such as tcp://HEAD:8786.")
        self.device, self.scheduler = device, scheduler
        self.progress, self.missing_ok = progress, missing_ok
        self._empty_links: list[Found] = []
        # A missing card is better known before a long listing. A cluster has cards of its own.
        with nullcontext() if scheduler is None else suppress(DeviceError):
            choose_devices(device, self.settings.features, 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep the helpers running. The first starts at once."""
        with self.pool:
            if self.scheduler is None:
                self.pool.warm_up(compute.__module__)
            yield

    @contextmanager
    def computed(self, images: Iterable[Found] | None = None) -> Iterator[Batches]:
        """The whole run, with its rows in a temporary file, to read a batch at a time."""
        images = self.find() if images is None else images
        with open_store(None) as store:
            with self.running():
                self.prepare(store, images, Path(gettempdir(), "the table"))
                self.compute()
            yield self.table()

    def find(self, outputs: Iterable[Path] = ()) -> Iterator[Found]:
        """Start the listing, which refuses inputs that hold no image."""
        return self.listing.images(
            self.pool, outputs, missing_ok=self.missing_ok, empty_links=self._empty_links
        )

    def prepare(
        self, store: Store, images: Iterable[Found], output: Path, check: Any = bool
    ) -> None:
        """List the files, settle the channels and grey ranges, and refuse what would not fit."""
        self.store, listing = store, self.listing
        store.list_files(images, bool(self.settings.masks), self._empty_links)
        check()
        if not self._is_checked:
            self.report.doubts += listing.check(store.names())
            self.settings = replace(self.settings, listed=self._channels())
        chosen = self.settings
        is_flat = not chosen.reading.volume
        if is_flat:
            point_out_slices(self.pool, listing.scans, chosen.reading)
        if is_flat and chosen.masks and chosen.listed == (None,) and not chosen.reading.axes:
            for job in itertools.islice(store.jobs(), 1):
                point_out_pages(self.pool, job.item, chosen.reading)
        if listing.annotations.columns or listing.annotations.by_object:
            from gputex.pipeline.table import check_columns

            check_columns(self.settings, listing)
        if self.settings.ranges is None and self.settings.features.lacks_range():
            self.settings = replace(self.settings, ranges=self._gray_ranges())
        format_1.adopt_rows(store, self.settings, self.pool)
        if self.check_rows:
            self.check_rows(self._rows_left(0))
        # The rows are held twice: as the resume state, and as the table.
        fit = room_at(output, files=2) / self.settings.row_bytes
        check_room(output, self._rows_left(fit) * self.settings.row_bytes, _ROOM_ADVICE, files=2)

    def compute(self) -> None:
        """Compute the rows that the store lacks, and fill in the report."""
        report, store, settings = self.report, self.store, self.settings
        report.images, report.unchanged, files, size = store.counts()
        worker = Worker(settings, self.device, files, size)
        devices = worker.choose_devices(self.device) if self.scheduler is None else []
        with (
            runner_for(self.pool, self.scheduler) as runner,
            image_bar(files, self.progress) as bar,
        ):
            used = ", ".join(sorted(run(store, runner, worker, bar)) or devices)
        report.device = used if self.scheduler is None else f"a Dask cluster ({used or 'idle'})"
        report.failures = store.failures()
        summary = store.summary()
        report.rows = summary.bytes // settings.row_bytes
        report.gray_ranges = settings.ranges.ends if settings.ranges else ()
        if report.gray_ranges:
            report.doubts += outside_warning(summary.counted, summary.outside)
        report.doubts += self._absences()
        if kept := store.kept():
            report.doubts.append(f"The rows of {kept:,} images that cannot be reached are kept.")
        depths = {kind.endswith("int8") for kind in summary.pixel_types}
        if len(depths) > 1 and Invariance.GAIN not in settings.features.invariances:
            report.doubts.append(
                f"The images have {' and '.join(sorted(summary.pixel_types))} pixels, whose grey "
                "levels differ in meaning; their rows may not be comparable."
            )
        report.seconds = time.perf_counter() - self.started

    def table(self) -> Batches:
        from gputex.pipeline.table import stored_table  # Arrow loads while the helpers start

        return stored_table(self.store, self.settings, self.listing)

    def _absences(self) -> list[str]:
        """What to say of images with nothing to measure, and of listed objects that they lack."""
        settings, listing, doubts = self.settings, self.listing, []
        if not (settings.masks or settings.reading.tissue):
            return []
        if empty := Some(self.store.names_without_rows()):
            sought = ["object"] * bool(settings.masks) + ["tissue"] * settings.reading.tissue
            where = " in a whole tile of" if settings.tile else " in"
            doubts.append(f"No {' on '.join(sought)} was found{where} {empty.of('image')}.")
        if listing.annotations.by_object:
            doubts += listing.annotations.check_objects(self._objects(), listing.root)
        return doubts

    def _objects(self) -> Iterator[tuple[str, list[int]]]:
        """The names of the files in the table, each with some of its objects."""
        row_bytes = self.settings.row_bytes
        for chunk in self.store.chunks(row_bytes):
            numbers = np.frombuffer(chunk.rows, "<f8")[KEYS.index("object") :: row_bytes // 8]
            for name in {chunk.name, *(name for _, name, _ in chunk.files or ())}:
                yield name, numbers.astype(np.int64).tolist()

    def _channels(self) -> tuple[Channel, ...] | None:
        """Those to read. A choice that no file offers is refused."""
        settings, store = self.settings, self.store
        listed = settings.listed or self.listing.channel_names or None
        kept = tuple(store.note("channels") or ()) or None
        if store.has_usable_rows() and listed in (None, kept):
            return kept
        if listed != kept:
            store.drop_rows()  # if there are any, their files are gone or had other channels
        offered = try_choices(self.pool, lambda: store.spread(MOST_FILES), settings.reading, listed)
        listed = listed or (offered if settings.wide else None)
        store.set_notes(channels=listed)
        return listed

    def _sample(self, count: int, deep_only: bool) -> list[ranges.FileSample]:
        items, settings = self.store.spread(count), self.settings
        return ranges.sample_files(self.pool, items, settings.reading, settings.listed, deep_only)

    def _gray_ranges(self) -> ranges.GrayRanges:
        """Those that the stored rows were made with, or else new ones."""
        store = self.store
        if store.has_usable_rows():
            chosen = ranges.GrayRanges.of(store.note("gray_ranges"))
            chosen.announce(self.settings.listed, "as for the rows so far")
            return chosen
        files = self._sample(ranges.sample_size(*store.counts()[2:]), deep_only=True)
        chosen = ranges.choose_ranges(files, self.settings.features, self.settings.listed)
        store.drop_rows()  # those of files that are gone were binned otherwise
        store.set_notes(gray_ranges=chosen.ends)
        return chosen

    def _rows_left(self, fit: float) -> float:
        """About how many are still to be computed, if they may be more than so many."""
        settings, (*_, files, size) = self.settings, self.store.counts()
        if not settings.stride or size * _MOST_PIXELS_PER_BYTE / settings.stride**2 < fit:
            return files
        rows = sampled = 0.0
        is_masked = bool(settings.masks or settings.reading.tissue)
        for file in self._sample(_ROOM_FILES, deep_only=not is_masked):
            tiles = [math.prod(tile_grid(shape, settings)) for shape in file.shapes]
            area = sum(map(math.prod, file.shapes)) / len(tiles)
            planes: float = file.planes
            if is_masked:  # only tiles that hold an object give rows
                planes = sum(sample.pixels for sample in itertools.chain(*file.values)) / area
            rows += planes / len(settings.columns) * sum(tiles) / len(tiles)
            sampled += Path(file.path).stat().st_size
        return rows * min(size / max(sampled, 1), max(1, files / _ROOM_FILES))
