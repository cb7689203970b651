"""Replays stretches, chunk by chunk. Each chunk is one transaction, so readers never see half of one."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial

from psycopg import errors

from core.kafka import RecordReader
from core.postgres import Connection, connect
from core.settings import Settings
from writer.deriving import BATCH_BYTES_MAX, derive_batches, tune_collector
from writer.history.catalog import rows_held_still
from writer.replay.planning import Source, Stretch
from writer.replay.selection import SQL, Selection
from writer.replay.sources import CHUNK_MESSAGES, Chunk, kafka_chunk, raw_chunk
from writer.storage.refusals import around_refusals
from writer.storage.replacing import Changes, replace_derived
from writer.storage.rules import RulesChanged, load_rules
from writer.storage.store import Store, require_room

_TRIES = 20  # For a chunk that meets a live writer's lock or claim.


@dataclass(frozen=True)
class Order:
    settings: Settings
    selection: Selection
    dry_run: bool
    place: Mapping[str, object]  # Names this replay in store.replays.


@dataclass
class Step:
    """What came of one chunk."""

    source: Source
    changes: Changes
    offsets_passed: int


def replay_stretches(order: Order, stretches: Iterable[Stretch]) -> Generator[Step, None, None]:
    tune_collector()
    with connect(order.settings) as connection, ExitStack() as cleanup:
        reader = cache(lambda: cleanup.enter_context(RecordReader(order.settings.kafka)))
        worker = _Worker(order, connection, reader)
        for stretch in stretches:
            yield from worker.replay(stretch)


class _Worker:
    def __init__(self, order: Order, connection: Connection, reader: Callable[[], RecordReader]) -> None:
        self._order, self._connection, self._reader = order, connection, reader
        self._settings, self._selection = order.settings, order.selection
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._rules = load_rules(self._connection, self._settings)
        self._store = Store(self._connection, self._settings)

    def replay(self, stretch: Stretch) -> Iterator[Step]:
        chosen = (self._connection, self._selection, stretch.log_id)
        while stretch.first < stretch.in_kafka_from:
            yield self._take(
                stretch, "raw", partial(raw_chunk, *chosen, stretch.first, stretch.in_kafka_from)
            )
        if stretch.first >= stretch.end:
            return
        limits = {"count": CHUNK_MESSAGES, "size": BATCH_BYTES_MAX}
        for records in self._reader().between(stretch.partition, stretch.first, stretch.end, **limits):
            yield self._take(stretch, "kafka", partial(kafka_chunk, *chosen, records, self._rules.senders))

    def _take(self, stretch: Stretch, source: Source, read: Callable[[], Chunk]) -> Step:
        require_room(self._settings)
        changes = Changes()
        for tries_left in reversed(range(_TRIES)):
            try:
                with self._alone_on(stretch.log_id), rows_held_still(self._connection):
                    chunk = read()
                    for part in self._replace(chunk):
                        changes.add(part)
                break
            except (RulesChanged, errors.LockNotAvailable, errors.DeadlockDetected, errors.IntegrityError):
                if not tries_left:
                    raise
                self._start_afresh()
        if not self._order.dry_run:  # Were this lost, the chunk would only be compared once more.
            reached = {"log": stretch.log_id, "offset": chunk.next_offset}
            self._connection.execute(SQL["reach"], {**self._order.place, **reached})
        passed, stretch.first = chunk.next_offset - stretch.first, chunk.next_offset
        return Step(source, changes, passed)

    def _replace(self, chunk: Chunk) -> Iterator[Changes]:
        settings, selection, rules, stored = self._settings, self._selection, self._rules, chunk.stored
        # On the user's own broker, the stored device may be an old mapping's idea.
        vouched = settings.mqtt.url is None
        theirs = selection.derived_before(stored, rules)
        arrivals = [
            (message_id, record, device if vouched else rules.senders.of(record.topic, record.received_at))
            for message_id, record, device in chunk.arrivals
            if message_id in theirs or selection.may_take(record.topic, rules)
        ]
        write = partial(
            replace_derived, self._store, rules, stored, settings.history, dry_run=self._order.dry_run
        )
        for batch in derive_batches(rules.deriver, arrivals):
            if entries := [e for e in batch if e.id in theirs or selection.takes(e, stored.get(e.id))]:
                yield from around_refusals(write, entries)

    @contextmanager
    def _alone_on(self, log_id: int) -> Iterator[None]:
        """Two replays of one message at once would each leave their rows."""
        self._connection.execute(SQL["lock"], [log_id])
        try:
            yield
        finally:
            if not self._connection.broken:
                self._connection.execute(SQL["unlock"], [log_id])
