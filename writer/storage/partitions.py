"""Daily partitions, made when the first row for a day arrives."""

from collections.abc import Iterable

from psycopg import sql

from core.postgres import Connection
from writer.storage.values import DAY_US, as_datetime

# Attaching waits for no reader of the parent, as CREATE TABLE ... PARTITION OF would.
_ATTACH = sql.SQL("""
    CREATE TABLE {child} (LIKE {parent});
    ALTER TABLE {parent} ATTACH PARTITION {child} FOR VALUES FROM ({start}) TO ({end})
""")


class Partitions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._present: set[tuple[str, int]] = set()

    def ensure(self, table: str, days: Iterable[int]) -> None:
        """Days are counted from 1970, in UTC. Call it outside any transaction."""
        for day in days:
            if (table, day) not in self._present:
                self._attach(table, day)
                self._present.add((table, day))

    def _attach(self, table: str, day: int) -> None:
        start, end = as_datetime(day * DAY_US), as_datetime((day + 1) * DAY_US)
        child = f"{table}_{start:%Y%m%d}"
        with self._connection.transaction():
            self._connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [child])
            exists = "SELECT FROM pg_class WHERE relnamespace = 'store'::regnamespace AND relname = %s"
            if self._connection.execute(exists, [child]).rowcount == 0:
                names = {"child": sql.Identifier("store", child), "parent": sql.Identifier("store", table)}
                self._connection.execute(_ATTACH.format(start=start, end=end, **names))
