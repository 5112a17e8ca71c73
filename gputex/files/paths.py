"""Paths as users give them, and as they are shown."""

import codecs
import os
from collections.abc import Iterable
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]


def reusable(paths: Paths) -> Paths:
    """Return paths that can be gone through twice, which those of a generator cannot."""
    return paths if isinstance(paths, str | os.PathLike) else list(paths)


def absolute_paths(paths: Paths) -> list[str]:
    """One path or many, as a list of absolute paths."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in given):
        raise ValueError("Give the paths of image files or folders; for arrays, use features().")
    return [os.path.abspath(os.path.expanduser(path)) for path in given]  # noqa: PTH100, PTH111


def path_from(folder: PathLike, path: PathLike) -> str:
    """Return the way from a folder to a path, with ``/``, so that both can be moved together."""
    try:
        way = os.path.relpath(path, os.path.realpath(folder))
    except ValueError:  # they are on different drives
        way = os.fspath(path)
    return printable(way.replace(os.sep, "/"))


def read_list(data: bytes) -> list[str]:
    """The paths in a list with one on each line, bare or in quotes as Windows copies them."""
    if b"\0" in data:
        raise ValueError("The list of paths holds zero bytes; save it as UTF-8, one path a line.")
    lines = data.removeprefix(codecs.BOM_UTF8).splitlines()
    paths = [line.decode(errors="surrogateescape") for line in map(bytes.strip, lines) if line]
    return [path[1:-1] if path[0] == path[-1] == '"' else path for path in paths]


def printable(name: str) -> str:
    r"""A file name with any bytes that are not UTF-8 spelled out, as in ``caf\xe9.png``."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")
