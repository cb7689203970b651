"""Compares what simulated devices recorded with the rows in PostgreSQL, trusting no one's bookkeeping."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from core.postgres import Connection
from simulator.fleet import Reading


class Tally(Struct):
    recorded: int
    stored: int
    missing: int
    doubled: int
    """Rows beyond one for each reading, which includes any row that matches no reading."""

    @property
    def exact(self) -> bool:
        return self.recorded > 0 and not self.missing and not self.doubled


def tally(recorded: Iterable[Reading], stored: Iterable[tuple[object, ...]]) -> Tally:
    wanted: Counter[tuple[object, ...]] = Counter(recorded)
    found = Counter(stored)
    return Tally(wanted.total(), found.total(), (wanted - found).total(), (found - wanted).total())


def stored_readings(connection: Connection) -> list[tuple[object, ...]]:
    return connection.execute("SELECT device, sensor, time, value FROM readings.measurements").fetchall()


def stored_count(connection: Connection) -> int:
    [(count,)] = connection.execute("SELECT count(*) FROM readings.measurements").fetchall()
    return int(count)
