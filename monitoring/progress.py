"""How far the writers have got in each Kafka partition."""

from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct

from core.postgres import Connection

Partition = tuple[str, int]  # As in core.kafka, which the read API has no need to load.
EndOffsets = Mapping[Partition, int]


class Position(Struct, frozen=True):
    next_offset: int = 0
    last_received_at: datetime | None = None


NOTHING_STORED = Position()


def read_positions(connection: Connection) -> dict[Partition, Position]:
    rows = connection.execute(
        "SELECT kafka_topic, kafka_partition, next_offset, last_received_at FROM ingest.offsets"
    )
    return {(topic, number): Position(*position) for topic, number, *position in rows}


def behind(positions: Mapping[Partition, Position], ends: EndOffsets) -> dict[Partition, Position]:
    """The partitions that hold records still to be stored."""
    every = {partition: positions.get(partition, NOTHING_STORED) for partition in ends}
    return {partition: at for partition, at in every.items() if at.next_offset < ends[partition]}
