"""Slow work beside the writing: freeing Kafka's disk, packing history, and forgetting old ids."""

import logging
import threading
import time

import psycopg

from core import DroplessError
from core.kafka import Admin, Partition
from core.postgres import Connection, connect, load_queries
from core.settings import Settings
from writer.history.tending import keep_tending
from writer.storage.logs import current_logs

log = logging.getLogger(__name__)

SQL = load_queries("writer.storage", "housekeeping.sql")

_LOOK_SECONDS = 3
_TIDY_SECONDS_MAX = 300


class Housekeeping:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._retention_seconds = settings.kafka.retention_hours * 3600
        self.topic_ids: dict[Partition, str | None] = {}

    def run(self, stop: threading.Event) -> None:
        threading.Thread(target=keep_tending, args=[self._settings, stop], daemon=True).start()
        tidied_at = time.monotonic()
        with Admin(self._settings.kafka) as admin:
            while not stop.wait(_LOOK_SECONDS):
                try:
                    self.topic_ids.update(admin.topic_ids())
                    if time.monotonic() - tidied_at > min(self._retention_seconds / 10, _TIDY_SECONDS_MAX):
                        tidied_at = time.monotonic()
                        self._tidy(admin)
                except (DroplessError, psycopg.Error) as error:
                    log.debug("housekeeping must wait: %s", error)  # The writing loop reports outages.

    def _tidy(self, admin: Admin) -> None:
        with connect(self._settings) as connection:
            if not connection.execute(SQL["take_turn"]).fetchall()[0][0]:
                return
            if self._settings.kafka.servers is None:
                self._delete_stored_records(connection, admin)
            connection.execute(SQL["forget_activity"])
            ends = admin.end_offsets()
            behind = [
                stored.id
                for key, stored in current_logs(connection).items()
                if stored.next_offset < ends.get(key, 0)
            ]
            parameters = {"behind": behind, "days": self._settings.writer.id_memory_days}
            while connection.execute(SQL["forget_ids"], parameters).rowcount:
                pass

    def _delete_stored_records(self, connection: Connection, admin: Admin) -> None:
        """Only records that are both old and stored. The last stored one stays, for its fingerprint."""
        logs, topic_ids = current_logs(connection), admin.topic_ids()
        stored = {
            key: each.next_offset - 1
            for key, each in logs.items()
            if key in topic_ids and each.topic_id == topic_ids[key]
        }
        if not stored:
            return
        starts = admin.start_offsets()
        recent = admin.offsets_at(
            dict.fromkeys(stored, max(0, int((time.time() - self._retention_seconds) * 1000)))
        )
        limits = {key: min(offset, recent.get(key, offset)) for key, offset in stored.items()}
        if limits := {key: limit for key, limit in limits.items() if limit > starts.get(key, limit)}:
            admin.delete_before(limits)
