"""The drill's own record of what one sensor recorded. It owes nothing to the outbox or the audit."""

from bisect import bisect_right
from dataclasses import dataclass, field
from typing import Literal

# "maybe": the sensor died inside the call, so all of the batch may be stored, or none of it.
Fate = Literal["recorded", "refused", "maybe"]


@dataclass(slots=True)
class Batch:
    first: int
    count: int
    began_at: float
    fate: Fate = "maybe"


@dataclass
class Ledger:
    batches: list[Batch] = field(default_factory=list)
    next_serial: int = 0
    recorded: int = 0

    def note(self, line: str, now: float) -> None:
        """Takes a line that the sensor printed."""
        match line.split():
            case ["begin", count]:
                self.batches.append(Batch(self.next_serial, int(count), now))
                self.next_serial += int(count)
            case ["recorded"]:
                self.batches[-1].fate = "recorded"
                self.recorded += self.batches[-1].count
            case ["refused"]:
                self.batches[-1].fate = "refused"

    def batch_of(self, serial: int) -> Batch:
        return self.batches[bisect_right(self.batches, serial, key=lambda batch: batch.first) - 1]
