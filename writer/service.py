"""A member of the writers' group. It waits out outages by starting again from PostgreSQL's offsets."""

import logging
import sys
import threading
import time

import psycopg
from prometheus_client import CollectorRegistry

from core.kafka import Admin, KafkaUnavailable
from core.kafka.clients import KafkaRefused
from core.postgres import Connection, connect, migrate
from core.settings import Settings
from writer.deriving import tune_collector
from writer.housekeeping import Housekeeping
from writer.metrics import Metrics
from writer.risks import Risks
from writer.session import Session
from writer.storage.logs import Fenced
from writer.storage.store import DiskLow, require_room

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.5
_REGISTRY_SECONDS_MAX = 3
_REGISTRY_IS_STALE = "SELECT max(seen_at) < %s FROM registry.followers"


class Writer:
    def __init__(self, settings: Settings, registry: CollectorRegistry, index: int) -> None:
        self._settings, self._index = settings, index
        self._metrics = Metrics(registry)
        self._session: Session | None = None
        self._problem = "starting"
        self._risks = Risks(settings)
        self._has_begun = False

    def health(self) -> dict[str, object]:
        ok = self._session is not None and self._session.joined
        return {"ok": ok, "problem": None if ok else self._problem, "risks": self._risks.found}

    def run(self, stop: threading.Event) -> None:
        tune_collector()
        sys.setswitchinterval(0.0002)  # Or each of a lane's queries would wait for the deriving thread.
        housekeeping = Housekeeping(self._settings)
        for beside in (housekeeping, self._risks):
            threading.Thread(target=beside.run, args=[stop], daemon=True).start()
        while not stop.is_set():
            try:
                require_room(self._settings)
                with connect(self._settings) as connection, Admin(self._settings.kafka) as admin:
                    migrate(connection, self._settings)
                    admin.ensure_topics()
                    if not self._has_begun:
                        self._check_servers(admin)
                    if self._settings.postgres.url:
                        _let_registry_catch_up(connection, stop)
                    housekeeping.topic_ids.clear()
                    self._session = Session(self._settings, self._index, connection, admin, self._metrics)
                    self._session.run(stop, housekeeping.topic_ids)
            except (KafkaUnavailable, DiskLow, Fenced, psycopg.Error) as error:
                if isinstance(error, KafkaRefused) and not self._has_begun:
                    raise  # So that `up` says it at once.
                source = "PostgreSQL: " if isinstance(error, psycopg.Error) else ""
                problem = f"{source}{error}".splitlines()[0]
                if problem != self._problem or self._session:
                    log.warning("%s; trying again from the stored offsets", problem)
                self._session, self._problem = None, problem
                self._metrics.show_lag({})
                stop.wait(_RETRY_SECONDS)

    def _check_servers(self, admin: Admin) -> None:
        if self._settings.kafka.servers and self._settings.kafka.profile == "kafka":
            admin.require_access()
        self._risks.look()
        self._has_begun = True


def _let_registry_catch_up(connection: Connection, stop: threading.Event) -> None:
    """A promoted standby may lack grants, which name a message's sender. A broker puts them back."""
    [(since,)] = connection.execute("SELECT now()")
    deadline = time.monotonic() + _REGISTRY_SECONDS_MAX
    while connection.execute(_REGISTRY_IS_STALE, [since]).fetchall()[0][0]:
        if stop.wait(0.1) or time.monotonic() > deadline:
            return
