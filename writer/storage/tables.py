"""Typed tables and their views. A table only ever gains columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
from psycopg import errors, sql

from core import DroplessError
from core.postgres import Connection
from writer.mapping.outcome import Column

_SQL_TYPES = {"float": "float8", "integer": "int8", "numeric": "numeric", "text": "text", "boolean": "bool"}
_ROW_START = {
    "time": "int8",
    "message_id": "int8",
    "series_id": "int4",
    "line": "int2",
    "device_time": "bool",
}
_VIEW_START = {"time": "r.time", "device": "r.device", "sensor": "r.sensor"}
_VIEW_END = {
    "time_source": "CASE WHEN r.device_time THEN 'device' ELSE 'arrival' END",
    "message_id": "r.message_id",
    "line": "r.line",
    "series_id": "r.series_id",
}
_CREATE_TABLE = sql.SQL("""
    CREATE TABLE {table} (
        time timestamptz NOT NULL, message_id bigint NOT NULL, series_id integer NOT NULL,
        line smallint NOT NULL, device_time boolean NOT NULL
    ) PARTITION BY RANGE (time);
    CREATE INDEX ON {table} (series_id, time);
    CREATE INDEX ON {table} (message_id)
""")
_CREATE_VIEW = sql.SQL("CREATE OR REPLACE VIEW {view} AS SELECT {columns} FROM {rows} r")


@dataclass(frozen=True)
class Table:
    id: int
    name: str
    stored: Sequence[Column]  # Every column that it ever had.
    written: Sequence[Column]  # Those that its mapping fills, in the order of a row's values.

    @property
    def relation(self) -> str:
        return f"typed_{self.id}"

    @cached_property
    def copy_columns(self) -> dict[str, str]:
        places = {column.name: place for place, column in enumerate(self.stored, start=1)}
        return _ROW_START | {f"c{places[column.name]}": _SQL_TYPES[column.type] for column in self.written}


def read_columns(document: object) -> list[Column]:
    return msgspec.convert(document, list[Column])


def evolve(connection: Connection, name: str, wanted: Sequence[Column]) -> tuple[int, list[str]]:
    """Make the table hold these columns, in the caller's transaction. Returns its id and what changed."""
    row = connection.execute("SELECT id, columns FROM store.tables WHERE name = %s", [name]).fetchone()
    if is_new := row is None:
        insert = "INSERT INTO store.tables (name, columns) VALUES (%s, '[]') RETURNING id, columns"
        row = connection.execute(insert, [name]).fetchone()
    assert row is not None
    table_id, before = row[0], read_columns(row[1])
    table = sql.Identifier("store", f"typed_{table_id}")
    after, notes = _merged(before, wanted)
    if is_new:
        connection.execute(_CREATE_TABLE.format(table=table))
    for place, column in list(enumerate(after, start=1))[len(before) :]:
        add = sql.SQL("ALTER TABLE {} ADD {} {}")
        connection.execute(add.format(table, sql.Identifier(f"c{place}"), sql.SQL(_SQL_TYPES[column.type])))
    if is_new or len(after) > len(before):
        renamed = any(old.name != new.name for old, new in zip(before, after, strict=False))
        connection.execute("CALL store.shape_history(%s)", [table_id])
        _write_view(connection, name, sql.Identifier("store", f"all_typed_{table_id}"), after, anew=renamed)
    update = "UPDATE store.tables SET columns = %s WHERE id = %s"
    connection.execute(update, [msgspec.json.encode(after).decode(), table_id])
    return table_id, [] if is_new else notes


def _merged(stored: Sequence[Column], wanted: Sequence[Column]) -> tuple[list[Column], list[str]]:
    columns, notes = list(stored), []
    places = {column.name: place for place, column in enumerate(stored)}
    for column in wanted:
        place = places.get(column.name)
        if place is not None and stored[place].type == column.type:
            columns[place] = column
            continue
        if place is None:
            notes.append(f"added the column {column.name}")
        else:
            # Converting could fail or round, so the old values stay beside the new column.
            old = stored[place]
            kept_as = f"{old.name.encode()[:40].decode(errors='ignore')}_was_{old.type}_{place + 1}"
            columns[place] = Column(kept_as, old.type, old.unit)
            notes.append(f"{column.name} is now {column.type}; its stored values are in {kept_as}")
        columns.append(column)
    return columns, notes


def _write_view(
    connection: Connection, name: str, rows: sql.Identifier, columns: Sequence[Column], *, anew: bool
) -> None:
    view = sql.Identifier("readings", name)
    if anew:
        try:
            connection.execute(sql.SQL("DROP VIEW {}").format(view))
        except errors.DependentObjectsStillExist as error:
            raise DroplessError(
                f"a column of readings.{name} changes type, but {error.diag.message_detail}",
                hint="give the column a new name in the mapping, or drop what depends on the view",
            ) from None
    sources = (
        _VIEW_START
        | {column.name: f"r.c{place}" for place, column in enumerate(columns, start=1)}
        | _VIEW_END
    )
    # A view that others depend on can grow only at its end.
    present = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(%s) ORDER BY attnum"
    order = dict.fromkeys([*(row[0] for row in connection.execute(present, [view.as_string()])), *sources])
    selected = [
        sql.SQL("{} AS {}").format(sql.SQL(sources[column]), sql.Identifier(column)) for column in order
    ]
    connection.execute(_CREATE_VIEW.format(view=view, rows=rows, columns=sql.SQL(", ").join(selected)))
