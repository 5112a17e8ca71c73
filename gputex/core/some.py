"""Naming the first few of many things in a message."""

from collections.abc import Iterable

_NAMED = 10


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
        more = f" and {self.count - _NAMED:,} more" if self.count > _NAMED else ""
        ending = "s" if self.count > 1 else ""
        return f"{self.count:,} {noun}{ending}: {', '.join(self.names)}{more}"

    def __bool__(self) -> bool:
        return bool(self.count)
