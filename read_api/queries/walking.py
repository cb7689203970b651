"""Reads a view in time order, one bounded query after another.

No index gives time order across series, and one query over all history would lock thousands of partitions.
So the walk takes a window of time, counts what is in it up to a cap, narrows it until that is little enough
to sort, reads it, and sizes the next window from what it found.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from psycopg import sql

from core.postgres import load_queries
from read_api.database import Reader, Row
from read_api.times import EARLIEST, TICK, Span

WINDOW_MAX = timedelta(days=32)  # Bounds the partitions that one query plans for and locks.
SORTED_ROWS_MAX = 40_000  # A window with more rows than this is narrowed,
SORTED_BYTES_MAX = 16_000_000  # and so is one with more text than this.
BATCH_ROWS_MAX = 20_000

_SQL = {name: sql.SQL(text) for name, text in load_queries(__package__, "walking.sql").items()}


@dataclass(frozen=True)
class Source:
    """Rows to walk. `query` gives those from %(start)s to %(end)s, with the columns of `key` first."""

    view: str
    query: sql.Composable
    key: Sequence[str]  # A time, then integers. Rows with one key are all from one message.
    tiebreak: Sequence[str] = ()  # Gives those rows the same order every time.
    size: sql.Composable = field(default_factory=lambda: sql.SQL("0"))  # A row's bytes, where they vary.
    values: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Position:
    """Just after the first `seen` rows that have this key."""

    key: Row
    seen: int


def position_after(rows: Sequence[Row], key_length: int, before: Position | None) -> Position:
    """Where a walk that was at `before` is, once it has given `rows`."""
    key = rows[-1][:key_length]
    seen = next((n for n, row in enumerate(reversed(rows)) if row[:key_length] != key), len(rows))
    return Position(key, seen + (before.seen if before and before.key == key else 0))


def stored_part(reader: Reader, view: str, span: Span) -> Span:
    """Cuts a long span down to the days that the view has."""
    if span.end - span.start <= WINDOW_MAX:
        return span
    extent = reader.rows(_SQL["extent"].format(), {"view": view})
    return span.within(Span(*extent[0])) if extent else Span(EARLIEST, EARLIEST)


def windows_back(reader: Reader, view: str, end: datetime) -> Iterator[Span]:
    """All the view's time before `end`, newest first, for finding something that is probably recent."""
    width = timedelta(minutes=5)
    left = stored_part(reader, view, Span(end=end))
    while left.start < left.end:
        window = left.within(Span(min(left.end, datetime.now(UTC)) - width))
        yield window
        left, width = Span(left.start, window.start), min(width * 8, WINDOW_MAX)


def walk(
    reader: Reader,
    source: Source,
    span: Span,
    *,
    batch: int,
    after: Position | None = None,
    newest_first: bool = False,
) -> Iterator[Row]:
    """Every row of the span past `after`, fetched about `batch` at a time."""
    if after is not None:
        span = span.within(Span(end=after.key[0] + TICK) if newest_first else Span(after.key[0]))
    left = stored_part(reader, source.view, span)
    rows_max = min(SORTED_ROWS_MAX, max(4 * batch, 4000))
    count = _SQL["count"].format(rows=source.query, size=source.size)
    width = timedelta(days=1)
    while left.start < left.end:
        window = left.within(Span(left.end - width) if newest_first else Span(end=left.start + width))
        width = window.end - window.start
        values = {**source.values, "start": window.start, "end": window.end}
        [(found, size)] = reader.rows(count, values | {"limit": rows_max})
        if (found >= rows_max or size > SORTED_BYTES_MAX) and width > TICK:
            width = max(width / 8, TICK)
            continue
        if found:
            limit = max(1, min(batch, found * SORTED_BYTES_MAX // max(size, 1)))
            yield from _read_window(reader, source, values, limit, after, newest_first)
        left = Span(left.start, window.start) if newest_first else Span(window.end, left.end)
        aim = min(8, 0.8 * max(batch, 1000) / max(found, 1), 0.8 * SORTED_BYTES_MAX / max(size, 1))
        width = min(max(width * aim, 2 * TICK), WINDOW_MAX)


def _read_window(
    reader: Reader,
    source: Source,
    values: Mapping[str, Any],
    limit: int,
    after: Position | None,
    newest_first: bool,
) -> Iterator[Row]:
    key_length = len(source.key)
    direction = sql.SQL("{} DESC" if newest_first else "{}")
    order = sql.SQL(", ").join(direction.format(sql.Identifier(n)) for n in (*source.key, *source.tiebreak))
    resume = sql.SQL("({}) <= ({})" if newest_first else "({}) >= ({})")
    key = sql.SQL(", ").join(map(sql.Identifier, source.key))
    while True:
        seen = after.seen if after else 0
        condition = resume.format(key, sql.SQL(", ").join(after.key)) if after else sql.Literal(True)
        query = _SQL["read"].format(rows=source.query, condition=condition, order=order)
        rows = reader.rows(query, {**values, "limit": limit + seen})
        # Not OFFSET: a replay may have removed the rows that were seen, and others would be skipped.
        given = sum(row[:key_length] == after.key for row in rows[:seen]) if after else 0
        yield from rows[given:]
        if len(rows) < limit + seen:
            return
        after = position_after(rows[given:], key_length, after)
