"""Ranges summed up in buckets of time. Every bucketed answer comes from here.

A row is the columns of KEY, how many readings the bucket has, then the table's `summary_columns`.
"""

import heapq
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count, islice
from operator import itemgetter

from psycopg import sql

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
_SERIES_DAYS = 2000 * _DAY  # What one query reads. All but the last few days come from rollups.
_REACH_MAX = 8 * WINDOW_MAX
_ORIGIN = datetime(2001, 1, 1)  # A Monday, so that weeks begin on one.
_QUERY = load_queries(__package__, "readings.sql")["buckets"]
_PLACES = {"min": 2, "avg": 4, "max": 3, "last": 5}  # In what fleet.summarize gives for a column.
_FROM_NUMERIC = {"float": "::float8", "integer": "::bigint", "numeric": "", "boolean": " = 1"}


def parse_width(text: str) -> timedelta:
    if (width := parse_duration(text)) > WIDTH_MAX:
        raise DroplessError(f"a bucket of {text} is too wide", hint=f"use {WIDTH_MAX.days}d or less")
    return width


def summary_columns(table: Table, *, with_last: bool = False) -> list[Column]:
    return [
        Column(f"{column.name}_{summary}", kind, column.unit)
        for column in _summed_columns(table)
        for summary, kind in _summaries(column, with_last).items()
    ]


def _summed_columns(table: Table) -> list[Column]:
    return [column for column in table.columns if column.type in _FROM_NUMERIC]


def _summaries(column: Column, with_last: bool) -> dict[str, str]:
    """Each one's type."""
    mean = "numeric" if column.type == "numeric" else "float"
    return {"min": column.type, "avg": mean, "max": column.type} | (
        {"last": column.type} if with_last else {}
    )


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
    with_last: bool = False,
) -> Iterator[Row]:
    """Only readings inside the span count, and a bucket with none is left out."""
    if after is not None:
        span = span.within(Span(after.key[0]))
    tables = [
        _table_buckets(reader, table, span, width, zone, with_last) for table in selected.tables.values()
    ]
    merged = heapq.merge(*tables, key=itemgetter(0, 1))
    return (row for row in merged if after is None or row[:2] > after.key)


def _table_buckets(
    reader: Reader, table: Table, span: Span, width: timedelta, zone: tzinfo, with_last: bool
) -> Iterator[Row]:
    left = stored_part(reader, table.view, span)
    if (left.end - left.start) // width > BUCKETS_MAX:
        raise DroplessError(
            f"the range has more than {BUCKETS_MAX:,} buckets", hint="widen them, or shorten the range"
        )
    series = id_array(table.series_ids)
    columns = _summed_columns(table)
    parts = [
        sql.SQL(", summaries[{}][{}]" + _FROM_NUMERIC[kind]).format(place, _PLACES[summary])
        for place, column in enumerate(columns, start=1)
        for summary, kind in _summaries(column, with_last).items()
    ]
    query = table.statement(_QUERY, summaries=sql.Composed(parts))
    asked = {
        "table": table.name,
        "columns": [column.name for column in columns],
        "series": series,
        "last": with_last,
    }
    reach = min(max(_DAY, _SERIES_DAYS / len(table.series_ids)), _REACH_MAX)
    per_query = max(1, min(EDGES_MAX, BATCH_ROWS_MAX // len(table.series_ids), reach // width))
    while left.start < left.end:
        edges = list(islice(edges_from(left.start, width, zone), per_query + 1))
        rows = reader.rows(
            query, asked | {"edges": edges, "start": left.start, "end": min(edges[-1], left.end)}
        )
        yield from ((edges[row[0] - 1], *row[1:]) for row in rows)
        left = Span(edges[-1], left.end)
