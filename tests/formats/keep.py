"""python -m tests.formats.keep NUMBER: stores the same data in today's formats, in a new folder.

Run it in the release that changes a format. Folders that exist are never made again.
"""

import base64
import json
import shutil
import sys
import zipfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from kafka import KafkaConsumer

from bridge.relay import Parcel
from bridge.spool import Spool
from core.kafka.clients import kafka_python_settings
from edge_sensor import Sensor
from stack.backup.archive import DUMP, MANIFEST
from stack.throwaway import throwaway_stack
from tests.support.history import apply_mapping, arrive, tend
from tests.support.publishing import outbox_message, reading
from tests.support.stack import Stack
from writer.storage.values import as_microseconds

THEN = datetime(2026, 6, 1, 3, 40, tzinfo=UTC)


def keep_kafka_records(stack, path):
    arrive(stack, {THEN: [("devices/recorded/t", reading(1.5)), ("devices/recorded/t", b"\xff\x00")]})
    kafka = stack.settings.kafka
    options = kafka_python_settings(kafka) | {"auto_offset_reset": "earliest"}
    with closing(KafkaConsumer(kafka.telemetry_topic, **options)) as consumer:
        records = [next(consumer), next(consumer)]
    kept = [
        {
            "key": record.key.decode(),
            "headers": {name: value.decode() for name, value in record.headers},
            "value_base64": base64.b64encode(record.value).decode(),
        }
        for record in records
    ]
    path.write_text(json.dumps(kept, indent=1) + "\n")


def keep_database(stack, path):
    """With a packed day, a late row beside it, a repeat, a dead letter, an id and a mapping."""
    stack.cli("device", "add", "dumped", "--label", "site=12")
    apply_mapping(stack, "meter", 'type = "meter"\nfields.watts = "value.w"')
    lines = [reading(n, timestamp=(THEN + timedelta(seconds=n)).isoformat()) for n in range(41)]
    stock = [reading({"w": 7.5}, "meter"), reading("on", "door", id="a"), "{broken"]
    outbox = [outbox_message("dumped", "s", 1, lines[:40]), outbox_message("dumped", "s", 40, lines[39:40])]
    arrive(stack, {THEN: [*outbox, *(("devices/dumped/t", payload) for payload in stock)]})
    tend(stack)
    arrive(stack, {THEN + timedelta(days=1): [outbox_message("dumped", "s", 41, lines[40:])]})
    stack.cli("backup", whole := stack.folder / "whole.zip")
    with zipfile.ZipFile(whole) as backup, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as kept:
        for name in (MANIFEST, DUMP):  # Not its secrets and keys.
            kept.writestr(name, backup.read(name))


def keep_outbox(stack, path):
    device_file = stack.device_file("outboxed", stack.folder)
    with stack.held("mosquitto"), Sensor.from_file(device_file, outbox=path) as sensor:
        sensor.record_many([("t", 1), ("t", 2)])
        sensor.record("smoke", 3, channel="alarms", timestamp=THEN)
        assert not sensor.flush(timeout=0.5), "the readings must stay in the outbox"


def keep_spool(stack, path):
    with closing(Spool(stack.folder / "spool")) as spool:
        spool.put([Parcel([("devices/spooled/t", b'{"type": "t", "value": 4}')], as_microseconds(THEN))])
    shutil.copy(stack.folder / "spool" / "spool.sqlite", path)


def main(number):
    folder = Path(__file__).with_name(number)
    folder.mkdir()
    with throwaway_stack() as settings:
        keep_kafka_records(Stack(settings.folder), folder / "kafka-records.json")
        keep_outbox(Stack(settings.folder), folder / "outbox.sqlite")
        keep_spool(Stack(settings.folder), folder / "spool.sqlite")
    with throwaway_stack() as settings:
        keep_database(Stack(settings.folder), folder / "backup.zip")


if __name__ == "__main__":
    main(sys.argv[1])
