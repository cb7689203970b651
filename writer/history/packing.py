"""Moves rows into blocks. One statement deletes a batch and inserts its blocks, so a crash undoes both."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any

from psycopg import sql

from core.postgres import Connection, load_queries
from writer.history.catalog import Field, Packable, Partition, fields, moving_rows
from writer.storage.partitions import midnight

SQL = load_queries(__package__, "packing.sql")

# A row weighs its bytes, but no less than the first of these, so one limit bounds both count and size.
_ROW_WEIGHT_MIN = 512
_BLOCK_WEIGHT = 1200 * _ROW_WEIGHT_MIN
_BATCH_ROWS_MAX = 40_000
_HOUR_ROWS_MIN = 32  # With so many, a series' hour is worth a block, and so a rollup, of its own.
_SLICE_BYTES = 512 << 20  # Rows are taken by device, from all over the slice, so it should fit in memory.


def pack(connection: Connection, table: Packable, days: Sequence[Partition]) -> Iterator[int]:
    """Pack these days of one open period. Yields each batch's count of rows once it is committed."""
    start, end = midnight(days[0].day), midnight(days[-1].day + 1)
    slices = 1 + sum(day.heap_bytes for day in days) // _SLICE_BYTES
    step = timedelta(hours=max(1, (end - start) // timedelta(hours=slices)))
    while start < end:
        for choice in ("with_key", "without_key"):
            yield from _pack_slice(connection, table, choice, start, min(start + step, end))
        start += step


def _pack_slice(
    connection: Connection, table: Packable, choice: str, start: datetime, end: datetime
) -> Iterator[int]:
    # Each batch begins where the last ended, since the index still lists the rows that were deleted.
    values: dict[str, Any] = {"start": start, "end": end, "from_key": 0, "from_time": start}
    while True:
        with moving_rows(connection):
            connection.execute(SQL["by_index"])
            found = connection.execute(_statement(connection, table, choice), values).fetchone()
            if found is None:
                return
            values["from_key"], values["from_time"], deleted, packed = found
            assert deleted == packed, f"{deleted} rows of {table.name} left, and {packed} were packed"
        yield packed


def _statement(connection: Connection, table: Packable, choice: str) -> sql.Composed:
    columns = fields(connection, table)
    if table.table_id is None:
        own = {"any_fates": SQL["any_fates"], "numbers": SQL["numbers"]}
    else:
        own = {"rollup": connection.execute(SQL["rollup"], [table.table_id]).fetchall()[0][0]}
    arrays = {
        each.name: sql.SQL(SQL["array"]).format(sql.Identifier(each.name), sql.SQL(each.packed_type))
        for each in columns
    }
    packed = {name: sql.SQL(expression) for name, expression in own.items()} | arrays
    return table.statement(
        SQL["pack"],
        choice=table.statement(SQL[choice]),
        weight=_weight(columns),
        names=sql.SQL(", ").join(map(sql.Identifier, packed)),
        values=sql.SQL(", ").join(packed.values()),
        own_hour=table.statement(
            "NULL::timestamptz" if table.table_id is None else SQL["own_hour"],
            least=sql.Literal(_HOUR_ROWS_MIN),
        ),
        batch_rows=sql.Literal(_BATCH_ROWS_MAX),
        batch_weight=sql.Literal(_BATCH_ROWS_MAX * _ROW_WEIGHT_MIN),
        block_weight=sql.Literal(_BLOCK_WEIGHT),
    )


def _weight(columns: Sequence[Field]) -> sql.Composed:
    lengths = [
        sql.SQL(" + coalesce(octet_length({}), 0)").format(sql.Identifier(each.name))
        for each in columns
        if each.type in ("text", "bytea")
    ]
    return sql.SQL("greatest({}, {}{})").format(_ROW_WEIGHT_MIN, 8 * len(columns), sql.Composed(lengths))
