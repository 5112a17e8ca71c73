"""One image of a run, with all the files that belong to it."""

import os
import zlib
from itertools import chain
from typing import NamedTuple, Self

from gputex.files import stamps
from gputex.files.find import Found


class Input(NamedTuple):
    """An image whose mask and label are settled."""

    path: str
    name: str = ""
    """For tables: relative to the folder given, with ``/``, and always valid Unicode."""
    label: str | None = None
    mask: str | None = None
    truth: str | None = None
    channel_files: tuple[tuple[str, str, str], ...] = ()
    """If each channel is a file: the channel's name, and the file's name and path."""
    series: tuple[tuple[str, ...], ...] = ()
    """The paths of the slices, if it or its channels are DICOM series."""
    size: int = 0
    """The bytes of its files, without the mask."""
    stamp: str = ""
    """Changes whenever its name, one of its files or its mask does."""
    problem: str | None = None
    """Why it cannot be used, if the names alone show that."""
    mask_name: str | None = None
    """For tables: relative to the folder of masks, or as a manifest gives it."""
    roi: tuple[str, ...] = ()
    """The names of the mask's regions that count, or none for all."""

    @classmethod
    def of(cls, found: Found, truth: str | None = None) -> Self:
        """Return the input for a file that was found, as that is on the disk now."""
        size, stamp = stamps.size_and_stamp(found.path)
        problem = None if stamp == stamps.UNREACHABLE else found.problem  # opening it will tell
        if found.channels:
            sizes, marks = _sizes_and_stamps([path for *_, path in found.channels])
            size = sum(sizes)
            stamp += f"+{zlib.crc32(repr([found.channels[0][0], marks]).encode()):x}"
        if found.series:
            sizes, marks = _sizes_and_stamps(list(chain(*found.series)))
            size = sum(sizes)
            stamp += f"+{zlib.crc32(repr(marks).encode()):x}"
        mask, mask_name = found.mask[:2] if found.mask else (None, None)
        if mask:
            stamp += stamps.size_and_stamp(mask)[1]
        files = mask, truth, found.channels, found.series
        stamp = found.name + stamp
        return cls(found.path, found.name, found.label, *files, size, stamp, problem, mask_name)

    @property
    def is_unreachable(self) -> bool:
        """Whether it is a link that leads nowhere, or a folder that cannot be listed."""
        is_missing = self.stamp.startswith(stamps.UNREACHABLE, len(self.name))
        return is_missing and os.path.lexists(self.path)

    def without_mask(self) -> Self:
        return self._replace(mask=None)


def _sizes_and_stamps(paths: list[str]) -> tuple[tuple[int, ...], tuple[str, ...]]:
    sizes, marks = zip(*map(stamps.size_and_stamp, paths), strict=True)
    return sizes, marks
