"""Columns about each image, from its name (``match``) and from a table (``metadata``)."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gputex.files.masks import stem_of
from gputex.files.metadata import read_sheet
from gputex.files.paths import PathLike, printable

Row = dict[str, str]
_OURS = ("label", "group", "channel")
_FILE_COLUMN = re.compile(r"(file|image|img)[ _]?(name|path)|path|file|image")
_ABSOLUTE = re.compile(r"/|[a-z]:/|\.\./")
_NAMED = 10


class Annotations:
    """All values are text. The table's rows are found by file, by matched columns, or by object."""

    def __init__(self, match: str | re.Pattern[str] | None, metadata: PathLike | None) -> None:
        self.pattern = None if match is None else _compiled(match)
        groups = self.pattern.groupindex if self.pattern else ()
        self._groups = {name.lower() if name.lower() in _OURS else name: name for name in groups}
        self.columns = [name for name in self._groups if name != "channel"]
        self.by_object, self._table = False, None
        if metadata is not None:
            self._table = table = _Table(metadata, {name.lower() for name in self.columns})
            known = {name.lower(): name for name in self.columns}
            self._spelling = {name: known.get(name, name) for name in table.columns}
            self.columns += [name for name in table.columns if name not in known]
            self.by_object = "object" in table.keys

    @property
    def has_channels(self) -> bool:
        """Whether the names tell which channel each file is."""
        return "channel" in self._groups

    def recorded(self) -> dict[str, str | None]:
        """Return the pattern and the metadata file, as a table records them."""
        sheet = Path(self._table.name).name if self._table else None
        return {"match": self.pattern.pattern if self.pattern else None, "metadata": sheet}

    def split_channel(self, name: str) -> tuple[str, str] | None:
        """A file's name without its channel, and that channel."""
        match = self.pattern and self.pattern.search(name)
        if not match or not (channel := match[self._groups["channel"]]):
            return None
        start, stop = match.span(self._groups["channel"])
        return f"{name[:start]}\0{posixpath.splitext(name)[0][stop:]}", channel

    def of(self, name: str, root: str | None, number: int = 0) -> Row:
        """The columns that are known for an image under ``root``, or for an object in it."""
        found = self._matched(name)
        if self._table and (key := self._table.key_of(name, root, found)):
            rows = self._table.rows[key]
            row = rows.get(number if self.by_object else 0, {})
            found |= {self._spelling[column]: value for column, value in row.items()}
        return found

    def labels_of(self, name: str, root: str | None) -> set[str]:
        """The classes that an image, or any of its objects, has."""
        found = self._matched(name)
        key = self._table and self._table.key_of(name, root, found)
        rows = self._table.rows[key].values() if self._table and key else [found]
        return {label for row in rows if (label := row.get("label", found.get("label")))}

    def check(self, names: Iterable[str], root: str | None) -> list[str]:
        """Refuse what fits no image, or is ambiguous. Return warnings about the rest."""
        if not (self.pattern or self._table):
            return []
        table, count, unmatched, rowless = self._table, 0, Some(), Some()
        served: dict[tuple[str, ...], str] = {}
        for name in names:
            count += 1
            if self.pattern and not self.pattern.search(name):
                unmatched.add(name)
            if table is None:
                continue
            if not (key := table.key_of(name, root, self._matched(name))):
                rowless.add(name)
                continue
            other = served.setdefault(key, name)
            if table.is_by_file and _folder(other) != _folder(name):
                raise ValueError(
                    f"one row of {table.name} fits both {other} and {name}; add their folders."
                )
        if self.pattern and count and unmatched.count == count:
            raise ValueError(
                f"the pattern {self.pattern.pattern} is in no image's path, such as "
                f"{unmatched.names[0]}; change `match=`."
            )
        warnings = []
        if unmatched:
            warnings.append(f"The pattern is not in the path of {unmatched.of('file')}.")
        if table is None:
            return warnings
        if count and rowless.count == count:
            raise ValueError(
                f"no row of {table.name} is for any image, such as {rowless.names[0]}{table.hint}; "
                "give it a column path with such names, or name a group of `match=` after a column."
            )
        spare = Some(shown for key, shown in table.shown.items() if key not in served)
        if rowless:
            warnings.append(f"{table.name} has no row for {rowless.of('file')}.")
        if spare:
            warnings.append(f"{table.name} has no file for {spare.of('row')}.")
        if table.duplicates:
            warnings.append(f"{table.name} has a duplicate of {table.duplicates.of('row')}.")
        return warnings

    def check_objects(
        self, found: Iterable[tuple[str, Iterable[int]]], root: str | None
    ) -> list[str]:
        """Return warnings of rows for objects that were not ``found`` in their images."""
        if (table := self._table) is None:
            return []
        left: dict[tuple[str, ...], set[int]] = {}
        for name, numbers in found:
            if key := table.key_of(name, root, self._matched(name)):
                if key not in left:
                    left[key] = set(table.rows[key])
                left[key].difference_update(numbers)
        spare = Some(
            f"object {number} of {table.shown[key]}" if len(key) > 1 else f"object {number}"
            for key, numbers in left.items()
            for number in sorted(numbers)
        )
        return [f"{table.name} has no measured object for {spare.of('row')}."] if spare else []

    def _matched(self, name: str) -> Row:
        if not (match := self.pattern and self.pattern.search(name)):
            return {}
        return {c: match[group] for c, group in self._groups.items() if match[group]}


