"""A model's file: an NPZ archive of plain arrays and one JSON text."""

import json
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from gputex import __version__
from gputex.descriptors import parse_features
from gputex.files.paths import PathLike, printable
from gputex.files.write import seal
from gputex.learning.classify.discriminant import Discriminant
from gputex.learning.segment.segmenter import Segmenter
from gputex.patterns.spec import Spec, UnknownNameError
from gputex.pipeline.channels import parse_channels
from gputex.texture.channel_ranges import GrayRanges

Built = TypeVar("Built")

FORMAT_VERSION = 3
ORIGIN = "model"
_HEADER = "gputex-model"
_PARTS = {"classifier": Discriminant, "segmenter": Segmenter}


class _UnusableError(Exception):
    """The file is sound, but cannot be used here."""


def write_model(path: PathLike, fields: dict[str, Any]) -> None:
    """Write the fields of a model, atomically."""
    header = {"format_version": FORMAT_VERSION, "version": __version__, **fields}
    used = fields["features"] and parse_features(fields["features"])
    header["features"] = used and used.stored()
    names = {feature.name for feature in used or ()}
    header["needs"] = sorted(name for name in names if not Spec.registry[name].is_built_in())
    arrays: dict[str, Any] = {}
    for name in _PARTS:
        if (part := header[name]) is not None:
            values = vars(part).items()
            arrays |= {f"{name}.{k}": v for k, v in values if isinstance(v, np.ndarray)}
            header[name] = {k: v for k, v in values if not isinstance(v, np.ndarray)}
    arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with seal.sealed_write(path, ORIGIN) as draft:
        with draft.open("wb") as file:
            np.savez(file, **arrays)
        with zipfile.ZipFile(draft, "a") as archive:
            archive.comment = seal.BLANK.encode()


def read_model(path: PathLike, build: Callable[[dict[str, Any]], Built]) -> Built:
    """Return what ``build`` makes of the fields in a file. If it raises, the file is damaged."""
    name = printable(os.fspath(path))
    if not Path(path).expanduser().is_file():
        raise FileNotFoundError(f"{name} is not a file; make a model with `gputex train`.")
    with Path(path).expanduser().open("rb") as file:
        try:
            return _read(np.lib.npyio.NpzFile(file, allow_pickle=False), build)
        except _UnusableError as error:
            raise ValueError(f"{name} {error}") from None
        except Exception as error:  # zipfile, zlib, NumPy and json each have their own
            raise ValueError(
                f"{name} is damaged or is not a gputex model; copy it again, or make one with "
                "`gputex train`."
            ) from error


def _read(archive: Any, build: Callable[[dict[str, Any]], Built]) -> Built:
    header = json.loads(archive[_HEADER].tobytes())
    version, release = header.pop("format_version"), header.pop("version", None)
    newer = "was written by a newer gputex ({}); upgrade gputex to use it."
    if version > FORMAT_VERSION:
        raise _UnusableError(newer.format(f"format {version}, past this one's {FORMAT_VERSION}"))
    if version == 1:
        header["ranges"] = (), True
    if missing := [name for name in header.pop("needs", ()) if name not in Spec.registry]:
        raise _UnusableError(
            f"needs {' and '.join(map(repr, missing))}, which is not built in; first import the "
            "module that defines it, or give it to the command as: gputex --plugin FILE.py ..."
        )
    for name, kind in _PARTS.items():
        if header[name] is not None:
            keys = [key for key in archive.files if key.startswith(f"{name}.")]
            header[name] = kind(**header[name], **{k.partition(".")[2]: archive[k] for k in keys})
    ends, by_tile, *zeros = header["ranges"]
    header["ranges"] = GrayRanges.of(ends, *zeros)._replace(by_tile=bool(by_tile))
    header["value_ranges"] = GrayRanges.of(header.get("value_ranges")).ends
    header["channel"] = parse_channels(header["channel"])
    try:
        return build(header)
    except UnknownNameError:
        if release == __version__:
            raise
        raise _UnusableError(
            newer.format(f"{release}, with features that this one lacks")
        ) from None
