"""Label images for the images in folders: the work of ``gputex encode``."""

import itertools
import json
import os
import posixpath
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from gputex.files.find import Found, find_some_images
from gputex.files.paths import PathLike, Paths, absolute_paths, printable
from gputex.files.read import MAX_PIXELS, ImageError, Pixels, Reading
from gputex.files.write.ownership import claim
from gputex.files.write.seal import sealed_write
from gputex.patterns import Pattern, parse_pattern
from gputex.pipeline import ranges
from gputex.pipeline.devices import choose_devices
from gputex.pipeline.progress import image_bar
from gputex.pipeline.report import Report
from gputex.pipeline.source import Item, open_source
from gputex.pipeline.workers.pool import Failed, Pool, Room
from gputex.plotting.colours import colour_labels
from gputex.slices import spread_evenly
from gputex.texture.counts import encode
from gputex.texture.ranges import count_outside, outside_warning

_NOTE_KEY = "gputex"
_CLASSIC_TIFF_BYTES = 2**31


def encode_files(
    paths: Paths,
    folder: PathLike,
    pattern: str | Pattern = "oltp",
    *,
    border: str = "valid",
    channel: int | None = None,
    axes: str | None = None,
    nodata: float | str | None = None,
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
    started, report, pattern = time.perf_counter(), Report(), parse_pattern(pattern)
    encode(np.zeros((2 * pattern.reach + 1,) * 2, np.uint8), pattern, border=border, device="cpu")
    reading, pool = Reading.check(axes, nodata, max_pixels), Pool(workers, memory)
    inputs, folder = absolute_paths(paths), Path(folder).expanduser()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file; give a folder for the label images.")
    images = list(find_some_images(inputs, report.passed_over, exclude=[folder]))
    tasks = [
        _Task(image, folder / stem) for image, stem in zip(images, _stems(images), strict=True)
    ]
    _protect(tasks)
    size = sum(Path(image.path).stat().st_size for image in images if Path(image.path).exists())
    devices = choose_devices(device, pattern, size)
    encoder = _Encoder(pattern, border, channel, reading, preview, overwrite, ranges.GrayRanges())

    def on_card(task: _Task, device: str) -> tuple[int, int] | Failed:
        def page(index: int) -> tuple[Pixels, int]:
            found = pool.call(encoder.read, (task.image.path, index), len(tasks))
            if isinstance(found, Failed):
                raise ImageError(task.image.name, found.reason)
            return found

        return encoder.write(task, page, device, None)

    with pool, image_bar(len(images), progress) as bar:
        if pattern.lacks_range(np.dtype(float)):
            some = spread_evenly(images, ranges.sample_size(len(images), size))
            items = [Item(image.path) for image in some]
            files = ranges.sample_files(pool, items, reading, channel, deep_only=True)
            encoder = replace(encoder, ranges=ranges.choose_ranges(files, pattern))
        if devices == ["cpu"]:
            outcomes = pool.each(encoder.in_helper, tasks, 8)
        else:
            outcomes = pool.map(lambda pair: on_card(*pair), zip(tasks, itertools.cycle(devices)))
        tally = np.zeros(2, int)
        for image, outcome in zip(images, outcomes, strict=True):
            if isinstance(outcome, Failed):
                report.failures.append((image.name, outcome.reason))
            else:
                tally += outcome
            bar.update()
    report.images, report.device, report.gray_ranges = (
        len(images),
        ", ".join(devices),
        encoder.ranges.ends,
    )
    report.doubts += outside_warning(*tally)
    report.seconds = time.perf_counter() - started
    return report


class _Task(NamedTuple):
    image: Found
    target: Path
    """Without its extension."""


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


def _protect(tasks: list[_Task]) -> None:
    sources = {os.path.realpath(image.path) for image, _ in tasks}
    for _, target in tasks:
        for path in (f"{target}.png", f"{target}.tif", f"{target}.preview.png"):
            if os.path.realpath(path) in sources:
                raise ValueError(f"{printable(path)} is an input; write to another folder.")


@dataclass(frozen=True)
class _Encoder:
    pattern: Pattern
    border: str
    channel: int | None
    reading: Reading
    preview: bool
    overwrite: bool
    ranges: ranges.GrayRanges

    def read(self, place: tuple[str, int], room: Room) -> tuple[Pixels, int]:
        """One whole page of a file, and the file's number of pages."""
        source = open_source(Item(place[0]), self.reading)
        page = source.page(place[1])
        page.check_window(*page.shape)
        # The pixels are copied to be sent, and their labels to be saved.
        room.claim(page.block_bytes + page.shape[0] * page.shape[1] * (3 * page.dtype.itemsize + 4))
        return page.read(self.channel), len(source.image)

    def in_helper(self, task: _Task, room: Room) -> tuple[int, int] | Failed:
        return self.write(
            task, lambda k: self.read((task.image.path, k), room), "cpu", room.threads
        )

    def write(
        self,
        task: _Task,
        page: Callable[[int], tuple[Pixels, int]],
        device: str,
        threads: int | None,
    ) -> tuple[int, int] | Failed:
        """Write an image's labels. Gives how many pixels count, and fall outside the grey range."""
        settings = {"pattern": repr(self.pattern), "border": self.border, "channel": self.channel}
        origin = json.dumps({"source": task.image.name, **settings})
        note = json.dumps(json.loads(origin) | {"gray_ranges": self.ranges.ends or None})
        tally = np.zeros(2, int)

        def labels_of(index: int) -> tuple[np.ndarray, int]:
            pixels, count = page(index)
            pattern = self.ranges.fill(self.pattern, pixels.values.dtype)
            for ends in self.ranges.ends:
                tally[:] += count_outside(pixels, ends)
            options: dict[str, Any] = {"border": self.border, "device": device, "threads": threads}
            labels = encode(pixels.values, pattern, mask=pixels.valid, **options)
            if self.preview:
                path = f"{task.target}.preview{f'-{index}' if count > 1 else ''}.png"
                self._save_png(colour_labels(labels, pattern.size), path, f"preview {origin}", note)
            return labels, count

        try:
            first, count = labels_of(0)
            if count == 1 and first.itemsize <= 2:
                self._save_png(first, f"{task.target}.png", origin, note)
                return tuple(tally)
            path = claim(f"{task.target}.tif", origin, self.overwrite)
            big = count * first.nbytes > _CLASSIC_TIFF_BYTES
            with (
                sealed_write(path, origin) as draft,
                tifffile.TiffWriter(draft, bigtiff=big) as tiff,
            ):
                for labels in itertools.chain([first], (labels_of(k)[0] for k in range(1, count))):
                    tiff.write(
                        labels, compression="zlib", description=note, metadata=None, maxworkers=1
                    )
        except (ValueError, FileExistsError) as error:
            return Failed(error.reason if isinstance(error, ImageError) else str(error))
        return tuple(tally)

    def _save_png(self, pixels: np.ndarray, path: str, origin: str, note: str) -> None:
        text = PngInfo()
        text.add_text(_NOTE_KEY, note)
        with sealed_write(claim(path, origin, self.overwrite), origin) as draft:
            Image.fromarray(pixels).save(draft, pnginfo=text, compress_level=1)
