"""When the outbox reports on itself, and what it says. Free of I/O: the time is an argument."""

from __future__ import annotations

import json
import math

from edge_sensor.outbox import Outbox
from edge_sensor.protocol import AUDIT_CHANNEL, PAYLOAD_BYTES_MAX
from edge_sensor.streams import Ranges, Stream, with_range, without_range

STREAMS_MAX = 200  # In one report. The rest follow in the next.
RANGES_MAX = 16  # In each list. Past it, the last range of "held" widens to cover the rest.
assert STREAMS_MAX * (200 + 2 * RANGES_MAX * 41) < PAYLOAD_BYTES_MAX

Entry = tuple[int, Ranges, Ranges]  # Last, held, discarded.


def _entry(stream: Stream) -> Entry:
    held, later = stream.held, stream.discarded[RANGES_MAX:]
    if later:  # Discards that do not fit stay "held" until a report can name them.
        held = with_range(held, later[0][0], later[-1][1])
    if len(held) > RANGES_MAX:
        held = [*held[: RANGES_MAX - 1], (held[RANGES_MAX - 1][0], held[-1][1])]
    return stream.last, held, stream.discarded[:RANGES_MAX]


class Reporter:
    def __init__(self, outbox: Outbox, interval: float) -> None:
        self._outbox, self._interval = outbox, interval
        self.due_at = math.inf
        self._catching_up = False
        self._unconfirmed: list[tuple[Stream, Entry]] = []

    def _streams(self) -> list[Stream]:
        return [stream for stream in self._outbox.streams.values() if stream.channel != AUDIT_CHANNEL]

    def _waiting(self) -> bool:
        return any(stream.held for stream in self._outbox.streams.values() if stream.channel == AUDIT_CHANNEL)

    def connected(self, now: float) -> None:
        self._catching_up = any(stream.held or not stream.current for stream in self._streams())
        self.due_at = now if self._catching_up else min(self.due_at, now + self._interval)

    def write_if_due(self, now: float) -> None:
        """Called only while connected. One report waits at a time, so they cannot pile up."""
        streams = self._streams()
        caught_up = self._catching_up and all(
            stream.released_to + 1 >= stream.live_from for stream in streams
        )
        flushed = any(stream.declared_to < stream.flush_to for stream in streams) and all(
            stream.released_to >= stream.flush_to for stream in streams
        )
        if not (now >= self.due_at or caught_up or flushed) or self._waiting():
            return
        self.due_at = now + self._interval
        self._catching_up = self._catching_up and not caught_up
        entries = [(stream, _entry(stream)) for stream in streams]
        changed = [(stream, entry) for stream, entry in entries if entry != stream.reported]
        if not changed:
            return
        if len(changed) > STREAMS_MAX:
            self.due_at = now
        unfinished = [(stream, entry) for stream, entry in entries if entry == stream.reported and entry[1]]
        chosen = (changed + unfinished)[:STREAMS_MAX]
        report = {
            "backlog": self._outbox.backlog,
            "streams": [
                {
                    "channel": stream.channel,
                    "stream": stream.name,
                    "last": last,
                    "held": held,
                    "discarded": lost,
                }
                for stream, (last, held, lost) in chosen
            ],
        }
        self._outbox.add([(AUDIT_CHANNEL, json.dumps(report, separators=(",", ":")).encode(), None, 0)])
        self._unconfirmed = chosen

    def receipted(self) -> None:
        if self._waiting():
            return
        for stream, (last, held, discarded) in self._unconfirmed:
            stream.declared_to = held[0][0] - 1 if held else last
            stream.reported = (last, held, [])
            for numbers in discarded:
                stream.discarded = without_range(stream.discarded, *numbers)
        self._unconfirmed = []
        for stream in list(self._outbox.streams.values()):
            if not stream.current and (stream.channel == AUDIT_CHANNEL or stream.declared_to == stream.last):
                self._outbox.forget(stream)
