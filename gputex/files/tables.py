"""The formats of tables, and the description that travels with each."""

import json
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from gputex import __version__
from gputex.files.paths import PathLike

FORMAT_VERSION = 3
EXTENSIONS = (".parquet", ".csv", ".npz", ".arff")
KEY = "gputex"
ARFF_NOTE = f"% {KEY} "


def table_format(path: PathLike) -> str:
    """The format that a path's extension asks for. Call it before long work, to fail early."""
    extension = Path(path).suffix.lower()
    if extension not in EXTENSIONS:
        raise ValueError(f"{path} names no table format; end it in .parquet, .csv, .npz or .arff.")
    return extension[1:]


def describe(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the description that travels with a table: its settings and our versions."""
    return {"format_version": FORMAT_VERSION, "version": __version__, "settings": dict(settings)}


def read_description(path: PathLike) -> dict[str, Any] | None:
    """The ``format_version``, ``version`` and ``settings`` of a table; None if it is not ours."""
    kind = table_format(path)
    with suppress(OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile):
        with Path(path).open("rb") as file:
            if kind == "parquet":
                from pyarrow import parquet

                note = json.loads(parquet.read_schema(file).metadata[KEY.encode()])
            elif kind == "npz":
                note = json.loads(np.lib.npyio.NpzFile(file)[KEY].item())
            elif kind == "arff":
                note = json.loads(file.readline(1 << 20).removeprefix(ARFF_NOTE.encode()))
            else:
                note = json.loads(sidecar(path).read_bytes())
        return {key: note[key] for key in describe({})}
    return None


def sidecar(path: PathLike) -> Path:
    """The file that holds a CSV table's settings."""
    return Path(f"{path}.{KEY}.json")
