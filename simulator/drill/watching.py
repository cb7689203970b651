"""Watches the rows, to time each recovery."""

import math
import threading
import time
from bisect import bisect_left
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

import psycopg

from core.postgres import connect, load_queries
from core.settings import Settings
from simulator.drill.ledger import Ledger
from simulator.drill.readings import CLOCKED

SQL = load_queries(__package__, "queries.sql")
POLL_SECONDS = 0.1


class Watcher:
    def __init__(self, settings: Settings, ledgers: Mapping[str, Ledger]) -> None:
        self._settings, self._ledgers = settings, ledgers
        # Every device had a row that it recorded at the first time or later, when seen at the second.
        self._progress: list[tuple[float, float]] = [(-math.inf, -math.inf)]
        self._newest = dict.fromkeys(ledgers, -math.inf)
        self._stop = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()

    def flowed_at(self, since: float) -> float | None:
        """When every device first had a row that it began to record after `since`."""
        index = bisect_left(self._progress, (since,))
        return self._progress[index][1] if index < len(self._progress) else None

    def behind(self, since: float) -> list[str]:
        return [device for device, newest in self._newest.items() if newest < since]

    def _watch(self) -> None:
        times = dict.fromkeys(self._ledgers, datetime.fromtimestamp(0, UTC))
        while not self._stop.wait(POLL_SECONDS):
            with suppress(psycopg.Error), connect(self._settings) as connection:
                while not self._stop.wait(POLL_SECONDS):
                    found = connection.execute(SQL["newest"], [min(times.values()), CLOCKED])
                    for device, serial, stated in found:
                        self._newest[device] = self._ledgers[device].batch_of(serial).began_at
                        times[device] = stated
                    if (oldest := min(self._newest.values())) > self._progress[-1][0]:
                        self._progress.append((oldest, time.monotonic()))
