from __future__ import annotations

import os
import threading

from edge_sensor.errors import OutboxBusy, SensorError


class FairLock:
    """The network's thread enters it directly, ahead of callers: a busy `record` loop cannot starve it."""

    def __init__(self) -> None:
        self._turnstile, self._lock = threading.Lock(), threading.RLock()
        self._pid = os.getpid()

    @property
    def inherited(self) -> bool:
        """In a forked child, SQLite would take the parent's lock for its own, and write over its readings."""
        return os.getpid() != self._pid

    def __enter__(self) -> None:
        with self._turnstile:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def for_caller(self) -> threading.RLock:
        """The bare lock, which Ctrl-C cannot leave held."""
        if self.inherited:
            raise OutboxBusy(
                "this Sensor was opened by another process, before a fork; "
                "open it after the fork, with an outbox for each process"
            )
        if self._lock._is_owned():  # type: ignore[attr-defined]
            raise SensorError(
                "the Sensor was called from inside itself; in a signal handler, set a flag or raise"
            )
        with self._turnstile:
            return self._lock
