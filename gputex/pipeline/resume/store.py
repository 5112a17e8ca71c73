"""The rows computed so far, in SQLite: a run's memory, its resume state and its lock.

Rows are kept under a stamp made of the file's name and identity, so finding what is left to do
after a crash and finding what changed in a folder are the same query. Every stored chunk is valid
on its own, so a commit is safe at any moment.
"""

import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.files.annotations import Annotations
from gputex.files.paths import printable
from gputex.files.read import Channel
from gputex.files.read.regions.names import RegionNames
from gputex.pipeline.inputs import Input
from gputex.pipeline.listing import Listing
from gputex.pipeline.rows.form import KEYS
from gputex.pipeline.rows.stats import PageSize, PixelStats
from gputex.pipeline.sizes import MPP, SPACING
from gputex.pipeline.task import PartNumber, Result
from gputex.pipeline.workers.pool import Failed

STATE_VERSION = 3
_APPLICATION_ID = 0x47505458  # GPTX
_COMMIT_SECONDS = 0.5
_PAGE_BYTES = 1 << 15  # each is a system call, and the rows of one photograph fill dozens
_SINCE_FORMAT_3 = (
    "kept INT",
    "in_one_bin INT",
    "rows_with_nan INT",  # null in the rows of format 2, until their files have been looked at
    "tallies TEXT",
    "sizes TEXT",
    "mask TEXT",
)
_STATS = ", ".join(PixelStats._fields)
_TABLES = (
    "TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value TEXT)",
    "TABLE IF NOT EXISTS parts (stamp TEXT, part INT, parts INT, plan INT, band INT,"
    f" pixel_type TEXT, axes TEXT, counted INT, outside INT, {', '.join(_SINCE_FORMAT_3)},"
    " rows BLOB, PRIMARY KEY (stamp, part))",
    # The rows of format 1 wait here until their files have been looked at.
    "TABLE IF NOT EXISTS chunks (stamp TEXT, part INT, parts INT, plan INT, rows BLOB,"
    " PRIMARY KEY (stamp, part))",
    # The names of each mask's regions, for the rows of files that can no longer be reached.
    "TABLE IF NOT EXISTS regions (mask TEXT PRIMARY KEY, names TEXT)",
    # The id is the image's number in the plan. Those past the plan's are of files that cannot be
    # reached, and are listed only for their rows.
    "TEMP TABLE found (id INTEGER PRIMARY KEY, name TEXT, label TEXT, channels TEXT, stamp TEXT,"
    " error TEXT, done INT, mask_name TEXT)",
    "INDEX temp.by_name ON found (name, mask_name)",
)
_IN_TABLE = "FROM found INDEXED BY by_name CROSS JOIN parts USING (stamp) WHERE error IS NULL"


class Summary(NamedTuple):
    """Totals over all the rows that belong in the table."""

    bytes: int
    counted: int
    outside: int
    in_one_bin: int
    rows_with_nan: int
    pixel_types: set[str]
    axes: set[str]
    size_columns: list[str]
    """The columns of the pixels' sizes that any image has."""


class Chunk(NamedTuple):
    """Some rows of one image."""

    name: str
    mask: str | None
    label: str | None
    files: list[list[str]] | None
    """The files that hold its channels, as in ``Input.channel_files``."""
    sizes: Sequence[PageSize]
    rows: bytes | memoryview

    def pieces(self, most: int) -> list["Chunk"]:
        """Return the rows in chunks of at most so many bytes, with nothing copied."""
        if len(self.rows) <= most:
            return [self]
        rows = memoryview(self.rows)
        return [self._replace(rows=rows[at : at + most]) for at in range(0, len(rows), most)]

    def name_of(self, channel: Channel) -> str:
        """Return the name of the file that holds this channel."""
        for number, (own, name, _) in enumerate(self.files or ()):
            if str(channel).casefold() in (own.casefold(), str(number)):
                return name
        return self.name


class DamagedStateError(ValueError):
    """The file is not resume state that this release can use."""


