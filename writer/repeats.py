"""Decides, with no I/O, which readings are already stored.

Taking a new reading for a repeat is the worst fault there is. So a repeat stays in its raw row,
and one that differs from the first copy also becomes a dead letter.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import pairwise
from typing import NamedTuple

from core.contract import outbox_lines
from writer.entry import REUSED_ID, REUSED_STREAM, Entry
from writer.mapping.outcome import MEASUREMENTS, Problem, Row

StreamKey = tuple[str, str, str]  # Device, channel, stream.
Span = tuple[int, int]  # First and last number.

# The stored lines of a stream, by number. None where the number is stored but its raw row has expired.
StoredLines = dict[int, bytes | None]


def spans_by_stream(entries: Sequence[Entry]) -> dict[StreamKey, list[Span]]:
    spans: dict[StreamKey, list[Span]] = {}
    for entry in entries:
        if outbox := entry.outbox:
            spans.setdefault((outbox.device, outbox.channel, outbox.stream), []).append(
                (outbox.first, outbox.last)
            )
    return spans


def mark_repeated_lines(
    entries: Sequence[Entry], spans: Mapping[StreamKey, list[Span]], stored: Mapping[StreamKey, StoredLines]
) -> Sequence[Entry]:
    """Drop each line whose number is stored, or came earlier in this batch."""
    seen = {key: dict(stored.get(key, ())) for key in spans if key in stored or _overlap(spans[key])}
    if not seen:
        return entries
    marked = []
    for entry in entries:
        outbox = entry.outbox
        if outbox and (first_copies := seen.get((outbox.device, outbox.channel, outbox.stream))) is not None:
            repeated, problems = set(), []
            for index, line in enumerate(outbox_lines(entry.record.payload)):
                number = outbox.first + index
                if number not in first_copies:
                    first_copies[number] = line
                    continue
                repeated.add(index + 1)
                if first_copies[number] not in (line, None):
                    detail = f"number {number} is stored with other content; use a new stream at each start"
                    problems.append(Problem(index + 1, REUSED_STREAM, detail))
            if repeated:
                entry = entry.without_lines(repeated, problems)
        marked.append(entry)
    return marked


def _overlap(spans: list[Span]) -> bool:
    if len(spans) == 1:
        return False
    ordered = sorted(spans)
    return any(later[0] <= earlier[1] for earlier, later in pairwise(ordered))


class Owner(NamedTuple):
    """The first reading that carried an id."""

    message_id: int
    received_at: int
    content: int


@dataclass
class Claims:
    """What a batch adds to the memory of ids."""

    entries: list[Entry] = field(default_factory=list)
    has_repeats: bool = False
    owners: dict[bytes, Owner] = field(default_factory=dict)
    repeats: dict[tuple[int, bytes], int] = field(default_factory=dict)  # To the first copy's content.


def id_keys(entries: Sequence[Entry]) -> list[bytes]:
    """A key for each row that has an id, in order."""
    return [
        blake2b(
            f"{row.table}\0{row.device}\0{row.sensor or ''}\0{row.type}\0{row.identity.key}".encode(),
            digest_size=16,
        ).digest()
        for entry in entries
        for row in entry.outcome.rows
        if row.identity
    ]


def mark_repeated_ids(
    entries: Sequence[Entry],
    keys: Sequence[bytes],
    owners: Mapping[bytes, Owner],
    earlier_repeats: Mapping[tuple[int, bytes], int],
    memory_us: int,
) -> Claims:
    """Drop each row whose id another reading carried first. A replayed row is never its own repeat."""
    claims = Claims()
    next_key: Callable[[], bytes] = iter(keys).__next__
    met: dict[bytes, Owner] = {}

    def first_copy(key: bytes, mine: Owner) -> int | None:
        """The content of the reading that this one repeats."""
        if (mine.message_id, key) in earlier_repeats:
            return earlier_repeats[mine.message_id, key]
        owner = met.get(key)
        if owner and owner.message_id == mine.message_id:
            return owner.content
        stored = owners.get(key)
        for other in (owner, stored):
            if (
                other
                and other.message_id != mine.message_id
                and abs(mine.received_at - other.received_at) <= memory_us
            ):
                claims.repeats[mine.message_id, key] = other.content
                return other.content
            if other and other.message_id == mine.message_id:
                break
        met[key] = mine
        if stored is None or stored.received_at < mine.received_at:
            claims.owners[key] = mine
        return None

    for entry in entries:
        rows, problems = [], list(entry.outcome.problems)
        for row in entry.outcome.rows:
            if row.identity:
                content = int.from_bytes(blake2b(row.identity.content, digest_size=8).digest(), signed=True)
                first = first_copy(next_key(), Owner(entry.id, entry.record.received_at, content))
                if first is not None:
                    problems += _reuse(row) if first != content else ()
                    claims.has_repeats = True
                    continue
            rows.append(row)
        is_whole = len(rows) == len(entry.outcome.rows)
        claims.entries.append(entry if is_whole else entry.keeping(rows, problems, repeat=True))
    return claims


def _reuse(row: Row) -> Iterator[Problem]:
    detail = "a reading with this id is stored with other content; give each reading an id of its own"
    yield Problem(row.line, REUSED_ID, detail, "id", None if row.table == MEASUREMENTS else row.table)
