"""Joining the DICOM files of a listing into series, each of which is then one image."""

import os
import posixpath
from collections.abc import Iterable, Iterator
from importlib.util import find_spec

from gputex.files.find import Found
from gputex.files.read import slices
from gputex.files.read.errors import errors_of
from gputex.pipeline.workers.pool import Failed, Pool
from gputex.pipeline.workers.worker import Worker


def with_series(images: Iterable[Found], pool: Pool) -> Iterator[Found]:
    """The slices of a series must lie in one folder. They wait until the listing has left it."""
    waiting: dict[str, list[Found]] = {}
    for image in images:
        while waiting and not image.path.startswith(next(reversed(waiting))):
            yield from _joined(waiting.popitem()[1], pool)
        if image.is_dicom:
            waiting.setdefault(image.path[: image.path.rfind(os.sep) + 1], []).append(image)
        else:
            yield image
    while waiting:
        yield from _joined(waiting.popitem()[1], pool)


def _joined(files: list[Found], pool: Pool) -> Iterator[Found]:
    """A series is named by its folder or, if that holds several or is the top, its first file."""
    if len(files) == 1 or not find_spec("pydicom"):  # the first will name the missing extra
        yield files[0]
        return
    with pool:  # a damaged header may crash the decoder
        headers = list(pool.each(_slices_of, [file.path for file in files], 64))
    damaged = [f.path for f, each in zip(files, headers, strict=True) if isinstance(each, Failed)]
    stacks = slices.group(
        (s for each in headers if not isinstance(each, Failed) for s in each), damaged
    )
    by_first = {paths[0]: tuple(paths) for paths in stacks if len(paths) > 1}
    joined = {path for paths in by_first.values() for path in paths}
    for file in files:
        if file.path not in joined:
            yield file
        elif file.path in by_first and len(by_first) > 1:
            yield file._replace(series=(by_first[file.path],))
        elif file.path in by_first:
            name = posixpath.dirname(file.name) or file.name
            yield file._replace(name=name, series=(by_first[file.path],), fills_folder=True)


def _slices_of(path: str, _: Worker) -> list[slices.Slice]:
    from gputex.files.read import dicom  # only now is pydicom loaded

    with errors_of(path):
        return dicom.slices_to_join(path)
