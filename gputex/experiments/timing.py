"""Timing methods against each other, in a way that other work on the machine hardly disturbs."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from gputex.core.slices import spread_evenly
from gputex.experiments.measurements import Key, Table

ROUNDS = 5
SECONDS = 0.04
"""In each round, a call is repeated for at least this long."""
MOST_TILES = 400


def some_of(tiles: np.ndarray) -> np.ndarray:
    """Return the tiles to time, from all over a stack."""
    return np.array(spread_evenly(list(tiles), MOST_TILES))


def speed_table(
    calls: Mapping[Key, Callable[[], object]], tiles: int, how: str, device: str
) -> Table:
    """Return the time for a tile of calls that each handle so many, by method and step.

    The calls take turns, so a slow spell of the machine falls on all of them.
    """
    if device == "cpu":
        clock, measure = time.process_time, "processor time, summed over threads"
    else:
        clock, measure = time.perf_counter, "elapsed time, with the copies to and from the card"
    table = Table(
        "speed",
        "Time for a tile (µs)",
        f"{how} This is {measure}, over {ROUNDS} rounds in which the methods take turns. It shows "
        "gputex's code on this device, not the authors'.",
        ("method", "step"),
    )
    for call in calls.values():
        call()  # the first may build tables or compile kernels
    for _ in range(ROUNDS):
        for key, call in calls.items():
            start, count, spent = clock(), 0, 0.0
            while spent <= SECONDS:
                call()
                count, spent = count + 1, clock() - start
            table.runs.setdefault(key, []).append(1e6 * spent / count / tiles)
    return table
