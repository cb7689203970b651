"""Periods: the stretches of time that blocks keep within, and by which a query finds them.

A period is one day, so that a question about a minute unpacks little. Where days hold so little that their
blocks would not compress, it is a whole window of sixteen.
"""

from collections.abc import Sequence

from psycopg import sql

from core.postgres import Connection, load_queries
from writer.history.catalog import Packable, Partition, briefly_locked
from writer.storage.partitions import exists, favour_series_index, midnight, partition_name

SQL = load_queries(__package__, "periods.sql")

WINDOW_DAYS = 16  # Also the width of a partition of blocks. The views count on no block being longer.
_QUIET_DAY_BYTES_MAX = 128 << 20
_QUIET_DAY_ROWS_MAX = 1500  # Of any one device or series: more than one a minute.


def window_of(day: int) -> range:
    first = day - day % WINDOW_DAYS
    return range(first, first + WINDOW_DAYS)


def is_packed_by_day(
    connection: Connection, window: range, days: Sequence[tuple[Packable, Partition]]
) -> bool:
    """The window's first period decides for the rest. Until there is one, any busy day does."""
    if first := connection.execute(SQL["length"], [window.start, window.stop]).fetchone():
        return bool(first[0] == 1)
    return any(day.heap_bytes > _QUIET_DAY_BYTES_MAX for _, day in days) or any(
        connection.execute(
            table.statement(SQL["busy"], day=sql.Identifier("store", day.name)), [_QUIET_DAY_ROWS_MAX]
        ).rowcount
        for table, day in days
    )


def open_period(connection: Connection, table: Packable, period: range) -> bool:
    """Make the places for its blocks.

    The lock waits for every query that was planned without them, and so could not see those blocks.
    """
    for parent, days in (("periods", period), (table.packed, window_of(period.start))):
        name = partition_name(parent, days.start)
        if exists(connection, name):
            continue
        with briefly_locked(connection, parent):
            names = {"child": sql.Identifier("store", name), "parent": sql.Identifier("store", parent)}
            bounds = {"start": midnight(days.start), "end": midnight(days.stop)}
            connection.execute(sql.SQL(SQL["partition"]).format(**names, **bounds))
            favour_series_index(connection, parent, name)
            if parent == "periods":
                connection.execute(SQL["add"], [bounds["start"], days.start, days.stop])
    return True
