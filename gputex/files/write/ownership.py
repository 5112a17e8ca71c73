"""Checks on an output file that are made before the work starts."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from gputex.files.paths import PathLike, printable
from gputex.files.write.atomic import file_size_limit
from gputex.files.write.seal import is_unedited

SOFTWARE = "gputex"
"""What the pictures that we write give as their software."""


def may_replace(path: Path, *origins: str) -> bool:
    """Whether writing here loses nothing: there is no file, or an unedited one of these origins."""
    if not path.exists() or not path.stat().st_size:
        return True
    return any(is_unedited(path, origin) for origin in origins)


def claim(
    path: PathLike, origin: str, overwrite: bool = False, inputs: Iterable[PathLike | None] = ()
) -> Path:
    """The path, if a file can be written there without losing anything.

    An earlier result of the same origin may be replaced; anything else only with ``overwrite``,
    and an input never.
    """
    target = Path(path).expanduser()
    name = printable(str(target))
    if target.is_dir():
        raise ValueError(f"{name} is a folder; give the name of a file to write.")
    check_not_input(target, inputs)
    if target.exists() and not target.is_file():
        raise ValueError(f"{name} is not a regular file; give the name of a file to write.")
    if not (overwrite or may_replace(target, origin)):
        raise FileExistsError(
            f"{name} exists, and is not an earlier, unedited result of this kind; choose another "
            "name, or pass `overwrite=True`."
        )
    folder = _nearest_folder(target)
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f"{printable(str(folder))} is not a folder that can be written to.")
    return target


def check_not_input(path: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Refuse to write over one of these files."""
    target = Path(path).expanduser()
    given = (Path(each).expanduser() for each in inputs if each)
    if target.exists() and any(each.exists() and target.samefile(each) for each in given):
        raise ValueError(f"{printable(str(target))} is an input; write to another file.")


def room_at(path: Path, files: int = 1) -> float:
    """The most bytes that each of so many new files may have."""
    return min(shutil.disk_usage(_nearest_folder(path)).free / files, file_size_limit())


def check_room(path: Path, size: float, advice: str, files: int = 1) -> None:
    """Refuse to start so many files of this size that the disk, or ``ulimit -f``, would stop."""
    if size <= (room := room_at(path, files)):
        return
    if room == file_size_limit():
        problem = f"{_size(size)}, past the file-size limit (ulimit -f) of {_size(room)}"
    else:
        problem = f"{_size(size * files)}, and its disk has {_size(room * files)} free"
    raise ValueError(f"{printable(str(path))} would take about {problem}; {advice}.")


def _nearest_folder(path: Path) -> Path:
    return next(parent for parent in path.resolve().parents if parent.exists())


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.2f} MB"
