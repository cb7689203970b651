"""One round of packing, expiring and freeing. Whatever it leaves undone, the next round finds."""

import logging
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import psycopg
from psycopg import errors

from core.postgres import Connection, connect
from core.settings import Settings
from core.settings.files import disk_problem
from writer.history.catalog import Packable, Partition, horizon, packables, partitions
from writer.history.expiring import expire
from writer.history.freeing import drop, drop_if_empty
from writer.history.packing import pack
from writer.history.periods import WINDOW_DAYS, is_packed_by_day, open_period, window_of
from writer.storage.partitions import exists

log = logging.getLogger(__name__)

ROUND_SECONDS = 900
_TRIES = 3  # For a step that a query is in the way of,
_PAUSE_SECONDS = 0.5  # with this long between them.
_SESSION = """
    SET work_mem = '64MB';
    SET extra_float_digits = 1;
    SET statement_timeout = 0;
    SET idle_in_transaction_session_timeout = '10s';  -- A frozen process must not keep its locks.
"""
_TURN = "hashtext('dropless packing')"


@dataclass
class Done:
    rows_packed: int = 0
    rows_expired: int = 0
    partitions_dropped: int = 0
    held_up: set[str] = field(default_factory=set)  # Tables that a long query or transaction was using.
    failures: set[str] = field(default_factory=set)


class _Stopped(Exception):
    pass


def keep_tending(settings: Settings, stop: threading.Event) -> None:
    while not stop.wait(ROUND_SECONDS):
        try:
            with connect(settings) as connection:
                if not connection.execute(f"SELECT pg_try_advisory_lock({_TURN})").fetchall()[0][0]:
                    continue
                done = _Round(connection, settings, stop, at_once=False).run()
        except _Stopped:
            return
        except psycopg.Error as error:
            log.warning("packing must wait: %s", error)
            continue
        if done.rows_packed or done.rows_expired:
            log.info("packed %d rows, and %d expired", done.rows_packed, done.rows_expired)
        for failure in done.failures:
            log.warning("%s", failure)


def tend_now(settings: Settings) -> Done:
    """Pack every day that is old enough, even where waiting for its period's end would pack it tighter."""
    with connect(settings) as connection:
        connection.execute(f"SELECT pg_advisory_lock({_TURN})")
        return _Round(connection, settings, threading.Event(), at_once=True).run()


class _Round:
    def __init__(
        self, connection: Connection, settings: Settings, stop: threading.Event, *, at_once: bool
    ) -> None:
        self._connection, self._settings, self._stop, self._at_once = connection, settings, stop, at_once
        self._history = history = settings.history
        self._closed_before = horizon(history.pack_after_days) if history.pack or at_once else 0
        self._done = Done()
        self._still_seen: list[Partition] = []
        connection.execute(_SESSION)

    def run(self) -> Done:
        connection, tables = self._connection, packables(self._connection)
        self._expire_dead_letters()
        for table in tables:  # First, since packing needs some room.
            self._expire(table)
        windows: dict[range, list[tuple[Packable, Partition]]] = defaultdict(list)
        for table in tables:
            for day in partitions(connection, table.name):
                windows[window_of(day.day)].append((table, day))
        for window in sorted(windows, key=lambda each: each.start):
            self._pack_window(window, windows[window])
        for table in tables:
            self._expire(table)
        if self._still_seen:  # Most likely by a short transaction, which will soon be over.
            self._pause(_PAUSE_SECONDS)
            again, self._still_seen = set(self._still_seen), []
            for partition in again:
                with self._tending(partition.name):
                    if exists(connection, partition.name):
                        self._free(partition)
        self._done.held_up |= {partition.parent for partition in self._still_seen}
        return self._done

    def _expired_before(self, table: Packable) -> int:
        days = self._history.keep_raw_days if table.table_id is None else self._history.keep_typed_days
        return 0 if days is None else horizon(days)

    def _pack_window(self, window: range, days: list[tuple[Packable, Partition]]) -> None:
        """Rows that are due to expire are packed too, since only blocks expire."""
        if all(day.day >= max(self._closed_before, self._expired_before(table)) for table, day in days):
            return
        by_day = is_packed_by_day(self._connection, window, days)
        waits = not (by_day or self._at_once) and window.stop > self._closed_before
        groups: dict[tuple[range, Packable, bool], list[Partition]] = defaultdict(list)
        for table, day in days:
            expired = day.day < self._expired_before(table)
            if expired or (day.day < self._closed_before and not waits):
                groups[range(day.day, day.day + 1) if by_day else window, table, expired].append(day)
        for (period, table, _), due in groups.items():
            with self._tending(table.name):
                self._pack(table, period, due)

    def _pack(self, table: Packable, period: range, days: list[Partition]) -> None:
        if any(day.heap_bytes for day in days):
            self._require_room()
            if not self._patiently(table.packed, partial(open_period, self._connection, table, period)):
                return
            for rows in pack(self._connection, table, days):
                self._done.rows_packed += rows
                self._require_room()
                self._pause(0)
        for day in days:
            self._free(day)

    def _require_room(self) -> None:
        """Packing frees disk in the end, so it goes on for a while after the writers have had to stop."""
        disk, least = self._settings.managed_disk("postgres"), self._settings.postgres.free_megabytes_min
        if problem := disk_problem(disk, least // 2):
            raise errors.DiskFull(problem)

    def _expire(self, table: Packable) -> None:
        before, by_device = self._expired_before(table), self._settings.mqtt.url is None
        with self._tending(table.name):
            for blocks in partitions(self._connection, table.packed) if before else ():
                if blocks.day < before:
                    for rows in expire(self._connection, table, blocks, before, by_device=by_device):
                        self._done.rows_expired += rows
                        self._pause(0)
                if blocks.day + WINDOW_DAYS <= before:
                    self._free(blocks)

    def _expire_dead_letters(self) -> None:
        kept = self._history.keep_dead_letters_days
        with self._tending("dead_letters"):
            for day in partitions(self._connection, "dead_letters"):
                if kept is not None and day.day < horizon(kept):
                    self._free(day, drop)
                elif day.day < self._closed_before and not day.heap_bytes:
                    self._free(day)

    def _free(
        self, partition: Partition, way: Callable[[Connection, Partition], bool] = drop_if_empty
    ) -> None:
        dropped = self._patiently(partition.parent, partial(way, self._connection, partition))
        if dropped:
            self._done.partitions_dropped += 1
        elif dropped is False:
            self._still_seen.append(partition)

    def _patiently(self, table: str, step: Callable[[], bool]) -> bool | None:
        """None if it got no lock. Each try stalls others for a moment, so the table then waits a round."""
        for _ in range(0 if table in self._done.held_up else _TRIES):
            try:
                return step()
            except errors.LockNotAvailable:
                self._pause(_PAUSE_SECONDS)
        self._done.held_up.add(table)
        return None

    def _pause(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise _Stopped

    @contextmanager
    def _tending(self, table: str) -> Iterator[None]:
        """One table's trouble does not stop the others."""
        try:
            yield
        except psycopg.Error as error:
            if self._connection.broken:
                raise
            self._done.failures.add(f"cannot tend store.{table}: {error.diag.message_primary or error}")
