"""Daily partitions, made when the first row for a day arrives."""

import time
from collections.abc import Iterable
from datetime import datetime

from psycopg import sql

from core.postgres import Connection
from writer.storage.values import DAY_US, as_datetime

# Attaching waits for no reader of the parent, as CREATE TABLE ... PARTITION OF would.
_ATTACH = sql.SQL("""
    CREATE TABLE {child} (LIKE {parent});
    ALTER TABLE {parent} ATTACH PARTITION {child} FOR VALUES FROM ({start}) TO ({end})
""")
_EXISTS = "SELECT FROM pg_class WHERE relnamespace = 'store'::regnamespace AND relname = %s"
_TRUSTED_SECONDS = 2  # A day's partition is dropped once it is packed, and late rows need it again.


class Partitions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._present: set[tuple[str, int]] = set()
        self._trusted_until = 0.0

    def ensure(self, table: str, days: Iterable[int]) -> bool:
        """Days are counted from 1970, in UTC. Call it outside any transaction. True if one was missing."""
        if time.monotonic() > self._trusted_until:
            self._present, self._trusted_until = set(), time.monotonic() + _TRUSTED_SECONDS
        missing = False
        for day in days:
            if (table, day) not in self._present:
                if not exists(self._connection, partition_name(table, day)):
                    self._attach(table, day)
                    missing = True
                self._present.add((table, day))
        return missing

    def _attach(self, table: str, day: int) -> None:
        child = partition_name(table, day)
        with self._connection.transaction():
            self._connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [child])
            if not exists(self._connection, child):
                names = {"child": sql.Identifier("store", child), "parent": sql.Identifier("store", table)}
                self._connection.execute(_ATTACH.format(start=midnight(day), end=midnight(day + 1), **names))
                favour_series_index(self._connection, table, child)


def favour_series_index(connection: Connection, table: str, child: str) -> None:
    """Views look into a partition once for each series. Were few counted there, each look would be a scan."""
    if "typed_" in table:
        statement = sql.SQL("ALTER TABLE {} ALTER series_id SET (n_distinct = 1000)")
        connection.execute(statement.format(sql.Identifier("store", child)))


def midnight(day: int) -> datetime:
    return as_datetime(day * DAY_US)


def partition_name(table: str, first_day: int) -> str:
    return f"{table}_{midnight(first_day):%Y%m%d}"


def exists(connection: Connection, table: str) -> bool:
    return connection.execute(_EXISTS, [table]).rowcount > 0
