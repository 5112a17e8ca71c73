"""Progress bars."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def image_bar(files: int, show: bool) -> Any:
    """A bar, shown only on a terminal or in a notebook, that can move by part of a file."""
    layout = "{l_bar}{bar}| {n:,.0f}/{total:,} images [{elapsed}<{remaining}, {rate_noinv_fmt}]"
    hide = None if show and files else True
    return _ticking(total=files, unit=" images", bar_format=layout, disable=hide)


def pixel_bar(pixels: int, show: bool) -> Any:
    """A bar that waits a moment, so quick jobs show none, and is sparing in a log."""
    live = sys.stderr.isatty()
    pace = {"delay": 0.3 if live else 2, "mininterval": 0.1 if live else 5}
    return _ticking(total=pixels, unit=" px", unit_scale=True, disable=not show, **pace)


@contextmanager
def _ticking(**options: Any) -> Iterator[Any]:
    """A tqdm bar whose clock goes on during a long step."""
    from tqdm.auto import tqdm

    def tick() -> None:
        while not (bar.disable or finished.wait(0.5)):
            bar.update(0)

    finished = threading.Event()
    with tqdm(leave=False, miniters=0, smoothing=0, **options) as bar:
        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield bar
        finally:
            finished.set()
            clock.join()
