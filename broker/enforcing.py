"""Gets a snapshot of the registry, and the current certificate, into the running Mosquitto."""

import logging
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psutil

from broker import certificates, mosquitto, sessions
from broker.link import Link
from broker.locking import locked
from broker.presence import Presence
from core import DroplessError
from core.registry import Follower, Snapshot
from core.settings import Settings

log = logging.getLogger(__name__)

CERTIFICATE_CHECK_SECONDS = 10
RETRY_SECONDS = 2
# A crash can bring an ended session back, so recent ones are ended again after each start.
END_SESSIONS_WITHIN = timedelta(days=7)


class Enforcer:
    def __init__(self, settings: Settings, follower: Follower, link: Link, presence: Presence) -> None:
        self._settings, self._follower, self._link, self._presence = settings, follower, link, presence
        self.certificate = certificates.server_pem(settings)
        self.certificate_problem: str | None = None
        self.problem: str | None = "starting"
        self._certificate_check_at = self._reload_at = 0.0
        self._loaded: tuple[Snapshot, str | None, bool, int] | None = None
        self._process: psutil.Process | None = None
        self._knows_bridge = False
        self._ended: set[str] = set()

    def step(self, snapshot: Snapshot, *, verbose: bool) -> None:
        self._check_certificate()
        # A new connection may be to a new Mosquitto, which started from other files.
        wanted = (snapshot, self.certificate, verbose, self._link.connections)
        if wanted != self._loaded:
            self._loaded = None
            try:
                with locked(self._settings.data_folder("broker")):
                    canary = mosquitto.write_files(
                        self._settings, snapshot, self.certificate, verbose=verbose
                    )
                self.problem = self._load(canary, snapshot)
            except (OSError, psutil.AccessDenied) as error:
                self.problem = f"cannot update Mosquitto: {error}"
            if self.problem:
                return
            self._loaded = wanted
        self._follower.enforced = snapshot

    def _load(self, canary_topic: str, snapshot: Snapshot) -> str | None:
        process = mosquitto.find_process(self._settings)
        if process != self._process:
            self._process, self._knows_bridge, self._ended = process, False, set()
        loaded = self._has_loaded(canary_topic)
        if loaded is None:  # While it starts, Mosquitto has no handler for SIGHUP, which would end it.
            if process is None:
                self._follower.enforced = snapshot  # It reads the files when it starts.
            return "Mosquitto is not answering"
        revoked = _recently_revoked(snapshot) - self._ended
        if not loaded:
            if process is None:
                return f"no Mosquitto has the pid in {mosquitto.PID_FILE}, so it cannot be told to reload"
            if time.monotonic() >= self._reload_at:
                self._reload_at = time.monotonic() + RETRY_SECONDS
                sessions.end_sessions(self._settings, revoked)
                self._protect_bridge()
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGHUP)
            # It reloads at the end of a turn of its loop, so the first answer may come from before that.
            if not any(self._has_loaded(canary_topic) for _ in range(3)):
                return "Mosquitto has not loaded its new files; see `dropless logs mosquitto`"
            self._protect_bridge()  # In case its password is one of the things that changed.
        self._reload_at = 0
        sessions.end_sessions(self._settings, revoked)  # One may have logged in again before the reload.
        self._ended |= revoked
        return None

    def _has_loaded(self, canary_topic: str) -> bool | None:
        """None while Mosquitto is down, or too busy to say."""
        if not self._link.connected.is_set():
            return False if self._link.refusal else None
        answer = self._link.ask(canary_topic, timeout=1)
        return None if answer is None else not answer.is_failure

    def _protect_bridge(self) -> None:
        if not self._knows_bridge:
            self._presence.read_log()
            connected = self._settings.broker.bridge_login in self._presence
            self._knows_bridge = connected or sessions.remind_of_bridge(self._settings)

    def _check_certificate(self) -> None:
        if time.monotonic() < self._certificate_check_at:
            return
        self._certificate_check_at = time.monotonic() + CERTIFICATE_CHECK_SECONDS
        try:
            self.certificate = certificates.server_pem(self._settings)
            self.certificate_problem = None
        except (DroplessError, OSError) as error:
            if self.certificate_problem != str(error):
                log.warning("keeping the current certificate: %s", error)
            self.certificate_problem = str(error)


def _recently_revoked(snapshot: Snapshot) -> set[str]:
    since = datetime.now(UTC) - END_SESSIONS_WITHIN
    return {login.username for login in snapshot.logins if login.revoked_at and login.revoked_at > since}
