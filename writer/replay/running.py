"""Runs a replay, chunk by chunk. Each chunk is one transaction, so readers never see half of one."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial

from psycopg import errors

from core import DroplessError
from core.kafka import Admin, KafkaUnavailable, RecordReader
from core.postgres import Connection, connect
from core.settings import Settings
from writer.deriving import BATCH_BYTES_MAX, derive_batches, tune_collector
from writer.history.catalog import rows_held_still
from writer.history.expired import any_raw_expired
from writer.replay.planning import Source, Stretch, plan
from writer.replay.selection import SQL, Selection
from writer.replay.sources import CHUNK_MESSAGES, Chunk, kafka_chunk, raw_chunk
from writer.storage.refusals import around_refusals
from writer.storage.replacing import Changes, replace_derived
from writer.storage.rules import RulesChanged, load_rules
from writer.storage.store import Store, require_room

_WORKERS = 3  # One derives while the others wait for PostgreSQL.
_TRIES = 20  # For a chunk that meets a live writer's lock or claim.

Progress = Callable[[int, int], None]  # Offsets passed, and in all.


@dataclass
class Summary:
    changes: Changes = field(default_factory=Changes)
    sources: Counter[Source] = field(default_factory=Counter)  # Messages taken from each.
    notes: list[str] = field(default_factory=list)


class Replay:
    def __init__(
        self, settings: Settings, selection: Selection, *, source: Source | None = None, dry_run: bool = False
    ) -> None:
        self.settings, self.selection, self.dry_run = settings, selection, dry_run
        self._source = "raw" if selection.needs_raw_rows else source
        self.summary = Summary()
        self.stop = threading.Event()
        self.lock = threading.Lock()  # For the summary and the progress.
        self.place: dict[str, object] = {}  # Names this replay in store.replays.
        self._passed = self._total = 0

    def run(self, connection: Connection, progress: Progress = lambda *_: None) -> Summary:
        tune_collector()
        rules = load_rules(connection, self.settings)
        for name in self.selection.mappings:
            if name not in rules.tables:
                raise DroplessError(
                    f"there is no mapping {name!r}", hint=f"there are: {', '.join(rules.tables)}"
                )
        self.place = {"version": rules.versions[0], "request": repr((self.selection, self._source))}
        stretches = self._plan(connection)
        if any_raw_expired(connection, self.settings.history, self.selection.since):
            self.summary.notes.append("some messages have expired, and their typed rows stay as they are")
        reached: dict[int, int] = dict(
            () if self.dry_run else connection.execute(SQL["begin"], self.place).fetchall()
        )
        if reached:
            self.summary.notes.append("went on from where an earlier run stopped")
            for stretch in stretches:
                stretch.first = max(stretch.first, reached.get(stretch.log_id, 0))
        self._total, self._progress = sum(stretch.end - stretch.first for stretch in stretches), progress
        remaining = iter(stretches)
        with ThreadPoolExecutor(_WORKERS) as pool:
            try:
                for worker in [pool.submit(self._work, remaining) for _ in stretches[:_WORKERS]]:
                    worker.result()
            finally:
                self.stop.set()
        if not self.dry_run:
            connection.execute(SQL["end"], self.place)
        return self.summary

    def passed(self, offsets: int) -> None:
        with self.lock:
            self._passed += offsets
            self._progress(self._passed, self._total)

    def _plan(self, connection: Connection) -> list[Stretch]:
        if self._source == "raw":
            return plan(connection, self.selection, None)
        try:
            with Admin(self.settings.kafka) as admin:
                stretches = plan(connection, self.selection, admin)
        except KafkaUnavailable:
            if self._source == "kafka":
                raise
            self.summary.notes.append("Kafka cannot be reached, so only raw rows were read")
            return plan(connection, self.selection, None)
        if self._source == "kafka" and any(
            raw_chunk(connection, self.selection, each.log_id, each.first, each.in_kafka_from).arrivals
            for each in stretches
        ):
            raise DroplessError(
                "Kafka no longer holds all of that range", hint="leave out --from, or give a later --since"
            )
        return stretches

    def _work(self, stretches: Iterator[Stretch]) -> None:
        try:
            with connect(self.settings) as connection, ExitStack() as cleanup:
                reader = cache(lambda: cleanup.enter_context(RecordReader(self.settings.kafka)))
                worker = _Worker(self, connection, reader)
                for stretch in stretches:
                    worker.replay(stretch)
        except BaseException:
            self.stop.set()
            raise


class _Worker:
    def __init__(self, replay: Replay, connection: Connection, reader: Callable[[], RecordReader]) -> None:
        self._replay, self._connection, self._reader = replay, connection, reader
        self._selection = replay.selection
        self._rules = load_rules(connection, replay.settings)
        self._store = Store(connection, replay.settings)

    def replay(self, stretch: Stretch) -> None:
        connection, selection, log_id = self._connection, self._selection, stretch.log_id
        while stretch.first < stretch.in_kafka_from and not self._replay.stop.is_set():
            self._take(
                stretch,
                "raw",
                partial(raw_chunk, connection, selection, log_id, stretch.first, stretch.in_kafka_from),
            )
        if stretch.first >= stretch.end or self._replay.stop.is_set():
            return
        limits = {"count": CHUNK_MESSAGES, "size": BATCH_BYTES_MAX}
        for records in self._reader().between(stretch.partition, stretch.first, stretch.end, **limits):
            self._take(
                stretch,
                "kafka",
                partial(kafka_chunk, connection, selection, log_id, records, self._rules.senders),
            )
            if self._replay.stop.is_set():
                return

    def _take(self, stretch: Stretch, source: Source, read: Callable[[], Chunk]) -> None:
        require_room(self._replay.settings)
        for tries_left in reversed(range(_TRIES)):
            try:
                with self._alone_on(stretch.log_id), rows_held_still(self._connection):
                    chunk = read()
                    self._replace(chunk, source)
                break
            except (RulesChanged, errors.LockNotAvailable, errors.DeadlockDetected, errors.IntegrityError):
                if not tries_left:
                    raise
                self._rules = load_rules(self._connection, self._replay.settings)
                self._store = Store(self._connection, self._replay.settings)
        if not self._replay.dry_run:  # Were this lost, the chunk would only be compared once more.
            self._connection.execute(
                SQL["reach"], self._replay.place | {"log": stretch.log_id, "offset": chunk.next_offset}
            )
        self._replay.passed(chunk.next_offset - stretch.first)
        stretch.first = chunk.next_offset

    def _replace(self, chunk: Chunk, source: Source) -> None:
        replay, selection, rules, stored = self._replay, self._selection, self._rules, chunk.stored
        # On the user's own broker, the stored device may be an old mapping's idea.
        vouched = replay.settings.mqtt.url is None
        theirs = selection.derived_before(stored, rules)
        arrivals = [
            (message_id, record, device if vouched else rules.senders.of(record.topic, record.received_at))
            for message_id, record, device in chunk.arrivals
            if message_id in theirs or selection.may_take(record.topic, rules)
        ]
        write = partial(
            replace_derived, self._store, rules, stored, replay.settings.history, dry_run=replay.dry_run
        )
        for batch in derive_batches(rules.deriver, arrivals):
            if entries := [e for e in batch if e.id in theirs or selection.takes(e, stored.get(e.id))]:
                for changes in around_refusals(write, entries):
                    with replay.lock:
                        replay.summary.changes.add(changes)
                        replay.summary.sources[source] += changes.messages

    @contextmanager
    def _alone_on(self, log_id: int) -> Iterator[None]:
        """Two replays of one message at once would each leave their rows."""
        self._connection.execute(SQL["lock"], [log_id])
        try:
            yield
        finally:
            if not self._connection.broken:
                self._connection.execute(SQL["unlock"], [log_id])
