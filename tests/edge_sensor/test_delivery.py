"""The edge client on real servers, over TLS. Every claim is counted from the rows."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from broker.devices import add_devices
from edge_sensor import Sensor
from tests.support.edge import free_port
from tests.support.stack import wait_until

RECORDER = """
import itertools, os, sys
from edge_sensor import Sensor
sensor = Sensor.from_file(sys.argv[1], clock_wait=0)
for value in itertools.count(int(sys.argv[2])):
    sensor.record("t", value)
    os.write(1, b"%d\\n" % value)
"""


@pytest.fixture(scope="module")
def stack(make_module_stack):
    return make_module_stack({"network.host": "localhost", "broker.heartbeat_seconds": 1})


@pytest.fixture
def device_files(stack, tmp_path):
    def add(*names, **more):
        with stack.connect() as connection:
            documents = add_devices(stack.settings, connection, names)
        for document in documents:
            (tmp_path / f"{document['device']}.json").write_text(json.dumps(document | more))
        return [tmp_path / f"{name}.json" for name in names]

    return add


@pytest.fixture
def sensors(device_files):
    with ExitStack() as opened:
        yield lambda *names, **options: [
            opened.enter_context(Sensor.from_file(file, clock_wait=0, **options))
            for file in device_files(*names)
        ]


def stored(stack, device):
    query = "SELECT value FROM readings.measurements WHERE device = %s ORDER BY value"
    return [value for (value,) in stack.sql(query, [device])]


def audit(stack, *devices):
    """It also waits for the writer, so rows may be counted after it."""
    found = stack.json("audit", "--deep", "--wait", 60, *devices, check=False)
    assert found["caught_up"]
    return found


def oldest_python():
    candidates = [shutil.which("python3.9"), *Path.home().glob(".pyenv/versions/3.9*/bin/python")]
    for python in filter(None, candidates):
        if subprocess.run([python, "-c", "import sqlite3, ssl"], capture_output=True).returncode == 0:
            return python
    pytest.skip("there is no Python 3.9 here")


def run_program(folder, values, *flags, python=sys.executable, text=None):
    lines = "".join(f'{{"type": "t", "value": {value}}}\n' for value in values) if text is None else text
    command = [python, "-I", "-S", folder / "sensor.py", *flags]
    return subprocess.run(command, input=lines.encode(), capture_output=True, timeout=120, cwd="/")


def test_a_sensor_killed_under_flow_loses_and_doubles_nothing(stack, device_files):
    [file] = device_files("killed")
    returned, in_doubt = [], set()
    for start in (1_000_000, 2_000_000, 3_000_000):
        with subprocess.Popen(
            [sys.executable, "-c", RECORDER, file, str(start)], stdout=subprocess.PIPE
        ) as child:
            with ThreadPoolExecutor(1) as reader:
                output = reader.submit(child.stdout.read)
                try:
                    wait_until(lambda start=start: max(stored(stack, "killed"), default=0) > start + 100)
                finally:
                    child.kill()
            returned += map(int, output.result().split())
        in_doubt.add(returned[-1] + 1)  # The kill may fall between its commit and its print.
    with Sensor.from_file(file, clock_wait=0) as sensor:
        assert sensor.flush(90)
    found = audit(stack, "killed")
    rows = stored(stack, "killed")
    assert rows == sorted(returned + list(in_doubt.intersection(rows)))
    assert (found["verdict"], found["totals"]["recorded"]) == ("complete", len(rows))


@pytest.mark.parametrize("transport", ["mqtt", "http"])
@pytest.mark.parametrize(
    "phases",
    [
        pytest.param([(), (0, 1, 2), ()], id="three-of-five"),
        pytest.param([(), (0,), (0, 1), (1,), ()], id="overlapping"),
    ],
)
def test_sensors_that_go_offline_resynchronise(stack, sensors, transport, phases):
    fleet = sensors(*(f"{transport}-{len(phases)}-{number}" for number in range(5)), transport=transport)
    recorded = 0
    for offline in phases:
        for number, sensor in enumerate(fleet):
            sensor.pause() if number in offline else sensor.resume()
        wait_until(lambda offline=offline: not any(fleet[number].connected for number in offline))
        for sensor in fleet:
            sensor.record("t", recorded)
            sensor.record_many(("t", value) for value in range(recorded + 1, recorded + 300))
        recorded += 300
        for number, sensor in enumerate(fleet):
            assert sensor.backlog >= 300 if number in offline else sensor.flush(90)
    assert audit(stack, *(sensor.device for sensor in fleet))["totals"]["devices"]["complete"] == 5
    assert [stored(stack, sensor.device) for sensor in fleet] == [list(range(recorded))] * 5


def test_what_drop_oldest_gave_up_shows_in_the_audit(stack, device_files):
    [file] = device_files("small")
    login = json.loads(file.read_text())
    file.write_text(json.dumps(login | {"port": free_port()}))
    with Sensor.from_file(file, max_bytes=64 * 10, when_full="drop_oldest") as sensor:
        for value in range(100, 150):
            sensor.record("t", value)
    file.write_text(json.dumps(login | {"port": free_port(), "brokers": [f"localhost:{login['port']}"]}))
    with Sensor.from_file(file, clock_wait=0) as sensor:
        assert sensor.flush(90)
    found = audit(stack, "small")
    assert (found["verdict"], found["totals"]["recorded"], found["totals"]["discarded"]) == ("lost", 50, 40)
    assert stored(stack, "small") == list(range(140, 150))


def test_everything_that_record_accepts_is_stored_with_no_dead_letter(stack, sensors):
    [sensor] = sensors("odd")
    texts = ["", " ", 'a "b"\r\n\u2028\x1f\\u0000', "ü😀", "x" * 899_000]
    for value in [*texts, True, 10**300, -5e-324, None, float("nan"), {"a": [1, {}]}]:
        sensor.record("é" * 200, value, sensor_id="{'; --", channel="other")
    sensor.record(" ", 1, timestamp=0, id=" ", sensor_id=" ", channel="alarms")
    assert sensor.flush(90)
    assert audit(stack, "odd")["verdict"] == "complete"
    assert stack.sql("SELECT detail FROM ingest.dead_letters WHERE device = 'odd'") == []
    rows = stack.sql("SELECT text FROM readings.measurements WHERE device = 'odd' AND value IS NULL")
    assert sorted(text for (text,) in rows) == sorted(texts)


@pytest.mark.parametrize("flags", [(), ("--http",)], ids=["mqtt", "http"])
def test_a_flashed_folder_runs_elsewhere_and_a_restored_outbox_doubles_and_hides_nothing(
    stack, tmp_path, flags
):
    name, folder = f"flashed{len(flags)}", tmp_path / "elsewhere"
    stack.cli("flash", name, tmp_path / "flashed")
    (tmp_path / "flashed").rename(folder)
    login = (folder / "device.json").read_text()
    unreachable = {"port": free_port(), "ingest_url": f"https://localhost:{free_port()}"}
    (folder / "device.json").write_text(json.dumps(json.loads(login) | unreachable))
    offline = run_program(folder, range(100), "--timeout", "0.1", *flags)
    assert (offline.returncode, b"100 readings wait" in offline.stderr) == (1, True)
    (folder / "device.json").write_text(login)
    [outbox] = folder.glob("*.outbox.db*")
    copy = outbox.read_bytes()
    assert run_program(folder, range(100, 200), *flags).returncode == 0
    outbox.write_bytes(copy)
    assert run_program(folder, range(200, 300), *flags).returncode == 0
    assert audit(stack, name)["verdict"] == "complete"
    assert stored(stack, name) == list(range(300))
    assert stack.sql("SELECT detail FROM ingest.dead_letters WHERE device = %s", [name]) == []


@pytest.mark.parametrize("flags", [(), ("--http",)], ids=["mqtt", "http"])
def test_the_program_runs_on_python_3_9(stack, tmp_path, flags):
    python, name = oldest_python(), f"old{len(flags)}"
    stack.cli("flash", name, tmp_path)
    done = run_program(tmp_path, range(3), *flags, python=python)
    assert (done.returncode, done.stderr) == (0, b"")
    wait_until(lambda: stored(stack, name) == [0, 1, 2])


def test_the_program_names_bad_lines_and_pauses_at_its_cap_and_delivers_the_rest(stack, tmp_path):
    stack.cli("flash", "untidy", tmp_path)
    good = [json.dumps({"type": "t", "value": value}) for value in range(40)]
    text = "\r\n".join([f"\ufeff{good[0]}", "", "oops", '{"type": "t"}', f"[{good[1]}]", "\r".join(good[2:])])
    done = run_program(tmp_path, (), "--max-bytes", "700", text=text)
    assert (done.returncode, re.findall(rb"line (\d+):", done.stderr)) == (3, [b"3", b"4"])
    wait_until(lambda: stored(stack, "untidy") == list(range(40)))


def test_the_program_prints_a_command_queued_while_it_was_off_and_stops_cleanly(stack, tmp_path):
    stack.cli("flash", "valve", tmp_path)
    stack.cli("send", "valve", '{"open": true}')
    command = [sys.executable, "-I", "-S", tmp_path / "sensor.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        assert json.loads(program.stdout.readline()) == {"open": True}
        wait_until(lambda: stack.json("send", "--list", "valve")[0]["state"] == "delivered")
        program.send_signal(signal.SIGTERM)
        assert (program.wait(), program.stdout.read()) == (0, b"")


def test_heartbeats_reach_a_sensor_and_it_sees_them_stop(sensors):
    [sensor] = sensors("pulse")
    wait_until(lambda: sensor.last_heartbeat)
    sensor.pause()
    wait_until(lambda: sensor.heartbeat_overdue)


def test_the_examples_in_the_clients_page_run(stack, tmp_path):
    page = (Path(__file__).parents[2] / "docs/reference/edge-client.md").read_text()
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    (tmp_path / "device.json").write_text(json.dumps(stack.add_device("paged")))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"DROPLESS_DIR": str(stack.folder), "PATH": path}}
    assert subprocess.check_output([sys.executable, "-c", blocks["python"]], **options) == b"True\n"
    subprocess.run(["sh", "-ec", blocks["sh"]], check=True, **options)
    wait_until(lambda: len(stored(stack, "paged")) == len(stored(stack, "pump-2")) == 4)
