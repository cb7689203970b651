"""Typed rows and dead letters, by the ids of their messages."""

from collections.abc import Collection, Sequence

from psycopg import sql

from core.postgres import Connection, load_queries
from writer.storage.rows import Values
from writer.storage.values import copy_rows, integer_time_cursor, integers

SQL = load_queries(__package__, "derived.sql")

MESSAGE_ID = 1  # Its place in a typed row, and in a dead letter.
_CLOSE_IDS_APART_MAX = 200  # On average. Up to here, passing over the rows between them is cheaper.


def select_rows(
    connection: Connection,
    relation: str,
    columns: Collection[str],
    message_ids: Collection[int],
    *,
    packed: bool = False,
) -> list[Values]:
    if not message_ids:
        return []
    of_messages, values = _of_messages(message_ids)
    statement = sql.SQL(SQL["rows"] + SQL["packed_rows"] * packed).format(
        table=sql.Identifier("store", relation),
        unpacked=sql.Identifier("store", f"unpacked_{relation}"),
        columns=sql.SQL(", ").join(map(sql.Identifier, columns)),
        of_messages=of_messages,
        close_together=sql.SQL(SQL["close_together"]),
    )
    return integer_time_cursor(connection).execute(statement, values).fetchall()


def rewrite_rows(
    connection: Connection,
    relation: str,
    columns: dict[str, str],
    message_ids: Collection[int],
    rows: Sequence[Values],
) -> None:
    """None of the messages' present rows may be packed."""
    if message_ids:
        of_messages, values = _of_messages(message_ids)
        table = sql.Identifier("store", relation)
        connection.execute(sql.SQL(SQL["delete_rows"]).format(table=table, of_messages=of_messages), values)
        copy_rows(connection, relation, columns, [row for row in rows if row[MESSAGE_ID] in message_ids])


def _of_messages(ids: Collection[int]) -> tuple[sql.SQL, dict[str, object]]:
    first, last = min(ids), max(ids)
    way = "close_together" if last - first <= _CLOSE_IDS_APART_MAX * len(ids) else "far_apart"
    return sql.SQL(SQL[way]), {"ids": integers(ids), "first": first, "last": last}
