"""Gives the disk back, by dropping partitions."""

from psycopg import sql

from core.postgres import Connection
from writer.history.catalog import Partition, briefly_locked


def drop_if_empty(connection: Connection, partition: Partition) -> bool:
    """Dropping ignores snapshots, and an older one may still see the rows that were deleted here.

    VACUUM removes only what no snapshot can see, so a file that it has cut to nothing is safe to drop.
    """
    child = sql.Identifier("store", partition.name)
    if not _is_empty(connection, partition):
        connection.execute(sql.SQL("VACUUM (INDEX_CLEANUP on, TRUNCATE, SKIP_LOCKED) {}").format(child))
        if not _is_empty(connection, partition):
            return False
    with briefly_locked(connection, partition.parent):
        connection.execute(sql.SQL("LOCK TABLE {}").format(child))
        if is_empty := _is_empty(connection, partition):  # A late row may have landed meanwhile.
            connection.execute(sql.SQL("DROP TABLE {}").format(child))
    return is_empty


def drop(connection: Connection, partition: Partition) -> bool:
    with briefly_locked(connection, partition.parent):
        connection.execute(sql.SQL("DROP TABLE {}").format(sql.Identifier("store", partition.name)))
    return True


def _is_empty(connection: Connection, partition: Partition) -> bool:
    return connection.execute("SELECT pg_relation_size(%s)", [f"store.{partition.name}"]).fetchone() == (0,)
