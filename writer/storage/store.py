"""One transaction for each batch."""

from collections.abc import Sequence

from core import DroplessError
from core.postgres import Connection
from core.settings import Settings
from core.settings.files import disk_problem
from writer.entry import IDS_PER_LOG, Entry
from writer.storage.ids import claim_ids
from writer.storage.layout import Layout, Preparer
from writer.storage.logs import advance
from writer.storage.names import Names
from writer.storage.rules import Rules
from writer.storage.streams import claim_numbers
from writer.storage.tally import Tally, record_activity, record_arrivals, record_unread_fields
from writer.storage.values import DAY_US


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
        self._preparer = Preparer(connection)
        self.id_memory_us = settings.writer.id_memory_days * DAY_US
        self.offsets: dict[int, int] = {}  # Where this writer last left each of its logs.

    @property
    def names(self) -> Names:
        return self._preparer.names

    def write(self, entries: Sequence[Entry], rules: Rules, layout: Layout | None = None) -> Tally:
        """`layout` is that of these entries, if it was made ahead."""
        connection, tables = self.connection, rules.tables
        lasts = {entry.id // IDS_PER_LOG: entry.record for entry in entries}
        layout = layout or self._preparer.lay_out(entries, tables)
        with connection.transaction():  # A crash anywhere in here leaves the offsets unmoved.
            advance(connection, self.offsets, lasts)  # Raises if another writer got here first.
            rules.hold(connection)
            entries = claim_numbers(connection, layout.entries, layout.names)
            entries = claim_ids(connection, entries, self.id_memory_us)
            if entries is not layout.entries:  # Some were repeats.
                layout = Layout(entries, layout.names, tables)
            layout.copy(connection)
            record_unread_fields(connection, entries, tables)
            record_activity(connection, min(lasts), layout.tally)
            record_arrivals(connection, layout.heard)
        self.offsets |= {log_id: last.offset + 1 for log_id, last in lasts.items()}
        return layout.tally
