"""The rows of a manifest or of metadata, found by their image and then by object."""

from collections.abc import Sequence

from gputex.core.some import Some
from gputex.files.sheets import Row, Sheet, column_name

Key = tuple[str, ...]


class KeyedRows:
    """A subclass adds the rows under its own keys, and gives ``key_of``."""

    def __init__(self, sheet: Sheet, key_columns: Sequence[str]) -> None:
        self.name, self.by_object = sheet.name, "object" in sheet.columns
        self.columns = [name for name in sheet.columns if name not in (*key_columns, "object")]
        self.rows: dict[Key, dict[int, Row]] = {}
        """By key and then by object, which is 0 unless the rows are for objects."""
        self.shown: dict[Key, str] = {}
        """Each key as it was typed."""
        self.duplicates = Some()

    def key_of(self, name: str, mask: str | None, matched: Row) -> Key | None:
        """Return the key of an image's rows, if it has any."""
        raise NotImplementedError

    def add(self, key: Key, shown: str, row: Row) -> None:
        """Add a row. One that differs from another of its key and object is refused."""
        try:
            number = int(float(row.get("object", "nan"))) if self.by_object else 0
        except (ValueError, OverflowError):
            raise ValueError(
                f"{self.name} has {row.get('object', 'nothing')!r} as an object of {shown}; give "
                "each object's number in its mask."
            ) from None
        self.shown.setdefault(key, shown)
        values = {column: row[column] for column in self.columns if column in row}
        earlier = self.rows.setdefault(key, {}).setdefault(number, values)
        if earlier is values:
            return
        which = f"{shown}, object {number}" if self.by_object else shown
        if earlier != values:
            raise ValueError(
                f"{self.name} has duplicate rows for {which} that differ; keep one or, if they are "
                "for the objects of a mask, give each one's number in a column named object."
            )
        self.duplicates.add(which)


def chosen_column(option: str, given: str, columns: Sequence[str], where: str) -> str:
    """Return the column that an option names, in any letter case, or refuse it."""
    for column in columns:
        if column_name(column) == column_name(given):
            return column
    there = f"choose `{option}=` from {', '.join(columns)}" if columns else f"leave out `{option}=`"
    raise ValueError(f"there is no column {given!r} in {where}; {there}.")
