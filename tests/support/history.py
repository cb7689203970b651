"""A past, made by giving Kafka records that arrived long ago."""

import json
from datetime import UTC, datetime, timedelta

from core.kafka import Admin, Producer
from core.settings.history import History
from tests.support.stack import wait_until
from writer.history.tending import tend_now
from writer.storage.values import as_microseconds

MIDNIGHT = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)


def ago(days, **later):
    return MIDNIGHT - timedelta(days=days) + timedelta(**later)


def arrive(stack, arrivals):
    """`arrivals` has the messages that arrive at each time. Returns once they are stored."""
    producer = Producer(stack.settings.kafka)
    deliveries = [
        producer.send([(topic, _encoded(payload)) for topic, payload in messages], as_microseconds(at))
        for at, messages in arrivals.items()
    ]
    while any(delivery.unanswered for delivery in deliveries):
        producer.poll(0.05)
    with Admin(stack.settings.kafka, timeout=30) as admin:
        sent = sum(admin.end_offsets().values())
    wait_until(lambda: stack.value("SELECT sum(next_offset) FROM ingest.offsets") >= sent, what="the writer")


def _encoded(payload):
    if isinstance(payload, bytes):
        return payload
    return (payload if isinstance(payload, str) else json.dumps(payload)).encode()


def tend(stack, **history):
    """Rounds, until one has nothing left waiting. Returns how many rows they packed."""
    settings = stack.settings.model_copy(update={"history": History(**history)})
    rounds = []
    wait_until(lambda: rounds.append(tend_now(settings)) or not rounds[-1].held_up, what="a whole round")
    assert [done.failures for done in rounds if done.failures] == []
    return sum(done.rows_packed for done in rounds)


def apply_mapping(stack, name, source):
    path = stack.folder / "mappings" / f"{name}.toml"
    path.write_text(source)
    stack.cli("mapping", "apply", path)


def partitions_of(stack, day):
    query = "SELECT relname FROM pg_class WHERE relkind = 'r' AND relname ~ %s ORDER BY 1"
    return [name for (name,) in stack.sql(query, [rf"^(messages|dead_letters|typed_\d+)_{day:%Y%m%d}$"])]
