"""What retention has deleted, so that a replay does not bring it back."""

from collections.abc import Sequence
from datetime import datetime

from core.postgres import Connection
from core.settings.history import History
from writer.entry import IDS_PER_LOG, Entry
from writer.history.catalog import horizon
from writer.history.expiring import SQL
from writer.storage.partitions import midnight
from writer.storage.rows import Values, owner
from writer.storage.values import DAY_US, EPOCH_2000_US


def last_expired_message(connection: Connection, log_id: int) -> int:
    """Of raw rows. -1 if none has expired."""
    return int(connection.execute(SQL["last_raw"], [log_id]).fetchall()[0][0])


def any_raw_expired(connection: Connection, history: History, since: datetime | None) -> bool:
    if since and history.keep_raw_days and since >= midnight(horizon(history.keep_raw_days)):
        return False
    return connection.execute(SQL["any_raw"]).rowcount > 0


class Expired:
    """Leaves out the rows of these entries that are past their retention. A row begins with its time and id.

    A typed row that the audit would miss stays, and expires in the next round.
    """

    def __init__(self, connection: Connection, history: History, entries: Sequence[Entry]) -> None:
        self._rows_before = _stored_horizon(history.keep_typed_days)
        self._letters_before = _stored_horizon(history.keep_dead_letters_days)
        self._excused: set[int] = set()
        if self._rows_before is not None:
            marks = connection.execute(SQL["last_typed"], [entries[0].id // IDS_PER_LOG])
            last: dict[str | None, int] = dict(marks.fetchall())
            of_any = last.get(None, -1)
            self._excused = {e.id for e in entries if e.id <= max(of_any, last.get(owner(e), -1))}

    def kept_rows(self, rows: Sequence[Values]) -> Sequence[Values]:
        if not self._excused:
            return rows
        return [row for row in rows if row[0] >= self._rows_before or row[1] not in self._excused]

    def kept_letters(self, letters: Sequence[Values]) -> Sequence[Values]:
        if self._letters_before is None:
            return letters
        return [letter for letter in letters if letter[0] >= self._letters_before]


def _stored_horizon(days: int | None) -> int | None:
    return None if days is None else horizon(days) * DAY_US - EPOCH_2000_US
