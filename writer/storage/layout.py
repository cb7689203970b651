"""A batch in the form that PostgreSQL takes. Making it needs no transaction, so another thread can."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from core.postgres import Connection
from writer.entry import Entry
from writer.storage.names import Names
from writer.storage.partitions import Partitions
from writer.storage.rows import (
    DEAD_LETTER_COLUMNS,
    Values,
    copy_raw_rows,
    dead_letters,
    make_room,
    raw_rows,
    typed_rows,
)
from writer.storage.tables import Table
from writer.storage.tally import Tally, last_heard, tally_of
from writer.storage.values import copy_rows


@dataclass
class Layout:
    entries: Sequence[Entry]
    names: Names
    tables: Mapping[str, Table]

    def __post_init__(self) -> None:
        """Raises KeyError for a name that has no number yet."""
        entries, names = self.entries, self.names
        self._raw = raw_rows(entries, names, self.tables)
        self._typed = typed_rows(entries, names)
        self.tally: Tally = tally_of(entries)
        self._letters: list[Values] = dead_letters(entries, names) if self.tally.dead_letters else []
        self.heard = last_heard(entries, names)

    def copy(self, connection: Connection) -> None:
        copy_raw_rows(connection, *self._raw)
        for name, rows in self._typed.items():
            copy_rows(connection, self.tables[name].relation, self.tables[name].copy_columns, rows)
        if self._letters:
            copy_rows(connection, "dead_letters", DEAD_LETTER_COLUMNS, self._letters)


class Preparer:
    """Makes the names and partitions that a batch needs. Its caches hold only while its connection does."""

    def __init__(self, connection: Connection) -> None:
        # With no sequential scans, a plan made while a table is small is still good when it has grown.
        connection.execute("SET lock_timeout = '4s'; SET enable_seqscan = off")
        self._connection = connection
        self._names, self._partitions = Names(connection), Partitions(connection)

    @property
    def names(self) -> Names:
        if self._names.is_full:  # A new one, since an earlier batch may still be using this.
            self._names = Names(self._connection)
        return self._names

    def lay_out(self, entries: Sequence[Entry], tables: Mapping[str, Table]) -> Layout:
        names = self.names
        make_room(self._partitions, entries, tables)
        if reporting := [entry for entry in entries if entry.reports]:
            names.number(reporting, tables)
        try:
            return Layout(entries, names, tables)
        except KeyError:
            return Layout(names.number(entries, tables), names, tables)
