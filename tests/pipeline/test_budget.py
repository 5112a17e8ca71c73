"""The default bound on memory holds on a machine of any size."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from PIL import Image

from gputex.pipeline.rows.decode import decode
from gputex.pipeline.settings import Settings
from gputex.pipeline.source import Item
from gputex.pipeline.workers.budget import Budget, read_size
from gputex.pipeline.workers.helpers import Helpers
from gputex.pipeline.workers.pool import Room, _measured


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    monkeypatch.setattr("gputex.pipeline.workers.budget.cpu_count", lambda: 64)
    monkeypatch.setattr("gputex.pipeline.workers.budget.available_memory", lambda: 4e9)


def test_calls_together_stay_within_the_bound_and_a_huge_one_runs_alone():
    needs = np.random.default_rng(0).choice([10**5, 10**8, 10**9], 300, p=[0.9, 0.09, 0.01])
    budget, lock, running, seen = Budget(), threading.Lock(), [], []

    def call(need):
        def attempt(room, _threads):
            if room < need:
                return None, need
            with lock:
                running.append(need)
                seen.append(list(running))
            time.sleep(0.001)
            with lock:
                running.remove(need)
            return need, need

        return budget.within(attempt, 300)

    with ThreadPoolExecutor(32) as pool:
        assert list(pool.map(call, needs.tolist())) == needs.tolist()
    assert [10**9] in seen
    assert all(len(now) == 1 or sum(now) + 70e6 * len(now) <= 780e6 for now in seen)


@pytest.mark.parametrize(
    ("available", "options", "need", "together"),
    [
        (4e9, {}, 10**5, 10),
        (32e9, {}, 72_000_000, 54),  # photographs of 12 megapixels
        (4e9, {"workers": 16}, 10**9, 16),
        (4e9, {"memory": "8GB"}, 10**9, 7),
        (1e12, {"workers": 16, "memory": "1GB"}, 72_000_000, 5),
    ],
)
def test_as_many_calls_run_side_by_side_as_fit(available, options, need, together, monkeypatch):
    monkeypatch.setattr("gputex.pipeline.workers.budget.available_memory", lambda: available)
    budget, barrier = Budget(**options), threading.Barrier(together, timeout=30)

    def attempt(room, _threads):
        return barrier.wait() if room >= need else None, need

    with ThreadPoolExecutor(together) as pool:
        places = pool.map(budget.within, [attempt] * together, [99] * together)
        assert sorted(places) == [*range(together)]
    assert budget.fit(max(need, 4_000_000)) == together


def test_sizes():
    sizes = ["8GB", "8g", "1.5 GiB", "500M", 10**9]
    assert list(map(read_size, sizes)) == [8e9, 8e9, 1.5 * 2**30, 5e8, 1e9]
    for size in ("8", "lots", "-1GB", "", True):
        with pytest.raises(ValueError, match="such as 8GB"):
            read_size(size)


def test_an_image_is_decoded_only_when_it_has_room(photos):
    photos.add("a.png")
    Image.new("RGB", (2000, 1000)).save(photos.path / "b.png")
    items = [Item(str(photos.path / name)) for name in ("a.png", "b.png")]
    work = partial(decode, Settings.check("riu2"))
    with Helpers(1) as helpers:
        first, need = helpers.call(_measured, work, items, Room(10**6, 1))
        assert (len(first), len(first.batches)) == (1, 1)
        assert 5 * 2000 * 1000 < need < 8 * 2000 * 1000
        assert len(helpers.call(work, items, Room(need, 1))) == 2


def test_an_error_of_the_users_own_class_comes_back_from_a_helper():
    class OwnError(Exception):
        pass

    def fail():
        raise OwnError("mine")

    with Helpers(1) as helpers, pytest.raises(OwnError, match="mine"):
        helpers.call(fail)
