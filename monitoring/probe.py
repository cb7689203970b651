"""Keeps a frozen server from freezing whoever measures it."""

import logging
import math
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

log = logging.getLogger(__name__)
Value = TypeVar("Value")

TOO_SLOW = "no answer in time"
REST_SECONDS_MAX = 120


class Probe(Generic[Value]):
    """Makes one blocking call in a thread, and never a second while the first is under way."""

    def __init__(
        self,
        call: Callable[[], Value],
        release: Callable[[], None] = lambda: None,
        *,
        rest_factor: float = 0,
        rest_seconds: float = 0,
    ) -> None:
        """After a success it rests `rest_factor` times as long as the call took, `rest_seconds` at least."""
        self._call, self._release = call, release
        self._rest_factor, self._rest_seconds = rest_factor, rest_seconds
        self._done = threading.Event()
        self._done.set()
        self._due = -math.inf
        self._last_seconds = 0.0
        self.value: Value | None = None  # Of the last call that ended. None if it failed.
        self.error: str | None = None

    def start(self) -> None:
        if self._done.is_set() and time.monotonic() >= self._due:
            self._done.clear()
            threading.Thread(target=self._run, name="probe", daemon=True).start()

    def wait(self, deadline: float) -> Value | None:
        """The call's value, or None if it failed or is still under way at the deadline."""
        if self._done.wait(max(deadline - time.monotonic(), 0)):
            return self.value
        self.error = TOO_SLOW
        return None

    def close(self) -> None:
        """What a call is still stuck on cannot be closed under it, and is left to the end of the process."""
        if self._done.is_set():
            self._release()

    def _run(self) -> None:
        began = time.monotonic()
        try:
            self.value, self.error = self._call(), None
            ended = time.monotonic()
            # One slow call is an outage, which must not keep the next away. Two are what the call costs.
            cost, self._last_seconds = min(ended - began, self._last_seconds), ended - began
            self._due = ended + max(min(self._rest_factor * cost, REST_SECONDS_MAX), self._rest_seconds)
        except (
            Exception
        ) as error:  # Whatever the cause, it is reported as the reason that a signal is missing.
            log.debug("a probe failed", exc_info=True)
            self.value, self.error = None, str(error).strip().partition("\n")[0] or type(error).__name__
        finally:
            self._done.set()
