"""What a batch leaves behind besides its rows: who was heard from, counts, and fields that nothing reads."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter

from core.postgres import Connection, load_queries
from writer.entry import Entry
from writer.mapping.outcome import REPEAT, TYPED, UNMAPPED
from writer.storage.names import Names
from writer.storage.tables import Table
from writer.storage.values import integers

SQL = load_queries(__package__, "tally.sql")

_UNREAD_FIELDS_MAX = 200  # For one mapping. A device may use its keys as data.
_PATH_CHARS_MAX = 300
_ARRIVAL = attrgetter("record.received_at")


@dataclass
class Tally:
    messages: int = 0
    typed_rows: int = 0
    repeats: int = 0  # Messages that held one.
    unmapped: list[Entry] = field(default_factory=list)
    dead_letters: Counter[str] = field(default_factory=Counter)


def tally_of(entries: Sequence[Entry]) -> Tally:
    tally = Tally(len(entries), sum([len(entry.outcome.rows) for entry in entries]))
    for entry in [entry for entry in entries if entry.outcome.fates != TYPED]:
        tally.repeats += bool(entry.outcome.fates & REPEAT)
        if entry.outcome.fates & UNMAPPED:
            tally.unmapped.append(entry)
        for problem in entry.outcome.problems:
            tally.dead_letters[problem.reason] += 1
    return tally


def record_activity(connection: Connection, log_id: int, tally: Tally) -> None:
    counts = [
        tally.messages,
        tally.typed_rows,
        tally.dead_letters.total(),
        tally.repeats,
        len(tally.unmapped),
    ]
    connection.execute(SQL["activity"], [log_id, *counts])


def last_heard(entries: Sequence[Entry], names: Names) -> tuple[str, str]:
    """The devices, and each one's latest arrival, as two arrays."""
    by_arrival = sorted(entries, key=_ARRIVAL)
    heard = {entry.device: entry.record.received_at for entry in by_arrival}
    if heard.pop(None, None) is not None:  # Only its mapping knows whose such a message is.
        heard |= {
            row.device: entry.record.received_at
            for entry in by_arrival
            for row in entry.outcome.rows
            if entry.device is None
        }
    return integers([names.devices[name] or 0 for name in heard]), integers(heard.values())


def record_arrivals(connection: Connection, heard: tuple[str, str]) -> None:
    connection.execute(SQL["heard"], heard)


def record_heard(connection: Connection, entries: Sequence[Entry], names: Names) -> None:
    record_arrivals(connection, last_heard(entries, names))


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
