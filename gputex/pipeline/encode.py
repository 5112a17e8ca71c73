"""Label images for the images in folders: the work of ``gputex encode``."""

import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from gputex.files.paths import PathLike, Paths
from gputex.files.read import Channel, ImageError, Pixels, Reading
from gputex.files.write.ownership import claim
from gputex.files.write.seal import sealed_write
from gputex.patterns import Pattern, parse_pattern
from gputex.pipeline.batch_job import BatchJob, Task, or_failed
from gputex.pipeline.channels import one_channel
from gputex.pipeline.devices import choose_devices
from gputex.pipeline.ranges import GrayRanges
from gputex.pipeline.report import Report
from gputex.pipeline.source import Item, open_source
from gputex.pipeline.workers.pool import Failed, Pool, Room
from gputex.plotting.colours import colour_labels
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
    channel: Channel = None,
    masks: PathLike | None = None,
    preview: bool = False,
    overwrite: bool = False,
    device: str = "auto",
    workers: int | None = None,
    memory: int | str | None = None,
    progress: bool = False,
    **options: Any,
) -> Report:
    """Write each image's labels under ``folder``, by the same relative name.

    Labels are saved as a grey PNG, or as a TIFF if there are several pages or more than 16 bits.
    ``options`` are those of ``Reading``.
    """
    pattern, channel = parse_pattern(pattern), one_channel(channel, "encode")
    encode(np.zeros((2 * pattern.reach + 1,) * 2, np.uint8), pattern, border=border, device="cpu")
    reading = Reading.only(options).for_channels([channel])

    def on_card(task: Task, device: str) -> np.ndarray:
        def page(index: int) -> tuple[Pixels, int]:
            found = pool.call(encoder.read, (task.item, index), len(job.tasks))
            if isinstance(found, Failed):
                raise ImageError(task.image.name, found.reason)
            return found

        return encoder.write(task, page, device, None)

    with Pool(workers, memory) as pool:
        job = BatchJob(paths, [folder], (".png", ".tif", ".preview.png"), pool, masks)
        devices = choose_devices(device, pattern, job.size)
        ranges = job.gray_ranges(pattern, reading, job.channels(reading, (channel,)))
        folder = Path(folder).expanduser()
        encoder = _Encoder(folder, pattern, border, channel, reading, preview, overwrite, ranges)
        if devices == ["cpu"]:
            tallies = job.run(encoder.in_helper, "cpu", progress)
        else:
            pairs, attempt = zip(job.tasks, itertools.cycle(devices)), partial(or_failed, on_card)
            tallies = job.gather(pool.map(lambda pair: attempt(*pair), pairs), progress)
    job.report.device = ", ".join(devices)
    job.report.doubts += outside_warning(*sum(tallies, np.zeros(2, int)))
    return job.report


@dataclass(frozen=True)
class _Encoder:
    folder: Path
    pattern: Pattern
    border: str
    channel: Channel
    reading: Reading
    preview: bool
    overwrite: bool
    ranges: GrayRanges

    def read(self, place: tuple[Item, int], room: Room) -> tuple[Pixels, int]:
        """One whole page of a file, and the file's number of pages."""
        source = open_source(place[0], self.reading)
        page = source.masked(place[1])
        page.check_window(*page.shape)
        size = page.type_of(self.channel).itemsize
        # The pixels are copied to be sent, and their labels to be saved.
        room.claim(page.block_bytes + page.shape[0] * page.shape[1] * (3 * size + 4))
        return page.read(self.channel), len(source.image)

    def in_helper(self, task: Task, room: Room) -> np.ndarray:
        return self.write(task, lambda k: self.read((task.item, k), room), "cpu", room.threads)

    def write(
        self,
        task: Task,
        page: Callable[[int], tuple[Pixels, int]],
        device: str,
        threads: int | None,
    ) -> np.ndarray:
        """Write an image's labels. Gives how many pixels count, and fall outside the grey range."""
        settings = {"pattern": repr(self.pattern), "border": self.border, "channel": self.channel}
        origin = json.dumps({"source": task.image.name, **settings})
        more = self.reading.recorded() | {"gray_ranges": self.ranges.ends or None}
        note = json.dumps(json.loads(origin) | more)
        target, tally = self.folder / task.stem, np.zeros(2, int)

        def labels_of(index: int) -> tuple[np.ndarray, int]:
            pixels, count = page(index)
            pattern = self.ranges.fill(self.pattern, pixels.values.dtype)
            if ends := self.ranges.of_channel(0):
                tally[:] += count_outside(pixels, ends)
            options: dict[str, Any] = {"border": self.border, "device": device, "threads": threads}
            labels = encode(pixels.values, pattern, mask=pixels.valid, **options)
            if self.preview:
                path = f"{target}.preview{f'-{index}' if count > 1 else ''}.png"
                self._save_png(colour_labels(labels, pattern.size), path, f"preview {origin}", note)
            return labels, count

        first, count = labels_of(0)
        if count == 1 and first.itemsize <= 2:
            self._save_png(first, f"{target}.png", origin, note)
            return tally
        path = claim(f"{target}.tif", origin, self.overwrite)
        big = count * first.nbytes > _CLASSIC_TIFF_BYTES
        with sealed_write(path, origin) as draft, tifffile.TiffWriter(draft, bigtiff=big) as tiff:
            for labels in itertools.chain([first], (labels_of(k)[0] for k in range(1, count))):
                tiff.write(
                    labels, compression="zlib", description=note, metadata=None, maxworkers=1
                )
        return tally

    def _save_png(self, pixels: np.ndarray, path: str, origin: str, note: str) -> None:
        text = PngInfo()
        text.add_text(_NOTE_KEY, note)
        with sealed_write(claim(path, origin, self.overwrite), origin) as draft:
            Image.fromarray(pixels).save(draft, pnginfo=text, compress_level=1)
