"""The fence is SQL, so it is tried on real PostgreSQL."""

import time
from contextlib import suppress

import pytest

from core.kafka import Record
from writer.deriving import derive_batches
from writer.entry import IDS_PER_LOG
from writer.storage import logs
from writer.storage.rules import load_rules
from writer.storage.store import Store


@pytest.fixture(scope="module")
def database(make_module_stack):
    """Not the shared stack, whose audit must never meet the doubled rows."""
    return make_module_stack()


def rows_after_two_writers_store_one_batch(stack, device):
    with stack.connect() as one, stack.connect() as other:
        partition = {"topic": device, "partition": 0, "topic_id": None, "offset": 0}
        (log_id,) = one.execute(logs.SQL["begin"], partition).fetchone()
        now, topic = time.time_ns() // 1000, f"devices/{device}/telemetry"
        records = [
            Record(n, topic, b'{"type": "level", "value": %d}' % n, now, now // 1000) for n in range(3)
        ]
        rules = load_rules(one, stack.settings)
        (batch,) = derive_batches(
            rules.deriver, [(log_id * IDS_PER_LOG + r.offset, r, device) for r in records]
        )
        for connection in (one, other):
            store = Store(connection, stack.settings)
            store.offsets[log_id] = 0
            with suppress(logs.Fenced):
                store.write(batch, rules)
    query = "SELECT value FROM readings.measurements WHERE device = %s ORDER BY value"
    return [value for (value,) in stack.sql(query, [device])]


def test_two_writers_given_one_batch_store_it_once(database):
    assert rows_after_two_writers_store_one_batch(database, "fenced") == [0, 1, 2]


def test_without_the_fence_they_store_it_twice(database, monkeypatch):
    fence = "AND l.next_offset = a.expected"
    assert fence in logs.SQL["advance"]
    monkeypatch.setitem(logs.SQL, "advance", logs.SQL["advance"].replace(fence, ""))
    assert rows_after_two_writers_store_one_batch(database, "unfenced") == [0, 0, 1, 1, 2, 2]
