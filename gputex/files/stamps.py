"""A file's size, and a stamp: text that changes when the file does, whatever its date."""

import os
import stat
import zlib
from pathlib import Path

from gputex.files.change_time import change_time
from gputex.files.read.formats import cover_of, data_files_of, header_of, is_zarr_image

UNREACHABLE = "/missing"


def size_and_stamp(path: str, is_part: bool = False) -> tuple[int, str]:
    """Return the size and stamp of an image, with the files beside it that are part of it."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return 0, UNREACHABLE
    if stat.S_ISDIR(status.st_mode):  # unless it is Zarr, it is here because it cannot be listed
        return _of_folder(path) if is_zarr_image(path) else (0, UNREACHABLE)
    size = status.st_size
    stamp = f"/{size:x}.{status.st_mtime_ns:x}.{change_time(path, status):x}.{status.st_ino:x}"
    if os.access(cover := cover_of(path), os.F_OK):
        stamp += size_and_stamp(cover)[1].replace("/", "+")
    if not is_part:
        for part in [header] if (header := header_of(path)) else data_files_of(path):
            more, mark = size_and_stamp(part, is_part=True)
            size, stamp = size + more, stamp + mark.replace("/", "+")
    return size, stamp


def _of_folder(path: str) -> tuple[int, str]:
    total = digest = 0
    for folder, _, names in os.walk(path):
        for name in names:
            size, stamp = size_and_stamp(str(Path(folder, name)))
            total, digest = total + size, digest + zlib.crc32(os.fsencode(name + stamp))
    return total, f"/{total:x}.{digest:x}"
