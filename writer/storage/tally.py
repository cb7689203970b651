"""What a batch leaves behind besides its rows: who was heard from, counts, and fields that nothing reads."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from core.postgres import Connection, load_queries
from writer.entry import IDS_PER_LOG, Entry
from writer.mapping.outcome import REPEAT, TYPED, UNMAPPED
from writer.storage.names import Names
from writer.storage.tables import Table
from writer.storage.values import integers

SQL = load_queries(__package__, "tally.sql")

_UNREAD_FIELDS_MAX = 200  # For one mapping. A device may use its keys as data.
_PATH_CHARS_MAX = 300


@dataclass
class Tally:
    messages: int = 0
    typed_rows: int = 0
    repeats: int = 0  # Messages that held one.
    unmapped: list[Entry] = field(default_factory=list)
    dead_letters: Counter[str] = field(default_factory=Counter)


def record_tally(connection: Connection, entries: Sequence[Entry], names: Names) -> Tally:
    tally = Tally(len(entries), sum([len(entry.outcome.rows) for entry in entries]))
    for entry in [entry for entry in entries if entry.outcome.fates != TYPED]:
        tally.repeats += bool(entry.outcome.fates & REPEAT)
        if entry.outcome.fates & UNMAPPED:
            tally.unmapped.append(entry)
        for problem in entry.outcome.problems:
            tally.dead_letters[problem.reason] += 1
    counts = [
        tally.messages,
        tally.typed_rows,
        tally.dead_letters.total(),
        tally.repeats,
        len(tally.unmapped),
    ]
    connection.execute(SQL["activity"], [entries[0].id // IDS_PER_LOG, *counts])
    record_heard(connection, entries, names)
    return tally


def record_heard(connection: Connection, entries: Sequence[Entry], names: Names) -> None:
    heard: dict[str, int] = {}
    for entry in entries:
        at = entry.record.received_at
        for device in (entry.device,) if entry.device else {row.device for row in entry.outcome.rows}:
            if heard.get(device, -1) < at:
                heard[device] = at
    connection.execute(
        SQL["heard"], [integers(names.devices[name] or 0 for name in heard), integers(heard.values())]
    )


def record_unread_fields(
    connection: Connection, entries: Sequence[Entry], tables: Mapping[str, Table]
) -> None:
    if seen := {unread: entry.id for entry in entries for unread in entry.outcome.unread}:
        some = list(islice(seen, 10 * _UNREAD_FIELDS_MAX))
        parameters = {
            "table": integers(tables[mapping].id for mapping, _ in some),
            "path": [path[:_PATH_CHARS_MAX] for _, path in some],
            "message": integers(seen[unread] for unread in some),
            "most": _UNREAD_FIELDS_MAX,
        }
        connection.execute(SQL["unread"], parameters)
