"""Label images for the images in folders: the work of ``gputex encode``."""

import itertools
import json
import os
import posixpath
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from gputex.files.atomic import atomic_write
from gputex.files.colours import colour_labels
from gputex.files.find import Found, PathLike, Paths, absolute_paths, find_images, printable
from gputex.files.outputs import claim
from gputex.files.page import MAX_PIXELS, ImageError
from gputex.patterns import parse_pattern
from gputex.pipeline.api import PIXELS_PER_BYTE, Report, some_images
from gputex.pipeline.budget import Budget
from gputex.pipeline.helpers import CrashError
from gputex.pipeline.run import progress_bar
from gputex.pipeline.runners import choose_devices, crashed
from gputex.pipeline.settings import whole_number
from gputex.pipeline.source import read_page
from gputex.texture.counts import encode

_NOTE_KEY = "gputex"
_CLASSIC_TIFF_BYTES = 2**31


def encode_files(
    paths: Paths,
    folder: PathLike,
    pattern: str = "oltp",
    *,
    border: str = "valid",
    channel: int | None = None,
    preview: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    workers: int | None = None,
    memory: int | str | None = None,
    max_pixels: int = MAX_PIXELS,
    progress: bool = False,
) -> Report:
    """Write each image's labels under ``folder``, by the same relative name.

    Labels are saved as a grey PNG, or as a TIFF if there are several pages or more than 16 bits.
    """
    started, report = time.perf_counter(), Report()
    side = 2 * parse_pattern(pattern).reach + 1
    encode(np.zeros((side, side), np.uint8), pattern, border=border, device="cpu")
    inputs, folder = absolute_paths(paths), Path(folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file; give a folder for the label images.")
    found = find_images(inputs, exclude=[folder], passed_over=report.passed_over)
    images = list(some_images(inputs, found))
    stems = _stems(images)
    _protect(images, [folder / stem for stem in stems])
    size = sum(Path(image.path).stat().st_size for image in images if Path(image.path).exists())
    devices = choose_devices(device, "lbp", size * PIXELS_PER_BYTE)
    budget, max_pixels = Budget(workers, memory), whole_number("max_pixels", max_pixels)

    with (
        ThreadPoolExecutor(budget.workers) as executor,
        budget,
        progress_bar(len(images), progress) as bar,
    ):
        encoder = _Encoder(
            budget, pattern, border, channel, preview, overwrite, max_pixels, len(images)
        )
        running: deque[tuple[Found, Future[str | None]]] = deque()

        def settle(keep: int) -> None:
            while len(running) > keep:
                image, future = running.popleft()
                if problem := future.result():
                    report.failures.append((image.name, problem))
                bar.update()

        for image, stem, name in zip(images, stems, itertools.cycle(devices)):
            running.append((image, executor.submit(encoder.attempt, image, folder / stem, name)))
            settle(4 * budget.workers)
        settle(0)
    report.images, report.device = len(images), ", ".join(devices)
    report.seconds = time.perf_counter() - started
    return report


def _stems(images: list[Found]) -> list[str]:
    """Names without their extension, except where ``a.jpg`` and ``a.png`` would then collide."""
    stems = [posixpath.splitext(image.name)[0] for image in images]
    taken = Counter(stem.casefold() for stem in stems)
    taken.update(
        image.name.casefold() for image, s in zip(images, stems, strict=True) if image.name != s
    )
    return [
        stem if taken[stem.casefold()] == 1 else image.name
        for image, stem in zip(images, stems, strict=True)
    ]


def _protect(images: list[Found], targets: list[Path]) -> None:
    sources = {os.path.realpath(image.path) for image in images}
    for target in targets:
        for path in (f"{target}.png", f"{target}.tif", f"{target}.preview.png"):
            if os.path.realpath(path) in sources:
                raise ValueError(f"{printable(path)} is an input; write to another folder.")


@dataclass
class _Encoder:
    budget: Budget
    pattern: str
    border: str
    channel: int | None
    preview: bool
    overwrite: bool
    max_pixels: int
    images: int

    def attempt(self, image: Found, target: Path, device: str) -> str | None:
        """Write one image's labels, or return why not."""
        try:
            try:
                self.write(image, target, device)
            except CrashError:  # the helper may have been killed through no fault of this file
                self.write(image, target, device)
        except CrashError as error:
            return crashed(error)
        except ImageError as error:
            return error.reason
        except (ValueError, FileExistsError) as error:
            return str(error)
        return None

    def write(self, image: Found, target: Path, device: str) -> None:
        pattern = parse_pattern(self.pattern)
        settings = {"pattern": repr(pattern), "border": self.border, "channel": self.channel}
        note = json.dumps({"source": image.name, **settings})

        def labels_of(index: int) -> tuple[np.ndarray, int]:
            def attempt(room: int, threads: int) -> tuple[tuple[np.ndarray, int] | None, int]:
                pixels, count, need = self.budget.helpers.call(
                    read_page, image.path, index, self.channel, self.max_pixels, room
                )
                if pixels is None:
                    return None, need
                labels = encode(pixels, pattern, border=self.border, device=device, threads=threads)
                if self.preview:
                    path = Path(f"{target}.preview{f'-{index}' if count > 1 else ''}.png")
                    self.save_png(colour_labels(labels, pattern.size), path, f"preview of {note}")
                return (labels, count), need

            return self.budget.within(attempt, self.images)

        first, count = labels_of(0)
        if count == 1 and first.itemsize <= 2:
            self.save_png(first, Path(f"{target}.png"), note)
            return
        pages: Iterator[np.ndarray] = (labels_of(index)[0] for index in range(1, count))
        path = self.claim(Path(f"{target}.tif"), note)
        big = count * first.nbytes > _CLASSIC_TIFF_BYTES
        with atomic_write(path) as draft, tifffile.TiffWriter(draft, bigtiff=big) as tiff:
            for labels in itertools.chain([first], pages):
                tiff.write(
                    labels, compression="zlib", description=note, metadata=None, maxworkers=1
                )

    def save_png(self, pixels: np.ndarray, path: Path, note: str) -> None:
        text = PngInfo()
        text.add_text(_NOTE_KEY, note)
        with atomic_write(self.claim(path, note)) as draft:
            Image.fromarray(pixels).save(draft, pnginfo=text, compress_level=1)

    def claim(self, path: Path, note: str) -> Path:
        """The path, if it is free or holds an earlier result of the same job."""

        def is_ours(path: Path) -> bool:
            with path.open("rb") as file:
                if path.suffix == ".png":
                    return PngImageFile(file).info[_NOTE_KEY] == note
                return tifffile.TiffFile(file).pages.first.description == note

        return claim(path, self.overwrite, is_ours)
