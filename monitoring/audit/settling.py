"""Decides when a reading that is not stored can no longer be on its way."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime

from core.settings.pipeline import Kafka
from monitoring.progress import NOTHING_STORED, EndOffsets, Partition, Position

_NEVER, _ALWAYS = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


def settled_until(
    kafka: Kafka, positions: Mapping[Partition, Position], ends: EndOffsets
) -> dict[str, datetime]:
    """For each topic: if a report arrived by this time, all that the topic then held is stored.

    That holds for reports read before `ends` was fetched. A partition that `ends` leaves out may be behind:
    a Kafka that is starting answers without some.
    """
    until = {}
    for topic, count in kafka.partitions.items():
        numbers = {number for name, number in ends if name == topic} or set(range(count))
        numbers |= {number for name, number in positions if name == topic}
        every = {number: positions.get((topic, number), NOTHING_STORED) for number in numbers}
        unfinished = [
            at for number, at in every.items() if at.next_offset < ends.get((topic, number), math.inf)
        ]
        until[topic] = min((at.last_received_at or _NEVER for at in unfinished), default=_ALWAYS)
    return until
