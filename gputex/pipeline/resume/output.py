"""A table on disk, the files beside it, and the rules for when it may be replaced."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa

from gputex.core.errors import DeviceError
from gputex.descriptors import FeatureSet
from gputex.files.paths import PathLike, path_from, printable
from gputex.files.tables import read_description, table_format
from gputex.files.write.atomic import WriteError, remove_drafts
from gputex.files.write.ownership import claim, may_replace
from gputex.files.write.seal import companions
from gputex.files.write.table_writer import write_table
from gputex.pipeline.options import Options
from gputex.pipeline.resume import format_1
from gputex.pipeline.resume.store import DamagedStateError, Store, open_store
from gputex.pipeline.resume.table import stored_table
from gputex.pipeline.rows.form import RowForm, given_settings

_ERRORS = "errors"


class Output:
    def __init__(
        self, path: PathLike, features: FeatureSet, options: Options, inputs: list[str]
    ) -> None:
        self.path, self.overwrite = Path(path).expanduser(), options.overwrite
        if self.path.is_dir():
            raise ValueError(f"{path} is a folder; name a file in it, such as features.parquet.")
        table_format(path)
        self.given, self.masks = given_settings(features, options), options.mask_source
        # Beside the real file, so that two names for one output share one lock.
        self.state = Path(f"{os.path.realpath(self.path)}.resume")
        self.errors = Path(f"{self.path}.errors.csv")
        self.files = [self.path, self.state, Path(f"{self.state}-journal"), self.errors]
        self.files += companions(self.path) + companions(self.errors)
        # Where the images lie: the folders given, and FOLDER/* for files given one by one.
        self.folders = {f"{path}{os.sep}" for path in inputs if os.path.isdir(path)}  # noqa: PTH112
        self.places = set(self.folders)
        if len(self.folders) < len(set(inputs)):
            self.places |= {f"{os.path.dirname(path)}{os.sep}*" for path in inputs}  # noqa: PTH120
        if options.manifest:
            self.places = {options.manifest.path}
        self.origin = _origin(sorted(self.places), self.masks)

    @contextmanager
    def open(self) -> Iterator[Store]:
        """Lock the output, check that it may be replaced, and keep the rows that still apply."""
        is_new = not self.state.exists()
        if is_new:
            self._check_table([])
        try:
            self.state.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ValueError(
                f"Cannot make the folder of {printable(str(self.path))} ({error.strerror}); "
                "choose another output."
            ) from None
        try:
            with ExitStack() as once_closed, ExitStack() as stack:
                try:
                    store = stack.enter_context(open_store(self.state))
                except DamagedStateError:
                    if not self.overwrite:
                        raise
                    self.state.unlink()
                    store = stack.enter_context(open_store(self.state))
                try:
                    self._take_over(store)
                    yield store
                except (ValueError, FileExistsError, DeviceError):
                    if is_new and not store.has_rows():  # a refused job leaves nothing behind
                        once_closed.callback(self.state.unlink)  # Windows keeps an open file
                    raise
        except DamagedStateError as error:
            raise ValueError(
                f"{error}; delete it and pass `overwrite=True` to start afresh."
            ) from None

    def check_inputs(self, store: Store) -> None:
        """Refuse to drop the rows of folders that were simply not given this time."""
        if self.overwrite or not store.has_rows():
            return
        before = store.note("inputs", [])
        prefixes = tuple(self.folders)
        lost = [old for old in before if old not in self.places and not old.startswith(prefixes)]
        moved = len(lost) < len(before) or store.has_usable_rows(or_old=True)
        for old in lost:
            if not moved or Path(old.rstrip("*")).exists():
                self._refuse(f"{self.path} was made from other images, {old}")

    def begin(self, store: Store) -> None:
        """From here on, the table that is there may be this run's or an earlier one's."""
        origins = list(dict.fromkeys([*_origins(store), self.origin]))
        store.set_notes(
            inputs=sorted(self.places), settings=self._settings(), origins=origins, complete=False
        )

    def finish(
        self,
        store: Store,
        form: RowForm,
        failures: list[tuple[str, str]],
    ) -> None:
        """Write the errors table and then the table itself."""
        self._check_table(_origins(store))  # it may have been edited during a long run
        try:
            if failures:
                names, reasons = zip(*failures, strict=True)
                write_table(pa.table({"path": names, "error": reasons}), self.errors, _ERRORS)
            table, features = stored_table(store, form), form.table_columns.names
            root = form.plan.listing.root
            settings = form.recorded() | {"folder": path_from(self.path.parent, root or ".")}
            write_table(table, self.path, self.origin, settings=settings, features=features)
        except WriteError as error:
            raise OSError(
                f"{error} The rows are kept, so put that right and run the same command again."
            ) from None
        if not failures:
            for file in (self.errors, *companions(self.errors)):
                file.unlink(missing_ok=True)
        store.drop_stale()
        store.set_notes(origins=[self.origin], complete=True)

    def _take_over(self, store: Store) -> None:
        if store.version == 1:
            format_1.adopt_errors_table(self.errors, _ERRORS)
        claim(self.errors, _ERRORS, self.overwrite)
        before, finished = store.note("settings"), store.note("complete", False)
        if before and before["masks"] and self.masks and not Path(before["masks"]).exists():
            before["masks"] = self.masks  # they have moved; rows are kept only for unchanged ones
        if finished and (self.overwrite or not self.path.exists()):
            store.clear()
        elif before is not None and (changes := _changes(before, self._settings())):
            if store.has_rows() and not self.overwrite:
                what = "was made" if finished else "is being made, by an unfinished run,"
                self._refuse(f"{self.path} {what} with {changes}")
            self._check_table(_origins(store) if finished else [])  # then it has no rows
            store.drop_rows(and_old=True)
        self._check_table(_origins(store))
        for file in self.files:
            remove_drafts(file)

    def _check_table(self, earlier: list[str]) -> None:
        """Refuse a table unless it is this job's, or of one of these earlier runs of it."""
        if self.overwrite or may_replace(self.path, *earlier):
            return
        made = (read_description(self.path) or {}).get("settings", {})
        if earlier:
            problem = "has been changed since gputex wrote it"
        elif "stride" not in made:
            problem = "exists, and is not a table from gputex extract"
        elif changes := _changes(made, self.given):
            problem = f"was made with {changes}"
        elif may_replace(self.path, self.origin):
            return
        else:
            problem = "was made from other images, or has been changed since gputex wrote it"
        self._refuse(f"{self.path} {problem}")

    def _settings(self) -> dict[str, Any]:
        return self.given | {"masks": self.masks}

    def _refuse(self, problem: str) -> NoReturn:
        raise FileExistsError(
            f"{printable(problem)}; choose another output, or pass `overwrite=True` to replace it."
        )


def _origin(places: list[str], masks: str | None) -> str:
    return json.dumps([places, masks])


def _origins(store: Store) -> list[str]:
    """Return the origins that the table may have been sealed with by earlier runs."""
    if (settings := store.note("settings")) is None:
        return []
    return store.note("origins", [_origin(store.note("inputs"), settings["masks"])])


def _changes(before: dict[str, Any], now: dict[str, Any]) -> str:
    """How earlier settings differ, in words; nothing if they do not."""
    changed = [
        f"no `{key}=`" if before.get(key) is None else f"`{key}={before[key]!r}`"
        for key in now
        if before.get(key) != now[key]
    ]
    return f"other settings ({', '.join(changed)})" if changed else ""
