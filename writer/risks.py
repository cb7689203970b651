"""Watches the user's own Kafka and PostgreSQL for settings that would break the promise."""

import logging
import threading
from contextlib import suppress

import psycopg

from core.kafka import Admin, KafkaUnavailable
from core.postgres import connect
from core.settings import Settings

log = logging.getLogger(__name__)

_LOOK_SECONDS = 60
_UNSAFE = "SELECT name FROM pg_settings WHERE name IN ('fsync', 'full_page_writes') AND setting = 'off'"


class Risks:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.found: list[str] = []

    def run(self, stop: threading.Event) -> None:
        while (self._settings.kafka.servers or self._settings.postgres.url) and not stop.wait(_LOOK_SECONDS):
            with suppress(KafkaUnavailable, psycopg.Error):  # The writing loop reports outages.
                self.look()

    def look(self) -> None:
        with connect(self._settings) as connection:
            found = [
                f"PostgreSQL: a power cut can corrupt the database; set {name} = on"
                for (name,) in connection.execute(_UNSAFE)
            ]
        kafka = self._settings.kafka
        if kafka.servers and kafka.profile == "kafka":
            with Admin(kafka) as admin:
                found += admin.risks()
        for risk in found:
            if risk not in self.found:
                log.warning("%s", risk)
        self.found = found
