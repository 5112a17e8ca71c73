"""Columns about each image: from its name, from a manifest and from a table of metadata."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gputex.core.some import Some
from gputex.files.keyed_rows import Key, KeyedRows, chosen_column
from gputex.files.manifest import Manifest
from gputex.files.metadata import Metadata
from gputex.files.paths import PathLike
from gputex.files.read.regions.names import RegionNames
from gputex.files.sheets import Row, column_name

Named = tuple[str, str | None]
"""The names of an image and of its mask."""
NO_GROUP, ROI = "none", "roi"
_OURS = ("label", "group", "channel")


class Annotations:
    """The columns of the images whose names are relative to ``root``. All values are text.

    ``label`` and ``group`` name the columns whose values those two take. With ``has_masks``,
    that may be ``roi``, a column that comes only with ``name_regions``.
    """

    def __init__(
        self,
        match: str | re.Pattern[str] | None = None,
        metadata: PathLike | None = None,
        *,
        manifest: Manifest | None = None,
        key: str | None = None,
        label: str | None = None,
        group: str | None = None,
        root: str = "",
        has_masks: bool = False,
    ) -> None:
        self.pattern = None if match is None else _compiled(match)
        groups = self.pattern.groupindex if self.pattern else ()
        self._groups = {name.lower() if name.lower() in _OURS else name: name for name in groups}
        self._stated = {"key": key, "label": label, "group": group}
        self.columns = [name for name in self._groups if name != "channel"]
        self._tables: list[KeyedRows] = []
        self._spelling = {name.lower(): name for name in self.columns}
        self.manifest, self.metadata = manifest, None
        if manifest:
            self._add(manifest)
        if metadata is not None:
            roles = [*_OURS, *(column_name(name) for name in (label, group) if name)]
            self.metadata = Metadata(metadata, key, list(self._spelling), roles, root)
            self._add(self.metadata)
        elif key is not None:
            raise ValueError("`key=` names a column of the metadata; give `metadata=` too.")
        self.by_object = any(table.by_object for table in self._tables)
        self.regions: dict[str, RegionNames] = {}
        """By the name of each mask that has named regions."""
        is_chosen = ROI in (column_name(name) for name in (label, group) if name)
        self.needs_regions = has_masks and is_chosen and ROI not in self._spelling
        """Whether the label or the group is to be the name of each object's region."""
        self._sources = self._chosen_columns(label, group)
        self.columns += [name for name in self._sources if name not in self.columns]
        self.has_no_group = group is not None and column_name(group) == NO_GROUP
        """Whether the user has said that no column is the group."""
        if self.has_no_group and "group" in self.columns:
            self.columns.remove("group")

    @property
    def has_channels(self) -> bool:
        """Whether the names tell which channel each file is."""
        return "channel" in self._groups

    def name_regions(self, regions: Mapping[str, RegionNames]) -> None:
        """Give the objects of these masks their names, in the column ``roi``."""
        self.regions |= regions
        if self.regions:
            listed = self.manifest.columns if self.manifest else ()
            check_names([name for name in self._spelling if name not in listed], [ROI])
            self.columns = [ROI, *(name for name in self.columns if name != ROI)]

    def listed_regions(self, name: str, mask: str) -> list[str]:
        """Return what a manifest has as the ``roi`` of an image, which chooses its regions."""
        table = self.manifest
        if not table or (key := table.key_of(name, mask, {})) is None:
            return []
        return sorted({row[ROI] for row in table.rows[key].values() if ROI in row})

    def recorded(self) -> dict[str, Any]:
        """Return what the user stated, as a table records it."""
        return {
            "match": self.pattern.pattern if self.pattern else None,
            "metadata": Path(self.metadata.name).name if self.metadata else None,
            "manifest": Path(self.manifest.name).name if self.manifest else None,
            **self._stated,
            "key": ",".join(self.metadata.keys) if self.metadata else None,
            "named_regions": bool(self.regions) or None,
        }

    def split_channel(self, name: str) -> tuple[str, str] | None:
        """Return a file's name with a zero character in place of its channel, and that channel."""
        match = self.pattern and self.pattern.search(name)
        if not match or not (channel := match[self._groups["channel"]]):
            return None
        start, stop = match.span(self._groups["channel"])
        return f"{name[:start]}\0{posixpath.splitext(name)[0][stop:]}", channel

    def of(self, name: str, mask: str | None = None, number: int = 0) -> Row:
        """Return the columns that are known for an image with this mask, or for an object in it."""
        found = self._matched(name)
        for table in self._tables:
            if (key := table.key_of(name, mask, found)) is not None:
                row = table.rows[key].get(number if table.by_object else 0, {})
                found |= {self._spelling[column]: value for column, value in row.items()}
        if number and mask in self.regions:
            found[ROI] = self.regions[mask].name_of(number)
        found |= {role: found.get(source, "") for role, source in self._sources.items()}
        return {column: found[column] for column in self.columns if found.get(column)}

    def objects_of(self, name: str, mask: str | None = None) -> list[int]:
        """Return the objects of an image that have rows."""
        keys = self._keys(name, mask)
        return sorted(
            {number for table, key in keys if table.by_object for number in table.rows[key]}
        )

    def rows_of(self, name: str, mask: str | None = None) -> list[Row]:
        """Return the columns of each of an image's listed objects and names, or else its own."""
        named = self.regions[mask].one_of_each() if mask in self.regions else []
        numbers = sorted({*self.objects_of(name, mask), *named})
        return [self.of(name, mask, number) for number in numbers or [0]]

    def labels_of(self, name: str, mask: str | None = None) -> set[str]:
        """Return the classes that an image, or any of its objects, has."""
        return {row["label"] for row in self.rows_of(name, mask) if "label" in row}

    def check(self, images: Iterable[Named], parts: Iterable[Named] = ()) -> list[str]:
        """Refuse what fits none of the images, or is ambiguous. Return warnings about the rest.

        ``parts`` are the slices and channels of the images, which may have rows too.
        """
        warnings = [
            f"{table.name} has a duplicate of {table.duplicates.of('row')}."
            for table in self._tables
            if table.duplicates
        ]
        if self.pattern or self.metadata:
            images = list(images)
            warnings += self._check_pattern([name for name, _ in images])
            warnings += self._check_metadata(images, parts)
        return warnings + self._check_manifest()

    def check_objects(self, found: Iterable[tuple[str, str | None, Iterable[int]]]) -> list[str]:
        """Return warnings of rows for objects that were not ``found`` in their images' masks."""
        left: dict[KeyedRows, dict[Key, set[int]]] = {table: {} for table in self._tables}
        for name, mask, numbers in found:
            for table, key in self._keys(name, mask):
                if table.by_object:
                    if key not in left[table]:
                        left[table][key] = set(table.rows[key])
                    left[table][key].difference_update(numbers)
        warnings = []
        for table, unfound in left.items():
            spare = Some(
                f"object {number} of {table.shown[key]}" if key else f"object {number}"
                for key, numbers in unfound.items()
                for number in sorted(numbers)
            )
            if spare:
                warnings.append(f"{table.name} has no measured object for {spare.of('row')}.")
        return warnings

    def _add(self, table: KeyedRows) -> None:
        for other in self._tables:
            for name in sorted({*table.columns} & {*other.columns}):
                raise ValueError(f"{other.name} and {table.name} both have {name!r}; keep one.")
        self._tables.append(table)
        self.columns += [name for name in table.columns if name not in self._spelling]
        self._spelling = {name: name for name in table.columns} | self._spelling

    def _chosen_columns(self, label: str | None, group: str | None) -> dict[str, str]:
        """Return the column that the label comes from, and the group, where these were stated."""
        where = "the metadata, the manifest or the groups of `match=`"
        chosen, columns = {}, [*self.columns, ROI] if self.needs_regions else self.columns
        if label is not None:
            chosen["label"] = chosen_column("label", label, columns, where)
        if group is not None and column_name(group) != NO_GROUP:
            chosen["group"] = chosen_column("group", group, columns, where)
        return chosen

    def _matched(self, name: str) -> Row:
        if not (match := self.pattern and self.pattern.search(name)):
            return {}
        return {c: match[group] for c, group in self._groups.items() if match[group]}

    def _keys(self, name: str, mask: str | None) -> Iterator[tuple[KeyedRows, Key]]:
        """Yield each table that has rows for an image, and their key."""
        known = self._matched(name)
        for table in self._tables:
            if (key := table.key_of(name, mask, known)) is not None:
                yield table, key
                known = known | table.rows[key].get(0, {})

    def _check_pattern(self, names: list[str]) -> list[str]:
        if self.pattern is None:
            return []
        unmatched = Some(name for name in names if not self.pattern.search(name))
        if names and unmatched.count == len(names):
            raise ValueError(
                f"the pattern {self.pattern.pattern} is in no image's path, such as "
                f"{names[0]}; change `match=`."
            )
        return [f"The pattern is not in the path of {unmatched.of('file')}."] if unmatched else []

    def _check_metadata(self, images: list[Named], parts: Iterable[Named]) -> list[str]:
        if (table := self.metadata) is None:
            return []
        rowless, served = Some(), dict[Key, str]()
        for name, mask in images:
            if (key := dict(self._keys(name, mask)).get(table)) is None:
                rowless.add(name)
                continue
            other = served.setdefault(key, name)
            if table.is_by_file and _are_unrelated(other, name):
                raise ValueError(
                    f"one row of {table.name} fits both {other} and {name}; give each a row with "
                    "its whole path."
                )
        if images and rowless.count == len(images):
            raise ValueError(
                f"no row of {table.name} is for any image, such as {rowless.names[0]}{table.hint}; "
                "write such names in it, or choose another column with `key=`."
            )
        used = served.keys() | {dict(self._keys(*part)).get(table) for part in parts}
        spare = Some(shown for key, shown in table.shown.items() if key not in used)
        if not table.has_known_names and spare.names == [*table.shown.values()][:1]:
            raise ValueError(
                f"the first row of {table.name}, {spare.names[0]}, is for no file; if it is the "
                "header under a title, name its column with `key=`, or else remove it."
            )
        for _ in range(table.unnamed):
            spare.add("(no name)")
        warnings = []
        if rowless:
            warnings.append(f"{table.name} has no row for {rowless.of('file')}.")
        if spare:
            warnings.append(f"{table.name} has no file for {spare.of('row')}.")
        return warnings

    def _check_manifest(self) -> list[str]:
        """Return a warning if the label may be what pyradiomics calls one: an object's number."""
        table = self.manifest
        if not (table and table.has_masks) or table.by_object or self._stated["label"]:
            return []
        labels = {rows[0].get("label", "") for rows in table.rows.values()} - {""}
        if not labels or not all(label.isdecimal() and int(label) for label in labels):
            return []
        return [
            f"The column label of {table.name} is taken as the class, and every object of a mask "
            "gets a row. Confirm that with `label='label'`. If it is an object's number, as in "
            "pyradiomics, keep the rows whose object equals it."
        ]


def check_names(columns: Sequence[str], taken: Iterable[str]) -> None:
    """Refuse a new column that has the name of one of the table's own."""
    for name in sorted({*map(str.lower, columns)} & {*map(str.lower, taken)}):
        raise ValueError(
            f"the table has a column {name!r} of its own; rename it in `match=`, `metadata=` or "
            "`manifest=`."
        )


def _are_unrelated(first: str, second: str) -> bool:
    """Whether two names differ in their folders, or only in their letter case."""
    if posixpath.dirname(first) != posixpath.dirname(second):
        return True
    return first != second and first.casefold() == second.casefold()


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
