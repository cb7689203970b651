"""The audit on real servers. Losses are faked in the base tables, so this module has a stack of its own."""

import json
import subprocess
import time
from contextlib import closing

import pytest

from core import DroplessError
from edge_sensor import Sensor
from monitoring.audit import audit
from monitoring.probe import REST_SECONDS_MAX
from monitoring.remote import ask_monitor
from monitoring.sources import Log

OWN = "device_id = (SELECT id FROM store.devices WHERE name = %(device)s)"
OWN_ROWS = "message_id IN (SELECT id FROM ingest.messages WHERE device = %(device)s)"


@pytest.fixture(scope="module")
def stack(make_module_stack):
    return make_module_stack({"monitor.interval_seconds": 0.3})


class Device:
    def __init__(self, stack, name, folder):
        self.stack, self.name = stack, name
        self.file = stack.device_file(name, folder)

    def record(self, *batches):
        with Sensor.from_file(self.file) as sensor:
            for batch in batches:
                sensor.record_many(("level", value) for value in batch)
                assert sensor.flush(60)

    def publish(self, topic, *lines):
        login = json.loads(self.file.read_text())
        address = ["-h", login["host"], "-p", str(login["port"])]
        secret = ["-u", login["username"], "-P", login["password"]]
        before = self._messages()
        payload = "\n".join(map(json.dumps, lines))
        subprocess.run(
            ["mosquitto_pub", *address, *secret, "-q", "1", "-t", topic, "-m", payload], check=True
        )
        self.stack.wait_until(lambda: self._messages() > before)

    def send(self, first, last):
        """As firmware with an outbox of its own would."""
        readings = ({"type": "level", "value": number} for number in range(first, last + 1))
        self.publish(f"outbox/{self.name}/telemetry/s/{first}-{last}", *readings)

    def report(self, number, *, backlog=0, **stream):
        report = {"backlog": backlog, "streams": [{"channel": "telemetry", "stream": "s", **stream}]}
        self.publish(f"outbox/{self.name}/_audit/r/{number}-{number}", report)

    def damage(self, statement):
        assert self.stack.sql(f"{statement} RETURNING 1", {"device": self.name}), "it changed no row"

    def audit(self, *, deep=False, wait=60):
        settings = self.stack.settings
        with self.stack.connect("reader") as connection, closing(Log(settings.kafka)) as log:
            found = audit(
                connection, settings, [self.name], end_offsets=log.end_offsets, wait_seconds=wait, deep=deep
            )
        (device,) = found.devices
        assert found.ok == (device.verdict != "lost" and not device.doubled)
        return device

    def _messages(self):
        return self.stack.value("SELECT count(*) FROM ingest.messages WHERE device = %s", [self.name])


@pytest.fixture
def device(stack, tmp_path):
    return Device(stack, tmp_path.name, tmp_path)


def counts(found):
    return found.verdict, found.recorded, found.stored, found.missing, found.pending, found.discarded


def runs(found):
    return [(run.first, run.last, run.discarded) for run in found.missing_numbers]


def test_flush_followed_by_audit_says_complete(stack, device):
    device.record(range(30), range(5))
    device.record(range(7))  # A new start, so a new stream.
    for flags in ([], ["--deep"]):
        (found,) = stack.json("audit", device.name, *flags)["devices"]
        assert [found[key] for key in ("verdict", "recorded", "stored", "missing")] == ["complete", 42, 42, 0]
        assert found["as_of"]


def test_a_lost_reading_and_a_lost_tail_are_named_and_exit_1(stack, device):
    device.send(1, 4)
    device.send(6, 8)
    device.report(1, last=10)
    assert counts(found := device.audit()) == ("lost", 10, 7, 3, 0, 0)
    assert runs(found) == [(5, 5, False), (9, 10, False)]
    done = stack.cli("audit", check=False)
    assert done.returncode == 1
    assert f"{device.name}: missing telemetry/s/5\n{device.name}: missing telemetry/s/9-10\n" in done.stdout


def test_readings_that_the_outbox_still_holds_are_pending_until_they_arrive(device):
    device.send(4, 5)
    assert counts(device.audit()) == ("pending", 5, 2, 0, 3, 0)
    device.report(1, last=9, held=[[1, 3], [6, 9]], backlog=7)
    assert counts(device.audit()) == ("pending", 9, 2, 0, 7, 0)
    device.send(1, 3)
    device.send(6, 9)
    assert counts(device.audit()) == ("complete", 9, 9, 0, 0, 0)
    device.report(2, last=9, backlog=4)  # In a stream that the next report will name.
    assert counts(device.audit()) == ("pending", 13, 9, 0, 4, 0)