@contextmanager
def open_store(path: Path | None) -> Iterator["Store"]:
    """Open and lock the state at ``path``, or a temporary one. Any exit keeps what was added."""
    name = printable(str(path or "the temporary folder"))
    try:
        with closing(sqlite3.connect(path or "", timeout=1)) as database:
            store = Store(database, name)
            try:
                yield store
            finally:
                with suppress(sqlite3.Error):
                    database.commit()
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise FileExistsError(
                f"Another run is using {name}; wait for it, or choose another output."
            ) from None
        if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise DamagedStateError(f"{name} is damaged, or is not ours") from None
        if isinstance(error, sqlite3.OperationalError):
            raise OSError(
                f"Cannot write {name} ({error}); check the free space and permissions there and "
                "in the temporary folder, and ulimit -f. The same command then resumes."
            ) from None
        raise


class Store:
    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database = database
        self._run = run = database.execute
        self._committed = time.monotonic()
        self._planned = 0
        self._had_parts = True
        run(f"PRAGMA page_size = {_PAGE_BYTES}")  # of a new file
        run("BEGIN EXCLUSIVE")
        run("PRAGMA main.locking_mode = EXCLUSIVE")  # held until the process ends, however it does
        self.version = self._value("PRAGMA user_version")
        """The format that the state had when it was opened."""
        if self._value("SELECT count(*) FROM sqlite_master"):
            if self._value("PRAGMA application_id") != _APPLICATION_ID:
                raise DamagedStateError(f"{name} is not ours")
            if self.version > STATE_VERSION:
                raise DamagedStateError(f"{name} comes from a newer gputex")
        run(f"PRAGMA application_id = {_APPLICATION_ID}")
        run(f"PRAGMA user_version = {STATE_VERSION}")
        run("PRAGMA secure_delete = OFF")
        if self.version == 2:
            for column in _SINCE_FORMAT_3:
                run(f"ALTER TABLE parts ADD COLUMN {column}")
        for table in _TABLES:
            run(f"CREATE {table}")
        database.commit()

    def note(self, key: str, default: Any = None) -> Any:
        found = self._run("SELECT value FROM notes WHERE key = ?", [key]).fetchone()
        return json.loads(found[0]) if found else default

    def set_notes(self, **notes: Any) -> None:
        """Write notes and commit."""
        pairs = [(key, json.dumps(value)) for key, value in notes.items()]
        self._database.executemany("REPLACE INTO notes VALUES (?, ?)", pairs)
        self._database.commit()

    def has_rows(self) -> bool:
        return self._exists("parts") or self._exists("chunks")

    def has_usable_rows(self, or_old: bool = False) -> bool:
        """Whether any of this run's files has rows, if need be of format 1."""
        tables = ("parts", "chunks") if or_old else ("parts",)
        return any(
            self._exists(f"{table} WHERE stamp IN (SELECT stamp FROM found)") for table in tables
        )

    def drop_rows(self, and_old: bool = False) -> None:
        for table in ("parts", "chunks") if and_old else ("parts",):
            self._run(f"DELETE FROM {table}")
        self._run("DELETE FROM found WHERE done AND id >= ?", [self._planned])
        self._run("UPDATE found SET done = 0 WHERE done")

    def clear(self) -> None:
        """Forget every row and note."""
        self.drop_rows(and_old=True)
        self._run("DELETE FROM notes")
        self._database.commit()
        self._run("VACUUM")

    def list_images(self, listing: Listing, has_masks: bool) -> None:
        """Record this run's images, and mark those whose rows are all here already."""
        lost = {}

        def describe(number: int, image: Input) -> tuple[Any, ...]:
            if image.is_unreachable:
                lost[image.name] = image
            channels = json.dumps(image.channel_files) if image.channel_files else None
            named = number, image.name, image.label, channels
            return *named, image.stamp, image.problem, image.mask_name

        self._planned = len(listing.images)
        rows = map(describe, range(self._planned), listing.images)
        self._database.executemany("INSERT INTO found VALUES (?, ?, ?, ?, ?, ?, 0, ?)", rows)
        for image in lost.values():
            self._keep_rows_under(image, has_masks)
        for link in listing.empty_links:
            if self._keep_rows_under(link, has_masks):
                reason = "is a link to a folder that is empty now, as if its drive were gone."
                insert = "INSERT INTO found VALUES (?, ?, ?, NULL, ?, ?, 0, NULL)"
                self._run(insert, [self._next_id(), link.name, link.label, link.name, reason])
        self.mark_done()
        self._share_regions(listing.annotations)

    def _share_regions(self, annotations: Annotations) -> None:
        """Store the names of this run's regions, and give it those of the rows that are kept."""
        names = ((mask, json.dumps(own.by_number())) for mask, own in annotations.regions.items())
        self._database.executemany("REPLACE INTO regions VALUES (?, ?)", names)
        query = "SELECT * FROM regions WHERE mask IN (SELECT mask_name FROM found WHERE id >= ?)"
        for mask, text in self._run(query, [self._planned]).fetchall():
            by_number = {int(number): name for number, name in json.loads(text).items()}
            annotations.name_regions({mask: RegionNames.of(by_number)})

    def _next_id(self) -> int:
        return self._value("SELECT coalesce(max(id) + 1, 0) FROM found")

    def _keep_rows_under(self, lost: Input, has_masks: bool) -> bool:
        """List the files that had rows at or under a name that cannot be reached, if any."""
        prefix = "" if lost.name == "." else f"{lost.name.rstrip('/')}/"
        where = "WHERE stamp >= ? AND stamp < ?", [prefix, f"{prefix}\U0010ffff"]
        whole = self._run(
            f"SELECT stamp, mask FROM parts {where[0]} GROUP BY stamp HAVING count(*) = max(parts)"
            " ORDER BY max(rowid)",
            where[1],
        )
        latest = {(stamp.rsplit("/", 1 + has_masks)[0], mask): stamp for stamp, mask in whole}
        for (name, mask), stamp in latest.items():
            is_deeper = name != lost.name and "/" in name
            label = lost.label or (name.partition("/")[0] if is_deeper else None)
            insert = "INSERT INTO found VALUES (?, ?, ?, NULL, ?, NULL, 1, ?)"
            self._run(insert, [self._next_id(), name, label, stamp, mask])
        return bool(latest) or self._exists(f"chunks {where[0]}", where[1])

    def mark_done(self) -> None:
        if self._exists("parts") or self._exists("found WHERE done"):
            self._run(
                "UPDATE found SET done = (SELECT count(*) IS max(parts) FROM parts"
                " WHERE stamp = found.stamp) WHERE error IS NULL"
            )
        self._had_parts = self._exists("parts WHERE parts > 1")

    def counts(self) -> tuple[int, int]:
        """Return how many files there are, and how many of those are done already."""
        return self._run("SELECT count(*), count(*) FILTER (WHERE done) FROM found").fetchone()

    def left_to_do(self, with_old_rows: bool = False) -> np.ndarray:
        """Return the numbers of the images that lack rows, or of those that have format 1's."""
        query = "SELECT id FROM found WHERE NOT done AND error IS NULL"
        if with_old_rows:
            query += " AND EXISTS (SELECT 1 FROM chunks WHERE stamp = found.stamp)"
        return np.fromiter(map(itemgetter(0), self._run(f"{query} ORDER BY id")), np.int64)

    def parts_done(self) -> dict[int, frozenset[PartNumber]]:
        """Return the stored parts of each image that is done in part, by the image's number."""
        found = defaultdict(set)
        for number, *which in self._run(
            "SELECT id, part, parts, plan, band FROM found CROSS JOIN parts USING (stamp)"
            " WHERE NOT done"
        ):
            found[number].add(PartNumber(*which))
        return {number: frozenset(parts) for number, parts in found.items()}

    def add(self, results: Iterable[Result]) -> None:
        """Store rows and failures. A file that failed is left out, and the next run tries again."""
        rows = []
        for number, which, outcome in results:
            if isinstance(outcome, Failed):
                self.fail(number, outcome.reason)
                continue
            if self._had_parts:  # under another pixel limit, it was cut otherwise
                self._run(
                    "DELETE FROM parts WHERE stamp = (SELECT stamp FROM found WHERE id = ?)"
                    " AND plan != ?",
                    [number, which.cut],
                )
            *counts, tallies, sizes = outcome.stats
            rows.append((*which, *counts, _text(tallies), _text(sizes), outcome.data, number))
        marks = ", ".join("?" * (len(PartNumber._fields) + len(PixelStats._fields) + 1))
        self._database.executemany(
            f"REPLACE INTO parts (stamp, mask, part, parts, plan, band, {_STATS}, rows)"
            f" SELECT stamp, mask_name, {marks} FROM found WHERE id = ?",
            rows,
        )
        if time.monotonic() - self._committed >= _COMMIT_SECONDS:
            self._database.commit()
            self._committed = time.monotonic()

    def fail(self, number: int, reason: str) -> None:
        """Leave an image out of this run's table. Any rows that it has stay for the next."""
        self._run("UPDATE found SET error = ?, done = 0 WHERE id = ?", [reason, number])

    def drop_rows_of(self, image: Input) -> None:
        """Forget an image's rows. Call ``mark_done`` afterwards."""
        self._run("DELETE FROM parts WHERE stamp = ?", [image.stamp])

    def with_rows_of_format_2(self) -> list[int]:
        """Return the numbers of the images whose rows lack the statistics of later formats."""
        query = (
            "SELECT DISTINCT id FROM found CROSS JOIN parts USING (stamp)"
            " WHERE rows_with_nan IS NULL AND id < ? ORDER BY id"
        )
        return [number for (number,) in self._run(query, [self._planned])]

    def complete_stats(self, image: Input, count: Callable[[bytes], tuple[int, int]]) -> None:
        """Give rows of format 2 their ``kept`` and ``rows_with_nan``, as ``count`` finds them."""
        query = "SELECT part, rows FROM parts WHERE stamp = ?"
        counts = [(*count(data), part) for part, data in self._run(query, [image.stamp])]
        self._database.executemany(
            "UPDATE parts SET kept = ?, rows_with_nan = ?, mask = ? WHERE stamp = ? AND part = ?",
            [(*found, image.mask_name, image.stamp, part) for *found, part in counts],
        )

    def old_rows(self, image: Input) -> Iterator[tuple[PartNumber, bytes]]:
        """Yield the parts of an image that are in format 1."""
        query = "SELECT part, parts, plan, rows FROM chunks WHERE stamp = ?"
        for part, parts, cut, data in self._run(query, [image.stamp]):
            yield PartNumber(part, parts, cut, band=part), data

    def drop_old_rows(self, image: Input) -> None:
        self._run("DELETE FROM chunks WHERE stamp = ?", [image.stamp])

    def failures(self) -> list[tuple[str, str]]:
        return self._run(
            "SELECT name, error FROM found WHERE error IS NOT NULL ORDER BY name"
        ).fetchall()

    def kept(self) -> int:
        """How many files are in the table although they cannot be reached."""
        return self._value(f"SELECT count(*) FROM found WHERE done AND id >= {self._planned}")

    def names_without_rows(self) -> Iterator[str]:
        """Yield the names of the images that were read, and held nothing to measure."""
        query = f"SELECT name {_IN_TABLE} GROUP BY name HAVING NOT total(length(rows))"
        return (name for (name,) in self._run(query))

    def names_with_nothing_kept(self) -> Iterator[str]:
        """Yield the names of the images that have rows, but no pixel in the range to keep."""
        query = f"SELECT name {_IN_TABLE} GROUP BY name, id"
        query += " HAVING total(length(rows)) AND NOT sum(kept)"
        return (name for (name,) in self._run(query))

    def pixel_sizes(self) -> Iterator[tuple[str, dict[str, float]]]:
        """Yield each size of pixel, with the name of one image that has it."""
        query = f"SELECT min(name), sizes {_IN_TABLE} AND sizes NOT NULL GROUP BY sizes"
        for name, sizes in self._run(query):
            yield from ((name, size) for _, size in json.loads(sizes))

    def chunks(self, row_bytes: int) -> Iterator[Chunk]:
        """Everything that belongs in the table, in its order."""
        query = f"SELECT id, band, name, mask_name, label, channels, sizes, rows {_IN_TABLE}"
        query += " ORDER BY name, mask_name, id, part"
        for _, band in groupby(self._run(query), itemgetter(0, 1)):
            (*_, name, mask, label, files, sizes, data), *others = band
            if others:
                joined = b"".join([data, *(other[-1] for other in others)])
                rows = np.frombuffer(joined, "<f8").reshape(-1, row_bytes // 8)
                data = rows[np.lexsort(rows[:, len(KEYS) - 1 :: -1].T)].tobytes()
            yield Chunk(name, mask, label, files and json.loads(files), _parsed(sizes), data)

    def stats(self) -> Iterator[tuple[str, PixelStats]]:
        """Yield the name and the statistics of each file in the table."""
        return _joined_stats(
            self._run(f"SELECT name, {_STATS} {_IN_TABLE} ORDER BY name, mask_name, id, part")
        )

    def stats_with_pixels_outside(self) -> Iterator[tuple[int, PixelStats]]:
        """Yield the number and the statistics of each image with pixels outside a grey range."""
        suspects = f"SELECT id {_IN_TABLE} AND outside"
        query = f"SELECT id, {_STATS} {_IN_TABLE} AND id < ? AND id IN ({suspects}) ORDER BY id"
        return _joined_stats(self._run(query, [self._planned]))

    def summary(self) -> Summary:
        *totals, types, axes, has_sizes = self._run(
            "SELECT total(length(rows)), total(counted), total(outside), total(in_one_bin),"
            " total(rows_with_nan), group_concat(DISTINCT pixel_type),"
            f" group_concat(DISTINCT axes), count(sizes) {_IN_TABLE}"
        ).fetchone()
        kinds = set(types.split(",")) if types else set()
        known = {column for _, size in self.pixel_sizes() for column in size} if has_sizes else ()
        sizes = [column for column in (*SPACING, *MPP) if column in known]
        return Summary._make([*map(int, totals), kinds, set(axes or "") - {","}, sizes])

    def drop_stale(self) -> None:
        """Forget the rows of files that have changed or gone, but not of those that failed."""
        failed = (
            "SELECT old.rowid FROM found CROSS JOIN {0} AS old WHERE error IS NOT NULL"
            " AND old.stamp >= rtrim(name, './') AND old.stamp < rtrim(name, './') || char(1114111)"
        )
        for table in ("parts", "chunks"):
            self._run(
                f"DELETE FROM {table} WHERE stamp NOT IN (SELECT stamp FROM found)"
                f" AND rowid NOT IN ({failed.format(table)})"
            )

    def _exists(self, rows: str, values: Sequence[Any] = ()) -> bool:
        return bool(self._run(f"SELECT EXISTS (SELECT 1 FROM {rows})", values).fetchone()[0])

    def _value(self, query: str) -> Any:
        return self._run(query).fetchone()[0]


def _text(values: Sequence[Any]) -> str | None:
    return json.dumps(values) if values else None


def _parsed(text: str | None) -> Any:
    return json.loads(text) if text else ()


def _joined_stats(parts: Iterable[Any]) -> Iterator[tuple[Any, PixelStats]]:
    """Yield the statistics of each run of parts that share their first value, with that value."""

    def stats_of(part: Any) -> PixelStats:
        _, kind, axes, *counts, tallies, sizes = part
        counts = [count or 0 for count in counts]
        return PixelStats._make([kind, axes, *counts, _parsed(tallies), _parsed(sizes)])

    for key, group in groupby(parts, itemgetter(0)):
        yield key, PixelStats.joined(list(map(stats_of, group)))
