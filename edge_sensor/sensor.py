"""The client that device programs call."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from pathlib import Path
from random import SystemRandom
from typing import Any

from edge_sensor import readings, tls
from edge_sensor.clock import Clock
from edge_sensor.courier import Courier, Handler
from edge_sensor.database import explained
from edge_sensor.errors import InvalidReading, SensorError
from edge_sensor.http_link import ingest_address
from edge_sensor.login import Login, outbox_beside
from edge_sensor.network import Network
from edge_sensor.outbox import BYTES_MAX, Outbox
from edge_sensor.protocol import TELEMETRY_CHANNEL
from edge_sensor.sending import LIVE_READINGS_MAX, Sender


class Sensor:
    """Records readings durably, and sends them in the background. Any thread may call it.

    docs/reference/edge-client.md describes the options.
    """

    def __init__(
        self,
        login: Login,
        outbox: str | os.PathLike[str],
        *,
        transport: str | None = None,
        linger: float = 0,
        max_bytes: int = BYTES_MAX,
        when_full: str = "raise",
        report_interval: float = 60,
        clock_wait: float = 20,
        on_command: Handler | None = None,
        clock: Clock | None = None,
        network: Network | None = None,
        durable: bool = True,
    ) -> None:
        login = login._replace(transport=transport or login.transport)
        if login.transport not in ("mqtt", "http"):
            raise SensorError(f"transport is {login.transport!r}; use 'mqtt' or 'http'")
        if when_full not in ("raise", "drop_oldest"):
            raise SensorError(f"when_full is {when_full!r}; use 'raise' or 'drop_oldest'")
        if not (linger >= 0 and clock_wait >= 0 and max_bytes > 0 and report_interval > 0):
            raise SensorError(
                "linger and clock_wait must be 0 or more; max_bytes and report_interval, above 0"
            )
        if ingest_address(login).scheme == "https" if login.transport == "http" else login.tls:
            tls.context(login.ca_pem)  # A bad CA is better told now than logged for ever.
        self.device = login.device
        self.outbox_path = Path(outbox)
        self._clock = clock or Clock()
        self._outbox = Outbox(
            self.outbox_path,
            login.device,
            self._clock,
            max_bytes=max_bytes,
            drop_oldest=when_full == "drop_oldest",
            durable=durable,
        )
        self._sender = Sender(self._outbox, SystemRandom(), linger=linger, report_interval=report_interval)
        self._network, self._owns_network = network or Network(), network is None
        self._courier = Courier(login, self._outbox, self._sender, self._network, self._clock, clock_wait)
        self._courier.handler = on_command
        self._courier.wake()

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], *, outbox: str | os.PathLike[str] | None = None, **options: Any
    ) -> Sensor:
        """`path` holds what `dropless device add NAME --json` prints. The outbox goes beside it."""
        file = Path(path).absolute()
        login = Login.from_file(file)
        return cls(login, outbox or outbox_beside(file, login.device), **options)

    def record(
        self,
        type: str,
        value: object,
        *,
        sensor_id: str | int | None = None,
        timestamp: datetime | str | float | None = None,
        channel: str = TELEMETRY_CHANNEL,
        id: str | int | None = None,
    ) -> None:
        """Returns once the reading is on the disk. It never waits for the network."""
        reading = {"type": type, "value": value, "sensor_id": sensor_id, "timestamp": timestamp, "id": id}
        self._add([readings.encode(reading, channel, self._clock.since_boot())])

    def record_many(
        self, many: Iterable[Mapping[str, Any] | tuple[str, object]], *, channel: str = TELEMETRY_CHANNEL
    ) -> int:
        """Records all in one commit, or none. Each is a dict of `record`'s arguments, or (type, value)."""
        with contextlib.closing(readings.Batch(self.outbox_path.parent)) as batch:
            for index, reading in enumerate(many):
                try:
                    batch.append(readings.encode(reading, channel, self._clock.since_boot()))
                except InvalidReading as error:
                    raise InvalidReading(f"reading {index}: {error}") from None
                except OSError:
                    with explained(self.outbox_path):
                        raise
            self._add(batch)
            return len(batch)

    def _add(self, batch: Collection[readings.Encoded] | readings.Batch) -> None:
        with self._courier.lock.for_caller():
            self._check_open()
            self._outbox.add(batch, sending_now=self._sender.sends_at_once and len(batch) < LIVE_READINGS_MAX)
            self._sender.recorded(time.monotonic())
        if self._courier.connected:
            self._courier.wake()

    def _check_open(self) -> None:
        if self._courier.closed:
            raise SensorError(f"the Sensor of {self.device} is closed; open another")

    def flush(self, timeout: float | None = 30) -> bool:
        """True once every reading so far has its receipt, and so has the audit report that says so."""
        return self._flush(timeout, closing=False)

    def _flush(self, timeout: float | None, *, closing: bool) -> bool:
        courier, over = self._courier, threading.Event()

        def check() -> None:
            offline = courier.problem is not None and not courier.connected
            finished = Sender.flushed(marks) or (offline and closing)
            # A command that makes the program exit must be remembered first, or it would run again.
            if courier.closed or (finished and not (closing and courier.handling)):
                over.set()

        with courier.lock.for_caller():
            self._check_open()
            marks = self._sender.flush()
            courier.watchers.add(check)
            check()
        try:
            courier.wake()
            over.wait(None if timeout is None else min(timeout, threading.TIMEOUT_MAX))
        finally:
            with courier.lock.for_caller():
                courier.watchers.discard(check)
        return Sender.flushed(marks)

    def close(self, timeout: float = 2) -> None:
        """Flushes for up to `timeout` if the link is up. What is left goes out after the next start."""
        courier = self._courier
        if courier.lock.inherited:
            return
        try:
            with contextlib.suppress(SensorError):  # Closed already.
                self._flush(timeout, closing=True)
        finally:
            with courier.lock.for_caller():
                if not courier.closed:
                    courier.close()
            self.pause()
            if self._owns_network:
                self._network.stop()

    def pause(self) -> None:
        """Drops the connection and stays offline until `resume`. Recording goes on."""
        self._network.soon(lambda: self._courier.set_paused(True))

    def resume(self) -> None:
        self._network.soon(lambda: self._courier.set_paused(False))

    @property
    def on_command(self) -> Handler:
        """Assign a function to it, or use it as a decorator. The function gets each command's JSON value."""
        return self._set_handler

    @on_command.setter
    def on_command(self, handler: Handler | None) -> None:
        self._set_handler(handler)

    def _set_handler(self, handler: Handler | None) -> Handler | None:
        self._courier.handler = handler
        self._courier.wake()
        return handler

    @property
    def backlog(self) -> int:
        """How many readings have no receipt yet."""
        with self._courier.lock.for_caller():
            return self._outbox.backlog

    @property
    def connected(self) -> bool:
        return self._courier.connected

    @property
    def problem(self) -> str | None:
        """Why readings are not leaving, if they are not."""
        return self._courier.problem

    @property
    def last_heartbeat(self) -> datetime | None:
        """The server's time in its latest heartbeat."""
        return self._courier.inbox.last_heartbeat

    @property
    def heartbeat_overdue(self) -> bool:
        """True when heartbeats have come, and then two in a row have not."""
        return time.monotonic() > self._courier.inbox.heartbeat_due_at

    def __enter__(self) -> Sensor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
