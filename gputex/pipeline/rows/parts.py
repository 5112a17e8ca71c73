"""Cutting a file into parts of bounded size: small pages together, and large ones apart."""

import math
from typing import NamedTuple

from gputex.core.slices import batches
from gputex.files.read import ImageError, Page
from gputex.pipeline.filtering import with_margins
from gputex.pipeline.options import Options
from gputex.pipeline.rows.form import RowForm
from gputex.pipeline.source import Source
from gputex.pipeline.task import Part
from gputex.pipeline.volumes import in_groups, voxels_in

CALL_PIXELS = 1 << 22
"""Small pages, and small images, are computed together up to this size."""
PART_PIXELS = 1 << 24
FILTERED_PIXELS = 1 << 20
"""Tiles that hold objects are filtered together up to this size."""
_MASK_BYTES = 24  # for each pixel, to sort it into its object
_ROW_COPIES = 3  # the features, the sorted rows, and those as they are sent
_OBJECT_ROW_BYTES = 1 << 25  # of one part
_LEAST_OBJECT = 100  # pixels, as assumed for tiles, whose masks are not read ahead


class Cost(NamedTuple):
    """What one part takes."""

    pixels: int
    held: int
    """The bytes of its tiles and rows, which wait for the other parts of a call."""
    passing: int
    """The bytes that are needed only while it is decoded, or while it is computed."""


def tile_grid(shape: tuple[int, ...], options: Options) -> tuple[int, int]:
    """Return the rows and columns of whole tiles on a page. Partial tiles are left out."""
    tile, stride = options.tile, options.stride
    if tile is None or stride is None:
        return 1, 1
    return max(0, (shape[0] - tile) // stride + 1), max(0, (shape[1] - tile) // stride + 1)


def cut(source: Source, form: RowForm) -> list[Part]:
    """Check every page or volume of an image, and return its parts."""
    return _cut_volumes(source, form) if form.plan.reading.volume else _cut_pages(source, form)


def cost_of(part: Part, source: Source, form: RowForm) -> Cost:
    """Return what a part takes, by the headers of the image and, without tiles, by its mask."""
    if form.plan.reading.volume:
        volumes = source.volumes
        places = volumes.some_places(part.pages.start, part.rows or ())
        places = with_margins(source, places, form.features)
        channels = form.measures(volumes.first).channels
        largest = max((math.prod(place.shape) for place in places), default=0)
        passing = source.decoder_bytes() + largest * form.features.working_bytes(3)
        return Cost(voxels_in(places) * len(channels), volumes.need(places, channels), passing)
    page, options = source.page(part.pages.start), form.plan.options
    if part.rows and part.columns:
        tiles = len(part.rows) * len(part.columns)
    else:
        tiles = len(part.pages) * math.prod(tile_grid(page.shape, options))
    measures = form.measures(page)
    pixels, area = tiles * _tile_pixels(page, form), math.prod(page.shape)
    if options.tile:
        area = options.tile**2
    size = max(page.type_of(measure.channel).itemsize for measure in measures)
    held = pixels * 2 * (size + page.may_lack_data)  # the window, and then its tiles
    samples = tiles
    if source.masks is not None:
        held += tiles * area * _MASK_BYTES
        samples = _most_objects(part, source, tiles, options.tile)
    row_bytes = samples * _sample_bytes(page, form)
    held += _ROW_COPIES * row_bytes
    if form.features.is_filtered and source.masks is not None:
        area = max(area, FILTERED_PIXELS)
    working = area * form.columns.features.working_bytes(2)
    return Cost(max(pixels, row_bytes), held, source.decoder_bytes() + working)


def _sample_bytes(page: Page, form: RowForm) -> int:
    """Return the bytes of the rows that one tile or object gives."""
    rows = len(form.measures(page)) if form.has_channel_rows else 1
    return rows * form.row_bytes


def _most_objects(part: Part, source: Source, tiles: int, tile: int | None) -> int:
    if tile:
        return tiles * _objects_in_tile(tile)
    return len(part.rows) if part.rows else sum(map(source.most_objects, part.pages))


def _objects_in_tile(tile: int) -> int:
    return max(1, tile**2 // _LEAST_OBJECT)


def _tile_pixels(page: Page, form: RowForm) -> int:
    """Return the memory that one tile takes, in pixels: itself, the gap around it, or its rows."""
    tile, stride = form.plan.options.tile, form.plan.options.stride
    area = max(tile, stride) ** 2 if tile and stride else page.shape[0] * page.shape[1]
    rows = _objects_in_tile(tile) if tile and form.plan.options.has_masks else 1
    return max(area, rows * form.row_bytes) * len(form.measures(page))


def _cut_pages(source: Source, form: RowForm) -> list[Part]:
    count, options = len(source.image), form.plan.options
    limit = min(PART_PIXELS, options.reading.max_pixels)
    parts: list[Part] = []
    first = total = 0
    for index in range(count):
        if index == 0 or not source.image.uniform:
            page = source.page(index)
            source.check_channels(page, form.measures(page).channels)
            _check_size(page, form, f"page {index} " if count > 1 else "")
            grid, cost = tile_grid(page.shape, options), _tile_pixels(page, form)
        size, pieces = grid[0] * grid[1] * cost, []
        if options.stride and size > limit:
            pieces = _cut_page(page, index, grid, options.stride, cost)
        elif source.masks is not None and not options.tile:
            object_bytes = _sample_bytes(page, form)
            size = max(size, source.most_objects(index) * object_bytes)
            pieces = _cut_objects(source, index, max(1, _OBJECT_ROW_BYTES // object_bytes))
        if index > first and (pieces or total + size > CALL_PIXELS):
            parts.append(Part(range(first, index)))
            first, total = index, 0
        total += size
        if pieces:
            parts += pieces
            first, total = index + 1, 0
    return [*parts, Part(range(first, count))] if first < count else parts


def _cut_objects(source: Source, index: int, most: int) -> list[Part]:
    """Return parts of so many of a page's objects, or none if the page need not be cut."""
    count = source.most_objects(index)
    if count <= most:
        return []
    page = range(index, index + 1)
    return [Part(page, range(count)[some]) for some in batches(count, most)]


def _cut_volumes(source: Source, form: RowForm) -> list[Part]:
    """Cut each volume into groups of objects."""
    volumes, least = source.volumes, form.features.min_side
    channels = form.measures(volumes.first).channels
    source.check_channels(volumes.first, channels)
    if source.masks is None and min(shape := volumes.whole.shape) < least:
        raise ImageError(
            volumes.image.path,
            f"is {'×'.join(map(str, shape[::-1]))}, smaller than the {least}×{least}×{least} that "
            "the features need.",
        )
    return [
        Part(range(volume, volume + 1), some)
        for volume in range(len(volumes))
        for some in in_groups(
            with_margins(source, volumes.places(volume), form.features),
            PART_PIXELS // len(channels),
        )
    ]


def _check_size(page: Page, form: RowForm, which: str) -> None:
    (height, width), tile = page.shape, form.plan.options.tile
    if min(height, width) < (least := tile or form.features.min_side):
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
