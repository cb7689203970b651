"""The readings that have no receipt yet. Memory follows the file, and changes only after a commit."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from edge_sensor import readings
from edge_sensor.clock import Clock
from edge_sensor.database import IN_RANGE, ROW_BYTES, explained, open_database
from edge_sensor.discarding import discard_oldest
from edge_sensor.errors import OutboxFull, SensorError
from edge_sensor.protocol import AUDIT_CHANNEL
from edge_sensor.streams import Ranges, Stream, count, with_range, without_range

log = logging.getLogger("edge_sensor")

BYTES_MAX = 500_000_000
CLOCK_STEP_MIN = 2_000_000  # Microseconds. A smaller change of the clock is not worth a repair.
COMMANDS_REMEMBERED = 1_000

_UNSURE, _SYNCHRONISED, _GIVEN = range(3)


class Outbox:
    """Not safe for threads: the Sensor's lock guards it."""

    def __init__(
        self,
        path: Path | None,
        device: str,
        clock: Clock,
        *,
        max_bytes: int = BYTES_MAX,
        drop_oldest: bool = False,
        durable: bool = True,
    ) -> None:
        self.path, self._clock, self._max_bytes, self._drop_oldest = path, clock, max_bytes, drop_oldest
        self._db = open_database(path, device, durable=durable)
        self.streams: dict[str, Stream] = {}  # By name, oldest first.
        self._current: dict[str, Stream] = {}  # By channel.
        self._bytes = 0
        self._undeleted: list[tuple[int, int, int]] = []  # Receipted while the disk refused writes.
        self._unmarked: set[tuple[int, int, int]] = set()  # Sent while it did.
        self._booted_at = 0
        self._time_source = _UNSURE
        try:
            self._load()
            self.repair_times()
        except SensorError:
            self._db.close()
            raise

    def _load(self) -> None:
        with explained(self.path):
            rows = self._db.execute("SELECT id, channel, name, last, discarded FROM streams ORDER BY id")
            self._bytes = 0
            for key, channel, name, last, discarded in rows.fetchall():
                stream = self.streams.setdefault(name, Stream(key, channel, name, current=False, last=last))
                stream.last, stream.held = last, self._held(key, 1, last)
                for receipted, low, high in self._undeleted:  # Their rows may go at any moment.
                    if receipted == key:
                        stream.held = without_range(stream.held, low, high)
                stream.discarded = [(low, high) for low, high in json.loads(discarded)]
                if channel != AUDIT_CHANNEL:
                    self._bytes += self._size(key, 1, last)
            self._next_id = max((stream.id for stream in self.streams.values()), default=0) + 1
            (sent_boot,) = self._db.execute("SELECT sent_boot FROM owner").fetchone()
        self.first_of_boot = sent_boot != self._clock.boot

    def _held(self, stream: int, first: int, last: int) -> Ranges:
        """Halves the range until each part has no hole, which is quick because holes are few."""
        query = f"SELECT min(number), max(number), count(*) FROM readings WHERE {IN_RANGE}"
        low, high, found = self._db.execute(query, (stream, first, last)).fetchone()
        if not found or found == high - low + 1:
            return [(low, high)] if found else []
        middle = (low + high) // 2
        below, above = self._held(stream, low, middle), self._held(stream, middle + 1, high)
        return with_range(below + above[1:], *above[0])

    def _size(self, stream: int, first: int, last: int) -> int:
        query = f"SELECT total(length(body) + {ROW_BYTES}) FROM readings WHERE {IN_RANGE}"
        return int(self._db.execute(query, (stream, first, last)).fetchone()[0])

    @property
    def backlog(self) -> int:
        return sum(count(stream.held) for stream in self.streams.values() if stream.channel != AUDIT_CHANNEL)

    def add(self, batch: Iterable[readings.Encoded], *, sending_now: bool = False) -> None:
        """Numbers and commits all of the readings, or none. `sending_now` spares `take` a second commit."""
        try:
            self._add(batch, sending_now)
        except OutboxFull:
            raise
        except BaseException:  # Ctrl-C most often lands just after the commit, before memory has followed.
            self._db.rollback()
            self._load()
            raise

    def _add(self, batch: Iterable[readings.Encoded], sending_now: bool) -> None:
        streams, lasts, size = dict(self._current), dict[Stream, int](), self._bytes

        def rows() -> Iterator[tuple[object, ...]]:
            nonlocal size
            for channel, body, given, since_boot in batch:
                if channel not in streams:
                    streams[channel] = self._new_stream(channel)
                stream = streams[channel]
                number = lasts[stream] = lasts.get(stream, stream.last) + 1
                if channel == AUDIT_CHANNEL:  # Never refused: a full outbox is when it matters most.
                    yield stream.id, number, body, None, since_boot, _GIVEN, True
                    continue
                size += len(body) + ROW_BYTES
                if size > self._max_bytes and (not self._drop_oldest or len(body) > self._max_bytes):
                    raise OutboxFull(
                        f"{self.path} is at its cap of {self._max_bytes:,} bytes; wait for it to drain, "
                        "raise max_bytes, or choose when_full='drop_oldest'"
                    )
                if given is None:
                    time = self._booted_at + since_boot
                    yield stream.id, number, body, time, since_boot, self._time_source, sending_now
                else:
                    yield stream.id, number, body, given, since_boot, _GIVEN, sending_now

        self.repair_times()
        with explained(self.path), self._db:
            self._db.executemany("INSERT INTO readings VALUES (?, ?, ?, ?, ?, ?, ?)", rows())
            for stream, last in lasts.items():
                if stream.last:
                    self._db.execute("UPDATE streams SET last = ? WHERE id = ?", (last, stream.id))
                else:
                    values = (stream.id, stream.channel, stream.name, self._clock.boot, last)
                    self._db.execute("INSERT INTO streams VALUES (?, ?, ?, ?, ?, '[]')", values)
            discards: list[tuple[Stream, int, int]] = []
            if size > self._max_bytes and self._drop_oldest:
                size -= self._delete(self._undeleted)  # They have receipts, so are not discards.
                freed, discards = discard_oldest(
                    self._db, {*self.streams.values(), *lasts}, size - self._max_bytes
                )
                size -= freed
        for stream, last in lasts.items():
            self.streams[stream.name] = stream
            stream.held, stream.last = with_range(stream.held, stream.last + 1, last), last
        for stream, first, last in discards:
            stream.held = without_range(stream.held, first, last)
            stream.discarded = with_range(stream.discarded, first, last)
        self._current, self._bytes = streams, size

    def _new_stream(self, channel: str) -> Stream:
        self._next_id += 1
        return Stream(self._next_id, channel, os.urandom(8).hex(), current=True)

    def take(self, stream: Stream, first: int, last: int, bytes_max: int) -> list[bytes]:
        """The lines from `first` on that fit, and at least one. They are marked as sent."""
        self.repair_times()
        lines: list[bytes] = []
        marked = True
        with explained(self.path):
            query = f"SELECT number, body, time, sent FROM readings WHERE {IN_RANGE} ORDER BY number"
            rows = self._db.execute(query, (stream.id, first, last))
            for number, body, time, sent in rows:
                assert number == first + len(lines)  # A line's place in its message is its number.
                line = readings.line(body, time)
                bytes_max -= len(line) + 1
                if bytes_max < 0 and lines:
                    break
                lines.append(line)
                marked = marked and sent
            rows.close()
        if not marked:
            self._unmarked.add((stream.id, first, first + len(lines) - 1))
            self._mark_sent()
        return lines

    def _mark_sent(self) -> bool:
        statement = f"UPDATE readings SET sent = 1 WHERE {IN_RANGE} AND NOT sent"
        if self._unmarked and self._write(statement, *self._unmarked):
            self._unmarked.clear()
        return not self._unmarked

    def release(self, receipted: Iterable[tuple[Stream, int, int]]) -> None:
        for stream, first, last in receipted:
            stream.held = without_range(stream.held, first, last)
            self._undeleted.append((stream.id, first, last))
        try:
            with explained(self.path), self._db:
                freed = self._delete(self._undeleted)
        except SensorError as error:
            log.warning("%s", error)
        else:
            self._bytes -= freed
            self._undeleted.clear()

    def _delete(self, ranges: list[tuple[int, int, int]]) -> int:
        reports = {stream.id for stream in self.streams.values() if stream.channel == AUDIT_CHANNEL}
        freed = sum(self._size(*numbers) for numbers in ranges if numbers[0] not in reports)
        self._db.executemany(f"DELETE FROM readings WHERE {IN_RANGE}", ranges)
        return freed

    def forget(self, stream: Stream) -> None:
        """Drops an earlier start's stream, once the server knows all about it."""
        if not self._undeleted:
            del self.streams[stream.name]
            self._write("DELETE FROM streams WHERE id = ?", (stream.id,))

    def repair_times(self) -> None:
        """If the clock has been set, gives this boot's unsent readings their true times."""
        booted_at = self._clock.booted_at()
        if abs(booted_at - self._booted_at) >= CLOCK_STEP_MIN:
            if self._mark_sent():  # Else a reading that has been sent could change its bytes.
                self._write(
                    "UPDATE readings SET time = since_boot + ?1 WHERE NOT sent AND time_source = ?2"
                    " AND stream IN (SELECT id FROM streams WHERE boot = ?3)"
                    " AND abs(time - since_boot - ?1) >= ?4",
                    (booted_at, _UNSURE, self._clock.boot, CLOCK_STEP_MIN // 2),
                )
            self._time_source = _SYNCHRONISED if self._clock.synchronised() else _UNSURE
            self._booted_at = booted_at
        elif abs(booted_at - self._booted_at) > 1_000:
            self._booted_at = booted_at

    def end_clock_wait(self) -> None:
        self.first_of_boot = False
        self._write("UPDATE owner SET sent_boot = ?", (self._clock.boot,))

    def has_run(self, command_id: str) -> bool:
        with explained(self.path):
            return bool(self._db.execute("SELECT 1 FROM commands WHERE id = ?", (command_id,)).fetchall())

    def remember_run(self, command_id: str) -> None:
        self._write("INSERT OR IGNORE INTO commands (id) VALUES (?)", (command_id,))
        newest = "SELECT max(position) FROM commands"
        self._write(f"DELETE FROM commands WHERE position <= ({newest}) - ?", (COMMANDS_REMEMBERED,))

    def _write(self, statement: str, *values: tuple[object, ...]) -> bool:
        """Bookkeeping that must not stop the outbox from draining when the disk is full."""
        try:
            with explained(self.path), self._db:
                self._db.executemany(statement, values)
        except SensorError as error:
            log.warning("%s", error)
            return False
        return True

    def close(self) -> None:
        self.repair_times()
        self._db.close()
