"""One transaction for each batch."""

from collections.abc import Sequence

from core import DroplessError
from core.postgres import Connection
from core.settings import Settings
from core.settings.files import disk_problem
from writer.entry import IDS_PER_LOG, Entry
from writer.storage.ids import claim_ids
from writer.storage.logs import advance
from writer.storage.names import Names
from writer.storage.partitions import Partitions
from writer.storage.rows import copy_derived, copy_raw, make_room
from writer.storage.rules import Rules
from writer.storage.streams import claim_numbers
from writer.storage.tally import Tally, record_tally, record_unread_fields
from writer.storage.values import DAY_US

_SESSION = """
    SET synchronous_commit = {durability};
    SET lock_timeout = '4s';
    SET enable_seqscan = off;  -- A plan made while a table is small must still be good when it has grown.
"""


class DiskLow(DroplessError):
    """PostgreSQL stops when it cannot write its log, so the writing stops first."""


def require_room(settings: Settings) -> None:
    folder, least = settings.managed_disk("postgres"), settings.postgres.free_megabytes_min
    if problem := disk_problem(folder, least):
        raise DiskLow(problem, hint="nothing is lost meanwhile")


class Store:
    """Its caches hold only while its connection does, so make another after any failure."""

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.connection = connection
        self.names, self.partitions = Names(connection), Partitions(connection)
        self.id_memory_us = settings.writer.id_memory_days * DAY_US
        self.offsets: dict[int, int] = {}  # Where this writer last left each of its logs.
        (durability,) = connection.execute("SHOW synchronous_commit").fetchall()[0]
        connection.execute(_SESSION.format(durability="on" if durability == "off" else durability))

    def write(self, entries: Sequence[Entry], rules: Rules) -> Tally:
        connection, names, tables = self.connection, self.names, rules.tables
        lasts = {entry.id // IDS_PER_LOG: entry.record for entry in entries}
        entries = names.number(entries, tables)
        make_room(self.partitions, entries, tables)
        with connection.transaction():  # A crash anywhere in here leaves the offsets unmoved.
            advance(connection, self.offsets, lasts)  # Raises if another writer got here first.
            rules.hold(connection)
            entries = claim_numbers(connection, entries, names)
            entries = claim_ids(connection, entries, self.id_memory_us)
            copy_raw(connection, entries, names, tables)
            copy_derived(connection, entries, names, tables)
            record_unread_fields(connection, entries, tables)
            tally = record_tally(connection, entries, names)
        self.offsets |= {log_id: last.offset + 1 for log_id, last in lasts.items()}
        return tally
