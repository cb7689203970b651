"""Data that earlier releases stored still opens. keep.py made the numbered folders, which never change."""

import base64
import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaProducer

from core.kafka.clients import kafka_python_settings
from edge_sensor import Sensor
from tests.formats.keep import THEN
from tests.support.stack import wait_until


@pytest.fixture(
    scope="module", params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name
)
def kept(request):
    return request.param


@pytest.fixture(scope="module")
def stack(kept, make_module_stack):
    stack = make_module_stack(start=False)
    stack.cli("restore", kept / "backup.zip")
    stack.settings.data_folder("bridge").mkdir(parents=True, exist_ok=True)
    shutil.copy(kept / "spool.sqlite", stack.settings.data_folder("bridge"))
    stack.up()
    return stack


def stored(stack, device, count):
    query = "SELECT time, value FROM readings.measurements WHERE device = %s ORDER BY value"
    wait_until(lambda: len(stack.sql(query, [device])) >= count, what=f"the readings of {device}")
    return stack.sql(query, [device])


def test_a_kept_database_gives_its_rows_rollups_and_audit_and_replays_to_the_same(stack):
    assert [value for _, value in stored(stack, "dumped", 42)] == [*range(41), None]
    assert stack.sql("SELECT time, watts FROM readings.meter", role="reader") == [(THEN, 7.5)]
    assert stack.sql("SELECT labels FROM fleet.devices WHERE device = 'dumped'") == [({"site": "12"},)]
    assert stack.sql(
        "SELECT payload FROM ingest.dead_letters x, ingest.message(message_id) WHERE x.device = 'dumped'"
    ) == [(b"{broken",)]
    assert stack.sql(
        "SELECT count, min, max, mean, last FROM fleet.series, "
        "fleet.rollup(id, 'value', '2026-01-01', '2027-01-01', '1 day') WHERE device = 'dumped'"
    ) == [(41, 0, 40, 20, 40)]
    audit = stack.json("audit", "dumped", "--deep", check=False)["totals"]
    assert (audit["stored"], audit["missing"], audit["doubled"], audit["orphaned"]) == (41, 0, 0, 0)
    replay = stack.json("replay", "--device", "dumped")
    assert [replay[name] for name in ("messages", "rows_changed", "rows_added", "rows_removed")] == [
        6,
        0,
        0,
        0,
    ]


def test_a_kept_spool_is_delivered(stack):
    assert stored(stack, "spooled", 1) == [(THEN, 4)]


def test_kept_kafka_records_are_stored(kept, stack):
    kafka = stack.settings.kafka
    with closing(KafkaProducer(**kafka_python_settings(kafka))) as producer:
        for record in json.loads((kept / "kafka-records.json").read_text()):
            headers = [(name, value.encode()) for name, value in record["headers"].items()]
            value, key = base64.b64decode(record["value_base64"]), record["key"].encode()
            producer.send(kafka.telemetry_topic, value, key, headers).get(timeout=60)
    assert stored(stack, "recorded", 1) == [(THEN, 1.5)]
    raw = "SELECT FROM ingest.messages WHERE device = 'recorded' AND payload = '\\xff00'"
    wait_until(lambda: stack.value(f"SELECT EXISTS ({raw})"), what="the binary payload")


def test_a_kept_outbox_is_sent(kept, stack, tmp_path):
    outbox = shutil.copy(kept / "outbox.sqlite", tmp_path)
    with Sensor.from_file(stack.device_file("outboxed", tmp_path), outbox=outbox, clock_wait=0) as sensor:
        assert sensor.flush(timeout=60)
    assert [value for _, value in stored(stack, "outboxed", 3)] == [1, 2, 3]
