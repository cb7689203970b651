"""Which numbers of each outbox stream are stored, and what the outboxes report."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec

from core.contract import outbox_lines
from core.postgres import Connection, load_queries
from writer.entry import TOO_MANY_HOLES, Entry
from writer.repeats import Span, StoredLines, StreamKey, mark_repeated_lines, spans_by_stream
from writer.storage.names import Names
from writer.storage.values import as_datetime, integers

SQL = load_queries(__package__, "streams.sql")

HOLES_MAX = 5_000  # In one stream's numbers. Every batch rewrites them all, which would slow other devices.


def claim_numbers(
    connection: Connection, entries: Sequence[Entry], names: Names, *, trust_ranges: bool = True
) -> Sequence[Entry]:
    """Record the entries' numbers as stored, and return the entries without the lines that already were.

    With `trust_ranges` off, a number counts as stored only if a raw row really holds it, and a stream may
    have any number of holes.
    """
    spans = spans_by_stream(entries)
    if not spans:
        return entries
    keys = {names.streams[key]: key for key in spans}
    reported, backlogs = _reports(entries, names)
    locking = {"ids": integers([*keys, *(report["id"] for report in reported)]), "holes": HOLES_MAX}
    holed = {keys[row[0]] for row in connection.execute(SQL["lock"], locking).fetchall() if row[0] in keys}
    if holed and trust_ranges:
        return claim_numbers(connection, [_unless_in(holed, entry) for entry in entries], names)
    claimed = [(stream_id, *span) for stream_id, key in keys.items() for span in spans[key]]
    parameters = dict(zip(("id", "first", "last"), map(integers, zip(*claimed, strict=True)), strict=True))
    earliest = as_datetime(min([entry.record.received_at for entry in entries]))
    known = connection.execute(SQL["claim"], parameters | {"at": earliest}).fetchall()
    if backlogs:
        connection.execute(SQL["report"], [msgspec.json.encode(reported).decode()])
        connection.execute(SQL["backlog"], [msgspec.json.encode(backlogs).decode()])
    stored = _stored_lines(connection, known, keys, trust_ranges) if known else {}
    return mark_repeated_lines(entries, spans, stored)


def _unless_in(holed: Collection[StreamKey], entry: Entry) -> Entry:
    if (outbox := entry.outbox) and (outbox.device, outbox.channel, outbox.stream) in holed:
        return entry.unnumbered(
            TOO_MANY_HOLES, f"the stream has over {HOLES_MAX} holes; number without skipping"
        )
    return entry


def _stored_lines(
    connection: Connection, known: Sequence[Any], keys: Mapping[int, StreamKey], trust_ranges: bool
) -> dict[StreamKey, StoredLines]:
    stored: dict[StreamKey, StoredLines] = {}
    for stream_id, first, last, _, _ in known:
        stored.setdefault(keys[stream_id], {}).update(dict.fromkeys(range(first, last + 1)))
    for query in ("first_copies", "packed_first_copies"):
        *columns, began = zip(*known, strict=True)
        parameters = dict(zip(("id", "first", "last", "longest"), map(integers, columns), strict=True))
        copies = connection.cursor(binary=True).stream(SQL[query], parameters | {"since": min(began)})
        for stream_id, first, repeated, payload in copies:
            lines, skipped = stored[keys[stream_id]], set(repeated or ())
            for index, line in enumerate(outbox_lines(payload)):
                if first + index in lines and index + 1 not in skipped:
                    lines[first + index] = line
        known = [run for run in known if None in map(stored[keys[run[0]]].get, range(run[1], run[2] + 1))]
        if not known:
            break
    if trust_ranges:
        return stored
    return {key: {number: line for number, line in lines.items() if line} for key, lines in stored.items()}


def _reports(entries: Sequence[Entry], names: Names) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """What is said of each stream, and each device's latest backlog."""
    reported, backlogs = [], {}
    for entry in entries:
        for report in entry.reports:
            device, at = entry.device or "", as_datetime(entry.record.received_at)
            backlogs[device] = {"device": names.devices[device], "readings": report.backlog, "at": at}
            reported += [
                {
                    "id": stream_id,
                    "last": each.last,
                    "held": _multirange(each.held),
                    "discarded": _multirange(each.discarded),
                    "at": at,
                }
                for each in report.streams
                if (stream_id := names.streams.get((device, each.channel, each.stream)))
            ]
    return reported, list(backlogs.values())


def _multirange(spans: Sequence[Span]) -> str:
    return "{" + ",".join(f"[{first},{last}]" for first, last in spans) + "}"
