"""The commands and heartbeats that have arrived. Free of I/O: the time is an argument."""

from __future__ import annotations

import json
import logging
import math
from datetime import datetime, timezone
from typing import NamedTuple

from edge_sensor import times

log = logging.getLogger("edge_sensor")

WAITING_MAX = 1_000  # Later ones are left for the server to send again.
HEARTBEATS_MISSED_MAX = 2.5


class Command(NamedTuple):
    id: str
    value: object
    expires_at: float


class Inbox:
    def __init__(self) -> None:
        self._waiting: dict[str, Command] = {}
        self.last_heartbeat: datetime | None = None
        self.heartbeat_due_at = math.inf

    def put(self, payload: bytes, now: float) -> None:
        try:
            found = json.loads(payload)
            if "heartbeat" in found:
                self.heartbeat_due_at = now + HEARTBEATS_MISSED_MAX * float(found["interval"])
                self.last_heartbeat = datetime.fromtimestamp(_seconds(found["heartbeat"]), timezone.utc)
            elif len(self._waiting) < WAITING_MAX:
                expires_at = math.inf if found.get("expires_at") is None else _seconds(found["expires_at"])
                command = Command(str(found["id"]), found["command"], expires_at)
                self._waiting.setdefault(command.id, command)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            log.warning("ignored %.80r, which is neither a command nor a heartbeat", payload)

    def take(self, wall_time: float) -> Command | None:
        """The oldest command that has not expired."""
        if self.last_heartbeat is not None:
            wall_time = max(wall_time, self.last_heartbeat.timestamp())  # Our own clock may be slow.
        while self._waiting:
            command = self._waiting.pop(next(iter(self._waiting)))
            if command.expires_at > wall_time:
                return command
            log.warning("command %r has expired, and is not run", command.id)
        return None


def _seconds(timestamp: object) -> float:
    return times.microseconds(timestamp) / 1e6
