"""Typed rows as they were stored. A row is the columns of KEY, `time_source`, then its table's columns."""

import heapq
from collections.abc import Iterator
from datetime import datetime
from operator import itemgetter

from psycopg import sql

from core.postgres import load_queries
from read_api.database import Reader, Row
from read_api.queries.selection import Selected, Table, id_array
from read_api.queries.walking import Position, Source, walk, windows_back
from read_api.times import Span

KEY = ("time", "series_id", "message_id", "line")

_SQL = load_queries(__package__, "readings.sql")


def readings(
    reader: Reader,
    selected: Selected,
    span: Span,
    *,
    batch: int,
    after: Position | None = None,
    newest_first: bool = False,
) -> Iterator[Row]:
    walks = [
        walk(reader, _source(table), span, batch=batch, after=after, newest_first=newest_first)
        for table in selected.tables.values()
    ]
    return heapq.merge(*walks, key=itemgetter(0, 1), reverse=newest_first)


def _source(table: Table) -> Source:
    texts = [sql.Identifier(column.name) for column in table.columns if column.type == "text"]
    sizes = [sql.SQL("coalesce(octet_length({}), 0)").format(text) for text in texts]
    return Source(
        view=table.view,
        query=table.statement(_SQL["range"]),
        key=KEY,
        tiebreak=[column.name for column in table.columns],
        size=sql.SQL(" + ").join([*sizes, sql.Literal(8 * len(table.columns))]),
        values={"series": id_array(table.series_ids)},
    )


def latest(reader: Reader, selected: Selected, before: datetime) -> list[Row]:
    """Each series' last row by reading time, in order of series. A backlog that arrives late changes none."""
    found: list[Row] = []
    for table in selected.tables.values():
        query = table.statement(_SQL["latest"])
        missing = set(table.series_ids)
        for window in windows_back(reader, table.view, before):
            rows = reader.rows(query, {"series": id_array(missing), "start": window.start, "end": window.end})
            found += rows
            missing -= {row[1] for row in rows}
            if not missing:
                break
    return sorted(found, key=itemgetter(1))
