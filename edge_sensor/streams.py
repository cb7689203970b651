"""What is known of each stream, as sorted lists of inclusive ranges of numbers."""

from __future__ import annotations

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


class Stream:
    def __init__(self, id: int, channel: str, name: str, *, current: bool, last: int = 0) -> None:
        self.id, self.channel, self.name, self.last = id, channel, name, last
        self.current = current
        """Whether this start of the sensor opened it. No other stream gets new numbers."""
        self.held: Ranges = []
        self.discarded: Ranges = []
        """Given up to make room, and not yet in a report that has its receipt."""
        self.live_from = last + 1
        """Numbers below this are backlog."""
        self.due_to = 0
        """The numbers up to this have lingered long enough."""
        self.flush_to = 0
        """A flush is waiting for the numbers up to this."""
        self.declared_to = 0
        """A report with a receipt has told the server that the numbers up to this left the outbox."""
        self.reported: object = None
        """What that report said of the stream."""

    @property
    def released_to(self) -> int:
        return self.held[0][0] - 1 if self.held else self.last
