"""The rows computed so far, in SQLite: a run's memory, its resume state and its lock.

Rows are kept under a stamp made of the file's name and identity, so finding what is left to do
after a crash and finding what changed in a folder are the same query. Every stored chunk is valid
on its own, so a commit is safe at any moment.
"""

import json
import os
import sqlite3
import stat
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gputex.core.slices import spread_evenly
from gputex.files.find import Found
from gputex.files.masks import Fit
from gputex.files.paths import printable
from gputex.files.read import Channel
from gputex.files.read.formats import cover_of, data_file_of, is_zarr_image
from gputex.pipeline.rows.outcomes import Facts, Rows
from gputex.pipeline.settings import KEYS
from gputex.pipeline.source import Item, Part

STATE_VERSION = 2
_APPLICATION_ID = 0x47505458  # GPTX
_COMMIT_SECONDS = 0.5
_TABLES = (
    "TABLE IF NOT EXISTS notes (key TEXT PRIMARY KEY, value TEXT)",
    "TABLE IF NOT EXISTS parts (stamp TEXT, part INT, parts INT, plan INT, band INT,"
    " pixel_type TEXT, axes TEXT, counted INT, outside INT, fingerprint INT, rows BLOB,"
    " PRIMARY KEY (stamp, part))",
    # The rows of format 1 wait here until their files have been looked at.
    "TABLE IF NOT EXISTS chunks (stamp TEXT, part INT, parts INT, plan INT, rows BLOB,"
    " PRIMARY KEY (stamp, part))",
    # A file with no path cannot be reached, and is listed only for its rows.
    "TEMP TABLE found (id INTEGER PRIMARY KEY, name TEXT, label TEXT, path BLOB, mask BLOB,"
    " fit INT, channels TEXT, series TEXT, size INT, stamp TEXT, error TEXT, done INT)",
    "INDEX temp.by_name ON found (name)",
)
_IN_TABLE = "FROM found INDEXED BY by_name CROSS JOIN parts USING (stamp) WHERE error IS NULL"
_UNREACHABLE = "/missing"


class Summary(NamedTuple):
    """Of all the rows that belong in the table."""

    bytes: int
    counted: int
    outside: int
    pixel_types: set[str]
    axes: set[str]


class Chunk(NamedTuple):
    """Some rows of one image."""

    name: str
    label: str | None
    files: list[list[str]] | None
    """As in ``Found.channels``."""
    rows: bytes

    def name_of(self, channel: Channel) -> str:
        """That of the file that holds this channel."""
        for number, (own, name, _) in enumerate(self.files or ()):
            if str(channel).casefold() in (own.casefold(), str(number)):
                return name
        return self.name


class DamagedStateError(ValueError):
    """The file is not resume state that this release can use."""


class Job(NamedTuple):
    """An item, and where its outcome goes."""

    item: Item
    file: int
    size: int
    part: int = 0
    parts: int = 1
    plan: int = 0
    band: int = 0
    """The same for parts that lie side by side, whose rows must be sorted together."""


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
                "in the temporary folder, and run the same command again to resume."
            ) from None
        raise


