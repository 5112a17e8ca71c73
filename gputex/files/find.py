"""Finding the images under files and folders."""

# On a million files, Path objects cost more than the walk itself.
# ruff: noqa: PTH110, PTH112, PTH114, PTH116, PTH118, PTH119, PTH120, PTH123

import errno
import itertools
import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gputex.files.masks import Mask
from gputex.files.paths import PathLike, Paths, absolute_paths, printable
from gputex.files.read import formats
from gputex.files.read.errors import UnusableError
from gputex.files.read.ome_zarr import is_slide_extra

_ALREADY_READ = "links to folders already read"
_MAC_FOLDER = f"__MACOSX{os.sep}"


class Found(NamedTuple):
    """An image file, or something that should be one and will say why not when it is opened."""

    path: str
    """Absolute, to open it with."""
    name: str
    """For tables: relative to the folder given, with ``/``, and always valid Unicode."""
    label: str | None
    """The class folder, if any."""
    mask: Mask | None = None
    channels: tuple[tuple[str, str, str], ...] = ()
    """If each channel is a file: its name, and the file's name and path."""
    problem: str | None = None
    """Why it cannot be used, if the names alone show that."""
    is_dicom: bool = False
    series: tuple[tuple[str, ...], ...] = ()
    """The paths of the slices, if it or its channels are DICOM series. Each starts with its own."""
    fills_folder: bool = False
    """Whether it is the only series in its folder."""


def find_images(
    paths: Paths,
    *,
    exclude: Iterable[PathLike] = (),
    passed_over: Counter[str] | None = None,
    missing_ok: bool = False,
    empty_links: list[Found] | None = None,
    skipped: list[tuple[str, str]] | None = None,
) -> Iterator[Found]:
    """Yield the images at or under ``paths``, each once, sorted by name.

    Names are relative to the folder given. With several inputs they are relative to the deepest
    folder that holds them all, so they never collide. ``exclude`` lists files and folders to
    leave out, such as outputs. ``passed_over`` counts what else was left out, by reason. A missing
    input raises ``FileNotFoundError``, or with ``missing_ok`` is yielded like any file, as is a
    link that leads nowhere. ``empty_links`` collects the links to folders that hold nothing, and
    ``skipped`` the name of each file that is passed over, with the reason.
    """
    inputs = absolute_paths(paths)
    if not missing_ok:
        for path in inputs:
            if not os.path.exists(path):
                raise FileNotFoundError(f"{printable(path)} does not exist; check the path.")
    walk = _Walk(exclude, Counter() if passed_over is None else passed_over)
    walk.empty_links = [] if empty_links is None else empty_links
    walk.skipped = skipped
    return walk.inputs(inputs)


def find_some_images(
    inputs: list[str], passed_over: Counter[str], **options: Any
) -> Iterator[Found]:
    """Yield the images at or under ``inputs``, and refuse inputs that hold none at all.

    That usually means a wrong or unmounted folder. ``options`` go to ``find_images``.
    """
    images = find_images(inputs, passed_over=passed_over, **options)
    first = next(images, None)
    if first is None and inputs:
        where = printable(inputs[0]) + (" or the other inputs" if len(inputs) > 1 else "")
        advice = " ".join(formats_passed_over(passed_over)) or f"Give {formats.NAMES} files."
        raise ValueError(f"There are no images in {where} that can be read. {advice}")
    return itertools.chain([first] if first else [], images)


def formats_passed_over(passed_over: Counter[str]) -> list[str]:
    """A sentence for each image format that was met and is not read."""
    sentences = []
    for kind, count in sorted(passed_over.items()):
        if kind in formats.NOT_READ:
            files = "files" if count > 1 else "file"
            reason = formats.NOT_READ[kind]
            sentences.append(f"Passed over {count:,} {kind} {files}: that is {reason}.")
    return sentences


def common_root(inputs: list[str]) -> str:
    """The folder that the names of the images under these absolute paths are relative to."""
    homes = {path if holds_images(path) else os.path.dirname(path) for path in inputs}
    return os.path.commonpath(homes) if homes else ""


def _as_shown(path: str) -> str:
    """Return a path as tables show it, so that it sorts alike on every system."""
    return printable(path.replace(os.sep, "/"))


def _with_separator(folder: str) -> str:
    return os.path.join(folder, "")


def _holders(folder: str) -> list[str]:
    """A folder that ends in a separator, and all those above it."""
    return [folder[: index + 1] for index, letter in enumerate(folder) if letter == os.sep]


