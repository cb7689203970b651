"""Decides when a reading that is not stored can no longer be on its way."""

from collections.abc import Mapping
from datetime import UTC, datetime

from core.settings.pipeline import Kafka
from monitoring.progress import NOTHING_STORED, EndOffsets, Partition, Position, behind

_NEVER, _ALWAYS = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def settled_until(
    kafka: Kafka, positions: Mapping[Partition, Position], ends: EndOffsets | None
) -> dict[str, datetime]:
    """For each topic: if a report arrived by this time, all that the topic then held is stored.

    That holds for reports read before `ends` was fetched. Without `ends`, any partition may be behind.
    """
    if ends is None:
        configured = [(topic, number) for topic, count in kafka.partitions.items() for number in range(count)]
        unfinished = {**dict.fromkeys(configured, NOTHING_STORED), **positions}
    else:
        unfinished = behind(positions, ends)
    return {
        topic: min(
            (at.last_received_at or _NEVER for (name, _), at in unfinished.items() if name == topic),
            default=_ALWAYS,
        )
        for topic in kafka.partitions
    }
