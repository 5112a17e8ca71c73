"""Which devices a run uses, and how many workers may start CUDA on them.

Each worker that computes on a card has a CUDA context of its own. So no pixel passes through the
main process, nothing waits for a lock, and the main process never starts CUDA. A context takes
some of the card's memory, so a small card serves fewer workers than a large one.
"""

import math
import re
from typing import NamedTuple

from gputex.backends import choice, gpu_count, select, settled
from gputex.backends.cuda import probe
from gputex.core.errors import DeviceError
from gputex.pipeline.report import say
from gputex.pipeline.workers.pool import Failed, Pool
from gputex.pipeline.workers.worker import Worker

ALL_CARDS = "cuda:all"
_CONTEXT_BYTES = 2**29  # an estimate, on the high side, of what a context takes of a card
_LEAST_ARRAY_BYTES = 2**28  # for a worker's batches and their temporaries
_USABLE_SHARE = 0.9
_COMPUTE_MODE = 20  # the attribute that is not 0 if a card admits only one process


class Workload(NamedTuple):
    """A whole run's work, where labelling one pixel with a 3×3 pattern is 1."""

    computing: float
    on_host: float
    kernels: int
    need: int
    """The bytes that its largest job holds."""


class FreeCard(NamedTuple):
    device: str
    free_bytes: int
    is_exclusive: bool = False

    def contexts(self, need: int) -> int:
        """Return how many workers it serves, if their jobs hold so many bytes."""
        each = _CONTEXT_BYTES + max(need, _LEAST_ARRAY_BYTES)
        return 1 if self.is_exclusive else max(1, int(_USABLE_SHARE * self.free_bytes / each))


def one_device(device: str) -> str:
    """Return the device for work that is not spread over cards."""
    return "cuda" if device == ALL_CARDS else device


def check_device(device: str) -> None:
    """Refuse an unknown device, and a card where there is no driver, without starting CUDA."""
    is_card = re.fullmatch(r"cuda(:\d+|:all)?", device) and probe.driver_version()
    if device != "auto" and not is_card:
        select(one_device(device))


def may_use_card(device: str) -> bool:
    """Whether there is a choice to make."""
    return device != "cpu" and (device != "auto" or bool(probe.driver_version()))


def use_devices(pool: Pool, device: str, load: Workload) -> None:
    """Give the pool's workers the cards that were asked for or, for ``auto``, a card that pays."""
    if pool.cards or not may_use_card(device):
        return
    if device == "auto" and not _card_is_quicker(pool, load, contexts=pool.budget.cores):
        return
    cards = pool.one(_free_cards, device)
    if isinstance(cards, Failed):
        if device != "auto":
            raise DeviceError("starting CUDA crashed; check the driver, or use the device cpu.")
        say("Using the CPU, since starting CUDA crashed.")
        return
    contexts = len(cards) * min((card.contexts(load.need) for card in cards), default=0)
    if cards and (device != "auto" or _card_is_quicker(pool, load, contexts)):
        pool.cards = [card.device for card in cards]
        pool.budget.use_cards(contexts)
    if len(pool.cards) != 1:  # the worker that looked has contexts that it would not use
        pool.processes.end_idle()


def _card_is_quicker(pool: Pool, load: Workload, contexts: int) -> bool:
    """Compare the CPU with workers that only read and write, once they have started CUDA."""
    on_cpu = (load.computing + load.on_host) / pool.budget.workers(load.need, contexts=0)
    with_card = load.on_host / pool.budget.workers(load.need, contexts)
    return choice.pays(on_cpu - with_card, load.kernels, cores=1)


def _free_cards(device: str, _: Worker) -> list[FreeCard]:
    if device == ALL_CARDS:
        select("cuda")  # says what is missing, if there is no card
        names = [f"cuda:{index}" for index in range(gpu_count())]
    else:
        names = [settled(device, work=math.inf)]
    cards = []
    for name in names:
        if name != "cpu":
            with select(name) as backend:
                runtime = backend.xp.cuda.runtime
                mode = runtime.deviceGetAttribute(_COMPUTE_MODE, runtime.getDevice())
                cards.append(FreeCard(name, runtime.memGetInfo()[0], is_exclusive=mode != 0))
    return cards
