"""What history takes on disk."""

from dataclasses import dataclass

from psycopg import sql

from core.postgres import Connection, load_queries

SQL = load_queries(__package__, "sizes.sql")


@dataclass
class Size:
    """Bytes include indexes, and space that deleted rows have not yet given back."""

    view: str
    unpacked_days: int
    unpacked_bytes: int
    packed_rows: int
    packed_bytes: int


def sizes(connection: Connection) -> list[Size]:
    found = []
    for view, table, is_packable in connection.execute(SQL["tables"]).fetchall():
        [(days, unpacked_bytes)] = connection.execute(SQL["bytes"], [f"store.{table}"])
        rows = packed_bytes = 0
        if is_packable:
            [(_, packed_bytes)] = connection.execute(SQL["bytes"], [f"store.packed_{table}"])
            [(rows,)] = connection.execute(
                sql.SQL(SQL["rows"]).format(sql.Identifier("store", f"packed_{table}"))
            )
        found.append(Size(view, days, unpacked_bytes, rows, packed_bytes))
    return found
