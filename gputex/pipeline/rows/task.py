"""The task that turns images into rows of features."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from gputex.backends import run_on
from gputex.descriptors import FeatureSet
from gputex.descriptors.columns import Measure
from gputex.files.paths import printable
from gputex.files.read import ImageError
from gputex.files.read.errors import errors_of
from gputex.pipeline.rows import parts
from gputex.pipeline.rows.batch import Batch
from gputex.pipeline.rows.compute import compute_rows
from gputex.pipeline.rows.form import RowForm
from gputex.pipeline.rows.read import Reader
from gputex.pipeline.rows.stats import PixelStats, Rows
from gputex.pipeline.source import Source, open_source
from gputex.pipeline.task import Effort, Job, Part, PartNumber, Result, Task, failure
from gputex.pipeline.workers.pool import Failed
from gputex.pipeline.workers.worker import Worker
from gputex.texture.channel_ranges import GrayRanges
from gputex.texture.ranges import Range

_LARGEST_CHUNK = 999_000_000  # bytes that SQLite can store as one value
# Below these sizes, a call of its own costs a batch more than padding does.
_CPU_CALL_PIXELS = 1 << 16
_GPU_CALL_PIXELS = 1 << 20
_DECODING_WORK = 3
_FILE_WORK = {"plain": 1 << 15, "masked": 1 << 19, "volume": 1 << 23}


class _Step(NamedTuple):
    """One part of an image, and what reading it takes."""

    part: Part
    which: PartNumber
    cost: parts.Cost


@dataclass(frozen=True)
class RowsTask(Task):
    """Turns images into ``Rows``. Many small images are read first, and then computed together."""

    features: FeatureSet
    extra: tuple[Measure, ...] = ()
    """More channels, with features of their own, that go in the same row."""
    watched: tuple[Range | None, ...] = ()
    """Count each channel's pixels outside these, and not outside the grey ranges."""
    most_images = 256

    @cached_property
    def form(self) -> RowForm:
        return RowForm(self.plan, self.features, self.extra)

    @property
    def effort(self) -> Effort:
        columns = self.form.columns
        kind = "volume" if self.plan.reading.volume else "plain"
        if kind == "plain" and self.form.has_extents:
            kind = "masked"
        computing = columns.features.cost / (len(columns) - len(self.extra))
        return Effort(computing, _DECODING_WORK, _FILE_WORK[kind], columns.features.kernels)

    def jobs_of(self, job: Job, source: Source) -> list[Job]:
        steps = self._steps(job, source)
        return [
            job._replace(stored=frozenset(), part=each.part, which=each.which) for each in steps
        ]

    def need(self, job: Job, source: Source) -> int:
        return max(step.cost.held + step.cost.passing for step in self._steps(job, source))

    def pixels(self, source: Source) -> int:
        if not self.plan.reading.volume:
            return super().pixels(source)
        volumes = source.volumes
        voxels = sum(math.prod(place.shape) for place in volumes.places(0))
        return voxels * len(volumes) * len(self.plan.channels_of(volumes.first))

    def run(self, jobs: Sequence[Job], worker: Worker) -> Iterator[list[Result]]:
        watched = GrayRanges(self.watched) if self.watched else self.plan.ranges
        reader, reading = Reader(self.form, watched), self.plan.reading
        waiting, steps_by_layout = _Waiting(), dict[Any, list[_Step]]()
        for job in jobs:
            reads_whole = job.part is None and not (job.image.mask or job.stored or reading.volume)
            guard = errors_of(printable(job.image.path))
            try:
                with guard:
                    source = open_source(job.image, reading, worker)
                    # Checking and cutting an image costs as much as reading a small one.
                    layout = source.layout() if reads_whole else None
                    if (steps := steps_by_layout.get(layout)) is None:
                        worker.reserve(waiting.held + source.decoder_bytes())
                        steps = self._steps(job, source)
                    if layout:
                        steps_by_layout[layout] = steps
                for part, which, cost in steps:
                    if waiting.pixels and waiting.pixels + cost.pixels > parts.CALL_PIXELS:
                        yield self._computed(waiting, worker)
                        waiting = _Waiting()
                    worker.reserve(waiting.held + cost.held + cost.passing)
                    with guard:
                        batches, stats = reader.read(source, part, len(waiting.jobs))
                    waiting.add(job, which, stats, batches, cost)
            except ImageError as error:
                waiting.failures.append(Result(job.number, job.which, failure(job.image, error)))
        yield self._computed(waiting, worker)

    def _steps(self, job: Job, source: Source) -> list[_Step]:
        """Check the image, and return the job's parts without those that are stored."""
        if job.part is not None:
            return [_Step(job.part, job.which, parts.cost_of(job.part, source, self.form))]
        found = parts.cut(source, self.form)
        checksum = zlib.crc32(repr(found).encode()) if len(found) > 1 else 0
        bands = {part[:2]: number for number, part in enumerate(found)}
        steps = []
        for number, part in enumerate(found):
            which = PartNumber(number, len(found), checksum, bands[part[:2]])
            if which not in job.stored:
                steps.append(_Step(part, which, parts.cost_of(part, source, self.form)))
        return steps

    def _computed(self, waiting: "_Waiting", worker: Worker) -> list[Result]:
        on_device = partial(run_on, worker.device, threads=worker.threads)
        small = _CPU_CALL_PIXELS if worker.device == "cpu" else _GPU_CALL_PIXELS
        found = compute_rows(self.form, waiting.batches, len(waiting.jobs), on_device, small)
        results = []
        for (job, which, stats), rows in zip(waiting.jobs, found, strict=True):
            outcome: Rows | Failed
            if isinstance(rows, Exception):
                outcome = failure(job.image, rows)
            elif len(rows.data) > _LARGEST_CHUNK:
                outcome = Failed("gives too many rows at once; take it in pieces with `tile=`.")
            else:
                if rows.tallies:
                    stats = PixelStats.joined([stats, *map(PixelStats.of_tally, rows.tallies)])
                if rows.with_nan:
                    stats = stats._replace(rows_with_nan=rows.with_nan)
                outcome = Rows(rows.data, stats)
            results.append(Result(job.number, which, outcome))
        return results + waiting.failures


class _Waiting:
    """What has been read and is not yet computed."""

    def __init__(self) -> None:
        self.jobs: list[tuple[Job, PartNumber, PixelStats]] = []
        self.batches: list[Batch] = []
        self.failures: list[Result] = []
        self.pixels = self.held = 0

    def add(
        self, job: Job, which: PartNumber, stats: PixelStats, batches: list[Batch], cost: parts.Cost
    ) -> None:
        self.jobs.append((job, which, stats))
        self.batches += batches
        self.pixels += cost.pixels
        self.held += cost.held
