"""The default bound on memory holds on a machine of any size."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from gputex.pipeline import collect, devices
from gputex.pipeline.devices import FreeCard
from gputex.pipeline.workers.budget import Budget, read_size
from gputex.pipeline.workers.pool import Pool


@pytest.fixture(autouse=True)
def many_cores(monkeypatch):
    monkeypatch.setattr("gputex.pipeline.workers.budget.cpu_count", lambda: 64)
    monkeypatch.setattr("gputex.pipeline.workers.budget.available_memory", lambda: 4e9)


@pytest.mark.parametrize("is_known", [True, False])
def test_calls_together_stay_within_the_bound_and_a_huge_one_runs_alone(is_known):
    needs = np.random.default_rng(0).choice([10**5, 10**8, 10**9], 300, p=[0.9, 0.09, 0.01])
    budget, lock, running, seen = Budget(), threading.Lock(), [], []

    def call(need):
        with budget.lease(need if is_known else 0) as lease:
            if need > lease.size:
                budget.grow(lease, need)
            with lock:
                running.append(need)
                seen.append(list(running))
            time.sleep(0.001)
            with lock:
                running.remove(need)
        budget.expect(need)
        return need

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

    def call(_):
        with budget.lease(need):
            return barrier.wait()

    with ThreadPoolExecutor(together) as pool:
        assert sorted(pool.map(call, range(together))) == [*range(together)]
    assert budget.workers(max(need, 4_000_000)) == together


@pytest.mark.parametrize(
    ("card", "need", "contexts"),
    [
        (FreeCard("cuda:0", 8 * 2**30), 10**7, 9),
        (FreeCard("cuda:0", 8 * 2**30), 1_500_000_000, 3),  # large volumes
        (FreeCard("cuda:0", 2**28), 10**7, 1),
        (FreeCard("cuda:0", 80 * 2**30, is_exclusive=True), 10**7, 1),
    ],
)
def test_a_card_serves_as_many_workers_as_its_memory_holds(card, need, contexts):
    budget = Budget(memory="64GB")
    budget.use_cards(card.contexts(need))
    assert budget.workers() == contexts


def test_sizes():
    sizes = ["8GB", "8g", "1.5 GiB", "500M", 10**9]
    assert list(map(read_size, sizes)) == [8e9, 8e9, 1.5 * 2**30, 5e8, 1e9]
    for size in ("8", "lots", "-1GB", "", True):
        with pytest.raises(ValueError, match="such as 8GB"):
            read_size(size)


def test_a_worker_waits_for_memory_before_it_decodes_a_larger_image(photos, monkeypatch):
    photos.add("a.png")
    Image.new("RGB", (2000, 1000)).save(photos.path / "b.png")
    asked, grow = [], Budget.grow
    monkeypatch.setattr(Budget, "grow", lambda *given: (asked.append(given[2]), grow(*given)))
    assert collect(photos, "riu2", device="cpu")[0].num_rows == 2
    assert 5 * 2000 * 1000 < max(asked) < 8 * 2000 * 1000


def test_an_error_of_the_users_own_class_comes_back_from_a_worker():
    class OwnError(Exception):
        pass

    def fail(text, _worker):
        raise OwnError(text)

    with Pool(1) as pool, pytest.raises(OwnError, match="mine"):
        pool.one(fail, "mine")


@pytest.mark.parametrize(
    ("computing", "on_host", "contexts", "takes_card"),
    [
        (1e13, 1e12, 9, True),
        (1e13, 2e12, 1, False),  # one worker would do all the reading and writing
        (1e12, 8e12, 9, False),  # as in segment, where most of the work is the host's
        (1e12, 8e12, 16, True),
        (1e8, 1e7, 16, False),  # it is over before CUDA has started
    ],
)
def test_auto_takes_a_card_only_if_its_workers_beat_all_cores(
    computing, on_host, contexts, takes_card
):
    load = devices.Workload(computing, on_host, kernels=4, need=0)
    assert devices._card_is_quicker(Pool(workers=16), load, contexts) == takes_card
