"""Chunks of stored messages, from their raw rows or from Kafka."""

from dataclasses import dataclass
from typing import Any

from psycopg import sql

from core.kafka import Record
from core.postgres import Connection
from writer.deriving import BATCH_BYTES_MAX, Arrival
from writer.entry import IDS_PER_LOG
from writer.history.expired import last_expired_message
from writer.replay.selection import SQL, Selection
from writer.senders import Senders
from writer.storage.replacing import StoredMessage
from writer.storage.values import EPOCH_2000_US, as_datetime, as_microseconds, integer_time_cursor

CHUNK_MESSAGES = 5_000


@dataclass
class Chunk:
    arrivals: list[Arrival]
    stored: dict[int, StoredMessage]  # A message that the database lacks has none.
    next_offset: int


def raw_chunk(connection: Connection, selection: Selection, log_id: int, first: int, end: int) -> Chunk:
    base = log_id * IDS_PER_LOG
    conditions = {"chosen": selection.condition(), "blocks": selection.block_condition()}
    reach, statement = (sql.SQL(SQL[name]).format(**conditions) for name in ("reach_in_blocks", "raw"))
    parameters = {
        "device": selection.device,
        "reason": selection.reason,
        "count": CHUNK_MESSAGES,
        "size": BATCH_BYTES_MAX,
    }
    rows: list[tuple[Any, ...]] = []
    start = base + first
    while not rows and start < base + end:
        [(stop,)] = connection.execute(reach, parameters | {"first": start, "end": base + end})
        bounds = {"first": start, "end": stop}
        rows, start = integer_time_cursor(connection).execute(statement, parameters | bounds).fetchall(), stop
    return Chunk(
        [(row[0], Record(row[0] - base, row[8], row[9], row[7] + EPOCH_2000_US, 0), row[1]) for row in rows],
        {row[0]: StoredMessage(*row[1:7]) for row in rows},
        rows[-1][0] - base + 1 if rows else end,
    )


def kafka_chunk(
    connection: Connection, selection: Selection, log_id: int, records: list[Record], senders: Senders
) -> Chunk:
    base = log_id * IDS_PER_LOG
    times = [record.received_at for record in records]
    earliest, latest = min(times), max(times)
    bounds = {"first": base + records[0].offset, "last": base + records[-1].offset}
    rows = connection.execute(
        SQL["stored"],
        bounds | {"earliest": as_datetime(earliest), "latest": as_datetime(latest)},
        binary=True,
    )
    stored = {row[0]: StoredMessage(*row[1:]) for row in rows.fetchall()}
    since = as_microseconds(selection.since) if selection.since else earliest
    until = as_microseconds(selection.until) if selection.until else latest + 1
    expired_through = last_expired_message(connection, log_id)
    arrivals = []
    for record in records:
        message = stored.get(base + record.offset)
        if message is None and base + record.offset <= expired_through:
            continue
        device = message.device if message else senders.of(record.topic, record.received_at)
        if since <= record.received_at < until and selection.device in (None, device):
            arrivals.append((base + record.offset, record, device))
    return Chunk(arrivals, stored, records[-1].offset + 1)
