"""The size of the pixels that a volume, a scan or a slide is measured in."""

from collections.abc import Iterable

from gputex.files.read import Reading
from gputex.pipeline.source import Source

SPACING = ("spacing_z", "spacing_y", "spacing_x")
"""The columns for volumes and scans, in millimetres."""
MPP = ("mpp_y", "mpp_x")
"""The columns for slides, in micrometres."""
_ALIKE = 1.05  # the greatest ratio of two sizes that passes without a word


def measured_size(source: Source, index: int) -> dict[str, float]:
    """Return the sides of a page's pixels as it is read, by column; none for other images.

    A volume's are in the axes that its features are taken in, after any resampling.
    """
    image, reading = source.image, source.image.reading
    is_scan = reading.volume or image.convention == "medical"
    is_slide = image.is_slide or reading.mpp or reading.tissue or reading.pixel_size
    if not (is_scan or is_slide) or not (size := source.pixel_size(index)):
        return {}
    if not is_scan:
        return _rounded(zip(MPP, size, strict=True))
    sides = [side / 1e3 for side in (image.slice_step or 0, *size)]
    if reading.volume:
        pairs = zip(reading.voxel_sides, source.volumes.turn.order, strict=True)
        sides = [new or sides[axis] for new, axis in pairs]
    return _rounded(zip(SPACING, sides, strict=True))


def spacing_in(size: dict[str, float], ndim: int) -> tuple[float, ...] | None:
    """Return a scan's millimetres along each of its last so many axes, if a size has them all."""
    columns = SPACING[-ndim:]
    return tuple(map(size.__getitem__, columns)) if size.keys() >= set(columns) else None


def in_millimetres(micrometres: Iterable[float]) -> tuple[float, ...]:
    """Return the sides of a pixel in millimetres."""
    return tuple(_to_common_digits(side / 1e3) for side in micrometres)


def size_warnings(sizes: Iterable[tuple[str, dict[str, float]]], reading: Reading) -> list[str]:
    """Return what to say if these named images were measured in pixels of different sizes."""
    if reading.mpp:
        return []
    least, most = dict[str, tuple[float, str]](), dict[str, tuple[float, str]]()
    for name, size in sizes:
        for column, side in size.items():
            least[column] = min(least.get(column, (side, name)), (side, name))
            most[column] = max(most.get(column, (side, name)), (side, name))
    compared = [column for column in least if reading.volume or column != SPACING[0]]
    ratios = [(most[column][0] / least[column][0], column) for column in compared]
    ratio, column = max(ratios, default=(1, ""))
    if ratio <= _ALIKE:
        return []
    unit, fix = ("µm", "`mpp=`") if column in MPP else ("mm", "`volume=True` and `spacing=`")
    ends = " and ".join(
        f"{side:.4g} {unit} in {name}" for side, name in (least[column], most[column])
    )
    return [
        f"The pixel sizes differ ({column} is {ends}), and features depend on them; to measure "
        f"all at one size, give {fix}."
    ]


def _rounded(sides: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Return the known sides by their columns."""
    return {column: _to_common_digits(side) for column, side in sides if side > 0}


def _to_common_digits(side: float) -> float:
    """Return a length without the digits that only some formats keep."""
    return float(f"{side:.6g}")
