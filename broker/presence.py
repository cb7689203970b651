"""Who is connected to Mosquitto, and who was refused, from its log."""

import time
from contextlib import suppress

from prometheus_client import Counter

from broker.log_lines import Entry, parse_line
from broker.log_tail import LogTail
from core.registry import Follower
from core.settings import Settings
from core.settings.files import write_private

REFUSALS = {
    "login": "a client gave a wrong or revoked username or password",
    "handshake": "a client's TLS handshake failed: {}",
    "takeover": "it connected while its login was in use, which cut the earlier connection",
    "cut": "Mosquitto closed its connection: {}",
    "denied": "it published on {}, which it is not granted",
}


class Presence:
    def __init__(self, settings: Settings, follower: Follower, refusals: Counter) -> None:
        self._follower, self._refusals = follower, refusals
        self._tail = LogTail(settings.log_file("mosquitto"))
        # A connection can be older than every line that is still kept.
        self._file = settings.data_folder("broker") / "connected.txt"
        saved = self._file.read_text().split() if self._file.exists() else []
        self._since = dict.fromkeys(saved, time.monotonic())
        self._began = time.time()
        self.lines_read = 0
        self.last_arrival = time.monotonic()

    def __len__(self) -> int:
        return len(self._since)

    def __contains__(self, username: str) -> bool:
        return username in self._since

    def seconds_connected(self) -> dict[str, float]:
        """For each connected device, the age of its newest connection."""
        now, logins = time.monotonic(), self._follower.logins
        return {
            logins[name].device: now - since for name, since in self._since.copy().items() if name in logins
        }

    def read_log(self) -> None:
        rotations = self._tail.rotations
        for line in self._tail.new_lines():
            self.lines_read += 1
            if entry := parse_line(line):
                self._apply(entry)
        if self._tail.rotations != rotations:
            with suppress(OSError):
                write_private(self._file, "\n".join(self._since))

    def _apply(self, entry: Entry) -> None:
        if entry.kind == "restart":
            for username in list(self._since):
                self._leave(username, entry, "Mosquitto stopped")
        elif entry.kind == "connected":
            self._since.pop(entry.client, None)
            self._since[entry.client] = self.last_arrival = time.monotonic()
            self._follower.note_use(entry.client)
            self._note(entry.client, "connection", f"connected from {entry.detail} as {entry.client}", entry)
        elif entry.kind in ("disconnected", "cut"):
            self._leave(entry.client, entry, entry.detail)
        if entry.kind in REFUSALS:
            if entry.at.timestamp() >= int(self._began):
                self._refusals.labels(entry.kind).inc()
            self._note(entry.client, entry.kind, REFUSALS[entry.kind].format(entry.detail), entry)

    def _leave(self, username: str, entry: Entry, reason: str) -> None:
        if self._since.pop(username, None) is not None:
            self._note(username, "connection", f"{username} left: {reason}", entry)

    def _note(self, username: str, kind: str, detail: str, entry: Entry) -> None:
        if not username:
            self._follower.note_event("", kind, detail, entry.at)
        elif login := self._follower.logins.get(username):
            self._follower.note_event(login.device, kind, detail, entry.at)
