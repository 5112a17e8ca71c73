"""Label images for the images in folders: the work of ``gputex encode``."""

import json
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from gputex.files.paths import PathLike, Paths
from gputex.files.write.ownership import claim
from gputex.files.write.rasters import tiff_resolution
from gputex.files.write.seal import sealed_write
from gputex.patterns import Pattern, parse_pattern
from gputex.pipeline.channels import one_channel
from gputex.pipeline.file_task import FILE_WORK, Destination, FileTask, plan_files, write_files
from gputex.pipeline.inputs import Input
from gputex.pipeline.options import Options
from gputex.pipeline.report import Report
from gputex.pipeline.runner import open_pool
from gputex.pipeline.source import Source
from gputex.pipeline.task import Effort, Job
from gputex.pipeline.workers.worker import Worker
from gputex.plotting.colours import colour_labels
from gputex.texture.counts import encode
from gputex.texture.ranges import count_outside, outside_warning

_NOTE_KEY = "gputex"
_CLASSIC_TIFF_BYTES = 2**31
_WRITING_WORK = 10  # to decode a pixel, and to compress its label


def encode_files(
    paths: Paths,
    folder: PathLike,
    pattern: str | Pattern = "oltp",
    *,
    border: str = "valid",
    preview: bool = False,
    **options: Any,
) -> Report:
    """Write each image's labels under ``folder``, by the same relative name.

    Labels are saved as a grey PNG, or as a TIFF if there are several pages or more than 16 bits.
    ``options`` are the keywords of ``Options``.
    """
    started, checked = time.perf_counter(), Options.for_rasters(**options)
    pattern = parse_pattern(pattern)
    one_channel(checked.channel, "encode")
    encode(np.zeros((2 * pattern.reach + 1,) * 2, np.uint8), pattern, border=border, device="cpu")
    with open_pool(checked) as pool:
        plan = plan_files(paths, checked, pool, [folder])
        output = Destination.of(folder, (".png", ".tif", ".preview.png"), plan)
        task = EncodeTask(plan.with_ranges(pattern, pool), output, pattern, border, preview)
        tallies, report = write_files(task, pool, started)
    report.warnings += outside_warning(*sum(tallies, np.zeros(2, int)))
    return report


@dataclass(frozen=True)
class EncodeTask(FileTask):
    """Writes label images. An outcome is the pixels counted, and those outside the grey range."""

    pattern: Pattern
    border: str
    preview: bool

    @property
    def effort(self) -> Effort:
        return Effort(self.pattern.cost, _WRITING_WORK, FILE_WORK, self.pattern.kernels)

    def need(self, job: Job, source: Source) -> int:
        page = source.page(0)
        page.check_window(*page.shape)
        size = page.type_of(self.plan.channels_of(page)[0]).itemsize
        # The pixels with their mask, and their labels, which are copied to be saved.
        return source.decoder_bytes() + math.prod(page.shape) * (2 * size + 5)

    def write(self, image: Input, source: Source, worker: Worker) -> np.ndarray:
        plan, count, tally = self.plan, len(source.image), np.zeros(2, int)
        [channel] = plan.channels_of(source.page(0))
        settings = {"pattern": repr(self.pattern), "border": self.border, "channel": channel}
        origin = json.dumps({"source": image.name, **settings})
        more = plan.options.recorded_reading() | {
            "gray_ranges": plan.ranges.ends or None,
            "zeros": plan.ranges.zeros or None,
        }
        note = json.dumps(json.loads(origin) | more)

        def labels_of(index: int) -> np.ndarray:
            page = source.masked(index)
            source.check_channels(page, [channel])
            page.check_window(*page.shape)
            pixels = page.read(channel)
            pattern = plan.ranges.fill(self.pattern, pixels.values.dtype)
            if ends := plan.ranges.of_channel(0):
                tally[:] += count_outside(pixels, ends)
                if index == count - 1:
                    self.check_served(image, tally[None], worker)
            where: dict[str, Any] = {"device": worker.device, "threads": worker.threads}
            labels = encode(pixels.values, pattern, mask=pixels.valid, border=self.border, **where)
            if self.preview:
                ending = f".preview-{index}.png" if count > 1 else ".preview.png"
                path = self.output.file_for(image, ending)
                self._save_png(colour_labels(labels, pattern.size), path, f"preview {origin}", note)
            return labels

        first = labels_of(0)
        if count == 1 and first.itemsize <= 2:
            self._save_png(first, self.output.file_for(image, ".png"), origin, note)
            return tally
        path = claim(self.output.file_for(image, ".tif"), origin, plan.options.overwrite)
        big = count * first.nbytes > _CLASSIC_TIFF_BYTES
        with sealed_write(path, origin) as draft, tifffile.TiffWriter(draft, bigtiff=big) as tiff:
            for index in range(count):
                tiff.write(
                    labels_of(index) if index else first,
                    compression="zlib",
                    description=note,
                    metadata=None,
                    maxworkers=1,
                    **tiff_resolution(source.pixel_size(index)),
                )
        return tally

    def _save_png(self, pixels: np.ndarray, path: Path, origin: str, note: str) -> None:
        text = PngInfo()
        text.add_text(_NOTE_KEY, note)
        with sealed_write(claim(path, origin, self.plan.options.overwrite), origin) as draft:
            Image.fromarray(pixels).save(draft, pnginfo=text, compress_level=1)
