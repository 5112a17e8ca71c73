"""What the tasks share that write files for each image: ``encode``, ``map`` and ``segment``."""

import os
import posixpath
import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Self

import numpy as np

from gputex.files.paths import PathLike, Paths, printable
from gputex.files.read import ImageError
from gputex.files.stems import stem_of
from gputex.pipeline import ranges
from gputex.pipeline.inputs import Input
from gputex.pipeline.listing import list_images, list_one
from gputex.pipeline.options import Options
from gputex.pipeline.plan import Plan, make_plan
from gputex.pipeline.report import Report
from gputex.pipeline.runner import Runner
from gputex.pipeline.source import Source, open_source
from gputex.pipeline.task import Job, Result, Task, failure
from gputex.pipeline.workers.pool import Failed, Pool, ThisProcess
from gputex.pipeline.workers.worker import Worker

FILE_WORK = 1 << 22
"""The work of opening one image, and of writing and sealing its outputs."""


@dataclass(frozen=True)
class Destination:
    """Where the images' results go: in a folder by their names or, for one image, in this file."""

    path: Path
    is_one_file: bool = False
    has_several_masks: frozenset[str] = frozenset()
    """The names of the images whose results are also named after their masks."""
    keep_extension: frozenset[str] = frozenset()
    """The names, such as ``a.jpg`` and ``a.png``, whose results would collide without them."""

    @classmethod
    def of(
        cls, path: PathLike, endings: Sequence[str], plan: Plan, is_one_file: bool = False
    ) -> Self:
        """Return one file, or a folder for files with these endings that are none of the inputs."""
        if is_one_file:
            return cls(Path(path), is_one_file)
        folder, listed = Path(path).expanduser(), Counter(image.name for image in plan.images)
        names = list(listed)
        if not folder.is_dir() and (folder.exists() or folder.suffix.lower() in endings):
            raise ValueError(f"{folder} names a file; give a folder for the images' results.")
        stems = [posixpath.splitext(name)[0] for name in names]
        taken = Counter(stem.casefold() for stem in stems)
        taken.update(name.casefold() for name, s in zip(names, stems, strict=True) if name != s)
        shared = (name for name, s in zip(names, stems, strict=True) if taken[s.casefold()] > 1)
        repeated = frozenset(name for name, count in listed.items() if count > 1)
        destination = cls(folder, False, repeated, frozenset(shared))
        inputs = (path for image in plan.images for path in (image.path, image.mask, image.truth))
        sources = {os.path.realpath(path) for path in inputs if path}
        owners: dict[Path, str] = {}
        for image in plan.images:
            owner = f"{image.name} with {image.mask_name}" if image.name in repeated else image.name
            if (other := owners.setdefault(destination.file_for(image, ""), owner)) != owner:
                raise ValueError(
                    f"the results of {other} and {owner} would have one name; rename one."
                )
            for target in (destination.file_for(image, ending) for ending in endings):
                if os.path.realpath(target) in sources:
                    name = printable(str(target))
                    raise ValueError(f"{name} is an input; write to another folder.")
        return destination

    def file_for(self, image: Input, ending: str) -> Path:
        if self.is_one_file:
            return self.path
        name = image.name
        if name not in self.keep_extension:
            name = posixpath.splitext(name)[0]
        if image.name in self.has_several_masks and image.mask_name:
            name = "_".join([name, *_steps_down(image.mask_name)[:-1], stem_of(image.mask_name)])
        return self.path.joinpath(*_steps_down(f"{name}{ending}"))


def _steps_down(name: str) -> list[str]:
    """Return the parts of a name, without those by which a manifest's may leave its folder."""
    return [part for part in PurePath(name).parts if part not in ("..", PurePath(name).anchor)]


@dataclass(frozen=True)
class FileTask(Task):
    """A subclass gives ``write``, whose value is the image's outcome."""

    output: Destination

    @abstractmethod
    def write(self, image: Input, source: Source, worker: Worker) -> Any: ...

    def check_served(self, image: Input, tallies: np.ndarray, worker: Worker) -> None:
        """Refuse an image with too many pixels outside a range that the run chose.

        ``tallies`` has each channel's counted pixels, and those outside.
        """
        for channel, (counted, outside) in enumerate(tallies.tolist()):
            if ranges.is_unserved(counted, outside):
                own = ranges.own_ranges(image, self.plan.sampling(deep_only=False), worker)
                reason = self.plan.unserved_reason(channel, outside / counted, own[channel])
                raise ImageError(printable(image.path), reason)

    def run(self, jobs: Sequence[Job], worker: Worker) -> Iterator[list[Result]]:
        for job in jobs:
            try:
                source = open_source(job.image, self.plan.reading, worker)
                worker.reserve(self.need(job, source))
                outcome = self.write(job.image, source, worker)
            except (ValueError, FileExistsError, MemoryError) as error:
                if self.output.is_one_file:
                    raise
                outcome = failure(job.image, error)
            yield [Result(job.number, job.which, outcome)]


def plan_files(paths: Paths, options: Options, pool: Pool, outputs: Sequence[PathLike]) -> Plan:
    """Return the plan for the images at some paths, leaving out those among the outputs."""
    if isinstance(pool, ThisProcess):
        return make_plan(options, list_one(paths, options, pool), pool)
    folders = [Path(output).expanduser() for output in outputs]
    return make_plan(options, list_images(paths, options, pool, folders), pool)


def write_files(task: FileTask, pool: Pool, started: float) -> tuple[list[Any], Report]:
    """Return the outcomes of the images that did not fail, in order, and the run's report."""
    images, report = task.plan.images, task.plan.report()
    outcomes = {k: Failed(image.problem) for k, image in enumerate(images) if image.problem}

    def receive(results: list[Result]) -> None:
        outcomes.update((result.number, result.outcome) for result in results)

    report.device = Runner(task, pool).run(receive)
    made: list[Any] = []
    for number, outcome in sorted(outcomes.items()):
        if isinstance(outcome, Failed):
            report.failures.append((images[number].name, outcome.reason))
        else:
            made.append(outcome)
    report.seconds = time.perf_counter() - started
    return made, report
