import os
import signal
import socket
import subprocess
import sys
import time

import paho.mqtt.client as mqtt
import psutil
import pytest

from core import DroplessError
from stack import logs, status
from stack.catalog import SERVERS
from stack.processes import Process
from stack.records import Record, Records
from stack.servers.mosquitto import Mosquitto
from stack.services import Service
from tests.support.stack import wait_until


def pids(stack):
    return {name: service.pid for name, service in stack.services().items()}


def whole_trees(stack):
    roots = [psutil.Process(pid) for pid in (status.supervisor_pid(stack.settings), *pids(stack).values())]
    return [Process.of(one.pid) for root in roots for one in (root, *root.children(recursive=True))]


def test_the_next_up_adopts_what_a_killed_one_left_and_ctrl_c_leaves_nothing(make_stack):
    stack = make_stack({"prometheus.enabled": True}, start=False)

    def foreground():
        process = stack.popen("up", stdout=subprocess.PIPE, text=True)
        assert any("Ctrl-C" in line for line in process.stdout)
        return process

    with foreground() as first:
        before = pids(stack)
        first.kill()
    assert pids(stack) == before and {*SERVERS, "prometheus"} < before.keys()

    with foreground() as second:
        try:
            assert pids(stack) == before
            assert stack.kill("mosquitto") == before["mosquitto"] != stack.pid("mosquitto")
            everything = whole_trees(stack)
        finally:
            second.send_signal(signal.SIGINT)
    assert second.returncode == 0
    assert [process for process in everything if process.alive()] == []


@pytest.fixture(scope="module")
def own(make_module_stack):
    return make_module_stack()


def test_postgres_comes_back_from_sigkill_though_a_query_was_running(own):
    with own.popen("sql", "SELECT count(*) FROM (SELECT generate_series(1, 1e11)) AS long") as query:
        try:
            wait_until(
                lambda: own.value("SELECT count(*) FROM pg_stat_activity WHERE query ~ '[)] AS long$'")
            )
            own.kill("postgres")
            assert query.wait(60) == 1
        finally:
            query.kill()
    assert own.value("SELECT count(*) FROM store.migrations") > 0


def test_a_service_taken_down_stays_down_until_it_is_brought_up(own):
    assert own.json("down", "writer")["services"]["writer"]["state"] == "stopped"
    own.kill("bridge")
    assert own.pid("writer") is None
    assert own.json("up", "writer")["services"]["writer"]["state"] == "running"


def test_restart_takes_up_new_settings_and_a_stock_device_sees_no_gap(own):
    own.wait_ready()
    device = own.add_device("plug")
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
    client.username_pw_set(device["username"], device["password"])
    client.connect(device["host"], device["port"])
    client.loop_start()
    before = pids(own)
    path = own.folder / "dropless.toml"
    path.write_text(path.read_text().replace("# processes = 1", "processes = 2"))
    sent = 0
    with own.popen("restart") as restart:
        while restart.poll() is None:
            sent += 1
            reading = f'{{"type": "count", "value": {sent}}}'
            client.publish("devices/plug/telemetry", reading, qos=1).wait_for_publish(60)
            time.sleep(0.02)
    assert restart.returncode == 0 and client.is_connected()
    client.disconnect()
    distinct = "SELECT count(DISTINCT value) FROM readings.measurements WHERE device = 'plug'"
    wait_until(lambda: own.value(distinct) == sent)
    after = pids(own)
    assert {name for name in before if before[name] == after[name]} == set(SERVERS)
    assert after["writer-2"]
    own.kill("mosquitto")  # The reloaded supervisor still looks after it.


def test_a_writer_run_beside_the_stack_takes_the_next_free_index(own):
    settings = own.settings
    with own.popen("run", "writer") as extra:
        try:
            wait_until(lambda: Service(settings, "writer", settings.writer.processes).problem() is None)
        finally:
            extra.terminate()
    assert extra.returncode == 0


