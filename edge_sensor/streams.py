"""What is known of each stream, as sorted lists of inclusive ranges of numbers."""

from __future__ import annotations

from dataclasses import dataclass, field

Ranges = list[tuple[int, int]]


def with_range(ranges: Ranges, first: int, last: int) -> Ranges:
    merged: Ranges = []
    for low, high in sorted([*ranges, (first, last)]):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(merged[-1][1], high))
        else:
            merged.append((low, high))
    return merged


def without_range(ranges: Ranges, first: int, last: int) -> Ranges:
    left: Ranges = []
    for low, high in ranges:
        if low < first:
            left.append((low, min(high, first - 1)))
        if high > last:
            left.append((max(low, last + 1), high))
    return left


def count(ranges: Ranges) -> int:
    return sum(last - first + 1 for first, last in ranges)


@dataclass(eq=False)
class Stream:
    id: int
    channel: str
    name: str
    current: bool
    """Whether this start of the sensor opened it. No other stream gets new numbers."""
    last: int = 0
    held: Ranges = field(default_factory=list)
    discarded: Ranges = field(default_factory=list)
    """Given up to make room, and not yet in a report that has its receipt."""

    live_from: int = 1
    """Numbers below this are backlog."""
    flush_to: int = 0
    """A flush is waiting for the numbers up to this."""
    declared_to: int = 0
    """A report with a receipt has told the server that the numbers up to this left the outbox."""
    reported: object = None
    """What that report said of the stream."""

    @property
    def released_to(self) -> int:
        return self.held[0][0] - 1 if self.held else self.last
