"""A stack as it faces devices in the field: with TLS."""

import json
import shutil
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from broker.certificates import server_pem
from edge_sensor import Sensor
from tests.support.fleet import READING, add, can_connect, connected, post, trust, values


@pytest.fixture(scope="module")
def stack(make_module_stack):
    settings = {"broker.heartbeat_seconds": 1, "mqtt.allow_plaintext": "true"}
    return make_module_stack(settings, flags=["--host", "localhost"])


def test_each_listener_wants_a_password_and_the_tls_ones_a_trusted_ca(stack):
    [login] = add(stack, "listeners")
    mqtt = stack.settings.mqtt
    assert (login["tls"], login["host"], login["port"]) == (True, "localhost", mqtt.tls_port)
    for way in (login, login | {"tls": False, "port": mqtt.plaintext_port}):
        assert can_connect(way)
        assert not can_connect(way | {"username": None, "password": None})
    for attempt in (can_connect, lambda stranger: post(stranger, [READING])):
        with pytest.raises((ssl.SSLError, httpx.ConnectError), match="CERTIFICATE_VERIFY_FAILED"):
            attempt(login | {"ca_pem": None})
    report = stack.json("device", "check", "listeners", "--timeout", 60)
    assert report["hops"][0]["hop"] == "tls"
    assert report["refusals"] == []


def test_a_renewed_certificate_is_served_with_no_restart_and_no_new_device_file(stack):
    [login] = add(stack, "renewal")
    settings = stack.settings

    def shown(port):
        plain = socket.create_connection(("127.0.0.1", port))
        with trust(login).wrap_socket(plain, server_hostname="localhost") as secured:
            return ssl.cert_time_to_seconds(secured.getpeercert()["notAfter"])

    def exported():
        text = httpx.get(f"http://127.0.0.1:{settings.broker.metrics_port}/metrics", trust_env=False).text
        return float(text.rpartition("dropless_broker_certificate_expiry_timestamp_seconds ")[2].split()[0])

    with connected(login) as device:
        first = shown(settings.mqtt.tls_port)
        (settings.folder / "tls" / "server.pem").unlink()
        server_pem(settings, datetime.now(UTC) - timedelta(days=360))

        def renewed():
            ends = {shown(settings.mqtt.tls_port), shown(settings.ingest.port), exported()}
            return len(ends) == 1 and ends.pop() > first

        stack.wait_until(renewed)
        assert device.publish("devices/renewal/x")


def test_heartbeats_go_to_connected_devices_and_do_not_pile_up_for_others(stack):
    present, absent = add(stack, "beat-present", "beat-absent")
    with connected(absent, persistent=True) as device:
        device.subscribe("to/beat-absent/commands")
    with connected(present) as device:
        device.subscribe("to/beat-present/commands")
        beats = [device.next_json() for _ in range(4)]
    assert {beat["interval"] for beat in beats} == {1}
    with connected(absent, persistent=True) as device:
        assert datetime.fromisoformat(device.next_json()["heartbeat"]) >= datetime.fromisoformat(
            beats[-1]["heartbeat"]
        )


def run_flashed(folder, numbers, *options):
    lines = "".join(json.dumps({"type": "n", "value": number}) + "\n" for number in numbers)
    program = [sys.executable, "-I", "-S", folder / "sensor.py", *options]
    return subprocess.run(program, input=lines, text=True, cwd="/", timeout=120).returncode


@pytest.mark.parametrize("options", [(), ("--http",)])
def test_a_flashed_folder_delivers_and_a_restored_outbox_doubles_and_hides_nothing(stack, tmp_path, options):
    name = f"flashed{len(options)}"
    [first] = add(stack, name)
    stack.cli("flash", name, tmp_path / "made")
    folder = shutil.move(tmp_path / "made", tmp_path / "elsewhere")
    with Sensor.from_file(folder / "device.json", linger=3600) as sensor:
        sensor.pause()
        stack.wait_until(lambda: not sensor.connected)
        sensor.record_many(("n", number) for number in range(50))
        sensor.close(timeout=0)
    image = shutil.copytree(folder, tmp_path / "image")
    assert run_flashed(folder, range(50, 100), *options) == 0
    assert run_flashed(image, range(100, 150), *options) == 0
    assert values(stack, name) == list(range(150))
    assert stack.value("SELECT count(*) FROM ingest.messages WHERE device = %s AND fate = 'repeat'", [name])
    assert can_connect(first)
    assert "another device" in stack.cli("flash", "other", folder, check=False).stderr


# Each step names the sensors that are offline while all five record.
@pytest.mark.parametrize(
    "outages", [["", "abc", "abc", ""], ["a", "ab", "b", ""]], ids=["three", "overlapping"]
)
@pytest.mark.parametrize("transport", ["mqtt", "http"])
def test_sensors_that_go_offline_resynchronise(stack, tmp_path, transport, outages):
    logins = add(stack, *(f"{transport}-{'_'.join(outages)}-{letter}" for letter in "abcde"))
    with ExitStack() as running:
        sensors = {}
        for letter, login in zip("abcde", logins, strict=True):
            (tmp_path / f"{letter}.json").write_text(json.dumps(login))
            sensors[letter] = running.enter_context(
                Sensor.from_file(tmp_path / f"{letter}.json", transport=transport)
            )
        for step, offline in enumerate(outages):
            for letter, sensor in sensors.items():
                sensor.pause() if letter in offline else sensor.resume()
            stack.wait_until(lambda offline=offline: not any(sensors[letter].connected for letter in offline))
            for sensor in sensors.values():
                sensor.record_many(("n", number) for number in range(step * 100, step * 100 + 100))
            assert all(sensor.flush(60) for letter, sensor in sensors.items() if letter not in offline)
            assert all(sensors[letter].backlog >= 100 for letter in offline)
    assert [values(stack, login["device"]) for login in logins] == [list(range(400))] * 5