def test_a_killed_server_comes_back_while_the_settings_file_is_broken(own):
    settings, path = own.settings, own.folder / "dropless.toml"
    good = path.read_text()
    path.write_text("[half")
    try:
        Records(settings).read("mosquitto").process.stop(signal.SIGKILL)
        wait_until(lambda: status.services(settings)["mosquitto"].state == "running")
    finally:
        path.write_text(good)


@pytest.mark.parametrize("damage", ["refused", "crashes", None])
def test_a_store_is_set_aside_only_if_mosquitto_cannot_load_it(own, damage):
    folder = own.settings.data_folder("mosquitto")
    store, empty_subscription = folder / "mosquitto.db", b"\0\0\0\5\0\0\0\x0c" + bytes(12)
    with own.held("mosquitto"):
        good = store.read_bytes()
        content = {"refused": b"not what Mosquitto wrote", "crashes": good + empty_subscription}
        store.write_bytes(content.get(damage, good))
    kept = {path: path.read_bytes() for path in folder.glob("*.unreadable-*")}
    for path in kept:
        path.unlink()
    assert list(kept.values()) == ([content[damage]] if damage else [])


def test_a_service_that_cannot_start_is_named_with_its_reason(own):
    own.hold("monitor")
    with socket.create_server(("127.0.0.1", own.settings.monitor.metrics_port)):
        refused = own.cli("up", "monitor", check=False)
        assert own.services()["monitor"].state == "failing"
    assert refused.returncode == 1 and "monitor cannot start" in refused.stderr
    assert "metrics_port" in refused.stderr
    own.cli("restart", "monitor")


def test_an_older_release_refuses_a_newer_database(own):
    own.sql("INSERT INTO store.migrations (number) VALUES (9999)")
    refused = own.cli("restart", check=False)
    assert refused.returncode == 1 and "newer dropless" in refused.stderr
    assert own.pid("writer") is None


def test_down_leaves_nothing_running_even_without_a_supervisor(own):
    everything = [Process.of(pid) for pid in pids(own).values() if pid]
    own.kill("supervisor")
    own.cli("down")
    assert len(everything) >= len(SERVERS)
    assert [process for process in everything if process.alive()] == []


def test_a_busy_port_gets_one_line_that_names_its_setting(make_stack):
    stack = make_stack(start=False)
    with socket.create_server(("127.0.0.1", stack.settings.kafka.port)):
        refused = stack.cli("up", "--detach", check=False)
    assert refused.returncode == 1 and refused.stderr.count("\n") == 1 and "kafka.port" in refused.stderr
    assert not any(pids(stack).values())


def test_a_missing_program_gets_one_line_that_names_its_package(make_stack, monkeypatch):
    stack = make_stack(start=False)
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    with pytest.raises(DroplessError, match=r"^mosquitto is not installed; run: .* install mosquitto$"):
        Mosquitto(stack.settings).install(print)


def test_a_misspelt_setting_suggests_the_right_one(make_stack):
    stack = make_stack(start=False)
    variable = stack.cli("up", check=False, env=os.environ | {"DROPLESS_WRITER_BATCHSIZE": "5"})
    assert "did you mean DROPLESS_WRITER_BATCH_SIZE?" in variable.stderr
    (stack.folder / "dropless.toml").write_text("[writer]\nbatchsize = 5\n")
    assert "did you mean writer.batch_size?" in stack.cli("up", check=False).stderr


def test_a_reused_pid_is_never_signalled(make_stack):
    stack = make_stack(start=False)
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        Records(stack.settings).write("kafka", Record(Process(stranger.pid, "an earlier boot/1")))
        stack.cli("down")
        stranger.communicate(b"\n")
    assert stranger.returncode == 0


def test_a_full_log_is_set_aside_and_its_writer_carries_on(make_stack, monkeypatch):
    stack = make_stack(start=False)
    monkeypatch.setattr(logs, "LOG_BYTES_MAX", 4)
    with logs.open_log(stack.settings, "bridge") as output:
        output.write(b"first\n")
        logs.rotate(stack.settings)
        output.write(b"\x1b[2J\n")
    assert stack.log("bridge") == "\x1b[2J\n"
    assert stack.cli("logs", "bridge").stdout == "first\n\\x1b[2J\n"
