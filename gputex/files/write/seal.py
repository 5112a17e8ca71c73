"""A digest kept with every file that we write, which shows that it is unedited wherever it is.

The digest also covers the file's origin, such as ``"map"``, which it does not reveal. It lies in
the file, or beside it for a CSV, which has no room for one.
"""

import hashlib
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from gputex.files.paths import PathLike
from gputex.files.tables import ARFF_NOTE, sidecar
from gputex.files.write.atomic import atomic_write

_MARK = b"gputex-seal-"
_DIGITS = 64
_REACH = 1 << 20
BLANK = _MARK.decode() + "0" * _DIGITS
"""What a writer leaves room for, near the start of ARFF or the end of any other file.

PNG, TIFF and CSV need none.
"""
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


@contextmanager
def sealed_write(path: PathLike, origin: str, note: dict[str, Any] | None = None) -> Iterator[Path]:
    """Write a file atomically, and then seal it. ``note`` goes beside a CSV."""
    with atomic_write(path) as draft:
        yield draft
        if not _is_csv(path):
            _fill(draft, origin)
            return
        # Whenever this process dies, the CSV that is there has its digest beside it.
        beside, digits = sidecar(path) if note else _hidden(path), _digest(draft, origin)
        _write_json(beside, (_read_json(beside) or note or {}) | {"next_seal": digits})
    _write_json(beside, (note or {}) | {"seal": digits})


def is_unedited(path: PathLike, origin: str) -> bool:
    """Whether a file is byte for byte what ``sealed_write`` wrote with this origin."""
    with suppress(OSError, ValueError):
        if _is_csv(path):
            notes = map(_read_json, (sidecar(path), _hidden(path)))
            seals = [note[key] for note in notes for key in ("seal", "next_seal") if key in note]
            return bool(seals) and _digest(Path(path), origin) in seals
        gap, digits = _find(Path(path))
        return digits == _digest(Path(path), origin, gap).encode()
    return False


def companions(path: PathLike) -> list[Path]:
    """The files that may hold a file's seal."""
    return [sidecar(path), _hidden(path)] if _is_csv(path) else []


def png_chunk(name: bytes, data: bytes) -> bytes:
    return len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4)


def _fill(path: Path, origin: str) -> None:
    def end_png(text: str) -> None:
        file.write(png_chunk(b"tEXt", f"gputex.seal\0{text}".encode()) + png_chunk(b"IEND", b""))

    with path.open("rb+", buffering=0) as file:
        head = file.read(8)
        end = file.seek(-12 if head == PNG_SIGNATURE else 0, os.SEEK_END)
        if head == PNG_SIGNATURE:
            end_png(BLANK)
        elif head[:2] in (b"II", b"MM"):  # nothing in a TIFF points past its end
            file.write(BLANK.encode())
        gap, _ = _find(path)
        digits = _digest(path, origin, gap)
        if head == PNG_SIGNATURE:
            file.seek(end)
            end_png(_MARK.decode() + digits)
        else:
            file.seek(gap)
            file.write(digits.encode())


def _find(path: Path) -> tuple[int, bytes]:
    """Where the seal's digits are, and what they are."""
    with path.open("rb") as file:
        at_start = file.read(len(ARFF_NOTE)) == ARFF_NOTE.encode()
        reach = _REACH if at_start else _tail_length(file)
        start = file.seek(0 if at_start else max(0, path.stat().st_size - reach))
        near = file.read(reach)
    gap = (near.index(_MARK) if at_start else near.rindex(_MARK)) + len(_MARK)
    return start + gap, near[gap : gap + _DIGITS]


def _tail_length(file: BinaryIO) -> int:
    """Return how far from its end a file's seal may lie: for Parquet, anywhere in its footer."""
    file.seek(-8, os.SEEK_END)
    length, ending = int.from_bytes(file.read(4), "little"), file.read(4)
    return length + 8 if ending == b"PAR1" else _REACH


def _digest(path: Path, origin: str, gap: int | None = None) -> str:
    """The SHA-256 of the origin and the file, without the seal's own digits at byte ``gap``."""
    total = hashlib.sha256(origin.encode())
    with path.open("rb") as file:
        if gap is not None:
            checksum = 4 * (file.read(8) == PNG_SIGNATURE)  # which follows the digits
            for start in range(file.seek(0), gap, _REACH):
                total.update(file.read(min(_REACH, gap - start)))
            file.seek(_DIGITS + checksum, os.SEEK_CUR)
        return hashlib.file_digest(file, lambda: total).hexdigest()


def _is_csv(path: PathLike) -> bool:
    return Path(path).suffix.lower() == ".csv"


def _hidden(path: PathLike) -> Path:
    """Where the seal is of a CSV that has no settings to show."""
    return sidecar(path).with_name(f".{sidecar(path).name}")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _write_json(path: Path, note: dict[str, Any]) -> None:
    with atomic_write(path) as draft:
        draft.write_text(json.dumps(note, indent=2) + "\n")
