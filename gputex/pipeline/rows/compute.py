"""Turning decoded batches into each item's rows, on one device."""

import threading
from concurrent.futures import Future
from itertools import accumulate, pairwise

import numpy as np

from gputex.backends import Backend, select
from gputex.backends.cpu import CpuBackend
from gputex.core.objects import Runs
from gputex.core.pixels import Pixels
from gputex.pipeline.rows.batch import CHANNEL, OBJECT, Batch, merge, pad_together
from gputex.pipeline.rows.decode import Decoded, decode
from gputex.pipeline.rows.outcomes import Facts, Outcome, Rows
from gputex.pipeline.settings import KEYS, Settings
from gputex.pipeline.source import Item
from gputex.pipeline.workers.pool import Failed, Room
from gputex.texture.ranges import Range
from gputex.texture.regions import object_features
from gputex.texture.stack import Stack
from gputex.texture.tensors import like
from gputex.texture.vectors import tile_features

_LARGEST_ID = 2**53  # rows are float64
_LARGEST_CHUNK = 999_000_000  # bytes that SQLite can store as one value
# Below these sizes, a call of its own costs a batch more than padding does.
_CPU_CALL_PIXELS = 1 << 16
_GPU_CALL_PIXELS = 1 << 20


def decode_and_compute(
    settings: Settings, is_long: bool, items: list[Item], room: Room
) -> list[Outcome]:
    """A whole task on the CPU: the outcomes of as many items as there is room for."""
    return compute(settings, [decode(settings, items, room)], CpuBackend(room.threads, is_long))[0]


