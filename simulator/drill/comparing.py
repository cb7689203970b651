"""Compares the rows, by value, with the drill's own record. It keeps one byte for each reading."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from core.postgres import Connection
from simulator.drill.ledger import Ledger
from simulator.drill.readings import flow, reading
from simulator.drill.watching import SQL

EXAMPLES_MAX = 10


class Flaw(NamedTuple):
    """Of one batch."""

    recorded_at: float
    lost: int
    doubled: int


@dataclass
class Comparison:
    recorded: int = 0
    maybe: int = 0
    maybe_stored: int = 0
    refused: int = 0
    rows: int = 0
    wrong: int = 0
    """Rows that nobody recorded, or that hold other values than were recorded."""
    flaws: list[Flaw] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)

    def show(self, example: str) -> None:
        if len(self.examples) < EXAMPLES_MAX:
            self.examples.append(example)


def stored_rows(connection: Connection) -> Iterator[tuple[Any, ...]]:
    with connection.cursor().copy(SQL["rows"]) as copy:
        copy.set_types(["text", "float8", "text", "text", "int8", "float8"])
        yield from copy.rows()


def compare(
    rows: Iterable[tuple[Any, ...]], ledgers: Mapping[str, Ledger], epoch_us: int, scale: int
) -> Comparison:
    found = Comparison()
    copies = {device: bytearray(ledger.next_serial) for device, ledger in ledgers.items()}
    for row in rows:
        found.rows += 1
        device, value, sensor, kind, time_us, flowed = row
        counts = copies.get(device, bytearray())
        if value is not None and 0 <= value < len(counts) and (serial := int(value)) == value:
            wanted = reading(serial, epoch_us)
            if (
                (sensor, kind) == (wanted["sensor_id"], wanted["type"])
                and time_us == wanted.get("timestamp", time_us)
                and flowed == (flow(serial) * scale if kind == "pump" else None)
            ):
                counts[serial] = min(counts[serial] + 1, 255)
                continue
        found.wrong += 1
        found.show(f"a row differs from what was recorded: {row}")
    for device, ledger in ledgers.items():
        _settle(found, device, ledger, copies[device])
    return found


def _settle(found: Comparison, device: str, ledger: Ledger, copies: bytearray) -> None:
    for batch in ledger.batches:
        counts = copies[batch.first : batch.first + batch.count]
        stored = batch.count - counts.count(0)
        where = f"{device}, readings {batch.first} to {batch.first + batch.count - 1}"
        if batch.fate == "refused":
            found.refused += batch.count
            found.wrong += sum(counts)
            if stored:
                found.show(f"{where}: refused, yet {stored} are stored")
            continue
        if batch.fate == "recorded":
            found.recorded += batch.count
        else:
            found.maybe += batch.count
            if not stored:
                continue
            found.maybe_stored += batch.count  # One commit held them all, so the rest must be there too.
        lost, doubled = batch.count - stored, sum(counts) - stored
        if lost or doubled:
            found.flaws.append(Flaw(batch.began_at, lost, doubled))
            found.show(f"{where}: {lost} lost, {doubled} doubled")
