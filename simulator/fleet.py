"""Simulated devices, all in one background thread."""

import gc
import math
import random
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal, NamedTuple, Self

from core import DroplessError
from edge_sensor import Sensor, SensorError
from edge_sensor.login import Login
from edge_sensor.network import Network, attempt
from simulator.plain import PlainDevice

DURABLE_DEVICES_MAX = 50  # More than this on one disk would measure its fsync, so their outboxes skip it.
FILES_PER_DEVICE, FILES_SPARE = 3, 200  # A socket, an outbox and its log.
CONNECTING_MAX = 8  # Connections, or HTTP requests, at a time.
TICK_SECONDS = 0.01
TURNS_PER_TICK_MAX = 200  # A fleet that is behind must still read its receipts.
OVERRUN_SECONDS_MAX = 20  # Then a rate that this machine cannot reach shows in the count.
READING_TYPE = "temperature"

Kind = Literal["mqtt", "http", "plain"]
Device = Sensor | PlainDevice


class Reading(NamedTuple):
    """As its row in readings.measurements should be."""

    device: str
    sensor: str
    time: datetime
    value: float


class Fleet:
    def __init__(self, files: Sequence[Path], kind: Kind = "mqtt", *, keep_ledger: bool = False) -> None:
        allow_open_files(len(files))
        self.devices: list[Device] = []
        self.recorded = 0
        self.ledger: list[Reading] | None = [] if keep_ledger else None
        self.recording = False
        self._failure: SensorError | None = None
        self._workers = ThreadPoolExecutor(CONNECTING_MAX)
        self._network = Network(self._workers)
        try:
            self._in_thread(lambda: self._open(files, kind))
        except BaseException as error:
            self.close()
            if isinstance(error, SensorError):
                raise DroplessError(str(error), hint="or choose another --prefix") from None
            raise
        gc.freeze()  # The devices live for the whole run, and scanning them would pause them all.

    def _open(self, files: Sequence[Path], kind: Kind) -> None:
        """In one go, before any connects: threads that took turns would spend their time on the GIL."""
        options: dict[str, Any] = {
            "network": self._network,
            "durable": len(files) <= DURABLE_DEVICES_MAX,
            "clock_wait": 0,
        }
        for file in files:
            if kind == "plain":
                self.devices.append(PlainDevice(Login.from_file(file), self._network))
            else:
                self.devices.append(Sensor.from_file(file, transport=kind, **options))

    def _in_thread(self, job: Callable[[], object]) -> None:
        outcome: SimpleQueue[Future[object]] = SimpleQueue()
        self._network.soon(lambda: outcome.put(attempt(job)))
        outcome.get().result()

    @property
    def connected(self) -> int:
        return sum(device.connected for device in self.devices)

    @property
    def waiting(self) -> int:
        counts: list[int] = []
        self._in_thread(lambda: counts.extend(device.backlog for device in self.devices))
        return sum(counts)

    @property
    def problem(self) -> str | None:
        return next((f"{device.device}: {device.problem}" for device in self.devices if device.problem), None)

    def start_recording(self, interval: float, units: int = 1, duration: float = math.inf) -> None:
        """Each unit of each device gets a reading every `interval` seconds. The devices take turns."""
        start, turn = time.monotonic(), 0
        turns_per_second = len(self.devices) / interval
        turns = duration * turns_per_second - 1e-9

        def tick() -> None:
            nonlocal turn
            elapsed = time.monotonic() - start
            due = min(elapsed * turns_per_second, turns, turn + TURNS_PER_TICK_MAX)
            try:
                while self.recording and turn < due:
                    self._record(turn % len(self.devices), units)
                    turn += 1
            except SensorError as error:
                self._failure, self.recording = error, False
            if turn >= turns or elapsed > duration + OVERRUN_SECONDS_MAX:
                self.recording = False
            if self.recording:
                self._network.later(TICK_SECONDS if turn >= elapsed * turns_per_second else 0, tick)

        self.recording = True
        self._network.soon(tick)

    def _record(self, index: int, units: int) -> None:
        device, now = self.devices[index], datetime.now(UTC)
        wave = 20 + index % 7 + 3 * math.sin(now.timestamp() / 300 + index)
        values = {
            f"unit-{unit}": round(wave + unit / 2 + random.gauss(0, 0.1), 2) for unit in range(1, units + 1)
        }
        device.record_many(
            {"type": READING_TYPE, "value": value, "sensor_id": sensor, "timestamp": now}
            for sensor, value in values.items()
        )
        self.recorded += units
        if self.ledger is not None:
            self.ledger += (Reading(device.device, sensor, now, value) for sensor, value in values.items())

    def stop_recording(self) -> None:
        self._in_thread(lambda: setattr(self, "recording", False))
        if self._failure is not None:
            raise DroplessError(str(self._failure), hint="the simulation has stopped")

    def take_offline(self, devices: Sequence[Device]) -> None:
        for device in devices:
            self._network.soon(device.pause)

    def bring_back(self, devices: Sequence[Device]) -> None:
        for device in devices:
            self._network.soon(device.resume)

    def flush(self, timeout: float) -> bool:
        """True once every reading is delivered, and every outbox has reported so."""
        deadline = time.monotonic() + timeout
        sensors = [device for device in self.devices if isinstance(device, Sensor)]
        for sensor in sensors:
            sensor.flush(0)  # They all start now, and are waited for in turn.
        flushed = all(sensor.flush(max(deadline - time.monotonic(), 0)) for sensor in sensors)
        while self.waiting and time.monotonic() < deadline:
            time.sleep(0.1)
        return flushed and not self.waiting

    def close(self) -> None:
        def close_devices() -> None:
            self.recording = False
            for device in self.devices:
                device.close(timeout=0)

        self._in_thread(close_devices)
        self._workers.shutdown(cancel_futures=True)
        self._network.stop()
        self._network.thread.join()
        gc.unfreeze()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def allow_open_files(devices: int) -> None:
    needed = devices * FILES_PER_DEVICE + FILES_SPARE
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY and needed > hard:
        raise DroplessError(
            f"{devices:,} devices need {needed:,} open files, and the limit is {hard:,}",
            hint="raise `ulimit -Hn`, or simulate fewer",
        )
    if soft != resource.RLIM_INFINITY and needed > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
