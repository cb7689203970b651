"""Which stretch of each log a replay reads from raw rows, and which from Kafka."""

from dataclasses import dataclass
from typing import Literal

from core.kafka import Admin, Partition
from core.postgres import Connection
from writer.replay.selection import SQL, Selection

Source = Literal["kafka", "raw"]

_CLOCK_SLACK_MS = 3_600_000  # The bridge's clock stamps the arrival, and Kafka's the record.


@dataclass
class Stretch:
    """Offsets of one log: raw rows from `first`, then Kafka from `in_kafka_from`, up to `end`."""

    log_id: int
    partition: Partition
    first: int
    in_kafka_from: int
    end: int


def plan(connection: Connection, selection: Selection, admin: Admin | None) -> list[Stretch]:
    """What is stored after this moment is derived under the current mappings anyway."""
    topic_ids, starts, ends = (
        (admin.topic_ids(), admin.start_offsets(), admin.end_offsets()) if admin else ({}, {}, {})
    )
    recent = None
    if admin and selection.since:
        since_ms = max(0, int(selection.since.timestamp() * 1000) - _CLOCK_SLACK_MS)
        recent = admin.offsets_at(dict.fromkeys(topic_ids, since_ms))
    stretches = []
    for log_id, topic, number, topic_id, first, end, ended in connection.execute(SQL["logs"]):
        partition = (topic, number)
        in_kafka_from = end
        if not ended and ends.get(partition, -1) >= end and topic_ids[partition] == topic_id:
            in_kafka_from = starts[partition] if recent is None else recent.get(partition, end)
        stretches.append(Stretch(log_id, partition, first, min(max(in_kafka_from, first), end), end))
    return stretches
