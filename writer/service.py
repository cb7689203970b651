"""A member of the writers' group. It waits out outages by starting again from PostgreSQL's offsets."""

import logging
import threading

import psycopg
from prometheus_client import CollectorRegistry

from core.kafka import Admin, KafkaUnavailable
from core.postgres import Connection, connect, migrate
from core.settings import Settings
from writer.deriving import tune_interpreter
from writer.housekeeping import Housekeeping
from writer.metrics import Metrics
from writer.session import Session
from writer.storage.logs import Fenced
from writer.storage.store import DiskLow, require_room

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5


class Writer:
    def __init__(self, settings: Settings, registry: CollectorRegistry, index: int) -> None:
        self._settings, self._index = settings, index
        self._metrics = Metrics(registry)
        self._session: Session | None = None
        self._problem = "starting"
        self._risks: list[str] | None = None

    def health(self) -> dict[str, object]:
        ok = self._session is not None and self._session.joined
        return {"ok": ok, "problem": None if ok else self._problem, "risks": self._risks or []}

    def run(self, stop: threading.Event) -> None:
        tune_interpreter()
        housekeeping = Housekeeping(self._settings)
        threading.Thread(target=housekeeping.run, args=[stop], daemon=True).start()
        while not stop.is_set():
            try:
                require_room(self._settings)
                with connect(self._settings) as connection, Admin(self._settings.kafka) as admin:
                    migrate(connection, self._settings)
                    admin.ensure_topics()
                    self._name_risks(connection, admin)
                    housekeeping.topic_ids.clear()
                    self._session = Session(self._settings, self._index, connection, admin, self._metrics)
                    self._session.run(stop, housekeeping.topic_ids)
            except (KafkaUnavailable, DiskLow, Fenced, psycopg.Error) as error:
                problem = f"{'PostgreSQL: ' if isinstance(error, psycopg.Error) else ''}{error}".splitlines()[
                    0
                ]
                if problem != self._problem or self._session:
                    log.warning("%s; trying again from the stored offsets", problem)
                self._session, self._problem = None, problem
                self._metrics.show_lag({})
                stop.wait(_RETRY_SECONDS)

    def _name_risks(self, connection: Connection, admin: Admin) -> None:
        """Settings of the user's own servers that would break the promise."""
        if self._risks is not None:
            return
        unsafe = (
            "SELECT name FROM pg_settings WHERE name IN ('fsync', 'full_page_writes') AND setting = 'off'"
        )
        self._risks = [
            f"PostgreSQL: a power cut can corrupt the database; set {name} = on"
            for (name,) in connection.execute(unsafe)
        ]
        if self._settings.kafka.servers and self._settings.kafka.profile == "kafka":
            try:
                self._risks += admin.risks()
            except KafkaUnavailable as error:
                log.info("cannot check the topics' settings: %s", error)
        for risk in self._risks:
            log.warning("%s", risk)
