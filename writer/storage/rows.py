"""Entries as rows of the raw, typed and dead-letter tables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from core.postgres import Connection
from writer.entry import Entry
from writer.mapping.outcome import Outcome
from writer.storage.names import Names
from writer.storage.partitions import Partitions
from writer.storage.tables import Table
from writer.storage.values import DAY_US, EPOCH_2000_US, copy_rows

SEVERAL_TABLES = -1

Values = tuple[Any, ...]

_RAW_COLUMNS = {
    "id": "int8",
    "received_at": "int8",
    "device_id": "int4",
    "fates": "int2",
    "table_id": "int2",
    "typed_rows": "int4",
    "topic": "text",
    "payload": "bytea",
}
_OUTBOX_COLUMNS = {
    "stream_id": "int8",
    "first_number": "int8",
    "last_number": "int8",
    "repeated_lines": "int2[]",
}
DEAD_LETTER_COLUMNS = {
    "received_at": "int8",
    "message_id": "int8",
    "device_id": "int4",
    "line": "int4",
    "reason": "text",
    "field": "text",
    "mapping": "text",
    "detail": "text",
}


def make_room(partitions: Partitions, entries: Sequence[Entry], tables: Mapping[str, Table]) -> None:
    arrival_days = {entry.record.received_at // DAY_US for entry in entries}
    partitions.ensure("messages", arrival_days)
    partitions.ensure("dead_letters", arrival_days)
    for name, day in {(row.table, row.time // DAY_US) for entry in entries for row in entry.outcome.rows}:
        partitions.ensure(tables[name].relation, [day])


def table_id(outcome: Outcome, tables: Mapping[str, Table]) -> int:
    """Where a replay must look for what was derived from the message."""
    rows = outcome.rows
    if len(rows) == 1 and not outcome.problems:
        return tables[rows[0].table].id
    names = {row.table for row in rows} | {problem.mapping for problem in outcome.problems if problem.mapping}
    return SEVERAL_TABLES if len(names) > 1 else tables[names.pop()].id if names else 0


def owner(entry: Entry) -> str | None:
    """The raw row's device. Where the broker cannot vouch for one, it is the one that the mapping names."""
    return entry.device or (entry.outcome.rows[0].device if entry.outcome.rows else None)


def raw_rows(
    entries: Sequence[Entry], names: Names, tables: Mapping[str, Table]
) -> tuple[list[Values], list[Values]]:
    """Those of stock messages, and those of outbox messages, which have more columns."""
    devices, streams = names.devices, names.streams
    stock: list[Values] = []
    numbered: list[Values] = []
    for entry in entries:
        record, outcome, outbox = entry.record, entry.outcome, entry.outbox
        row = (
            entry.id,
            record.received_at - EPOCH_2000_US,
            devices[entry.device or owner(entry)],
            outcome.fates,
            table_id(outcome, tables),
            len(outcome.rows),
            record.topic.replace("\0", "\ufffd"),
            record.payload,
        )
        if outbox is None:
            stock.append(row)
        else:
            stream = streams[outbox.device, outbox.channel, outbox.stream]
            numbered.append((*row, stream, outbox.first, outbox.last, entry.repeated_lines))
    return stock, numbered


def copy_raw(
    connection: Connection, entries: Sequence[Entry], names: Names, tables: Mapping[str, Table]
) -> None:
    copy_raw_rows(connection, *raw_rows(entries, names, tables))


def copy_raw_rows(connection: Connection, stock: Sequence[Values], numbered: Sequence[Values]) -> None:
    if stock:
        copy_rows(connection, "messages", _RAW_COLUMNS, stock)
    if numbered:
        copy_rows(connection, "messages", _RAW_COLUMNS | _OUTBOX_COLUMNS, numbered)


def typed_rows(entries: Sequence[Entry], names: Names) -> dict[str, list[Values]]:
    """By table, in the order of Table.copy_columns."""
    series = names.series
    by_table: dict[str, list[Values]] = defaultdict(list)
    for entry in entries:
        message_id = entry.id
        for row in entry.outcome.rows:
            series_id = series[row.table, row.device, row.sensor, row.type]
            by_table[row.table].append(
                (row.time - EPOCH_2000_US, message_id, series_id, row.line, row.device_time, *row.values)
            )
    return by_table


def dead_letters(entries: Sequence[Entry], names: Names) -> list[Values]:
    return [
        (
            entry.record.received_at - EPOCH_2000_US,
            entry.id,
            names.devices[owner(entry)],
            problem.line,
            problem.reason,
            problem.field,
            problem.mapping,
            problem.detail,
        )
        for entry in entries
        for problem in entry.outcome.problems
    ]
