"""The thread in which sensors' sockets and timers run. One Network can serve thousands of sensors.

asyncio would do, but importing it takes a tenth of the memory that the whole client may use.
"""

from __future__ import annotations

import contextlib
import heapq
import itertools
import logging
import selectors
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import TypeVar

log = logging.getLogger("edge_sensor")

Callback = Callable[[], object]
Result = TypeVar("Result")


class Network:
    """`soon`, `blocking` and `stop` are for any thread. The rest are for callbacks."""

    def __init__(self, workers: Executor | None = None) -> None:
        """Without `workers`, each blocking job gets a thread that does not hold up the program's exit."""
        self._workers = workers
        self._selector = selectors.DefaultSelector()
        self._ready: deque[Callback] = deque()
        self._timers: list[tuple[float, int, Callback]] = []
        self._order = itertools.count()
        self._running = True
        self._bell, self._ringer = socket.socketpair()
        self._ringer.setblocking(False)
        self.watch(self._bell.fileno(), lambda: self._bell.recv(4096))
        self.thread = threading.Thread(target=self._run, name="edge_sensor", daemon=True)
        self.thread.start()

    def soon(self, callback: Callback) -> None:
        self._ready.append(callback)
        if threading.current_thread() is not self.thread:
            with contextlib.suppress(OSError):  # It is ringing already, or has stopped.
                self._ringer.send(b"!")

    def later(self, seconds: float, callback: Callback) -> None:
        heapq.heappush(self._timers, (time.monotonic() + seconds, next(self._order), callback))

    def watch(self, descriptor: int, callback: Callback, *, writable: bool = False) -> None:
        """Calls back whenever the socket can be read or, with `writable`, written."""
        self.unwatch(descriptor)
        events = selectors.EVENT_READ | (selectors.EVENT_WRITE if writable else 0)
        self._selector.register(descriptor, events, callback)

    def unwatch(self, descriptor: int) -> None:
        with contextlib.suppress(KeyError):
            self._selector.unregister(descriptor)

    def blocking(self, job: Callable[[], Result], then: Callable[[Future[Result]], None]) -> None:
        """Runs `job` in another thread, and `then` in this one."""

        def run() -> None:
            outcome = attempt(job)
            self.soon(lambda: then(outcome))

        if self._workers is None:
            threading.Thread(target=run, name="edge_sensor worker", daemon=True).start()
        else:
            self._workers.submit(run)

    def stop(self) -> None:
        """After the callbacks that are already waiting."""
        self.soon(lambda: setattr(self, "_running", False))

    def _run(self) -> None:
        with self._selector, self._bell, self._ringer:
            while self._running:
                timeout = max(self._timers[0][0] - time.monotonic(), 0) if self._timers else None
                self._ready += [key.data for key, _ in self._selector.select(0 if self._ready else timeout)]
                now = time.monotonic()
                while self._timers and self._timers[0][0] <= now:
                    self._ready.append(heapq.heappop(self._timers)[2])
                for _ in range(len(self._ready)):
                    try:
                        self._ready.popleft()()
                    except Exception:  # A bug must not end the sending, while the program goes on recording.
                        log.exception("unexpected error")


def attempt(job: Callable[[], Result]) -> Future[Result]:
    outcome: Future[Result] = Future()
    try:
        outcome.set_result(job())
    except BaseException as error:
        outcome.set_exception(error)
    return outcome
