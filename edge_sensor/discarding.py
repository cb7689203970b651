"""Makes room in a full outbox, for those who chose to lose the oldest readings rather than the newest."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable

from edge_sensor.database import IN_RANGE, ROW_BYTES
from edge_sensor.protocol import ALARM_CHANNEL, AUDIT_CHANNEL
from edge_sensor.streams import Stream, with_range

RUN_READINGS_MAX = 100  # From one stream, before looking again for the oldest.
_OLDEST = "SELECT number, length(body), since_boot FROM readings WHERE stream = ? ORDER BY number LIMIT ?"


def discard_oldest(
    db: sqlite3.Connection, streams: Iterable[Stream], excess: int
) -> tuple[int, list[tuple[Stream, int, int]]]:
    """In the caller's transaction, with alarms last. Returns the bytes freed, and the numbers that went."""
    discarded = {stream: stream.discarded for stream in streams if stream.channel != AUDIT_CHANNEL}
    freed, runs = 0, []

    def age(stream: Stream) -> tuple[bool, bool, bool, int]:
        oldest = db.execute(_OLDEST, (stream.id, 1)).fetchone()
        order = oldest[2] if oldest and stream.current else stream.id
        return oldest is None, stream.channel == ALARM_CHANNEL, stream.current, order

    while freed < excess:
        stream = min(discarded, key=age)
        rows = db.execute(_OLDEST, (stream.id, RUN_READINGS_MAX)).fetchall()
        first = last = rows[0][0]
        for number, length, _ in rows:
            if freed >= excess or number > last + 1:
                break
            last, freed = number, freed + length + ROW_BYTES
        runs.append((stream, first, last))
        discarded[stream] = with_range(discarded[stream], first, last)
        db.execute(f"DELETE FROM readings WHERE {IN_RANGE}", (stream.id, first, last))
        db.execute(
            "UPDATE streams SET discarded = ? WHERE id = ?", (json.dumps(discarded[stream]), stream.id)
        )
    return freed, runs
