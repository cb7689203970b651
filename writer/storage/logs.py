"""Kafka offsets, kept beside the rows that they led to."""

import logging
from collections.abc import Mapping, Sequence

from core.kafka import Admin, Partition, Record, RecordReader
from core.postgres import Connection, load_queries
from core.settings.pipeline import Kafka
from writer.resuming import Log, Resumption, Shelf, resume
from writer.storage.values import integers

log = logging.getLogger(__name__)

SQL = load_queries(__package__, "logs.sql")


class Fenced(Exception):
    """Another writer has moved an offset since this one read it."""


def current_logs(connection: Connection) -> dict[Partition, Log]:
    return {(row[0], row[1]): Log(*row[2:]) for row in connection.execute(SQL["current"])}


def advance(connection: Connection, offsets: Mapping[int, int], lasts: Mapping[int, Record]) -> None:
    """Move each log from its offset to just past its last record, within the caller's transaction."""
    moves = [
        (log_id, offsets[log_id], last.offset + 1, last.fingerprint(), last.appended_ms, last.received_at)
        for log_id, last in sorted(lasts.items())
    ]
    columns = [integers(column) for column in zip(*moves, strict=True)]
    connection.execute(SQL["occupy"], columns[:1])
    if connection.execute(SQL["advance"], columns).rowcount != len(moves):
        raise Fenced("another writer has stored these records")


def take_over(
    connection: Connection, kafka: Kafka, admin: Admin, partitions: Sequence[Partition]
) -> dict[Partition, Log]:
    """Where to read each partition from, after recording whatever Kafka no longer has."""
    connection.execute(
        SQL["evict"], [[topic for topic, _ in partitions], [number for _, number in partitions]]
    )
    logs = current_logs(connection)
    shelves = _shelves(kafka, admin, {partition: logs.get(partition) for partition in partitions})
    for partition, shelf in shelves.items():
        resumption = resume(logs.get(partition), shelf)
        with connection.transaction():
            _carry_out(connection, partition, logs.get(partition), shelf.topic_id, resumption)
    return {
        partition: stored for partition, stored in current_logs(connection).items() if partition in shelves
    }


def _shelves(kafka: Kafka, admin: Admin, logs: Mapping[Partition, Log | None]) -> dict[Partition, Shelf]:
    topic_ids, starts, ends = admin.topic_ids(), admin.start_offsets(), admin.end_offsets()
    if not logs.keys() <= topic_ids.keys() & starts.keys() & ends.keys():
        raise Fenced("a partition is gone")
    begun = {partition: stored for partition, stored in logs.items() if stored and stored.last_appended_ms}
    checkable = {
        partition: stored.next_offset - 1
        for partition, stored in begun.items()
        if starts[partition] < stored.next_offset <= ends[partition]
    }
    lasts, newer = {}, {}
    if begun:
        newer = admin.offsets_at(
            {partition: (stored.last_appended_ms or 0) + 1 for partition, stored in begun.items()}
        )
        with RecordReader(kafka) as reader:
            lasts = reader.first_from(checkable)
    return {
        partition: Shelf(
            topic_ids[partition],
            starts[partition],
            ends[partition],
            lasts[partition].fingerprint()
            if partition in lasts and lasts[partition].offset == checkable[partition]
            else None,
            newer.get(partition, ends[partition]) if partition in begun else starts[partition],
        )
        for partition in logs
    }


def _carry_out(
    connection: Connection,
    partition: Partition,
    stored: Log | None,
    topic_id: str | None,
    resumption: Resumption,
) -> None:
    move: dict[str, object] = {
        "offset": resumption.offset,
        "ended": resumption.new_log,
        "reason": resumption.gap,
    }
    if stored and resumption.gap:
        move |= {"id": stored.id, "from": stored.next_offset}
        if connection.execute(SQL["move"], move).rowcount != 1:
            raise Fenced("another writer has this partition")
        connection.execute(SQL["gap"], move)
        log.error(
            "%s[%d], from offset %d: %s; see `dropless audit`", *partition, stored.next_offset, resumption.gap
        )
    if resumption.new_log:
        move |= {"topic": partition[0], "partition": partition[1], "topic_id": topic_id}
        (log_id,) = connection.execute(SQL["begin"], move).fetchall()[0]
        if stored is None and resumption.offset > 0:
            reason = "Kafka had deleted records before this database first read it"
            connection.execute(SQL["gap"], move | {"id": log_id, "from": 0, "ended": False, "reason": reason})