def compute(settings: Settings, tasks: list[Decoded], backend: Backend) -> list[list[Outcome]]:
    """The outcomes of several decoded tasks, computed together."""
    starts = [0, *accumulate(map(len, tasks))]
    items = [item for task in tasks for item in task.items]
    batches = []
    for task, start in zip(tasks, starts, strict=False):
        shift = [start] + [0] * len(settings.keys)
        batches += [batch._replace(keys=batch.keys + shift) for batch in task.batches]

    # The rows of each part of a row: one for all, unless channels lie side by side.
    lead, measures = 1 + len(settings.keys), settings.columns
    tables = [[np.empty((0, lead + measure.features.width))] for measure in measures]
    small = _CPU_CALL_PIXELS if backend.xp is np else _GPU_CALL_PIXELS
    batches = pad_together(merge(batches), small)
    while batches:
        batch = batches.pop()
        try:
            rows = _rows(batch, backend, settings.reading.keep)
        except (ValueError, MemoryError) as error:  # such as ltp on 16 bits with no threshold
            owners = np.unique(batch.keys[:, 0]).astype(int).tolist()
            if len(owners) == 1:
                items[owners[0]] = Failed(str(error) or "there is not enough memory for it.")
            else:  # halve the suspects, so that it costs no other file its rows
                early = batch.keys[:, 0] < owners[len(owners) // 2]
                batches += [batch.take(early), batch.take(~early)]
            continue
        if len(tables) == 1:
            tables[0].append(rows)
        else:
            for k in np.unique(rows[:, CHANNEL]).astype(int).tolist():
                tables[k].append(rows[rows[:, CHANNEL] == k])

    is_sound = np.array([isinstance(item, Facts) for item in items], bool)
    first, *others = (_in_order(np.concatenate(each), is_sound) for each in tables)
    edges = np.searchsorted(first[:, 0], np.arange(len(items) + 1)).tolist()
    rows = np.concatenate([first[:, 1:], *(each[:, lead:] for each in others)], 1, dtype="<f8")
    for owner in np.flatnonzero(np.diff(edges) * settings.row_bytes > _LARGEST_CHUNK).tolist():
        items[owner] = Failed("gives too many rows at once; take it in pieces with `tile=`.")
    outcomes = [
        Rows(rows[low:high].tobytes(), item) if isinstance(item, Facts) else item
        for item, (low, high) in zip(items, pairwise(edges), strict=True)
    ]
    return [outcomes[low:high] for low, high in pairwise(starts)]


def _in_order(rows: np.ndarray, is_sound: np.ndarray) -> np.ndarray:
    """Sorted by owner and keys, without those of items that failed."""
    order = np.lexsort(rows[:, len(KEYS) :: -1].T)
    return rows[order[is_sound[rows[order, 0].astype(int)]]]


def _rows(batch: Batch, backend: Backend, keep: Range | None) -> np.ndarray:
    """A row for each tile, or each object in each tile: its owner, its keys and its features."""
    features, pixels, keys, regions, mask = batch
    if regions is None:
        # The extra axis says that narrow tiles are not channels.
        masks, ndim = None if mask is None else mask[:, None], pixels.ndim - 1
        stack = Stack(pixels[:, None], masks, ndim=ndim, keep=keep)
        if ndim == 2 and keys.shape[1] > 1 + len(KEYS):  # volumes come with their extent
            keys = _with_extent(keys, _tile_sums(_counted(pixels, mask, keep), pixels.shape))
        return np.column_stack([keys, tile_features(backend, stack, features)[:, 0]])

    (count, height, width), span = pixels.shape, int(regions.max()) + 1
    if count * span > _LARGEST_ID:
        raise ValueError("its mask holds huge values; number the objects from 1.")
    if count > 1:  # one tall image, in which no two tiles share an object
        offsets = np.arange(count)[:, None, None] * span
        regions = np.where(regions > 0, regions.astype(np.int64) + offsets, 0)
    masks = None if mask is None else mask.reshape(-1, width)
    stack = Stack(pixels.reshape(-1, width), masks, keep=keep)
    runs = known = Runs.of(regions := regions.reshape(-1, width))
    values = like(object_features(backend, stack, regions, runs, features), pixels)
    if (counted := _counted(pixels, mask, keep)) is not None:
        known = Runs.of(np.where(counted.reshape(-1, width), regions, 0))
    tiles, objects = np.divmod(runs.ids.astype(np.int64), span)
    keys = _with_extent(keys[tiles], known._replace(y=known.y % height).sums(runs.ids))
    keys[:, OBJECT] = objects
    return np.column_stack([keys, values])


def _counted(pixels: np.ndarray, mask: np.ndarray | None, keep: Range | None) -> np.ndarray | None:
    mask = Pixels(pixels, mask).keeping(keep).valid
    if pixels.dtype.kind == "f" and (missing := np.isnan(pixels)).any():
        return ~missing if mask is None else mask & ~missing
    return mask


def _tile_sums(counted: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray:
    """As ``Runs.sums``, for each tile."""
    count, height, width = shape
    if counted is None:
        return np.tile(height * width * np.array([2, height - 1, width - 1]) / 2, (count, 1))
    rows, columns = (counted.sum(axis, np.int64) for axis in (2, 1))
    return np.column_stack([rows.sum(1), rows @ np.arange(height), columns @ np.arange(width)])


def _with_extent(keys: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """With the area, and the centroid at the full resolution, in place of each pixel's size."""
    area, corners, scales = sums[:, :1], keys[:, 2:4], keys[:, -2:]
    centres = sums[:, 1:] / np.where(area, area, np.nan)
    return np.column_stack([keys[:, :-3], area, corners + centres * scales + (scales - 1) / 2])


class CardQueue:
    """One GPU, shared by many threads. What queues up while it is busy becomes its next batch."""

    def __init__(self, device: str) -> None:
        self.device = device
        self._waiting: list[tuple[Decoded, Future[list[Outcome]]]] = []
        self._queue = threading.Lock()
        self._turn = threading.Lock()

    def compute(self, settings: Settings, task: Decoded) -> list[Outcome]:
        mine: Future[list[Outcome]] = Future()
        with self._queue:
            self._waiting.append((task, mine))
        with self._turn:
            if not mine.done():
                with self._queue:
                    batch, self._waiting = self._waiting, []
                try:
                    results = compute(settings, [task for task, _ in batch], select(self.device))
                except Exception as error:
                    for _, future in batch:
                        future.set_exception(error)
                else:
                    for (_, future), outcomes in zip(batch, results, strict=True):
                        future.set_result(outcomes)
        return mine.result()
