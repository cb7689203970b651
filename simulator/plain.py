"""A device as stock firmware would be: QoS 1 on devices/, a queue in memory, and trust in PUBACK."""

import random
from collections import deque
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from typing import Any

import msgspec
from paho.mqtt.client import Client

from edge_sensor.courier import TICK_SECONDS
from edge_sensor.login import Login
from edge_sensor.mqtt_link import MqttLink
from edge_sensor.network import Network
from edge_sensor.protocol import TELEMETRY_CHANNEL

QUEUE_MAX = 1_000  # Firmware has little memory. A reading past this is recorded, and never delivered.
WINDOW = 20
RECONNECT_SECONDS_MAX = 5


class _CountingLink(MqttLink):
    acknowledged = 0

    def _adopt(self, outcome: Future[Client]) -> None:
        if outcome.exception() is None:
            outcome.result().on_publish = self._on_publish
        super()._adopt(outcome)

    def _on_publish(self, *_: Any) -> None:
        self.acknowledged += 1
        self._network.soon(lambda: self._events.link_heard([], []))


class PlainDevice:
    """It is called only in the Network's thread."""

    def __init__(self, login: Login, network: Network) -> None:
        self.device, self._login, self._network = login.device, login, network
        self._queue: deque[bytes] = deque()
        self._link: _CountingLink | None = None
        self._in_flight = self._dropped = 0
        self._paused = self.connected = False
        self.problem: str | None = None
        network.soon(self._connect)
        self._tick()

    @property
    def backlog(self) -> int:
        return len(self._queue) + self._dropped

    def record_many(self, many: Iterable[Mapping[str, Any]]) -> None:
        for reading in many:
            if len(self._queue) < QUEUE_MAX:
                self._queue.append(msgspec.json.encode(reading))
            else:
                self._dropped += 1
        self._send()

    def pause(self) -> None:
        self._paused = True
        self._send()

    def resume(self) -> None:
        self._paused = False
        self._connect()

    def close(self, timeout: float) -> None:
        self._paused = True
        self._disconnect()

    def link_up(self) -> None:
        self.connected, self.problem = True, None
        self._send()

    def link_down(self, problem: str, retry_after: float = 0) -> None:
        self.problem = problem
        self._disconnect()
        self._network.later(random.uniform(0.5, RECONNECT_SECONDS_MAX), self._connect)

    def link_heard(self, receipts: list[str], commands: list[bytes]) -> None:
        self._send()

    def _connect(self) -> None:
        if self._link is None and not self._paused:
            self._link = _CountingLink(self._network, self._login, self._login.brokers[0], self)

    def _disconnect(self) -> None:
        if self._link is not None:
            self._link.close()
        self._link, self._in_flight, self.connected = None, 0, False

    def _send(self) -> None:
        link = self._link
        if link is None:
            return
        for _ in range(link.acknowledged):
            self._queue.popleft()
        self._in_flight, link.acknowledged = self._in_flight - link.acknowledged, 0
        if self._paused and not self._in_flight:  # Leaving sooner would send a reading twice.
            self._disconnect()
        while not self._paused and link.has_room and self._in_flight < min(len(self._queue), WINDOW):
            link.publish(f"devices/{self.device}/{TELEMETRY_CHANNEL}", self._queue[self._in_flight])
            self._in_flight += 1

    def _tick(self) -> None:
        if self._link is not None:
            self._link.keep_alive()
        self._network.later(TICK_SECONDS, self._tick)
