"""Turns blocks back into rows, for a replay that must change them. A later round packs them again."""

from collections.abc import Collection
from contextlib import suppress

from psycopg import errors, sql

from core.postgres import Connection, load_queries
from writer.history.catalog import Packable, briefly_locked, fields
from writer.storage.partitions import Partitions
from writer.storage.values import integers

SQL = load_queries(__package__, "unpacking.sql")

_BATCH_BLOCKS_MAX = 30


class StillPacked(Exception):
    """Rows that must change are in these blocks. Unpack them outside the transaction, and try again."""

    def __init__(self, table: Packable, blocks: list[tuple[int, str, list[int]]]) -> None:
        self.table, self.blocks = table, blocks


def require_rows(connection: Connection, table: Packable, message_ids: Collection[int]) -> None:
    """Call this and `unpack` within one `rows_held_still`."""
    statement = table.statement(SQL["blocks"])
    if message_ids and (blocks := connection.execute(statement, {"ids": integers(message_ids)}).fetchall()):
        raise StillPacked(table, blocks)


def unpack(connection: Connection, packed: StillPacked) -> None:
    table, blocks = packed.table, packed.blocks
    if Partitions(connection).ensure(table.name, sorted({day for *_, days in blocks for day in days})):
        # A query planned without the new partitions must begin before rows move there. The lock waits for
        # it, or for far longer than planning takes.
        with suppress(errors.LockNotAvailable), briefly_locked(connection, table.name):
            pass
    for first in range(0, len(blocks), _BATCH_BLOCKS_MAX):
        parts, places, _ = zip(*blocks[first : first + _BATCH_BLOCKS_MAX], strict=True)
        with connection.transaction():
            columns = fields(connection, table)
            names = sql.SQL(", ").join(sql.Identifier(each.name) for each in columns)
            values = sql.SQL(", ").join(
                sql.SQL("unnest({})::{}").format(sql.Identifier(each.name), sql.SQL(each.type))
                for each in columns
            )
            statement = table.statement(SQL["unpack"], names=names, values=values)
            connection.execute(statement, {"parts": list(parts), "places": list(places)})
