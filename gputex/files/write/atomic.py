"""Writing a file so that it is never seen half-written."""

import glob
import math
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gputex.files.paths import printable


class WriteError(OSError):
    """A file could not be written. The message names it and the cause."""


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a hidden path, with the same extension, that replaces ``path`` if the block succeeds.

    Missing folders are made. A symbolic link is written through, and an existing file keeps its
    permissions.
    """
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise ValueError(f"{path} is a folder; give the name of a file to write.")
    draft = target.with_name(f"{_prefix(target)}{os.urandom(4).hex()}{Path(path).suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)
    except (WriteError, FileExistsError, InterruptedError):
        raise
    except OSError as error:
        # NumPy and others report a short write without its cause.
        cause = error.strerror or str(error)
        with suppress(OSError):
            if draft.stat().st_size >= file_size_limit():
                cause = "it is past this process's file-size limit, ulimit -f"
            elif shutil.disk_usage(draft).free < 1 << 20:
                cause = "its disk is full"
        raise WriteError(f"Cannot write {printable(os.fspath(path))} ({cause}).") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def file_size_limit() -> float:
    """The size of the largest file that this process may write."""
    if sys.platform == "win32":
        return math.inf
    import resource

    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return math.inf if limit == resource.RLIM_INFINITY else limit


def remove_drafts(path: str | os.PathLike[str]) -> None:
    """Delete what killed writers of ``path`` left behind. No other writer may be running."""
    target = Path(os.path.realpath(path))
    for draft in target.parent.glob(f"{glob.escape(_prefix(target))}*"):
        draft.unlink(missing_ok=True)


def _prefix(target: Path) -> str:
    name = os.fsencode(target.name)[:200].decode(errors="ignore")  # names hold at most 255 bytes
    return f".{name}.gputex-draft-"
