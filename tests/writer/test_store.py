"""The store on real PostgreSQL, given records directly, so that arrival times and limits can be chosen."""

import time
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from core.kafka import Record
from tests.support.publishing import outbox_message, reading
from writer.deriving import derive_batches
from writer.entry import IDS_PER_LOG
from writer.storage.rules import load_rules
from writer.storage.store import Store
from writer.storage.values import DAY_US

NOW = time.time_ns() // 1000


@pytest.fixture(scope="module")
def stack(make_module_stack):
    return make_module_stack()


@pytest.fixture(scope="module")
def write(stack):
    """On a log of its own, which no writer reads and which ends with the module."""
    with stack.connect() as connection:
        (log_id,) = connection.execute(
            "INSERT INTO store.logs (kafka_topic, kafka_partition, first_offset, next_offset) "
            "VALUES ('direct', 0, 0, 0) RETURNING id"
        ).fetchone()
        store, offsets = Store(connection, stack.settings), count()
        store.offsets[log_id] = 0

        def write(messages, received_at=NOW):
            rules = load_rules(connection, stack.settings)
            records = [
                Record(
                    next(offsets),
                    topic,
                    payload if isinstance(payload, bytes) else payload.encode(),
                    received_at,
                    0,
                )
                for topic, payload in messages
            ]
            arrivals = [
                (log_id * IDS_PER_LOG + r.offset, r, rules.senders.of(r.topic, received_at)) for r in records
            ]
            for batch in derive_batches(rules.deriver, arrivals):
                store.write(batch, rules)
            query = "SELECT fate, payload FROM ingest.messages WHERE id = ANY (%s) ORDER BY id"
            return connection.execute(query, [[arrival[0] for arrival in arrivals]]).fetchall()

        yield write
        connection.execute("UPDATE store.logs SET ended_at = now() WHERE id = %s", [log_id])


def fates(rows):
    return [fate for fate, _ in rows]


def test_an_id_is_remembered_for_thirty_days_and_a_replay_agrees_after_it_is_forgotten(stack, write):
    message = [("devices/remembered/t", '{"type": "t", "value": 1, "id": "7"}')]
    assert [fates(write(message, NOW - days * DAY_US))[0] for days in (40, 10, 5, 0)] == [
        "typed",
        "repeat",
        "typed",
        "repeat",
    ]
    for _ in range(2):
        summary = stack.json("replay", "--device", "remembered")
        assert (summary["messages"], summary["rows_added"], summary["rows_removed"]) == (4, 0, 0)
        stack.sql(
            "DELETE FROM store.reading_ids "
            "WHERE message_id IN (SELECT id FROM ingest.messages WHERE device = 'remembered')"
        )


def test_a_device_with_too_many_series_keeps_those_that_it_has(write, monkeypatch):
    monkeypatch.setattr("writer.storage.names.SERIES_PER_DEVICE_MAX", 2)
    sent = [
        (f"devices/{device}/t", f'{{"type": "{kind}", "value": 1}}')
        for device, kind in zip(["wide"] * 4 + ["narrow"], "abcac", strict=True)
    ]
    assert fates(write(sent)) == ["typed", "typed", "dead_letter", "typed", "typed"]


def test_streams_past_the_hourly_limit_are_dead_letters_that_can_be_redriven(stack, write, monkeypatch):
    monkeypatch.setattr("writer.storage.names.STREAMS_PER_HOUR_MAX", 2)
    sent = [outbox_message("restless", f"s{number}", 1, [reading(number)]) for number in range(3)]
    assert sorted(fates(write(sent))) == ["dead_letter", "typed", "typed"]
    stack.cli("dead-letters", "redrive", "--device", "restless")
    assert fates(write(sent)) == ["repeat"] * 3
    assert stack.sql("SELECT value FROM readings.measurements WHERE device = 'restless' ORDER BY 1") == [
        (0,),
        (1,),
        (2,),
    ]


def test_a_stream_with_too_many_holes_gets_dead_letters_that_can_be_redriven(stack, write, monkeypatch):
    monkeypatch.setattr("writer.storage.streams.HOLES_MAX", 10)
    sent = [outbox_message("skipping", "s", number, [reading(number)]) for number in range(1, 27, 2)]
    assert fates(write(sent[:11]) + write(sent[11:12])) == ["typed"] * 12
    assert fates(write([sent[12], outbox_message("steady", "s", 1, [reading(1)])])) == [
        "dead_letter",
        "typed",
    ]
    stack.cli("dead-letters", "redrive", "--device", "skipping")
    assert stack.value("SELECT count(*) FROM readings.measurements WHERE device = 'skipping'") == 13


pieces = st.sampled_from(
    [
        b"{",
        b"}",
        b"[",
        b"]",
        b",",
        b"\n",
        b'"type":"t"',
        b'"value":',
        b'"id":',
        b'"timestamp":',
        b"1e999",
        b'"\\u0000"',
        b'"\\ud800"',
        b"\xff",
        b"\0",
        b"7",
        b'{"type":"t","value":1}',
        b'{"backlog":0,"streams":[{"channel":"c","stream":"s","last":2,"held":[[1,9]]}]}',
    ]
)
topics = st.sampled_from(
    [
        "devices/fuzzed/t",
        "devices/",
        "outbox/",
        "",
        "\0",
        "outbox/fuzzed/c/s/1-1",
        "outbox/fuzzed/c/s/1-2",
        "outbox/fuzzed/_audit/r/1-1",
        f"outbox/fuzzed/c/s/{10**18 - 1}-{10**18 - 1}",
    ]
) | st.text(max_size=20)


@settings(
    derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
@given(
    st.lists(
        st.tuples(topics, st.lists(pieces, max_size=8).map(b"".join) | st.binary()), min_size=10, max_size=40
    )
)
def test_any_bytes_on_any_topic_become_one_raw_row(write, messages):
    assert [payload for _, payload in write(messages)] == [payload for _, payload in messages]