class _Walk:
    def __init__(self, exclude: Iterable[PathLike], passed_over: Counter[str]) -> None:
        self.exclude = {os.path.realpath(path) for path in exclude}
        self.passed_over = passed_over
        self.trees: set[str] = set()  # the real paths of the folders given, and of links followed
        self.above: set[str] = set()  # the folders that hold a folder given
        self.root = ""
        self.empty_links: list[Found] = []
        self.skipped: list[tuple[str, str]] | None = None

    def inputs(self, paths: list[str]) -> Iterator[Found]:
        if not paths:
            return
        # A folder ends in a separator, which makes it sort as the paths inside it do.
        ended = {_with_separator(path) if holds_images(path) else path for path in paths}
        keys = sorted(ended, key=_as_shown)
        self.root = _with_separator(common_root(paths))
        self.trees = {_with_separator(os.path.realpath(k)) for k in keys if k.endswith(os.sep)}
        self.above = {folder for tree in self.trees for folder in _holders(tree)}
        walked = None
        for key in keys:
            if walked and key.startswith(walked) and f"{os.sep}." not in key[len(walked) - 1 :]:
                continue
            parent = os.path.dirname(key)
            label = os.path.basename(parent) if len(parent) > len(self.root) else None
            if key.endswith(os.sep):
                walked = walked if walked and key.startswith(walked) else key
                yield from self.folder(key, os.path.realpath(key), label, top=True)
            # A shell's * brings along whatever else is in the folder.
            elif kind := len(keys) == 1 or self.kind_of(key):
                yield self.found(key, label, kind == "dicom")

    def folder(self, path: str, real: str, label: str | None, top: bool) -> Iterator[Found]:
        try:
            with os.scandir(path) as entries:
                names = [_listed_name(entry) for entry in entries]
        except OSError:
            yield self.found(path, label)
            return
        if not formats.ZARR_FILES.isdisjoint(names) and formats.is_zarr_image(path):
            if not top and is_slide_extra(path[:-1]):
                self.pass_over(path[:-1], "labels and overviews of slides")
            else:
                yield self.found(path[:-1], label if os.sep in path[len(self.root) : -1] else None)
            return
        if not names and os.path.islink(path[:-1]):
            self.empty_links.append(self.found(path[:-1], label))
        is_plain = os.sep == "/" and all(map(str.isascii, names))
        names.sort(key=None if is_plain else _as_shown)
        real = _with_separator(real)
        for name in names:
            if real + name.rstrip(os.sep) in self.exclude:
                continue
            inner = path + name
            if name.startswith(".") or name == _MAC_FOLDER:
                self.pass_over(inner, "hidden")
            elif name.endswith(os.sep):
                if target := self.enter(real + name[:-1], inner):
                    yield from self.folder(inner, target, name[:-1] if top else label, top=False)
            elif kind := self.kind_of(inner):
                may_be_class = top and formats.extension_of(name) not in formats.EXTENSIONS
                is_lost = may_be_class and not os.path.exists(inner)
                yield self.found(inner, name if is_lost else label, kind == "dicom")

    def kind_of(self, path: str) -> str | bool:
        """Whether it is an image, or the name of its format if it had to be opened.

        An image's extension is a promise, so a broken file is reported.
        """
        extension, reason = formats.extension_of(path), "not images"
        is_promised = extension in formats.DICOM_EXTENSIONS  # but it may be a report or contours
        if (extension in formats.EXTENSIONS and not is_promised) or os.path.isdir(path):  # Zarr
            return True
        try:
            if stat.S_ISREG(os.stat(path).st_mode) and extension not in formats.SIDECARS:
                with open(path, "rb", buffering=0) as file:
                    return formats.identify(file, path)
        except formats.NotReadError as error:
            reason, is_promised = error.extension, False
        except formats.NoPictureError:
            is_promised = False
        except UnusableError:
            pass
        except OSError as error:
            if error.errno != errno.ELOOP and not os.path.exists(path):
                return True  # it may be a folder of images on a drive that is gone
        if not is_promised:
            self.pass_over(path, reason)
        return is_promised

    def enter(self, folder: str, path: str) -> str | None:
        """The real path of a folder, or None for a link to images that are found anyway."""
        target = _with_separator(folder)
        if not os.path.islink(folder):
            if target in self.trees and target not in self.above:  # a link has led here already
                self.pass_over(path, _ALREADY_READ)
                return None
            return folder
        target = _with_separator(os.path.realpath(folder))
        if target in self.above or any(
            tree in self.trees and f"{os.sep}." not in target[len(tree) - 1 :]
            for tree in _holders(target)
        ):
            self.pass_over(path, _ALREADY_READ)
            return None
        self.trees.add(target)
        return None if target.rstrip(os.sep) in self.exclude else target

    def pass_over(self, path: str, reason: str) -> None:
        self.passed_over[reason] += 1
        if self.skipped is not None:
            self.skipped.append((self.found(path, None).name, reason))

    def found(self, path: str, label: str | None, is_dicom: bool = False) -> Found:
        name = _as_shown(path[len(self.root) :]) or "."
        return Found(path, name, label and printable(label), is_dicom=is_dicom)


def is_dicom(path: str) -> bool:
    """Whether it is a DICOM image, with any extension or none."""
    return _Walk((), Counter()).kind_of(path) == "dicom"


def holds_images(path: str) -> bool:
    """Whether it is a folder, and not one that is itself an image."""
    return os.path.isdir(path) and not formats.is_zarr_image(path)


def _listed_name(entry: os.DirEntry[str]) -> str:
    """Return an entry's name, with a separator at its end if it is a folder."""
    try:
        return entry.name + os.sep if entry.is_dir() else entry.name
    except OSError:  # a link to itself
        return entry.name
