"""What is learnt about an image's pixels while they are at hand."""

from typing import NamedTuple

from gputex.pipeline.rows.fingerprint import MODULUS


class PixelStats(NamedTuple):
    """Statistics of one page, one part or one file."""

    pixel_type: str
    axes: str = ""
    """Which of ``z`` and ``t`` its pages have."""
    counted: int = 0
    outside: int = 0
    """The counted pixels outside the grey range. Both counts are 0 if there is no range."""
    fingerprint: int = 0
    """Equal for copies of a picture. That of a file is the sum of its parts'."""

    @classmethod
    def joined(cls, parts: list["PixelStats"]) -> "PixelStats":
        """Return the statistics of several pages or parts together."""
        if len(parts) == 1:
            return parts[0]
        types, axes, counted, outside, prints = zip(*parts, strict=True)
        any_has = "".join(sorted(set("".join(axes))))
        return cls(types[0], any_has, sum(counted), sum(outside), sum(prints) % MODULUS)


class Rows(NamedTuple):
    """The outcome of a job that gives rows."""

    data: bytes
    """Little-endian float64: the keys and the features of each row."""
    stats: PixelStats