class Store:
    def __init__(self, database: sqlite3.Connection, name: str) -> None:
        self._database = database
        self._run = run = database.execute
        self._committed = time.monotonic()
        self._had_parts = True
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

    def clear(self) -> None:
        """Forget every row and note."""
        self.drop_rows(and_old=True)
        self._run("DELETE FROM notes")
        self._database.commit()
        self._run("VACUUM")

    def list_files(
        self, images: Iterable[Found], has_masks: bool, empty_links: list[Found]
    ) -> None:
        """Record this run's files, and mark those whose rows are all here already."""
        unreachable = []

        def describe(image: Found) -> tuple[Any, ...]:
            size, stamp = _identity(image.path)
            problem, channels, (mask, fit) = image.problem, None, image.mask or (None, None)
            if stamp == _UNREACHABLE:
                unreachable.append(image)
                problem = None  # opening it gives the reason
            if image.channels:
                sizes, stamps = zip(*(_identity(path) for *_, path in image.channels), strict=True)
                channels, size = json.dumps(image.channels), sum(sizes)
                stamp += f"+{zlib.crc32(repr([image.channels[0][0], stamps]).encode()):x}"
            if series := json.dumps(image.series) if image.series else None:
                sizes, stamps = zip(*map(_identity, chain(*image.series)), strict=True)
                size, stamp = sum(sizes), f"{stamp}+{zlib.crc32(repr(stamps).encode()):x}"
            stamp += _identity(mask)[1] if mask else ""
            paths = os.fsencode(image.path), mask and os.fsencode(mask)
            files = *paths, fit, channels, series
            return image.name, image.label, *files, size, image.name + stamp, problem

        insert = "INSERT INTO found VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)"
        self._database.executemany(insert, map(describe, images))
        if has_masks:
            self._database.create_function("doubt", 3, Fit.doubt)
            self._run(
                "UPDATE found SET error = doubt(fit, users, best) FROM (SELECT mask AS used,"
                " count(*) AS users, min(fit) AS best FROM found GROUP BY mask)"
                " WHERE mask = used AND users > 1 AND error IS NULL"
            )
        for lost in unreachable + empty_links:
            if self._keep_rows_under(lost, 1 + has_masks) and lost in empty_links:
                reason = "is a link to a folder that is empty now, as if its drive were gone."
                self._run(insert, [lost.name, lost.label, b"", *[None] * 4, 0, lost.name, reason])
        self.mark_done()

    def _keep_rows_under(self, lost: Found, identities: int) -> bool:
        """List the files that had rows at or under a name that cannot be reached, if any."""
        prefix = "" if lost.name == "." else f"{lost.name.rstrip('/')}/"
        where = "WHERE stamp >= ? AND stamp < ?", [prefix, f"{prefix}\U0010ffff"]
        whole = self._run(
            f"SELECT stamp FROM parts {where[0]} GROUP BY stamp HAVING count(*) = max(parts)"
            " ORDER BY max(rowid)",
            where[1],
        )
        latest = {stamp.rsplit("/", identities)[0]: stamp for (stamp,) in whole}
        self._database.executemany(
            "INSERT INTO found (name, label, stamp, done) VALUES (?, ?, ?, 1)",
            [(name, lost.label_of(name), stamp) for name, stamp in latest.items()],
        )
        return bool(latest) or self._exists(f"chunks {where[0]}", where[1])

    def mark_done(self) -> None:
        if self._exists("parts"):
            self._run(
                "UPDATE found SET done = 1 WHERE error IS NULL"
                " AND (SELECT count(*) = max(parts) FROM parts WHERE stamp = found.stamp)"
            )
        self._had_parts = self._exists("parts WHERE part > 0")

    def counts(self) -> tuple[int, int, int, int]:
        """How many files there are, are done already and are left to do; and the bytes left."""
        left = "FILTER (WHERE NOT done AND error IS NULL)"
        return self._run(
            f"SELECT count(*), count(*) FILTER (WHERE done), count(*) {left},"
            f" coalesce(sum(size) {left}, 0) FROM found"
        ).fetchone()

    def jobs(self, with_old_rows: bool = False) -> Iterator[Job]:
        """The files left to do, or those of them that have rows of format 1."""
        if with_old_rows and not self._exists("chunks"):
            return
        last, only = (
            0,
            "AND EXISTS (SELECT 1 FROM chunks WHERE stamp = found.stamp)" * with_old_rows,
        )
        while rows := self._run(
            "SELECT id, path, mask, channels, series, size, stamp FROM found"
            f" WHERE id > ? AND NOT done AND error IS NULL {only} ORDER BY id LIMIT 1024",
            [last],
        ).fetchall():
            for last, path, mask, channels, series, size, stamp in rows:
                files = tuple((c, path) for c, _, path in json.loads(channels)) if channels else ()
                slices = tuple(map(tuple, json.loads(series))) if series else ()
                paths = os.fsdecode(path), mask and os.fsdecode(mask)
                item = Item(*paths, None, stamp, files, slices)
                yield Job(item, last, size)

    def spread(self, count: int) -> list[Item]:
        """At most so many of the files left to do, from all over their list."""
        chosen = set(spread_evenly(range(self.counts()[2]), count))
        return [job.item for place, job in enumerate(self.jobs()) if place in chosen]

    def split(self, job: Job, parts: list[Part]) -> list[Job]:
        """The parts of a large file that are left to do."""
        plan, stamp = zlib.crc32(repr(parts).encode()), job.item.stamp
        self._run("DELETE FROM parts WHERE stamp = ? AND plan != ?", [stamp, plan])
        have = {part for (part,) in self._run("SELECT part FROM parts WHERE stamp = ?", [stamp])}
        bands = {part[:2]: index for index, part in enumerate(parts)}
        return [
            Job(
                job.item._replace(part=part),
                job.file,
                job.size,
                index,
                len(parts),
                plan,
                bands[part[:2]],
            )
            for index, part in enumerate(parts)
            if index not in have
        ]

    def add(self, finished: list[tuple[Job, Rows]]) -> None:
        if self._had_parts:  # under another pixel limit, of a file that is now done in one piece
            self.forget(*(job for job, _ in finished if job.parts == 1))
        self._database.executemany(
            "REPLACE INTO parts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                (job.item.stamp, job.part, job.parts, job.plan, job.band, *facts, data)
                for job, (data, facts) in finished
            ],
        )

    def forget(self, *jobs: Job) -> None:
        """Drop all the rows of these jobs' files."""
        stamps = [(job.item.stamp,) for job in jobs]
        self._database.executemany("DELETE FROM parts WHERE stamp = ?", stamps)

    def old_rows(self, job: Job) -> Iterator[tuple[Job, bytes]]:
        """The parts of a file that are in format 1."""
        query = "SELECT part, parts, plan, rows FROM chunks WHERE stamp = ?"
        for part, parts, plan, data in self._run(query, [job.item.stamp]):
            yield job._replace(part=part, parts=parts, plan=plan, band=part), data

    def drop_old_rows(self, job: Job) -> None:
        self._run("DELETE FROM chunks WHERE stamp = ?", [job.item.stamp])

    def fail(self, job: Job, reason: str) -> None:
        """Leave a file out of this run's table. The next run tries it again."""
        self._run("UPDATE found SET error = ? WHERE id = ?", [reason, job.file])

    def checkpoint(self) -> None:
        """Commit, unless that was done a moment ago."""
        if time.monotonic() - self._committed >= _COMMIT_SECONDS:
            self._database.commit()
            self._committed = time.monotonic()

    def failures(self) -> list[tuple[str, str]]:
        return self._run(
            "SELECT name, error FROM found WHERE error IS NOT NULL ORDER BY name"
        ).fetchall()

    def kept(self) -> int:
        """How many files are in the table although they cannot be reached."""
        return self._value("SELECT count(*) FROM found WHERE path IS NULL")

    def names(self) -> Iterator[str]:
        """Those of this run's images."""
        return (name for (name,) in self._run("SELECT name FROM found ORDER BY id"))

    def names_without_rows(self) -> Iterator[str]:
        """Those of the images that were read, and held nothing to measure."""
        query = f"SELECT name {_IN_TABLE} GROUP BY name HAVING NOT total(length(rows))"
        return (name for (name,) in self._run(query))

    def chunks(self, row_bytes: int) -> Iterator[Chunk]:
        """Everything that belongs in the table, in its order."""
        query = f"SELECT id, band, name, label, channels, rows {_IN_TABLE} ORDER BY name, id, part"
        for _, band in groupby(self._run(query), itemgetter(0, 1)):
            (*_, name, label, files, data), *others = band
            if others:
                joined = b"".join([data, *(other[-1] for other in others)])
                rows = np.frombuffer(joined, "<f8").reshape(-1, row_bytes // 8)
                data = rows[np.lexsort(rows[:, len(KEYS) - 1 :: -1].T)].tobytes()
            yield Chunk(name, label, files and json.loads(files), data)

    def facts(self) -> Iterator[tuple[str, Facts]]:
        """The name and the facts of each file in the table."""
        parts = self._run(f"SELECT name, {', '.join(Facts._fields)} {_IN_TABLE} ORDER BY name")
        for name, group in groupby(parts, lambda part: part[0]):
            yield name, Facts.joined([Facts(*part[1:]) for part in group])

    def summary(self) -> Summary:
        *totals, types, axes = self._run(
            "SELECT total(length(rows)), total(counted), total(outside),"
            f" group_concat(DISTINCT pixel_type), group_concat(DISTINCT axes) {_IN_TABLE}"
        ).fetchone()
        size, counted, outside = map(int, totals)
        kinds = set(types.split(",")) if types else set()
        return Summary(size, counted, outside, kinds, set(axes or "") - {","})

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


def _identity(path: str) -> tuple[int, str]:
    """A file's size, and text that changes when it does, even if its date is put back."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return 0, _UNREACHABLE
    if stat.S_ISDIR(status.st_mode):  # unless it is Zarr, it is here because it cannot be listed
        return _folder_identity(path) if is_zarr_image(path) else (0, _UNREACHABLE)
    size = status.st_size
    stamp = f"/{size:x}.{status.st_mtime_ns:x}.{status.st_ctime_ns:x}.{status.st_ino:x}"
    if os.access(cover := cover_of(path), os.F_OK):
        stamp += _identity(cover)[1].replace("/", "+")
    if (data := data_file_of(path)) and not data_file_of(data):
        more, mark = _identity(data)
        size, stamp = size + more, stamp + mark.replace("/", "+")
    return size, stamp


def _folder_identity(path: str) -> tuple[int, str]:
    """The same for all the files in a folder together."""
    total = digest = 0
    for folder, _, names in os.walk(path):
        for name in names:
            size, stamp = _identity(str(Path(folder, name)))
            total, digest = total + size, digest + zlib.crc32(os.fsencode(name + stamp))
    return total, f"/{total:x}.{digest:x}"
