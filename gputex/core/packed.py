"""A long, unchanging list that takes little memory."""

import pickle
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

Record = TypeVar("Record", bound=tuple[Any, ...])

_CHUNK = 1024


class PackedList(Sequence[Record]):
    """Named tuples of one type, held as compressed chunks. Reading them in order is quick."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._chunks: list[bytes] = []
        self._length = 0
        self._last_read: tuple[int, list[Record]] = (-1, [])
        records = iter(records)
        while chunk := list(islice(records, _CHUNK)):
            self._type: Any = type(chunk[0])
            self._chunks.append(zlib.compress(pickle.dumps(list(map(tuple, chunk))), 1))
            self._length += len(chunk)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[each] for each in range(self._length)[index]]
        chunk, place = divmod(range(self._length)[index], _CHUNK)
        return self._chunk(chunk)[place]

    def __iter__(self) -> Iterator[Record]:
        for chunk in range(len(self._chunks)):
            yield from self._chunk(chunk)

    def _chunk(self, number: int) -> list[Record]:
        last_number, records = self._last_read
        if number != last_number:
            fields = pickle.loads(zlib.decompress(self._chunks[number]))
            records = list(map(self._type._make, fields))
            self._last_read = number, records
        return records
