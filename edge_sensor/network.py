"""Where sensors' sockets and timers run. One Network can serve thousands of sensors."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Protocol, TypeVar

from edge_sensor.sending import Message

CONNECT_SECONDS = 10

Result = TypeVar("Result")


class Network:
    def __init__(self, loop: asyncio.AbstractEventLoop, workers: Executor | None = None) -> None:
        """Without `workers`, each blocking job gets a thread that does not hold up the program's exit."""
        self.loop, self._workers = loop, workers

    @classmethod
    def in_thread(cls) -> Network:
        loop = asyncio.SelectorEventLoop()

        def run() -> None:
            with contextlib.closing(loop):
                loop.run_forever()

        threading.Thread(target=run, name="edge_sensor", daemon=True).start()
        return cls(loop)

    def soon(self, callback: Callable[[], object]) -> None:
        """From any thread."""
        with contextlib.suppress(RuntimeError):  # The loop has closed, with its sensors.
            self.loop.call_soon_threadsafe(callback)

    def blocking(self, job: Callable[[], Result], then: Callable[[Future[Result]], None]) -> None:
        """Runs `job` off the loop, and `then` on it."""

        def run() -> None:
            outcome: Future[Result] = Future()
            try:
                outcome.set_result(job())
            except BaseException as error:
                outcome.set_exception(error)
            self.soon(lambda: then(outcome))

        if self._workers is None:
            threading.Thread(target=run, name="edge_sensor worker", daemon=True).start()
        else:
            self._workers.submit(run)


class LinkEvents(Protocol):
    """What a link tells its owner, on the loop, until it is closed."""

    def link_up(self) -> None: ...

    def link_down(self, problem: str, retry_after: float = 0) -> None: ...

    def link_heard(self, receipts: list[str], commands: list[bytes]) -> None: ...


class Link(Protocol):
    """One connection. It is opened when made, and never reopened: only the outbox resends."""

    @property
    def has_room(self) -> bool: ...

    def send(self, message: Message) -> None: ...

    def acknowledge(self, command_id: str) -> None: ...

    def keep_alive(self) -> None: ...

    def close(self) -> None: ...
