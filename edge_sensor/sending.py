"""What to send next, and when to try again. Free of I/O: the time and the dice are arguments.

Messages travel in four lanes, each with its own window, so that none waits for another's receipts:
alarms, audit reports, live readings, and the backlog, oldest first. When a receipt is late, everything
in flight counts as lost, and one small message at a time probes the way until receipts return.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from random import Random
from typing import NamedTuple

from edge_sensor import protocol
from edge_sensor.outbox import Outbox
from edge_sensor.reports import Reporter
from edge_sensor.streams import Stream, without_range

ALARMS, REPORTS, LIVE, BACKLOG = range(4)
WINDOWS = (4, 1, 4, 4)  # Messages in flight, by lane. When one is full, readings gather into its next.
LIVE_READINGS_MAX = 1_000  # More than this, unsent, are backlog: the next reading must not wait for them.

# A message grows while receipts are quick, so that an alarm is never more than moments behind one.
CHUNK_BYTES_MIN, CHUNK_BYTES_MAX = 4_000, 64_000
QUICK_SECONDS, SLOW_SECONDS = 0.5, 2.0
assert CHUNK_BYTES_MAX < protocol.PAYLOAD_BYTES_MAX

RECEIPT_SECONDS_MIN, RECEIPT_SECONDS_MAX = 4.0, 24.0  # Doubles with each miss. Jitter adds up to a half.
SLOWEST_BYTES_PER_SECOND = 1_000  # After a miss, a message is also given time to cross a link this slow.
RECONNECT_SECONDS_MIN, RECONNECT_SECONDS_MAX = 1.0, 6.0  # Doubles with each failure. Jitter shortens it.
STEADY_SECONDS = 30.0  # A link that lasted this long was a good one.

_RECEIPT = re.compile(rf"({protocol.NAME})/({protocol.NAME})/([0-9]{{1,18}})-([0-9]{{1,18}})")


class Message(NamedTuple):
    name: str
    """channel/stream/first-last: the end of its topic or URL, and the text of its receipt."""
    payload: bytes


class _Flight(NamedTuple):
    lane: int
    stream: Stream
    first: int
    last: int
    size: int
    sent_at: float
    deadline: float


class Sender:
    def __init__(self, outbox: Outbox, random: Random, *, linger: float = 0, report_interval: float = 60):
        self._outbox, self._random, self._linger = outbox, random, linger
        self._reporter = Reporter(outbox, report_interval)
        self._flights: list[_Flight] = []
        self._connected_at: float | None = None
        self._answered = False  # Whether this connection has had a receipt.
        self._linger_until = math.inf
        self._chunk_bytes = CHUNK_BYTES_MIN
        self._failures = 0
        self._last_lane = BACKLOG
        self.misses = 0
        """How many times in a row a receipt has been late."""

    def connected(self, now: float) -> None:
        self._connected_at, self._answered = now, False
        self._start_again()
        self._reporter.connected(now)

    def disconnected(self, now: float, retry_after: float = 0) -> float:
        """Returns the seconds to wait before connecting again."""
        if self._connected_at is not None and now - self._connected_at >= STEADY_SECONDS:
            self._failures = 0
        self._connected_at, self._flights = None, []
        longest = min(RECONNECT_SECONDS_MIN * 2.0 ** min(self._failures, 10), RECONNECT_SECONDS_MAX)
        self._failures += 1
        if retry_after:  # The server is there, and knows better than a backoff when to try again.
            return retry_after * self._random.uniform(1, 1.2)
        return self._random.uniform(0.1, 1) * longest

    def _start_again(self) -> None:
        self._flights, self._chunk_bytes = [], CHUNK_BYTES_MIN
        for stream in self._outbox.streams.values():
            stream.live_from = stream.last + 1

    @property
    def sends_at_once(self) -> bool:
        return self._connected_at is not None and self._answered and not self.misses and not self._linger

    def recorded(self, now: float) -> None:
        self._linger_until = min(self._linger_until, now + self._linger)

    def flush(self) -> dict[Stream, int]:
        """Hurries everything recorded so far, and a report of it. `flushed` takes the result."""
        streams = [one for one in self._outbox.streams.values() if one.channel != protocol.AUDIT_CHANNEL]
        for stream in streams:
            stream.due_to = stream.flush_to = stream.last
        return {stream: stream.last for stream in streams}

    @staticmethod
    def flushed(marks: dict[Stream, int]) -> bool:
        return all(stream.declared_to >= last for stream, last in marks.items())

    def expire(self, now: float) -> bool:
        """Gives up on what is in flight if a receipt is late, and says so."""
        if not any(flight.deadline <= now for flight in self._flights):
            return False
        self.misses += 1
        self._start_again()
        return True

    def wake_at(self, now: float) -> float:
        """When the passing of time alone next changes anything."""
        moments = [self._linger_until, self._reporter.due_at, *(flight.deadline for flight in self._flights)]
        return min((moment for moment in moments if moment > now), default=math.inf)

    def next_message(self, now: float) -> Message | None:
        if self._connected_at is None or (self.misses and self._flights):
            return None
        self._reporter.write_if_due(now)
        choice = self._choose(now)
        if choice is None:
            return None
        lane, stream, first, last = choice
        self._last_lane = lane
        last = min(last, first + protocol.LINES_MAX - 1)
        lines = self._outbox.take(stream, first, last, self._chunk_bytes)
        last, payload = first + len(lines) - 1, b"\n".join(lines)
        wait = min(RECEIPT_SECONDS_MIN * 2.0 ** min(self.misses, 10), RECEIPT_SECONDS_MAX)
        wait *= self._random.uniform(1, 1.5)
        if self.misses:
            wait += min(len(payload) / SLOWEST_BYTES_PER_SECOND, RECEIPT_SECONDS_MAX)
        self._flights.append(_Flight(lane, stream, first, last, len(payload), now, now + wait))
        return Message(protocol.receipt(stream.channel, stream.name, first, last), payload)

    def _choose(self, now: float) -> tuple[int, Stream, int, int] | None:
        room = list(WINDOWS)
        if not self._answered:
            room[BACKLOG] = 1  # A whole fleet may be reconnecting to a broker whose bridge is down.
        for flight in self._flights:
            room[flight.lane] -= 1
        offers: list[tuple[int, Stream, int, int]] = []
        if now >= self._linger_until:
            self._linger_until = math.inf
            for stream in self._outbox.streams.values():
                stream.due_to = stream.last
        for stream in self._outbox.streams.values():
            unsent = stream.held
            for flight in self._flights:
                if flight.stream is stream:
                    unsent = without_range(unsent, flight.first, flight.last)
            if not unsent:
                continue
            first, last = unsent[0]
            if stream.channel in (protocol.ALARM_CHANNEL, protocol.AUDIT_CHANNEL):
                offers.append(
                    (ALARMS if stream.channel == protocol.ALARM_CHANNEL else REPORTS, stream, first, last)
                )
                continue
            live = without_range(unsent, 0, stream.live_from - 1)
            if live and live[-1][1] - live[0][0] >= LIVE_READINGS_MAX:
                stream.live_from = stream.last + 1
            elif live and live[0][0] <= stream.due_to:
                offers.append((LIVE, stream, *live[0]))
            if first < stream.live_from:
                offers.append((BACKLOG, stream, first, min(last, stream.live_from - 1)))
        # Over HTTP one message travels at a time, so live readings take turns, or a backlog would starve.
        turns = (
            (ALARMS, REPORTS, BACKLOG, LIVE) if self._last_lane == LIVE else (ALARMS, REPORTS, LIVE, BACKLOG)
        )
        return next((offer for lane in turns if room[lane] > 0 for offer in offers if offer[0] == lane), None)

    def receipts(self, texts: Iterable[str], now: float) -> None:
        """Deletes exactly the numbers named, however late the receipt is. Any other text is ignored."""
        receipted = []
        for match in filter(None, map(_RECEIPT.fullmatch, texts)):
            stream, first, last = self._outbox.streams.get(match[2]), int(match[3]), int(match[4])
            if stream is not None and stream.channel == match[1] and 1 <= first <= last <= stream.last:
                receipted.append((stream, first, last))
        if not receipted:
            return
        self._outbox.release(receipted)
        self._answered, self._failures, self.misses = True, 0, 0
        for flight in [flight for flight in self._flights if flight[1:4] in receipted]:
            self._flights.remove(flight)
            if now - flight.sent_at > SLOW_SECONDS:
                self._chunk_bytes = max(self._chunk_bytes // 2, CHUNK_BYTES_MIN)
            elif flight.size > self._chunk_bytes // 2:
                growth = 4 if now - flight.sent_at < QUICK_SECONDS else 1
                self._chunk_bytes = min(self._chunk_bytes * growth, CHUNK_BYTES_MAX)
        if any(stream.channel == protocol.AUDIT_CHANNEL for stream, _, _ in receipted):
            self._reporter.receipted()
