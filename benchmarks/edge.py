"""The edge client: recording, draining, memory, and a large simulated fleet."""

import json
import resource
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from broker.flashing import flash
from core.postgres import Connection, connect
from core.settings import Settings
from edge_sensor import Sensor
from monitoring.audit import audit
from monitoring.sources import Log
from simulator.counting import stored_count
from stack.throwaway import throwaway_stack

WAITING_READINGS, SINGLE_READINGS, MEMORY_MB_MAX = 1_000_000, 5_000, 30
DEVICES, INTERVAL_SECONDS, FLEET_SECONDS = 5_000, 3, 30

# A process of its own, as on a device. It prints the seconds that it took, and its peak memory in kB.
DRAIN = """
import sys, time
sys.path.insert(0, sys.argv[1])
from edge_sensor import Sensor
with Sensor.from_file(sys.argv[1] + "/device.json", clock_wait=0) as sensor:
    start = time.perf_counter()
    assert sensor.flush(150)
    print(time.perf_counter() - start, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def run(scale: float) -> list[dict]:
    with throwaway_stack({"network.host": "localhost"}) as settings, connect(settings) as connection:
        return _one_sensor(settings, connection, scale) + _fleet(settings, connection, scale)


def _one_sensor(settings: Settings, connection: Connection, scale: float) -> list[dict]:
    folder = settings.folder / "flashed"
    flash(settings, connection, "bench", folder)
    singles, many = max(round(SINGLE_READINGS * scale), 1), max(round(WAITING_READINGS * scale), 1)
    with Sensor.from_file(folder / "device.json") as sensor:
        sensor.pause()
        start = time.perf_counter()
        for number in range(singles):
            sensor.record("temperature", 20 + number / 100, sensor_id="probe-2")
        middle = time.perf_counter()
        sensor.record_many(
            {"type": "temperature", "value": 20 + number / 100, "sensor_id": "probe-2"}
            for number in range(many)
        )
        end = time.perf_counter()
        sensor.close(timeout=0)
    seconds, megabytes = _drain(folder)
    exact = _stored(settings, connection) == singles + many
    return [
        _row("edge: record(), one fsync each", f"{singles / (middle - start):,.0f} readings/s", exact),
        _row("edge: record_many()", f"{many / (end - middle):,.0f} readings/s", exact),
        _row("edge: drain a backlog over TLS", f"{(singles + many) / seconds:,.0f} readings/s", exact),
        _row(
            f"edge: peak memory with {singles + many:,} readings waiting",
            f"{megabytes:.1f} MB",
            exact and megabytes < MEMORY_MB_MAX,
            f"under {MEMORY_MB_MAX} MB",
        ),
    ]


def _drain(folder: Path) -> tuple[float, float]:
    seconds, kilobytes = subprocess.check_output([sys.executable, "-I", "-S", "-c", DRAIN, folder]).split()
    return float(seconds), int(kilobytes) * 1024 / 1e6


def _fleet(settings: Settings, connection: Connection, scale: float) -> list[dict]:
    devices, before = max(round(DEVICES * scale), 1), stored_count(connection)
    plan = [f"--devices={devices}", f"--interval={INTERVAL_SECONDS}", f"--duration={FLEET_SECONDS}"]
    command = [sys.executable, "-m", "dropless", "--dir", settings.folder, "simulate", "--json", *plan]
    cpu_before = _children_cpu_seconds()
    outcome = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    cpu = _children_cpu_seconds() - cpu_before
    planned, stored = devices * FLEET_SECONDS // INTERVAL_SECONDS, _stored(settings, connection) - before
    return [
        _row(
            f"simulate: {devices:,} TLS devices, a reading every {INTERVAL_SECONDS} s for {FLEET_SECONDS} s",
            f"{stored:,} stored, {outcome['readings_per_second']:,.0f} readings/s, {cpu:.0f} s of CPU in all",
            planned == outcome["delivered"] == stored and outcome["seconds"] <= FLEET_SECONDS + 1,
            f"all {planned:,} recorded on time, and stored",
        )
    ]


def _children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _stored(settings: Settings, connection: Connection) -> int:
    with closing(Log(settings.kafka)) as log:
        audit(connection, settings, end_offsets=log.end_offsets_if_reachable, wait_seconds=90)
    return stored_count(connection)


def _row(work: str, measured: str, met: bool, mark: str = "every reading stored once") -> dict:
    return {"work": work, "measured": measured, "mark": mark, "met": met}
