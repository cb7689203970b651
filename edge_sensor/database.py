"""Opens an outbox's SQLite file, for one device and one process."""

from __future__ import annotations

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from edge_sensor.errors import OutboxBusy, OutboxFull, SensorError

FORMAT = 1
ROW_BYTES = 40  # What a reading takes in the file, beside its JSON.
IN_RANGE = "stream = ? AND number BETWEEN ? AND ?"
_SCHEMA = Path(__file__).with_name("outbox.sql").read_text(encoding="utf-8")

_DURABLE = (
    "journal_mode = WAL",
    "synchronous = FULL",  # NORMAL can roll back a commit at power loss, and reuse a number already sent.
    "fullfsync = ON",  # On macOS, fsync alone stops at the drive's cache.
    "wal_autocheckpoint = 256",
    "journal_size_limit = 2000000",
    "cache_size = -128",
)
# For thousands of simulated devices that share one disk. It survives a kill, but not a power cut.
_LIGHT = (
    "page_size = 1024",
    "synchronous = OFF",
    "journal_mode = WAL",
    "wal_autocheckpoint = 64",
    "cache_size = 16",
)


def open_database(path: Path | None, device: str, *, durable: bool) -> sqlite3.Connection:
    """With no path, the outbox is in memory."""
    with explained(path), contextlib.ExitStack() as on_failure:
        if path is not None:
            with contextlib.suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        db = sqlite3.connect(path or ":memory:", timeout=0, check_same_thread=False)
        on_failure.callback(db.close)
        # The first write takes a lock that is held until the file is closed, or the process dies.
        for pragma in ("locking_mode = EXCLUSIVE", *(_DURABLE if durable else _LIGHT)):
            db.execute(f"PRAGMA {pragma}")
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise SensorError(
                f"{path} was written by a newer edge_sensor (format {version}); upgrade this one"
            )
        if version == 0:
            db.executescript(_SCHEMA)
        with db:
            db.execute(
                "INSERT INTO owner (device) SELECT ? WHERE NOT EXISTS (SELECT 1 FROM owner)", (device,)
            )
        (owner,) = db.execute("SELECT device FROM owner").fetchone()
        if owner != device:
            raise SensorError(f"{path} is the outbox of {owner!r}, not of {device!r}; give each its own")
        on_failure.pop_all()
        return db


@contextlib.contextmanager
def explained(path: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SensorError(f"{path}: {error.strerror}; the outbox needs a folder that it can write") from None
    except sqlite3.OperationalError as error:
        if "locked" in str(error):
            raise OutboxBusy(f"{path} is in use by another process or Sensor; stop that one first") from None
        if "full" in str(error):
            raise OutboxFull(f"{path}: the disk is full; free some space, and lower max_bytes") from None
        raise SensorError(f"{path}: {error}; check the disk, and the folder's permissions") from None
    except sqlite3.DatabaseError as error:
        raise SensorError(f"{path}: {error}; move it aside to start a new outbox") from None
