"""One stretch of writing. Any failure ends it, and with it its connections and every cache."""

import socket
import threading
import time
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from core.kafka import Admin, GroupConsumer, Partition, Record
from core.postgres import Connection, connect
from core.settings import Settings
from writer.deriving import BATCH_BYTES_MAX, Arrival, derive_batches
from writer.entry import IDS_PER_LOG, Entry
from writer.metrics import Metrics
from writer.storage.layout import Layout, Preparer
from writer.storage.logs import Fenced, take_over
from writer.storage.refusals import around_refusals
from writer.storage.rules import Rules, RulesChanged, load_rules
from writer.storage.store import Store, require_room
from writer.storage.tally import Tally

_WAIT_SECONDS = 0.5
_REPORT_SECONDS = 1


@dataclass
class _Place:
    log_id: int
    topic_id: str | None
    next_to_read: int
    published: int = -1
    waiting_since: float = 0  # The arrival of the newest record that was read.


class Session:
    """This thread prepares the next batch while another waits for PostgreSQL to store the last."""

    def __init__(
        self, settings: Settings, index: int, connection: Connection, admin: Admin, metrics: Metrics
    ) -> None:
        self._settings, self._admin, self._metrics = settings, admin, metrics
        self._member = f"{socket.gethostname()}-{zlib.crc32(bytes(settings.folder)):08x}-{index}"
        self._store = Store(connection, settings)
        self._rules = load_rules(connection, settings)
        self._places: dict[Partition, _Place] = {}
        self._storing: Future[None] | None = None
        self._reported_at = self._checked_at = time.monotonic()
        self.joined = False

    def run(self, stop: threading.Event, topic_ids: Mapping[Partition, str | None]) -> None:
        """`topic_ids` is kept up to date by another thread."""
        limits = self._settings.writer
        read_limits = {"count": limits.batch_size, "size": BATCH_BYTES_MAX}
        with (
            GroupConsumer(self._settings.kafka, self._member, self._resume, self._release) as consumer,
            connect(self._settings) as second_connection,
            ThreadPoolExecutor(1) as storer,
        ):
            preparer = Preparer(second_connection)
            while not stop.is_set():
                runs = consumer.read(**read_limits, wait=_WAIT_SECONDS, linger=limits.batch_delay_ms / 1000)
                if runs:
                    require_room(self._settings)
                rules = self._rules
                for batch in derive_batches(rules.deriver, self._arrivals(rules, runs)):
                    layout = preparer.lay_out(batch, rules.tables)
                    self._wait_for_store()
                    self._storing = storer.submit(self._write, batch, rules, layout)
                if not runs:
                    self._wait_for_store()
                    self._check_connection()
                if time.monotonic() - self._reported_at > _REPORT_SECONDS or not runs:
                    self._report(consumer)
                    self._check_topics(topic_ids)
            self._wait_for_store()
            self._report(consumer)

    def _arrivals(self, rules: Rules, runs: Mapping[Partition, list[Record]]) -> list[Arrival]:
        arrivals: list[Arrival] = []
        for partition, records in runs.items():
            if place := self._places.get(partition):
                next_offset, base, sender = place.next_to_read, place.log_id * IDS_PER_LOG, rules.senders.of
                for record in records:
                    if record.offset >= next_offset:  # Across a rebalance, a record can be read twice.
                        next_offset = record.offset + 1
                        device = (
                            None
                            if record.topic.startswith("outbox/")
                            else sender(record.topic, record.received_at)
                        )
                        arrivals.append((base + record.offset, record, device))
                place.next_to_read, place.waiting_since = next_offset, records[-1].received_at / 1e6
        return arrivals

    def _write(self, entries: Sequence[Entry], rules: Rules, layout: Layout | None = None) -> None:
        whole = entries

        def write(part: Sequence[Entry]) -> Tally:
            return self._store.write(part, rules, layout if part is whole else None)

        try:
            for tally in around_refusals(write, entries):
                self._metrics.count(tally)
                entries = entries[tally.messages :]
        except RulesChanged:
            if rules is self._rules:
                self._rules = load_rules(self._store.connection, self._settings)
            rules = self._rules
            arrivals = [
                (e.id, e.record, rules.senders.of(e.record.topic, e.record.received_at)) for e in entries
            ]
            for batch in derive_batches(rules.deriver, arrivals):
                self._write(batch, rules)
        self._metrics.show_progress()

    def _wait_for_store(self) -> None:
        if self._storing:
            self._storing.result()  # A failure stays here, so that nothing later is stored.

    def _resume(self, partitions: list[Partition]) -> dict[Partition, int]:
        self._wait_for_store()
        logs = (
            take_over(self._store.connection, self._settings.kafka, self._admin, partitions)
            if partitions
            else {}
        )
        for partition, log in logs.items():
            self._places[partition] = _Place(log.id, log.topic_id, log.next_offset, waiting_since=time.time())
            self._store.offsets[log.id] = log.next_offset
        self.joined = True
        return {partition: log.next_offset for partition, log in logs.items()}

    def _release(self, partitions: list[Partition]) -> None:
        if self._storing:
            self._storing.exception()
        for partition in partitions:
            self._places.pop(partition, None)

    def _check_connection(self) -> None:
        """A database that was restored or replaced may be behind, even when no new record comes."""
        if time.monotonic() - self._checked_at > _REPORT_SECONDS:
            self._checked_at = time.monotonic()
            self._store.connection.execute("SELECT")
            self._metrics.show_progress()

    def _check_topics(self, topic_ids: Mapping[Partition, str | None]) -> None:
        for partition, place in self._places.items():
            if place.topic_id and topic_ids.get(partition, place.topic_id) != place.topic_id:
                raise Fenced(f"the topic {partition[0]} was made again")

    def _report(self, consumer: GroupConsumer) -> None:
        self._reported_at = time.monotonic()
        lags, moved = {}, {}
        for partition, place in self._places.items():
            stored = self._store.offsets[place.log_id]
            behind = max(consumer.end_offset(partition), place.next_to_read) - stored
            if not behind:
                place.waiting_since = time.time()
            lags[partition] = (behind, max(0, time.time() - place.waiting_since) if behind else 0)
            if stored != place.published:
                moved[partition] = place.published = stored
        self._metrics.show_lag(lags)
        if moved:
            consumer.publish_offsets(moved)
