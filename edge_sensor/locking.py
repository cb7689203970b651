from __future__ import annotations

import threading

from edge_sensor.errors import SensorError


class FairLock:
    """The network's thread enters it directly, ahead of callers: a busy `record` loop cannot starve it."""

    def __init__(self) -> None:
        self._turnstile, self._lock = threading.Lock(), threading.RLock()

    def __enter__(self) -> None:
        with self._turnstile:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def for_caller(self) -> threading.RLock:
        """The bare lock, which Ctrl-C cannot leave held."""
        if self._lock._is_owned():  # type: ignore[attr-defined]
            raise SensorError(
                "the Sensor was called from inside itself; in a signal handler, set a flag or raise"
            )
        with self._turnstile:
            return self._lock
