"""What a command hands to the runner: the work on one image, and what that work takes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from gputex.files.paths import printable
from gputex.files.read import ImageError
from gputex.pipeline.inputs import Input
from gputex.pipeline.plan import Plan
from gputex.pipeline.source import Source
from gputex.pipeline.workers.pool import Failed
from gputex.pipeline.workers.worker import Worker


class Part(NamedTuple):
    """Some whole pages, or some rows and columns of the tiles of one page.

    Without tiles, its rows are some of the objects of one page or volume, in ascending order.
    """

    pages: range
    rows: range | None = None
    columns: range | None = None


class PartNumber(NamedTuple):
    """Which of an image's parts this is."""

    number: int = 0
    total: int = 1
    cut: int = 0
    """A checksum of all the parts, which differs if the image is cut in another way."""
    band: int = 0
    """Equal for parts that lie side by side, whose rows must be sorted together."""


class Job(NamedTuple):
    """An image, or one part of it."""

    number: int
    """The image's place in the plan."""
    image: Input
    stored: frozenset[PartNumber] = frozenset()
    """The parts that an earlier run has done."""
    part: Part | None = None
    which: PartNumber = PartNumber()


class Result(NamedTuple):
    """What came of a job."""

    number: int
    which: PartNumber
    outcome: Any
    """The task's own value, or a ``Failed``."""


class Effort(NamedTuple):
    """A task's rough work, where labelling one pixel with a 3×3 pattern is 1."""

    computing: float
    """For each pixel, of the steps that a card would take over."""
    on_host: float
    """For each pixel, of the steps that stay on the CPU, such as decoding and writing."""
    per_image: float
    kernels: int
    """About how many kernels its first run on a card compiles."""


@dataclass(frozen=True)
class Task(ABC):
    """All but ``effort`` run in the workers."""

    plan: Plan
    most_images: ClassVar[int] = 8
    """In one call to a worker."""

    @property
    @abstractmethod
    def effort(self) -> Effort: ...

    def jobs_of(self, job: Job, source: Source) -> list[Job]:
        """Return the jobs into which an open image is cut, without those that are stored."""
        return [job]

    @abstractmethod
    def need(self, job: Job, source: Source) -> int:
        """Return about how many bytes one of those jobs holds, without decoding the image."""

    def pixels(self, source: Source) -> int:
        """Return about how many pixels of an open image are measured."""
        page = source.page(0)
        return len(source.image) * page.shape[0] * page.shape[1] * len(self.plan.channels_of(page))

    @abstractmethod
    def run(self, jobs: Sequence[Job], worker: Worker) -> Iterator[list[Result]]:
        """Do some jobs, and yield their results as they become ready."""


def failure(image: Input, error: Exception) -> Failed:
    """Return why an image cannot be used. If the fault is in another file, that one is named."""
    if not isinstance(error, ImageError):
        return Failed(str(error) or "there is not enough memory for it.")
    if error.path in (image.name, printable(image.path)):
        return Failed(error.reason)
    kinds = {image.mask: "mask", image.truth: "truth"}
    kinds |= {path: "channel" for *_, path in image.channel_files}
    for path, kind in kinds.items():
        if path and printable(path) == error.path:
            return Failed(f"its {kind} {error.path} {error.reason}")
    return Failed(str(error))
