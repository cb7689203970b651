"""Gets a snapshot of the registry, and the current certificate, into the running Mosquitto."""

import logging
import signal
import time
from contextlib import suppress

import psutil

from broker import certificates, mosquitto
from broker.link import Link
from broker.locking import locked
from core import DroplessError
from core.registry import Follower, Snapshot
from core.settings import Settings

log = logging.getLogger(__name__)

CERTIFICATE_CHECK_SECONDS = 10
RETRY_SECONDS = 2


class Enforcer:
    def __init__(self, settings: Settings, follower: Follower, link: Link) -> None:
        self._settings, self._follower, self._link = settings, follower, link
        self.certificate = certificates.server_pem(settings)
        self.certificate_problem: str | None = None
        self.problem: str | None = "starting"
        self._certificate_check_at = self._reload_at = 0.0
        self._loaded: tuple[Snapshot, str | None, bool, int] | None = None

    def step(self, snapshot: Snapshot, *, verbose: bool) -> None:
        self._check_certificate()
        # A new connection may be to a new Mosquitto, which started from other files.
        wanted = (snapshot, self.certificate, verbose, self._link.connections)
        if wanted == self._loaded:
            self._follower.enforced = snapshot
            return
        self._loaded = None
        try:
            with locked(self._settings.data_folder("broker")):
                canary_topic = mosquitto.write_files(
                    self._settings, snapshot, self.certificate, verbose=verbose
                )
            self.problem = self._load(canary_topic, snapshot)
        except (OSError, psutil.AccessDenied) as error:
            self.problem = f"cannot update Mosquitto: {error}"
        if self.problem is None:
            self._loaded = wanted
            self._follower.enforced = snapshot

    def _load(self, canary_topic: str, snapshot: Snapshot) -> str | None:
        process = mosquitto.find_process(self._settings)
        # Until Mosquitto answers on its port, it has no handler for SIGHUP, which would end it.
        if not (self._link.connected.is_set() or self._link.refusal):
            if process is None:
                self._follower.enforced = snapshot  # It reads the files when it starts.
            return "Mosquitto is not answering"
        loaded = self._has_loaded(canary_topic)
        if loaded is not False:
            return None if loaded else "Mosquitto is not answering"
        if process is None:
            return f"no Mosquitto has the pid in {mosquitto.PID_FILE}, so it cannot be told to reload"
        if time.monotonic() >= self._reload_at:
            self._reload_at = time.monotonic() + RETRY_SECONDS
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGHUP)
        # It reloads at the end of a turn of its loop, so the first answer may come from before that.
        if any(self._has_loaded(canary_topic) for _ in range(3)):
            self._reload_at = 0
            return None
        return "Mosquitto has not loaded its new files; see `dropless logs mosquitto`"

    def _has_loaded(self, canary_topic: str) -> bool | None:
        """None while Mosquitto is too busy to say, as during a long reload."""
        if not self._link.connected.is_set():
            return False
        answer = self._link.ask(canary_topic, timeout=1)
        return None if answer is None else not answer.is_failure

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
