"""Cutting a file into parts of bounded size: small pages together, and large ones apart."""

from gputex.files.read import ImageError, Page
from gputex.pipeline.settings import Settings
from gputex.pipeline.source import Part, Source
from gputex.pipeline.volumes import Volumes, in_groups

TASK_PIXELS = 1 << 22
PART_PIXELS = 1 << 24


def tile_grid(shape: tuple[int, ...], settings: Settings) -> tuple[int, int]:
    """The rows and columns of whole tiles on a page. Partial tiles at the edges are left out."""
    tile, stride = settings.tile, settings.stride
    if tile is None or stride is None:
        return 1, 1
    return max(0, (shape[0] - tile) // stride + 1), max(0, (shape[1] - tile) // stride + 1)


def tile_cost(page: Page, settings: Settings) -> int:
    """The memory that one tile takes, in pixels: itself, the gap around it, or its row."""
    tile, stride = settings.tile, settings.stride
    area = max(tile, stride) ** 2 if tile and stride else page.shape[0] * page.shape[1]
    return max(area, settings.row_bytes) * len(settings.measures(page))


def plan_parts(source: Source, settings: Settings) -> list[Part]:
    """Check every page, and cut the file."""
    count, limit = len(source.image), min(PART_PIXELS, settings.reading.max_pixels)
    parts: list[Part] = []
    first = total = 0
    for index in range(count):
        if index == 0 or not source.image.uniform:
            page = source.page(index)
            _check(page, settings, f"page {index} " if count > 1 else "")
            grid, cost = tile_grid(page.shape, settings), tile_cost(page, settings)
            size = grid[0] * grid[1] * cost
        large = settings.stride and size > limit
        if index > first and (large or total + size > TASK_PIXELS):
            parts.append(Part(range(first, index)))
            first, total = index, 0
        total += size
        if large:
            parts += _cut_page(page, index, grid, settings.stride or 1, cost)
            first, total = index + 1, 0
    return [*parts, Part(range(first, count))] if first < count else parts


def plan_volumes(volumes: Volumes, settings: Settings) -> list[Part]:
    """Check the volumes, and cut each into groups of objects."""
    channels, least = settings.measures(volumes.first).channels, settings.features.min_side
    for channel in channels:
        volumes.first.find_channel(channel)
    if not settings.masks and min(shape := volumes.whole.shape) < least:
        raise ImageError(
            volumes.image.path,
            f"is {'×'.join(map(str, shape[::-1]))}, smaller than the {least}×{least}×{least} that "
            "the features need.",
        )
    return [
        Part(range(volume, volume + 1), some)
        for volume in range(len(volumes))
        for some in in_groups(volumes.places(volume), PART_PIXELS // len(channels))
    ]


def _check(page: Page, settings: Settings, which: str) -> None:
    (height, width), tile = page.shape, settings.tile
    for measure in settings.measures(page):
        page.find_channel(measure.channel)
    if min(height, width) < (least := tile or settings.features.min_side):
        need = f"the tile of {tile}×{tile}; use a smaller `tile=`."
        if not tile:
            need = f"the {least}×{least} that the features need."
        raise ImageError(page.path, f"{which}is {width}×{height}, smaller than {need}")
    page.check_window(tile or height, tile or width, "read it in pieces with `tile=`")


def _cut_page(page: Page, index: int, grid: tuple[int, int], stride: int, cost: int) -> list[Part]:
    """Cut a page into parts, from the top down. A tile costs ``cost`` pixels."""
    rows, columns = grid
    block_height, block_width = page.block_shape
    # A part spans whole strips or stored tiles, so that few are decoded twice.
    fit = max(1, min(max(PART_PIXELS, block_height * block_width), page.max_pixels) // cost)
    tall = max(1, min(block_height // stride, fit)) if block_width < page.shape[1] else 1
    pages = range(index, index + 1)
    if (wide := fit // tall) < columns:
        return [
            Part(pages, range(rows)[row : row + tall], range(columns)[column : column + wide])
            for row in range(0, rows, tall)
            for column in range(0, columns, wide)
        ]
    step = fit // columns
    if step < rows and stride <= block_height <= step * stride:
        step -= step % (block_height // stride)
    return [
        Part(pages, range(row, min(row + step, rows)), range(columns))
        for row in range(0, rows, step)
    ]
