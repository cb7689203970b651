from __future__ import annotations

import threading


class FairLock:
    """A lock that its last holder cannot snatch back, so that a busy `record` loop cannot starve sending."""

    def __init__(self) -> None:
        self._turnstile, self._lock = threading.Lock(), threading.Lock()

    def __enter__(self) -> None:
        with self._turnstile:
            self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()