def test_discarded_readings_are_lost_unless_they_were_stored_after_all(device):
    device.send(3, 6)
    device.report(1, last=6, discarded=[[1, 3]])
    assert counts(found := device.audit()) == ("lost", 6, 4, 0, 0, 2)
    assert runs(found) == [(1, 2, True)]


def test_a_released_reading_is_pending_while_the_writers_are_behind(stack, device, tmp_path):
    other = Device(stack, "behind", tmp_path)
    device.report(1, last=3)
    with stack.held("writer"):
        other.record([1])
        assert counts(device.audit(wait=0)) == ("pending", 3, 0, 0, 3, 0)
    assert counts(device.audit()) == ("lost", 3, 0, 3, 0, 0)


def test_without_kafka_the_monitor_says_what_is_overdue(stack, device):
    device.report(1, last=2)

    def verdict(**options):
        with stack.connect("api") as connection:
            return audit(connection, stack.settings, [device.name], **options).verdict

    assert verdict() == "pending"
    stack.wait_until(
        lambda: verdict(overdue=ask_monitor(stack.settings).overdue) == "lost", 2 * REST_SECONDS_MAX
    )
    assert "readings lost" in stack.cli("status", check=False).stdout


def test_a_live_device_is_never_called_lost(stack, device):
    with Sensor.from_file(device.file, report_interval=0.02) as sensor:
        for number in range(40):
            sensor.record("level", number, channel=("alarms", "telemetry")[number % 2])
            time.sleep(0.005)
            assert device.audit(wait=0).verdict != "lost"
        assert sensor.flush(60)
    assert counts(device.audit()) == ("complete", 40, 40, 0, 0, 0)


def test_a_deep_audit_takes_no_resend_for_a_double(device):
    for first, last in ((1, 3), (1, 3), (2, 5)):
        device.send(first, last)
    device.report(1, last=5)
    found = device.audit(deep=True)
    assert (*counts(found), found.doubled) == ("complete", 5, 5, 0, 0, 0, 0)


def test_only_a_deep_audit_notices_a_deleted_row_and_its_copy_does_not_hide_it(device):
    device.send(1, 5)
    device.report(1, last=5)
    device.damage(f"DELETE FROM store.typed_1 WHERE line = 2 AND {OWN_ROWS}")
    assert device.audit().verdict == "complete"
    assert counts(device.audit(deep=True)) == ("lost", 5, 4, 1, 0, 0)
    device.damage(f"INSERT INTO store.typed_1 SELECT * FROM store.typed_1 WHERE line = 3 AND {OWN_ROWS}")
    found = device.audit(deep=True)
    assert (found.missing, found.doubled, len(found.damaged_messages)) == (1, 1, 1)


def test_a_deep_audit_notices_a_deleted_raw_message(device):
    device.send(1, 3)
    device.send(4, 5)
    device.damage(f"DELETE FROM store.messages WHERE first_number = 4 AND {OWN}")
    found = device.audit(deep=True)
    assert (*counts(found), found.orphaned, runs(found)) == ("lost", 5, 3, 2, 0, 0, 2, [(4, 5, False)])


def test_a_deep_audit_notices_numbers_stored_as_new_twice(stack, device):
    device.send(1, 3)
    device.send(1, 3)
    device.damage(f"UPDATE store.messages SET repeated_lines = NULL WHERE {OWN}")
    assert device.audit(deep=True).doubled == 3
    done = stack.cli("audit", "--deep", device.name, check=False)
    assert (done.returncode, "DOUBLED" in done.stdout) == (1, True)


def test_a_stock_device_is_unverifiable_but_its_rows_are_recounted(device):
    device.publish(f"devices/{device.name}/telemetry", [{"type": "level", "value": n} for n in range(3)])
    assert device.audit(deep=True).verdict == "unverifiable"
    device.damage(f"DELETE FROM store.typed_1 WHERE line = 2 AND {OWN_ROWS}")
    found = device.audit(deep=True)
    assert (found.verdict, found.missing) == ("lost", 1)


def test_a_gap_fails_every_audit(stack, device):
    stack.sql("INSERT INTO store.gaps SELECT min(id), 5, 9, 'expired' FROM store.logs")
    try:
        done = stack.cli("audit", device.name, check=False)
    finally:
        stack.sql("DELETE FROM store.gaps")
    assert (done.returncode, "from offset 5 to 9" in done.stdout) == (1, True)


@pytest.mark.parametrize("name", ["nobody", "a'; --", "\0", "\udcff"])
def test_an_unknown_device_is_an_error_not_a_clean_audit(stack, name):
    with stack.connect() as connection, pytest.raises(DroplessError, match="no device is named"):
        audit(connection, stack.settings, [name])
