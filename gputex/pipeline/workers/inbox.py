"""Bringing the results of calls to the main thread."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Self

_POLL_SECONDS = 0.5


class Inbox:
    """Other threads put results here, and wait while too many are unread."""

    def __init__(self, most_unread: int) -> None:
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._places = threading.Semaphore(most_unread)
        self._is_closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._places.release()

    def put(self, results: Any) -> None:
        self._places.acquire()
        if self._is_closed:  # nobody reads any more, so the next thread need not wait either
            self._places.release()
        else:
            self._messages.put(results)

    def drain(
        self,
        futures: Iterator[Future[Any]],
        window: Callable[[], int],
        receive: Callable[[Any], None],
    ) -> None:
        """Keep a ``window`` of the futures running. Pass on their results, and all that is put.

        After a while with neither, ``receive`` gets None.
        """
        running, most, asked = 0, window(), time.monotonic()
        while True:
            if time.monotonic() - asked > _POLL_SECONDS:  # a cluster may grow
                most, asked = window(), time.monotonic()
            while running < most and (future := next(futures, None)):
                future.add_done_callback(self._messages.put)
                running += 1
            if not running:
                return
            try:
                message = self._messages.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                receive(None)
                continue
            if isinstance(message, Future):
                running -= 1
                receive(message.result())
            else:
                self._places.release()
                receive(message)
