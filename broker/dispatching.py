"""Sends commands and heartbeats, and records acknowledgements."""

import re
import time
from collections import deque
from datetime import UTC, datetime

import msgspec
from prometheus_client import Counter

from broker.commands import ID_BYTES, SQL
from broker.link import Link
from broker.presence import Presence
from broker.resending import SETTLE_SECONDS, OpenCommand, copy_life, is_due
from core.postgres import Connection
from edge_sensor.protocol import commands_topic

ACKS_MAX = 100_000  # Held while PostgreSQL is down. A forgotten one only causes a resend.
_ID = re.compile(rb"[0-9a-f]{%d}" % (2 * ID_BYTES))


class Acknowledgements(deque[tuple[str, str]]):
    def __init__(self) -> None:
        super().__init__(maxlen=ACKS_MAX)

    def receive(self, topic: str, payload: bytes) -> None:
        if match := _ID.fullmatch(payload.strip(b'" \r\n')):
            self.append((topic.split("/")[1], match[0].decode()))


class Dispatcher:
    def __init__(self, link: Link, presence: Presence, acks: Acknowledgements, sent: Counter) -> None:
        self._link, self._presence, self._acks, self._sent = link, presence, acks, sent
        self._looked_at = self._tidy_at = 0.0

    def send_commands(self, connection: Connection, database_changed: bool) -> None:
        if acks := [self._acks.popleft() for _ in range(len(self._acks))]:
            connection.execute(SQL["acknowledge"], list(map(list, zip(*acks, strict=True))))
        now = time.monotonic()
        if now >= self._tidy_at:
            self._tidy_at = now + 24 * 3600
            connection.execute(SQL["forget_old"])
        someone_settling = self._presence.last_arrival + SETTLE_SECONDS > self._looked_at
        if self._link.connected.is_set() and (database_changed or someone_settling):
            self._looked_at = now
            self._send_due(connection)

    def _send_due(self, connection: Connection) -> None:
        commands = [OpenCommand(*row) for row in connection.execute(SQL["open"])]
        seconds = self._presence.seconds_connected() if commands else {}
        chosen = [
            (command.id, command.attempts, command.device in seconds)
            for command in commands
            if is_due(command, seconds.get(command.device))
        ]
        if not chosen:
            return
        taken = connection.execute(SQL["take"], list(map(list, zip(*chosen, strict=True))))
        for command_id, device, command, expires_at, seconds_left, attempts, connected in taken:
            life = copy_life(seconds_left, attempts, connected=connected)
            if life != 0:
                message = {"id": command_id, "command": msgspec.Raw(command), "expires_at": expires_at}
                self._link.send(commands_topic(device), msgspec.json.encode(message), life)
                self._sent.inc()

    def send_heartbeats(self, interval: int) -> None:
        heartbeat = msgspec.json.encode({"heartbeat": datetime.now(UTC), "interval": interval})
        for device in self._presence.seconds_connected():
            # It expires, in case the device has gone and Mosquitto has not noticed yet.
            self._link.send(commands_topic(device), heartbeat, interval)
