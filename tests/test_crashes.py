"""The promise, on the real servers: stored equals recorded, counted from the rows."""

import subprocess
import threading
from contextlib import contextmanager

import pytest

from edge_sensor import Sensor
from tests.support.stack import wait_until
from tests.support.watching import metrics


@pytest.fixture(scope="module")
def stack(make_module_stack):
    return make_module_stack()


@contextmanager
def flowing(stack, tmp_path, name):
    """Eight sensors record until the block ends. It yields a function that waits for more rows."""
    names = [f"{name}-{number}" for number in range(8)]
    sensors = [Sensor.from_file(stack.device_file(device, tmp_path)) for device in names]
    recorded, stop = [], threading.Event()

    def record():
        while not stop.wait(0.004):
            value = len(recorded)
            sensors[value % 8].record("count", value, channel="alarms" if value % 50 == 0 else "telemetry")
            recorded.append((names[value % 8], value))

    def stored():
        return stack.sql(
            "SELECT device, value FROM readings.measurements WHERE device = ANY (%s) ORDER BY 2", [names]
        )

    def flows():
        mark = len(recorded) + 50
        wait_until(lambda: len({device for device, value in stored() if value > mark}) == 8, what="new rows")

    recorder = threading.Thread(target=record)
    recorder.start()
    try:
        flows()
        yield flows
        flows()
        stop.set()
        recorder.join()
        assert all(sensor.flush(timeout=90) for sensor in sensors)
    finally:
        stop.set()
        recorder.join()
        for sensor in sensors:
            sensor.close()
    wait_until(lambda: len(stored()) >= len(recorded), what="the last rows")
    assert stored() == recorded
    stack.cli("audit", *names, "--deep")


@pytest.mark.parametrize("victim", ["mosquitto", "bridge", "kafka", "writer", "postgres"])
def test_sigkill_under_flow_loses_and_doubles_nothing(stack, tmp_path, victim):
    with flowing(stack, tmp_path, victim):
        stack.kill(victim)
        stack.wait_ready()


def test_a_second_writer_joins_and_leaves(stack, tmp_path):
    def partitions_of_the_first():
        return sum(name.startswith("dropless_writer_lag_messages{") for name in metrics(stack, "writer"))

    with flowing(stack, tmp_path, "group") as flows:
        second = stack.popen("run", "writer", stderr=subprocess.DEVNULL)
        try:
            wait_until(lambda: 0 < partitions_of_the_first() < 10, what="the partitions to be shared")
            flows()
        finally:
            second.terminate()
            assert second.wait() == 0
        wait_until(lambda: partitions_of_the_first() == 10, what="the partitions to come back")
