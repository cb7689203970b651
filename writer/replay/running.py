"""Runs a replay: plans it, goes on from where an earlier run stopped, and sums up."""

import os
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from core import DroplessError
from core.kafka import Admin, KafkaUnavailable
from core.postgres import Connection
from core.settings import Settings
from writer.history.expired import any_raw_expired
from writer.replay.planning import Source, Stretch, plan
from writer.replay.processes import in_processes
from writer.replay.selection import SQL, Selection
from writer.replay.sources import raw_chunk
from writer.replay.working import Order, replay_stretches
from writer.storage.replacing import Changes
from writer.storage.rules import load_rules

PROCESSES_FROM_OFFSETS = 50_000  # Fewer are done in about the time that processes take to start.
_PROCESSES_MAX = 4  # Live writing needs cores and connections too.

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

    def run(self, connection: Connection, progress: Progress = lambda *_: None) -> Summary:
        rules = load_rules(connection, self.settings)
        for name in self.selection.mappings:
            if name not in rules.tables:
                raise DroplessError(
                    f"there is no mapping {name!r}", hint=f"there are: {', '.join(rules.tables)}"
                )
        place = {"version": rules.versions[0], "request": repr((self.selection, self._source))}
        stretches = self._plan(connection)
        if any_raw_expired(connection, self.settings.history, self.selection.since):
            self.summary.notes.append("some messages have expired, and their typed rows stay as they are")
        reached: dict[int, int] = dict(
            () if self.dry_run else connection.execute(SQL["begin"], place).fetchall()
        )
        if reached:
            self.summary.notes.append("went on from where an earlier run stopped")
            for stretch in stretches:
                stretch.first = max(stretch.first, reached.get(stretch.log_id, 0))
        order = Order(self.settings, self.selection, self.dry_run, place)
        self._work_through(order, [each for each in stretches if each.first < each.end], progress)
        if not self.dry_run:
            connection.execute(SQL["end"], place)
        return self.summary

    def _work_through(self, order: Order, stretches: list[Stretch], progress: Progress) -> None:
        work, passed = partial(replay_stretches, order), 0
        total = sum(stretch.end - stretch.first for stretch in stretches)
        count = min(len(stretches), max(os.cpu_count() or 1, 2), _PROCESSES_MAX)
        is_large = count > 1 and total >= PROCESSES_FROM_OFFSETS
        with closing(in_processes(work, stretches, count) if is_large else work(stretches)) as steps:
            for step in steps:
                self.summary.changes.add(step.changes)
                self.summary.sources += Counter({step.source: step.changes.messages})
                passed += step.offsets_passed
                progress(passed, total)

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
