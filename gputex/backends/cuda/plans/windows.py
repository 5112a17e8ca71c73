"""Launch plans for the kernels that slide windows over an image."""

from typing import NamedTuple

from gputex.backends.cuda.plans.launch import (
    WARP,
    Launch,
    Limits,
    divide_up,
    each,
    padded,
    power_below,
)

VARIANTS = {"moments": [""], "sliding": ["u8", "u16", "u32"], "boxes": ["u8", "u16", "u32"]}


class Slide(NamedTuple):
    """The kernels' struct of this name."""

    width: int
    levels: int
    tall: int
    wide: int
    down: int
    across: int
    rows: int
    columns: int
    offsets: int
    stretch: int


class Boxes(NamedTuple):
    """The kernels' struct of this name."""

    outer: int
    length: int
    inner: int
    size: int
    step: int
    windows: int
    stretch: int


def sliding(slide: Slide, each: int, limits: Limits) -> tuple[Slide, Launch]:
    """Sets the stretch, for threads whose histograms take so many bytes each.

    With no shared memory, the histograms need room in global memory.
    """
    shared = WARP * each <= limits.shared_bytes // 2
    threads = min(128, power_below(limits.shared_bytes // 2 // max(each, 1))) if shared else 64
    # Enough threads to fill the card, each with enough windows to pay for its first one.
    wanted, line = (
        min(limits.processors * 1024, 2**30 // max(each, 1)),
        slide.columns * slide.offsets,
    )
    stretch = max(
        divide_up(2 * slide.tall, slide.down), divide_up(slide.rows, max(1, wanted // line))
    )
    blocks = divide_up(line * divide_up(slide.rows, stretch), threads)
    launch = Launch(blocks, (threads, 1), padded(threads * each) * shared)
    return slide._replace(stretch=stretch), launch


def boxes(shape: tuple[int, int, int], size: int, step: int) -> tuple[Boxes, Launch]:
    outer, length, inner = shape
    windows, stretch = (length - size) // step + 1, divide_up(size, step)
    launch = each(outer * divide_up(windows, stretch) * inner)
    return Boxes(*shape, size, step, windows, stretch), launch
