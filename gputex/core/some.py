"""Naming the first few of many things in a message."""

from collections.abc import Iterable, Sequence

_NAMED = 10


def first_few(names: Sequence[str], most: int, count: int | None = None) -> str:
    """Return text such as ``a, b and 3 more``. ``count`` is the total, if only some are given."""
    left_out = (len(names) if count is None else count) - most
    shown = ", ".join(names[:most])
    return f"{shown} and {left_out:,} more" if left_out > 0 else shown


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
        """Return text such as ``2 files: a.png, b.png``."""
        ending = "s" if self.count > 1 else ""
        return f"{self.count:,} {noun}{ending}: {first_few(self.names, _NAMED, self.count)}"

    def __bool__(self) -> bool:
        return bool(self.count)
