"""Replaces what was derived from some messages, in one transaction, and only where it differs."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct
from psycopg import errors

from core.postgres import Connection, load_queries
from core.settings.history import History
from edge_sensor.protocol import PAYLOAD_BYTES_MAX
from writer.entry import REUSED_STREAM, TOO_LARGE, Entry
from writer.history.catalog import RAW, typed
from writer.history.expired import Expired
from writer.history.unpacking import StillPacked, require_rows, unpack
from writer.mapping.outcome import DEAD_LETTER, Problem
from writer.storage.derived import MESSAGE_ID, rewrite_rows, select_rows
from writer.storage.ids import claim_ids
from writer.storage.names import Names
from writer.storage.partitions import Partitions
from writer.storage.rows import (
    DEAD_LETTER_COLUMNS,
    SEVERAL_TABLES,
    Values,
    copy_raw,
    dead_letters,
    make_room,
    owner,
    table_id,
    typed_rows,
)
from writer.storage.rules import Rules
from writer.storage.store import Store
from writer.storage.streams import claim_numbers
from writer.storage.tables import Table
from writer.storage.tally import record_heard, record_unread_fields
from writer.storage.values import EPOCH_2000_US, as_datetime, integers

SQL = load_queries(__package__, "replacing.sql")

EXAMPLES_MAX = 3


class StoredMessage(Struct, gc=False):
    """What a raw row says of its last derivation."""

    device: str | None
    fates: int
    table_id: int
    typed_rows: int
    stream_id: int | None
    repeated_lines: list[int] | None


@dataclass
class Changes:
    messages: int = 0
    messages_restored: int = 0  # Kafka had them, and the database did not.
    rows_changed: int = 0
    rows_added: int = 0
    rows_removed: int = 0
    dead_letters_added: int = 0
    dead_letters_removed: int = 0
    examples: list[dict[str, Any]] = field(default_factory=list)

    def add(self, other: "Changes") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)
        del self.examples[EXAMPLES_MAX:]


def replace_derived(
    store: Store,
    rules: Rules,
    stored: Mapping[int, StoredMessage],
    history: History,
    entries: Sequence[Entry],
    *,
    dry_run: bool,
) -> Changes:
    """Call it within the `rows_held_still` in which `stored` was read."""
    expired = Expired(store.connection, history, entries)
    has_room = False  # Partitions are made only if needed: a packed day has none, and may not change.
    while True:
        try:
            return _replace(store, rules, stored, expired, entries, dry_run=dry_run)
        except StillPacked as packed:
            unpack(store.connection, packed)
        except errors.CheckViolation:
            if has_room:
                raise
            make_room(Partitions(store.connection), entries, rules.tables)
            has_room = True


def _replace(
    store: Store,
    rules: Rules,
    stored: Mapping[int, StoredMessage],
    expired: Expired,
    entries: Sequence[Entry],
    *,
    dry_run: bool,
) -> Changes:
    connection, tables = store.connection, rules.tables
    names = Names(connection) if dry_run else store.names  # A dry run's new names are rolled back with it.
    changes = Changes(messages=len(entries))
    if not dry_run:
        entries = names.number(entries, tables)
    with connection.transaction(force_rollback=dry_run):
        rules.hold(connection)
        if dry_run:
            entries = names.number(entries, tables)
        # A message that has no raw row, or was never counted in its stream, is stored as if it were new.
        lacking = [e for e in entries if e.id not in stored or (e.outbox and not stored[e.id].stream_id)]
        lacking_ids = {entry.id for entry in lacking}
        lettered = [e.id for e in entries if e.id in lacking_ids or stored[e.id].fates & DEAD_LETTER]
        old_letters = select_rows(connection, "dead_letters", DEAD_LETTER_COLUMNS, lettered)
        entries = [
            *_as_first_judged(
                [entry for entry in entries if entry.id not in lacking_ids], stored, old_letters
            ),
            *claim_numbers(connection, lacking, names, trust_ranges=False),
        ]
        entries = claim_ids(connection, entries, store.id_memory_us, replaying=True)
        new_rows = typed_rows(entries, names)
        derived_in = {stored[entry.id].table_id for entry in entries if entry.id not in lacking_ids}
        for table in tables.values():
            if lacking or table.name in new_rows or derived_in & {table.id, SEVERAL_TABLES}:
                old = select_rows(
                    connection,
                    table.relation,
                    table.copy_columns,
                    [entry.id for entry in entries],
                    packed=True,
                )
                new = expired.kept_rows(new_rows[table.name])
                _replace_rows(connection, table, expired.kept_rows(old), new, changes, dry_run)
        new_letters = expired.kept_letters(dead_letters(entries, names))
        gone, come = _differences(expired.kept_letters(old_letters), new_letters)
        changes.dead_letters_removed, changes.dead_letters_added = gone.total(), come.total()
        changes.messages_restored = len(lacking_ids - stored.keys())
        if not dry_run:
            rewrite_rows(connection, "dead_letters", DEAD_LETTER_COLUMNS, gone | come, new_letters)
            _restate_raw_rows(connection, entries, stored, lacking_ids, names, tables)
            record_unread_fields(connection, entries, tables)
    return changes


def _as_first_judged(
    entries: Sequence[Entry], stored: Mapping[int, StoredMessage], letters: Sequence[Values]
) -> list[Entry]:
    """What no mapping decides stays as it was: which lines were repeats, and that a payload was cut."""
    kept: dict[tuple[int, str], list[Problem]] = defaultdict(list)
    for _, message_id, _, line, reason, _, _, detail in letters:
        kept[message_id, reason].append(Problem(line, reason, detail))
    if not letters and not any(m.repeated_lines or m.fates == DEAD_LETTER for m in stored.values()):
        return list(entries)
    judged, lettered = [], {message_id for message_id, _ in kept}
    for entry in entries:
        if repeated := stored[entry.id].repeated_lines:
            entry = entry.without_lines(set(repeated), kept[entry.id, REUSED_STREAM])
        elif kept and (entry.id, TOO_LARGE) in kept:
            entry = entry.refused(TOO_LARGE, kept[entry.id, TOO_LARGE][0].detail)
        elif _may_be_cut(entry, stored[entry.id]) and entry.id not in lettered:  # Its dead letter expired.
            entry = entry.refused(TOO_LARGE, "only the payload's start is kept")
        judged.append(entry)
    return judged


def _may_be_cut(entry: Entry, stored: StoredMessage) -> bool:
    return len(entry.record.payload) == PAYLOAD_BYTES_MAX and (stored.fates, stored.table_id) == (
        DEAD_LETTER,
        0,
    )


def _replace_rows(
    connection: Connection,
    table: Table,
    old: Sequence[Values],
    rows: Sequence[Values],
    changes: Changes,
    dry_run: bool,
) -> None:
    gone, come = _differences(old, rows)
    changed = gone.total() if gone.items() == come.items() else (gone & come).total()
    differing_ids = gone.keys() | come.keys()
    changes.rows_changed += changed
    changes.rows_removed += gone.total() - changed
    changes.rows_added += come.total() - changed
    if not dry_run:
        require_rows(connection, typed(table.id), differing_ids)
        rewrite_rows(connection, table.relation, table.copy_columns, differing_ids, rows)
        return
    for message_id in sorted(differing_ids)[:EXAMPLES_MAX]:
        before, after = ([row for row in side if row[MESSAGE_ID] == message_id] for side in (old, rows))
        sides = {
            "before": sorted(set(before) - set(after), key=repr),
            "after": sorted(set(after) - set(before), key=repr),
        }
        shown = {
            side: _shown(connection, table, differing[0]) if differing else None
            for side, differing in sides.items()
        }
        changes.examples.append({"table": table.name, "message_id": message_id, **shown})


def _differences(old: Sequence[Values], new: Sequence[Values]) -> tuple[Counter[int], Counter[int]]:
    """For each message, how many of its old rows are not among the new, and the reverse."""
    if old == new:
        return Counter(), Counter()
    if not set(old).isdisjoint(new):
        surplus = Counter(old)
        surplus.subtract(new)
        old, new = list(surplus.elements()), list((-surplus).elements())
    return Counter([row[MESSAGE_ID] for row in old]), Counter([row[MESSAGE_ID] for row in new])


def _restate_raw_rows(
    connection: Connection,
    entries: Sequence[Entry],
    stored: Mapping[int, StoredMessage],
    lacking_ids: Collection[int],
    names: Names,
    tables: Mapping[str, Table],
) -> None:
    restated, updates = [entry for entry in entries if entry.id in lacking_ids], []
    if restated:
        require_rows(connection, RAW, lacking_ids)
        connection.execute(SQL["delete_raw"], [integers(lacking_ids)])
        copy_raw(connection, restated, names, tables)
    for entry in entries:
        if entry.id in lacking_ids:
            continue
        outcome, was = entry.outcome, stored[entry.id]
        now = (owner(entry), outcome.fates, table_id(outcome, tables), len(outcome.rows))
        if (was.device, was.fates, was.table_id, was.typed_rows) != now:
            updates.append((entry.id, entry.record.received_at, *now[1:], names.devices[now[0]] or 0))
            restated.append(entry)
    if updates:
        require_rows(connection, RAW, [update[0] for update in updates])
        connection.execute(SQL["restate"], [integers(column) for column in zip(*updates, strict=True)])
    if restated:
        record_heard(connection, restated, names)


def _shown(connection: Connection, table: Table, row: Values) -> dict[str, Any]:
    time, _, series_id, _, _, *values = row
    device, sensor, kind = connection.execute(SQL["series"], [series_id]).fetchall()[0]
    return (
        {"time": as_datetime(time + EPOCH_2000_US), "device": device, "sensor": sensor}
        | ({"type": kind} if kind else {})
        | {column.name: value for column, value in zip(table.written, values, strict=True)}
    )
