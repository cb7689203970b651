"""One stretch of writing. Any failure ends it, and with it its connections and every cache."""

import socket
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import zip_longest

from core.kafka import Admin, GroupConsumer, Partition, Record
from core.postgres import Connection, connect
from core.settings import Settings
from writer.deriving import BATCH_BYTES_MAX, Arrival, derive_batches
from writer.entry import IDS_PER_LOG
from writer.lane import Lane
from writer.metrics import Metrics
from writer.storage.layout import Preparer
from writer.storage.logs import Fenced, take_over
from writer.storage.rules import Rules
from writer.storage.store import require_room

_LANES = 2  # PostgreSQL works on a batch for longer than Python does, and on one core for each connection.
_WAIT_SECONDS = 0.5
_REPORT_SECONDS = 1


@dataclass
class _Place:
    log_id: int
    topic_id: str | None
    lane: Lane  # Always the same, which keeps a partition's batches in order.
    next_to_read: int
    waiting_since: float  # The arrival of the newest record that was read.
    published: int = -1


class Session:
    """This thread reads and prepares batches, while the lanes wait for PostgreSQL to store earlier ones."""

    def __init__(
        self, settings: Settings, index: int, connection: Connection, admin: Admin, metrics: Metrics
    ) -> None:
        self._settings, self._connection, self._admin, self._metrics = settings, connection, admin, metrics
        self._member = f"{socket.gethostname()}-{zlib.crc32(bytes(settings.folder)):08x}-{index}"
        self._preparer = Preparer(connection)
        self._lanes: list[Lane] = []
        self._places: dict[Partition, _Place] = {}
        self._reported_at = self._checked_at = time.monotonic()
        self.joined = False

    def run(self, stop: threading.Event, topic_ids: Mapping[Partition, str | None]) -> None:
        """`topic_ids` is kept up to date by another thread."""
        settings, linger = self._settings, self._settings.writer.batch_delay_ms / 1000
        with ExitStack() as cleanup:
            for _ in range(_LANES):
                lane = Lane(settings, cleanup.enter_context(connect(settings)), self._metrics)
                self._lanes.append(cleanup.enter_context(closing(lane)))
            # After the lanes, since it may be given partitions at any time, even as it closes.
            consumer = cleanup.enter_context(
                GroupConsumer(settings.kafka, self._member, self._resume, self._release)
            )
            while not stop.is_set():
                runs = consumer.read(
                    count=settings.writer.batch_size, size=BATCH_BYTES_MAX, wait=_WAIT_SECONDS, linger=linger
                )
                if runs:
                    self._store(runs)
                else:
                    self._rest()
                if time.monotonic() - self._reported_at > _REPORT_SECONDS or not runs:
                    self._report(consumer)
                    self._check_topics(topic_ids)
            self._wait_for_lanes()
            self._report(consumer)

    def _store(self, runs: Mapping[Partition, list[Record]]) -> None:
        require_room(self._settings)
        for _ in zip_longest(*(self._feed(lane, runs) for lane in self._lanes)):
            pass  # In turn, so that no lane stands idle while another is being fed.

    def _feed(self, lane: Lane, runs: Mapping[Partition, list[Record]]) -> Iterator[None]:
        lane.raise_if_failed()
        rules = lane.rules
        arrivals = [
            arrival
            for partition, records in runs.items()
            if (place := self._places.get(partition)) and place.lane is lane
            for arrival in _arrivals(place, records, rules)
        ]
        for batch in derive_batches(rules.deriver, arrivals):
            lane.submit(batch, rules, self._preparer.lay_out(batch, rules.tables))
            yield

    def _rest(self) -> None:
        """A database that was restored or replaced may be behind, even when no new record comes."""
        self._wait_for_lanes()
        if time.monotonic() - self._checked_at > _REPORT_SECONDS:
            self._checked_at = time.monotonic()
            self._connection.execute("SELECT")
            self._metrics.show_progress()

    def _wait_for_lanes(self) -> None:
        for lane in self._lanes:
            lane.wait()

    def _resume(self, partitions: list[Partition]) -> dict[Partition, int]:
        self._wait_for_lanes()
        logs = (
            take_over(self._connection, self._settings.kafka, self._admin, partitions) if partitions else {}
        )
        for partition, log in sorted(logs.items()):
            lane = min(
                self._lanes, key=lambda lane: sum(place.lane is lane for place in self._places.values())
            )
            self._places[partition] = _Place(log.id, log.topic_id, lane, log.next_offset, time.time())
            lane.store.offsets[log.id] = log.next_offset
        self.joined = True
        return {partition: log.next_offset for partition, log in logs.items()}

    def _release(self, partitions: list[Partition]) -> None:
        for lane in self._lanes:
            lane.settle()
        for partition in partitions:
            self._places.pop(partition, None)

    def _check_topics(self, topic_ids: Mapping[Partition, str | None]) -> None:
        for partition, place in self._places.items():
            if place.topic_id and topic_ids.get(partition, place.topic_id) != place.topic_id:
                raise Fenced(f"the topic {partition[0]} was made again")

    def _report(self, consumer: GroupConsumer) -> None:
        self._reported_at = time.monotonic()
        lags, moved = {}, {}
        for partition, place in self._places.items():
            stored = place.lane.store.offsets[place.log_id]
            behind = max(consumer.end_offset(partition), place.next_to_read) - stored
            if not behind:
                place.waiting_since = time.time()
            lags[partition] = (behind, max(0, time.time() - place.waiting_since) if behind else 0)
            if stored != place.published:
                moved[partition] = place.published = stored
        self._metrics.show_lag(lags)
        if moved:
            consumer.publish_offsets(moved)


def _arrivals(place: _Place, records: list[Record], rules: Rules) -> list[Arrival]:
    arrivals: list[Arrival] = []
    next_offset, base, sender = place.next_to_read, place.log_id * IDS_PER_LOG, rules.senders.of
    for record in records:
        if record.offset >= next_offset:  # Across a rebalance, a record can be read twice.
            next_offset = record.offset + 1
            device = None if record.topic.startswith("outbox/") else sender(record.topic, record.received_at)
            arrivals.append((base + record.offset, record, device))
    place.next_to_read, place.waiting_since = next_offset, records[-1].received_at / 1e6
    return arrivals
