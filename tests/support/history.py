"""A past, made by giving Kafka records that arrived long ago."""

import json
from datetime import UTC, datetime, timedelta

from core.kafka import Admin, Producer
from core.settings.history import History
from tests.support.publishing import reading
from tests.support.stack import wait_until
from writer.history.tending import tend_now
from writer.replay.running import Replay
from writer.replay.selection import Selection
from writer.storage.values import as_microseconds

VIEWS = ["ingest.messages", "ingest.unmapped", "ingest.dead_letters", "readings.measurements"]
UNCHANGED = {"rows_changed": 0, "rows_added": 0, "rows_removed": 0, "messages_restored": 0}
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


def stock(device, value, at=None, kind="t"):
    return f"devices/{device}/t", reading(value, kind, **({"timestamp": at.isoformat()} if at else {}))


def replay(stack, source="raw", **selection):
    with stack.connect() as connection:
        return vars(Replay(stack.settings, Selection(**selection), source=source).run(connection).changes)


def everything(stack, views=VIEWS):
    return [stack.sql(f"SELECT v::text FROM {view} v ORDER BY 1", role="reader") for view in views]
