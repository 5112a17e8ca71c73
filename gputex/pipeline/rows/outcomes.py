"""What can come of an item."""

from typing import NamedTuple, TypeAlias

from gputex.pipeline.rows.fingerprint import MODULUS
from gputex.pipeline.source import Part
from gputex.pipeline.workers.pool import Failed


class Facts(NamedTuple):
    """What was learnt about some pixels while they were at hand."""

    pixel_type: str
    axes: str = ""
    """Which of ``z`` and ``t`` its pages have."""
    counted: int = 0
    outside: int = 0
    """Of the counted pixels, those outside the grey range. Both are 0 if there is none."""
    fingerprint: int = 0
    """The same for copies of a picture. That of a file is the sum of its parts'."""

    @classmethod
    def joined(cls, parts: list["Facts"]) -> "Facts":
        """Those of several pages or parts together."""
        if len(parts) == 1:
            return parts[0]
        types, axes, counted, outside, prints = zip(*parts, strict=True)
        any_has = "".join(sorted(set("".join(axes))))
        return cls(types[0], any_has, sum(counted), sum(outside), sum(prints) % MODULUS)


class Rows(NamedTuple):
    data: bytes
    """Little-endian float64: the keys and the features of each row."""
    facts: Facts


class Parts(NamedTuple):
    """The file is large, and is to be done in these parts."""

    parts: list[Part]


Outcome: TypeAlias = Rows | Parts | Failed
