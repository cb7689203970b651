"""The whole client against amqtt's broker and a stand-in for ingest. Claims of loss are in test_delivery."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from edge_sensor import InvalidReading, Sensor, SensorError, courier, sending
from edge_sensor.network import Network
from tests.support.edge import (
    NOON,
    FakeClock,
    ReceiptingBroker,
    fake_ingest,
    free_port,
    write_device_file,
)
from tests.support.stack import wait_until


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(sending, "RECEIPT_SECONDS_MIN", 0.1)
    monkeypatch.setattr(sending, "RECONNECT_SECONDS_MIN", 0.05)
    monkeypatch.setattr(sending, "SLOWEST_BYTES_PER_SECOND", 10**9)


@pytest.fixture
def broker():
    with ReceiptingBroker() as running:
        yield running


def sensor_at(folder, port=None, options=None, **login):
    file = write_device_file(folder, port or free_port(), **login)
    return Sensor.from_file(file, **{"clock_wait": 0} | (options or {}))


def command(id, value=None, expires_at=None):
    return {"id": id, "command": value, "expires_at": expires_at}


def test_importing_the_protocol_loads_neither_paho_nor_sqlite():
    code = "import sys, edge_sensor.protocol; print(sorted({'paho', 'sqlite3'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_puback_deletes_nothing_and_a_receipt_does(broker, tmp_path):
    broker.answering = False
    with sensor_at(tmp_path, broker.port) as sensor:
        wait_until(lambda: sensor.connected)
        sensor.record("t", 1)
        wait_until(lambda: len(broker.messages) >= 3)
        assert len(set(broker.messages)) == sensor.backlog == 1
        assert "no receipts" in sensor.problem
        broker.answering = True
        assert sensor.flush()
        assert (sensor.backlog, sensor.problem) == (0, None)
        assert broker.lines("_audit")[-1]["streams"][0]["held"] == []


def test_threads_record_while_offline_and_everything_arrives_once_a_broker_appears(tmp_path):
    port = free_port()
    with sensor_at(tmp_path, port) as sensor:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(lambda value: sensor.record("t", value), range(200)))
        assert not sensor.flush(timeout=0.1)
        with ReceiptingBroker(port) as broker:
            assert sensor.flush()
    assert sorted(broker.values()) == list(range(200))


def test_one_bad_reading_refuses_its_whole_batch_by_index(tmp_path):
    with sensor_at(tmp_path) as sensor:
        with pytest.raises(InvalidReading, match="reading 4999"):
            sensor.record_many([*[("t", 1)] * 4999, {"type": "t"}])
        assert sensor.record_many(("t", value) for value in range(5000)) == sensor.backlog == 5000
    with pytest.raises(SensorError, match="closed"):
        sensor.record("t", 1)


def test_outboxes_follow_the_device_and_its_file_but_not_its_login(tmp_path):
    def backlog_after_one_more(**login):
        with sensor_at(tmp_path, **login) as sensor:
            sensor.record("t", 1)
            return sensor.backlog

    assert backlog_after_one_more() == 1
    assert backlog_after_one_more(username="pump~2", unknown_key=1) == 2
    assert backlog_after_one_more(file="staging.json") == 1
    assert backlog_after_one_more(device="fan") == 1
    (tmp_path / "device.json").unlink()
    assert backlog_after_one_more(file="renamed.json") == 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_device_file_saved_on_windows_is_read(tmp_path, encoding):
    file = write_device_file(tmp_path, free_port())
    file.write_text(file.read_text() + "\r\n", encoding)
    with Sensor.from_file(file) as sensor:
        assert sensor.device == "pump"


@pytest.mark.parametrize(
    ("login", "complaint"),
    [
        ({"password": None}, "'password' is missing"),
        ({"tls": "false"}, "'tls'"),
        ({"device": "../x"}, "not a device's name"),
        ({"brokers": ["no-port"]}, "host:port"),
        ({"transport": "http"}, "ingest_url"),
        ({"tls": True, "ca_pem": "junk"}, "no certificate"),
    ],
)
def test_a_bad_device_file_names_its_fault(tmp_path, login, complaint):
    with pytest.raises(SensorError, match=complaint):
        sensor_at(tmp_path, **login)


def test_a_device_fails_over_from_a_dead_broker_and_from_one_that_gives_no_receipts(broker, tmp_path):
    with ReceiptingBroker() as bridgeless:
        bridgeless.answering = False
        others = [f"127.0.0.1:{bridgeless.port}", f"127.0.0.1:{broker.port}"]
        with sensor_at(tmp_path, brokers=others) as sensor:
            sensor.record("t", 1)
            assert sensor.flush()
    assert bridgeless.messages
    assert broker.values() == [1]


def test_the_first_send_of_a_boot_waits_for_the_clock_to_be_set(broker, tmp_path):
    clock = FakeClock(wall=0)
    with sensor_at(tmp_path, broker.port, {"clock": clock, "clock_wait": 600}) as sensor:
        sensor.record("t", 1)
        wait_until(lambda: sensor.connected)
        assert not sensor.flush(timeout=0.3)
        clock.wall, clock.is_set = NOON, True
        assert sensor.flush()
    assert broker.lines()[0]["timestamp"] == "2027-01-15T12:00:00Z"


def test_the_wait_for_the_clock_is_bounded_and_happens_once_a_boot(broker, tmp_path):
    for clock_wait in (0.2, 600):
        with sensor_at(tmp_path, broker.port, {"clock": FakeClock(), "clock_wait": clock_wait}) as sensor:
            sensor.record("t", 1)
            assert sensor.flush()


def test_a_command_waits_for_a_handler_and_then_runs_once_even_across_a_restart(broker, tmp_path):
    seen = []
    with sensor_at(tmp_path, broker.port) as sensor:
        wait_until(lambda: sensor.connected)
        broker.command(command("7", {"valve": "open"}))
        broker.command({"heartbeat": "2027-01-03T03:40:00Z", "interval": 60})
        wait_until(lambda: sensor.last_heartbeat)
        assert broker.acks == []
        sensor.on_command = seen.append
        wait_until(lambda: broker.acks == ["7"])
    with sensor_at(tmp_path, broker.port, {"on_command": seen.append}) as sensor:
        wait_until(lambda: sensor.connected)
        broker.command(command("7", {"valve": "open"}))
        wait_until(lambda: broker.acks == ["7", "7"])
    assert seen == [{"valve": "open"}]


def test_a_handler_may_record_flush_and_raise_and_never_sees_junk_or_an_expired_command(broker, tmp_path):
    with sensor_at(tmp_path, broker.port) as sensor:

        @sensor.on_command
        def handle(value):
            sensor.record("done", value)
            sensor.flush()
            raise RuntimeError(value)

        wait_until(lambda: sensor.connected)
        for each in (
            b"\xff",
            b"[]",
            command("0", 0, "2020-01-01T00:00:00Z"),
            command("1", 1),
            command("2", 2),
        ):
            broker.command(each)
        wait_until(lambda: broker.acks == ["1", "2"])
    assert broker.values() == [1, 2]


@pytest.mark.parametrize("handler_closes", [False, True])
def test_a_command_that_ends_the_program_does_not_run_again(broker, tmp_path, handler_closes):
    stop, seen = threading.Event(), []
    with sensor_at(tmp_path, broker.port) as sensor:

        @sensor.on_command
        def handle(_):
            if handler_closes:
                sensor.close(timeout=0)
            stop.set()
            time.sleep(0.1)

        wait_until(lambda: sensor.connected)
        broker.command(command("restart"))
        assert stop.wait(30)
        sensor.close(timeout=30)
    with sensor_at(tmp_path, broker.port, {"on_command": seen.append}) as sensor:
        wait_until(lambda: sensor.connected)
        broker.command(command("restart"))
        broker.command(command("next", "next"))
        wait_until(lambda: "next" in broker.acks)
    assert seen == ["next"]


def test_a_device_sees_that_heartbeats_stopped(broker, tmp_path):
    with sensor_at(tmp_path, broker.port) as sensor:
        wait_until(lambda: sensor.connected)
        assert (sensor.last_heartbeat, sensor.heartbeat_overdue) == (None, False)
        broker.command({"heartbeat": "2027-01-03T03:40:00Z", "interval": 0.05})
        wait_until(lambda: sensor.heartbeat_overdue)
        broker.command({"heartbeat": "2027-01-03T03:41:00Z", "interval": 600})
        wait_until(lambda: sensor.last_heartbeat == datetime(2027, 1, 3, 3, 41, tzinfo=UTC))
        assert not sensor.heartbeat_overdue


@pytest.mark.parametrize("status", [200, 302, 401, 503])
def test_over_http_only_204_is_a_receipt(tmp_path, status):
    with fake_ingest() as ingest, sensor_at(tmp_path, ingest_url=ingest.url, transport="http") as sensor:
        ingest.status = status
        sensor.record("t", 1)
        wait_until(lambda: len(ingest.messages) >= 2)
        assert sensor.backlog == 1
        ingest.status = 204
        assert sensor.flush()
    assert ingest.values() == [1]


def test_over_http_retry_after_is_honoured(tmp_path):
    with fake_ingest() as ingest, sensor_at(tmp_path, ingest_url=ingest.url, transport="http") as sensor:
        ingest.status, ingest.headers = 429, {"Retry-After": "500"}
        sensor.record("t", 1)
        wait_until(lambda: "429" in (sensor.problem or ""))
        time.sleep(0.5)  # Ten times the usual wait.
        assert len(ingest.messages) == 1


FORKING = """
import os, sys
from edge_sensor import OutboxBusy, Sensor

with Sensor.from_file(sys.argv[1]) as sensor:
    sensor.record("t", "before")
    if os.fork() == 0:
        try:
            sensor.record("t", "child")
        except OutboxBusy as error:
            print(error)
        sys.exit()
    os.wait()
    sensor.record("t", "after")
    os._exit(0)
"""


def test_a_forked_child_is_refused_and_its_exit_costs_the_parent_no_reading(broker, tmp_path):
    file = write_device_file(tmp_path, free_port())
    said = subprocess.check_output([sys.executable, "-c", FORKING, file], text=True, timeout=120)
    with sensor_at(tmp_path, broker.port) as sensor:
        assert sensor.flush()
    assert broker.values() == ["before", "after"]
    assert "fork" in said


def test_a_thread_that_cannot_be_started_only_delays_the_sending(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(courier, "TICK_SECONDS", 0.05)
    blocking, failures = Network.blocking, [RuntimeError("can't start new thread")] * 3

    def short_of_memory(*arguments):
        if failures:
            raise failures.pop()
        blocking(*arguments)

    monkeypatch.setattr(Network, "blocking", short_of_memory)
    with sensor_at(tmp_path, broker.port) as sensor:
        sensor.record("t", 1)
        wait_until(lambda: broker.values() == [1])
