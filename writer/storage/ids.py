"""The memory of readings' ids."""

from collections.abc import Sequence

from core.postgres import Connection
from writer.entry import Entry
from writer.repeats import Owner, id_keys, mark_repeated_ids
from writer.storage.values import EPOCH_2000_US, copy_rows, integers

# The keys travel as one string of bytes, which is much quicker to send than an array.
_KEYS = (
    "ARRAY(SELECT substring(%(keys)b FROM start FOR 16) FROM generate_series(1, length(%(keys)b), 16) start)"
)
_OWNERS = f"""
    SELECT key, message_id, (extract(epoch FROM received_at) * 1000000)::bigint, content
    FROM store.reading_ids WHERE key = ANY ({_KEYS})
"""
_FORGET = f"DELETE FROM store.reading_ids WHERE key = ANY ({_KEYS})"
_EARLIER_REPEATS = (
    "SELECT message_id, key, content FROM store.repeated_ids WHERE message_id = ANY (%s::bigint[])"
)
_OWNER_COLUMNS = {"key": "bytea", "message_id": "int8", "received_at": "int8", "content": "int8"}
_REPEAT_COLUMNS = {"message_id": "int8", "key": "bytea", "content": "int8"}


def claim_ids(
    connection: Connection, entries: Sequence[Entry], memory_us: int, *, replaying: bool = False
) -> Sequence[Entry]:
    """Remember the entries' ids, and return the entries without the rows whose ids were already stored.

    If another transaction claims one of them meanwhile, the unique key fails this one, to be tried again.
    """
    keys = id_keys(entries)
    if not keys:
        return entries
    found = connection.execute(_OWNERS, {"keys": b"".join(keys)}, binary=True)
    owners = {row[0]: Owner(*row[1:]) for row in found.fetchall()}
    earlier_repeats = {}
    if replaying:
        found = connection.execute(_EARLIER_REPEATS, [integers(entry.id for entry in entries)], binary=True)
        earlier_repeats = {(message_id, key): content for message_id, key, content in found}
    claims = mark_repeated_ids(entries, keys, owners, earlier_repeats, memory_us)
    if outlived := claims.owners.keys() & owners.keys():
        connection.execute(_FORGET, {"keys": b"".join(outlived)})
    rows = [
        (key, message_id, at - EPOCH_2000_US, content)
        for key, (message_id, at, content) in claims.owners.items()
    ]
    copy_rows(connection, "reading_ids", _OWNER_COLUMNS, sorted(rows))
    if claims.repeats:
        copy_rows(
            connection,
            "repeated_ids",
            _REPEAT_COLUMNS,
            [(*at, content) for at, content in claims.repeats.items()],
        )
    return claims.entries if claims.has_repeats else entries
