"""A table of more columns, whose rows are for files, for matched values or for objects."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from gputex.files.keyed_rows import Key, KeyedRows, chosen_column
from gputex.files.paths import PathLike, printable
from gputex.files.read.formats import DICOM_EXTENSIONS, EXTENSIONS, extension_of
from gputex.files.sheets import Row, Sheet, column_name, read_sheet
from gputex.files.stems import stem_of

_FILE_COLUMN = re.compile(r"(file|image|img)[ _]?(name|path)|path|file|image")


class Metadata(KeyedRows):
    """The rows of ``metadata``.

    ``given`` are the columns that the images have already, and ``root`` is the folder that their
    names are relative to. ``roles`` are the columns that mean a label or a group.
    """

    def __init__(
        self,
        path: PathLike,
        key: str | None,
        given: Collection[str],
        roles: Collection[str],
        root: str,
    ) -> None:
        stated = [] if key is None else list(map(column_name, key.split(",")))
        known = {"object", *stated, *given, *roles}

        def is_known(name: str) -> bool:
            return name in known or bool(_FILE_COLUMN.fullmatch(name))

        sheet = read_sheet(path, is_known)
        self.keys = [chosen_column("key", name, sheet.columns, sheet.name) for name in stated]
        self.keys = self.keys or _evident_keys(sheet, given, roles)
        self.has_known_names = any(map(is_known, sheet.columns))
        """If not, only its place says that the header is not a title."""
        self.is_by_file = not set(self.keys) <= set(given)
        if self.is_by_file and len(self.keys) > 1:
            raise ValueError("several columns in `key=` must all be groups of `match=` too.")
        super().__init__(sheet, self.keys)
        if not self.columns:
            raise ValueError(f"{self.name} needs more column names, as in path,label.")
        self._root = _normal(printable(root))
        self._home = _normal(printable(os.path.abspath(Path(path).expanduser().parent)))  # noqa: PTH100
        self._any_case: dict[Key, Key] = {}
        self.unnamed = 0
        """How many rows have nothing in their key."""
        for row in sheet.rows:
            self._add_row(row)

    @property
    def hint(self) -> str:
        """How the rows name their images, as the end of a sentence."""
        if not (self.keys and self.shown):
            return ""
        return f" (its first has {next(iter(self.shown.values()))} as {', '.join(self.keys)})"

    def key_of(self, name: str, mask: str | None, matched: Row) -> Key | None:
        if not self.is_by_file:
            values = {column.lower(): value for column, value in matched.items()}
            return self._find(tuple(values.get(column, "") for column in self.keys))
        path = _normal(posixpath.join(self._root, name))
        bare = posixpath.splitext(path)[0], posixpath.join(posixpath.dirname(path), stem_of(path))
        series = [posixpath.dirname(path)] if extension_of(path) in DICOM_EXTENSIONS else []
        for whole in (path, *bare, *series):
            for tail in _tails(whole):
                if (key := self._find((tail,))) and not self._is_anothers(tail, whole, path):
                    return key
        return None

    def _is_anothers(self, tail: str, whole: str, path: str) -> bool:
        """Whether the end of a path under the table's folder is, from there, another file's."""
        if not whole.startswith(f"{self._home}/") or len(whole) <= len(f"{self._home}/{tail}"):
            return False
        return Path(self._home, tail + path[len(whole) :]).is_file()

    def _find(self, key: Key) -> Key | None:
        return key if key in self.rows else self._any_case.get(tuple(map(str.casefold, key)))

    def _add_row(self, row: Row) -> None:
        cells = [row.get(column, "") for column in self.keys]
        if not all(cells):
            self.unnamed += 1
            return
        key, shown = tuple(cells), ", ".join(cells)
        if self.is_by_file:
            shown, path = shown.replace("\\", "/"), _normal(shown)
            key = (_normal(f"{self._home}/{path}") if path.startswith("../") else path,)
        self._any_case.setdefault(tuple(map(str.casefold, key)), key)
        self.add(key, shown, row)


def _evident_keys(sheet: Sheet, given: Collection[str], roles: Collection[str]) -> list[str]:
    """Return the columns that tell whose each row is, or refuse to choose among several."""
    others = [name for name in sheet.columns if name not in ("object", *given, *roles)]
    files = ["path"] if "path" in others else list(filter(_FILE_COLUMN.fullmatch, others))
    if not files and (shared := [name for name in sheet.columns if name in given]):
        return shared
    if not files and others and "object" not in sheet.columns:
        files = others[:1] + [
            name for name in others[1:] if _may_name_files(sheet, name, others[0])
        ]
    if len(files) > 1:
        raise ValueError(
            f"in {sheet.name}, the files could be named in {' or in '.join(files)}; choose the "
            "column with `key=`."
        )
    if not files and "object" not in sheet.columns:
        raise ValueError(f"{sheet.name} does not say whose its rows are; add a column named path.")
    return files


def _may_name_files(sheet: Sheet, column: str, first: str) -> bool:
    """Whether a column holds the names of images, or values of the first column's form.

    Any column may, if the first only counts the rows.
    """
    counts = [str(number) for number in range(len(sheet.rows) + 1)]
    if [row.get(first) for row in sheet.rows] in (counts[1:], counts[:-1]):
        return True

    def forms(name: str) -> set[str]:
        return {re.sub(r"\d+", "0", row[name]) for row in sheet.rows if name in row}

    own = forms(column)
    return any(extension_of(form) in EXTENSIONS for form in own) or not own.isdisjoint(forms(first))


def _normal(path: str) -> str:
    """Return a path with ``/``, accents as one letter each, and no ``./`` in front."""
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))


def _tails(path: str) -> Iterator[str]:
    """Yield the path, and then the path without each of its folders in turn."""
    while path:
        yield path
        path = path.partition("/")[2]
