"""The bridge's own disk: stock devices' messages during a Kafka outage, and what it knows of its session."""

import logging
import sqlite3
from collections.abc import Sequence
from pathlib import Path

import msgspec

from bridge.relay import Parcel
from core import DroplessError
from core.kafka import Message
from core.settings.files import disk_problem

log = logging.getLogger(__name__)

FORMAT = 1
FREE_MEGABYTES_MIN = 384  # Below it the spool takes no more, and messages wait in the broker.

_SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS parcels (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        held_back INTEGER, received_at INTEGER, count INTEGER, messages BLOB);
    CREATE INDEX IF NOT EXISTS lanes ON parcels (held_back, key);
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT);
    PRAGMA user_version = {FORMAT};
"""
_MESSAGES = msgspec.msgpack.Decoder(list[Message])


class Spool:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        path = folder / "spool.sqlite"
        self._db = sqlite3.connect(path, timeout=2)
        try:
            # The exclusive lock keeps out a second bridge, which would fight this one for the session.
            self._db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA auto_vacuum = FULL;"
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            )
            if self._db.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                raise DroplessError(f"{path} is from a newer dropless", hint="install that release")
            self._db.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise DroplessError(
                f"{path}: {error}",
                hint="if another bridge uses this folder, stop it: a broker has one bridge",
            ) from None
        self.messages: int = self._db.execute("SELECT coalesce(sum(count), 0) FROM parcels").fetchone()[0]
        self.problem: str | None = None
        self._undeleted: list[list[int | None]] = []
        self._delete_failed = False

    def close(self) -> None:
        self._db.close()

    def put(self, parcels: Sequence[Parcel]) -> list[int]:
        try:
            if problem := disk_problem(self._folder, FREE_MEGABYTES_MIN):
                raise sqlite3.OperationalError(problem)
            with self._db:
                keys = [
                    self._db.execute(
                        "INSERT INTO parcels VALUES (NULL, ?, ?, ?, ?)",
                        (
                            parcel.held_back,
                            parcel.received_at,
                            len(parcel.messages),
                            msgspec.msgpack.encode(parcel.messages),
                        ),
                    ).lastrowid
                    or 0
                    for parcel in parcels
                ]
        except sqlite3.OperationalError as error:
            if self.problem is None:
                log.error("cannot spool: %s; messages wait in the broker's memory", error)
            self.problem = f"cannot spool: {error}"
            return []
        self.problem = None
        self.messages += sum(len(parcel.messages) for parcel in parcels)
        return keys

    def first_after(self, key: int, *, held_back: bool = False) -> Parcel | None:
        row = self._db.execute(
            "SELECT key, received_at, messages FROM parcels WHERE held_back = ? AND key > ? "
            "ORDER BY key LIMIT 1",
            [held_back, key],
        ).fetchone()
        return (
            Parcel(_MESSAGES.decode(row[2]), row[1], spool_key=row[0], held_back=held_back) if row else None
        )

    def delete(self, parcels: Sequence[Parcel]) -> None:
        """On a full disk they stay until a later call. To exit would send them again at each start."""
        self._undeleted += [[parcel.spool_key] for parcel in parcels]
        self.messages -= sum(len(parcel.messages) for parcel in parcels)
        if self._undeleted:
            try:
                with self._db:
                    self._db.executemany("DELETE FROM parcels WHERE key = ?", self._undeleted)
            except sqlite3.OperationalError as error:
                if not self._delete_failed:
                    log.error("cannot delete from the spool: %s; free some space before a restart", error)
                self._delete_failed = True
            else:
                self._undeleted, self._delete_failed = [], False

    def recall(self, name: str) -> str | None:
        row = self._db.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return row[0] if row else None

    def note(self, name: str, value: str) -> None:
        with self._db:
            self._db.execute("REPLACE INTO notes VALUES (?, ?)", (name, value))
