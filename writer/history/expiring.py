"""Retention. Rows expire as whole blocks, in the transaction that records what the audit must not miss."""

from collections.abc import Iterator

from psycopg import sql

from core.postgres import Connection, load_queries
from writer.history.catalog import Packable, Partition, moving_rows
from writer.storage.partitions import midnight

SQL = load_queries(__package__, "expiring.sql")

_BATCH_BLOCKS_MAX = 2000


def expire(
    connection: Connection, table: Packable, blocks: Partition, before_day: int, *, by_device: bool
) -> Iterator[int]:
    """Delete the blocks that end before that day. Yields each batch's count of rows once it is committed.

    Leave `by_device` off where a typed row may name another device than its message does.
    """
    kind = "raw" if table.table_id is None else "typed"
    statement = sql.SQL(SQL[kind]).format(partition=sql.Identifier("store", blocks.name))
    values = {"before": midnight(before_day), "count": _BATCH_BLOCKS_MAX, "by_device": by_device}
    while True:
        with moving_rows(connection):
            [(rows,)] = connection.execute(statement, values)
        if not rows:
            return
        yield rows