class _Table:
    """The metadata, with its rows by their keys and then by object."""

    def __init__(self, path: PathLike, matched: set[str]) -> None:
        self.name, (self.header, rows) = printable(str(path)), read_sheet(path)
        files = [c for c in self.header if _FILE_COLUMN.fullmatch(c) and c not in matched]
        shared = [c for c in self.header if c in matched]
        objects = [c for c in self.header if c == "object"]
        first = [c for c in self.header if c not in ("object", *_OURS)][: not objects]
        # A column that is called path is the surest.
        self._keys = sorted(files, key=lambda c: not c.endswith("path"))[:1] or shared or first
        self.is_by_file = bool(self._keys) and self._keys != shared
        self.keys = self._keys + objects
        self.columns = [column for column in self.header if column not in self.keys]
        self.rows: dict[tuple[str, ...], dict[int, Row]] = {}
        self.shown: dict[tuple[str, ...], str] = {}
        self.duplicates = Some()
        self._any_case: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._tails: dict[str, list[tuple[str, ...]]] = {}
        for row in rows:
            self._add(row)

    @property
    def hint(self) -> str:
        """How the rows name their images, as the end of a sentence."""
        if not (self._keys and self.shown):
            return ""
        return f" (its first has {next(iter(self.shown.values()))} as {', '.join(self._keys)})"

    def key_of(self, name: str, root: str | None, matched: Row) -> tuple[str, ...] | None:
        """The key of an image's rows, if it has any."""
        if not self.is_by_file:
            values = {column.lower(): value for column, value in matched.items()}
            return self._find(("", *(values.get(column, "") for column in self._keys)))
        path = _normal(f"{root or ''}/{name}")
        for whole in (path, posixpath.splitext(path)[0], f"{_folder(path)}/{stem_of(path)}"):
            for tail in _tails(whole):
                if key := self._find(("", tail)):
                    return key
        # The rows may have been written where the images lay elsewhere.
        keys = self._tails.get(_normal(name).casefold(), [])
        keys = [key for key in keys if root is None or _ABSOLUTE.match(self.shown[key].lower())]
        if len(keys) > 1:
            both = " and ".join(self.shown[key] for key in keys[:2])
            raise ValueError(f"{self.name} has both {both} for {name}; keep one.")
        return keys[0] if keys else None

    def _find(self, key: tuple[str, ...]) -> tuple[str, ...] | None:
        return key if key in self.rows else self._any_case.get(tuple(map(str.casefold, key)))

    def _add(self, row: Row) -> None:
        cells = [row.get(column, "") for column in self._keys]
        shown = ", ".join(cells).replace("\\", "/" if self.is_by_file else "\\") or "(no name)"
        key = ("", *(map(_normal, cells) if self.is_by_file else cells))
        try:
            number = int(float(row.get("object", "nan" if "object" in self.keys else "0")))
        except (ValueError, OverflowError):
            raise ValueError(
                f"{self.name} has {row.get('object', 'nothing')!r} as an object of {shown}; give "
                "each object's number in its mask."
            ) from None
        if key not in self.rows:
            self.rows[key], self.shown[key] = {}, shown
            self._any_case.setdefault(tuple(map(str.casefold, key)), key)
            if self.is_by_file:
                for tail in list(_tails(key[1].casefold()))[1:]:
                    self._tails.setdefault(tail, []).append(key)
        values = {column: row[column] for column in self.columns if column in row}
        which = f"{shown}, object {number}" if "object" in self.keys else shown
        if self.rows[key].setdefault(number, values) is values or not all(cells):
            return
        if self.rows[key][number] != values:
            raise ValueError(f"{self.name} has duplicate rows for {which} that differ; keep one.")
        self.duplicates.add(which)


class Some:
    """How many there are of some things, and the first few."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.count, self.names = 0, list[str]()
        for name in names:
            self.add(name)

    def add(self, name: str) -> None:
        self.count += 1
        if self.count <= _NAMED:
            self.names.append(name)

    def of(self, noun: str) -> str:
        more = f" and {self.count - _NAMED:,} more" if self.count > _NAMED else ""
        ending = "s" if self.count > 1 else ""
        return f"{self.count:,} {noun}{ending}: {', '.join(self.names)}{more}"

    def __bool__(self) -> bool:
        return bool(self.count)


def check_names(columns: Sequence[str], taken: Iterable[str]) -> None:
    """Refuse a new column that has the name of one of the table's own."""
    for name in sorted({*map(str.lower, columns)} & {*map(str.lower, taken)}):
        raise ValueError(
            f"the table has a column {name!r} of its own; rename it in `match=` or `metadata=`."
        )


def _compiled(match: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        pattern = re.compile(match)
    except (re.error, TypeError) as error:
        raise ValueError(f"`match=` is not a regular expression ({error}).") from None
    if not pattern.groupindex:
        raise ValueError(
            "`match=` has no named group to give a column; name one, as in (?P<label>[a-z]+)_."
        )
    return pattern


def _normal(path: str) -> str:
    """Return a path with ``/``, accents as one letter each, and no ``./`` or ``/`` in front."""
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/")).lstrip("/")


def _tails(path: str) -> Iterator[str]:
    """The path, and then without each of its folders in turn."""
    while path:
        yield path
        path = path.partition("/")[2]


def _folder(name: str) -> str:
    return posixpath.dirname(name)
