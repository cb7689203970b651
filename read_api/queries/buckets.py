"""Ranges summed up in buckets of time. Every bucketed answer comes from here.

A row is the columns of KEY, how many readings the bucket has, then the table's `summary_columns`.
"""

import heapq
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count, islice
from operator import itemgetter

from psycopg import errors, sql

from core import DroplessError
from core.postgres import load_queries
from read_api.database import Reader, Row
from read_api.queries.selection import Column, Selected, Table, id_array
from read_api.queries.walking import BATCH_ROWS_MAX, WINDOW_MAX, Position, stored_part
from read_api.times import Span, parse_duration

KEY = ("time", "series_id")
WIDTH_MAX = timedelta(days=31)
BUCKETS_MAX = 10_000_000  # Of one series in one range. Empty ones take time too.
EDGES_MAX = 2000  # In one query.
assert WIDTH_MAX < WINDOW_MAX

_DAY = timedelta(days=1)
_ORIGIN = datetime(2001, 1, 1)  # A Monday, so that weeks begin on one.
_QUERY = load_queries(__package__, "readings.sql")["buckets"]
_SUMMARIES = {
    "float": ", min({0}), sum({0}) / nullif(count({0}), 0), max({0})",
    "integer": ", min({0}), avg({0})::float8, max({0})",
    "numeric": ", min({0}), avg({0}), max({0})",
    "boolean": ", bool_and({0}), avg({0}::integer)::float8, bool_or({0})",
}
# Slow, but no sum overflows. Some sensors report a fault as the largest float.
_HUGE_SUMMARIES = _SUMMARIES | {"float": ", min({0}), avg({0}::text::numeric)::float8, max({0})"}


def parse_width(text: str) -> timedelta:
    if (width := parse_duration(text)) > WIDTH_MAX:
        raise DroplessError(f"a bucket of {text} is too wide", hint=f"use {WIDTH_MAX.days}d or less")
    return width


def summary_columns(table: Table) -> list[Column]:
    return [
        Column(f"{column.name}_{summary}", kind, column.unit)
        for column in table.columns
        if column.type in _SUMMARIES
        for summary, kind in (
            ("min", column.type),
            ("avg", "numeric" if column.type == "numeric" else "float"),
            ("max", column.type),
        )
    ]


def edges_from(start: datetime, width: timedelta, zone: tzinfo) -> Iterator[datetime]:
    """The start of each bucket, from the one that holds `start`. Whole days follow the zone's calendar."""
    if width % _DAY:
        origin = _ORIGIN.replace(tzinfo=zone).astimezone(UTC)
        return (origin + width * number for number in count((start - origin) // width))
    first = (start.astimezone(zone).replace(tzinfo=None) - _ORIGIN) // width
    return ((_ORIGIN + width * number).replace(tzinfo=zone).astimezone(UTC) for number in count(first))


def buckets(
    reader: Reader,
    selected: Selected,
    span: Span,
    width: timedelta,
    zone: tzinfo,
    *,
    after: Position | None = None,
) -> Iterator[Row]:
    """Only readings inside the span count, and a bucket with none is left out."""
    if after is not None:
        span = span.within(Span(after.key[0]))
    tables = [_table_buckets(reader, table, span, width, zone) for table in selected.tables.values()]
    merged = heapq.merge(*tables, key=itemgetter(0, 1))
    return (row for row in merged if after is None or row[:2] > after.key)


def _table_buckets(reader: Reader, table: Table, span: Span, width: timedelta, zone: tzinfo) -> Iterator[Row]:
    left = stored_part(reader, table.view, span)
    if (left.end - left.start) // width > BUCKETS_MAX:
        raise DroplessError(
            f"the range has more than {BUCKETS_MAX:,} buckets", hint="widen them, or shorten the range"
        )
    series = id_array(table.series_ids)
    # One query reads about a month of one series, or a day of many.
    reach = max(_DAY, WINDOW_MAX / len(table.series_ids))
    per_query = max(1, min(EDGES_MAX, BATCH_ROWS_MAX // len(table.series_ids), reach // width))
    while left.start < left.end:
        edges = list(islice(edges_from(left.start, width, zone), per_query + 1))
        values = {"series": series, "edges": edges, "start": left.start, "end": min(edges[-1], left.end)}
        try:
            rows = reader.rows(_query(table, _SUMMARIES), values)
        except errors.NumericValueOutOfRange:
            rows = reader.rows(_query(table, _HUGE_SUMMARIES), values)
        yield from ((edges[row[0] - 1], *row[1:]) for row in rows)
        left = Span(edges[-1], left.end)


def _query(table: Table, summaries: dict[str, str]) -> sql.Composed:
    parts = [sql.SQL(summaries.get(c.type, "")).format(sql.Identifier(c.name)) for c in table.columns]
    return table.statement(_QUERY, summaries=sql.Composed(parts))
