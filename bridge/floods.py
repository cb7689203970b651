"""Tells which messages come from a device that sends far more than its share. It does no I/O."""

from collections.abc import Sequence

from core.kafka import Message

BURST_SECONDS = 15  # How much of its rate a device may use at once, as after an outage.
MESSAGE_COST = 200  # Each message counts as this many bytes more than its payload.
_SENDERS_MAX = 100_000


class FloodGuard:
    """Each sender has a time by which what it sent will have been paid for, at the allowed rate."""

    def __init__(self, bytes_per_second: float) -> None:
        self.bytes_per_second = bytes_per_second
        self._fleet_paid_at = 0.0
        self._paid_at: dict[str, float] = {}

    def split(self, messages: Sequence[Message], now: float) -> tuple[Sequence[Message], Sequence[Message]]:
        """Those within their sender's rate, and those over it."""
        limit, rate = now + BURST_SECONDS, self.bytes_per_second
        cost = (sum([len(payload) for _, payload in messages]) + MESSAGE_COST * len(messages)) / rate
        self._fleet_paid_at = min(max(self._fleet_paid_at, now) + cost, limit + BURST_SECONDS)
        if self._fleet_paid_at <= limit:  # Then no one device can be over it.
            return messages, ()
        if len(self._paid_at) > _SENDERS_MAX:
            self._paid_at = {sender: at for sender, at in self._paid_at.items() if at > now + 1}
        within, over = [], []
        for message in messages:
            # The first two levels name the device on our topics, and on most vendors'.
            sender = "/".join(message[0].split("/", 2)[:2])[:200]
            paid_at = max(self._paid_at.get(sender, 0), now)
            if paid_at > limit:
                over.append(message)
            else:
                self._paid_at[sender] = paid_at + (len(message[1]) + MESSAGE_COST) / rate
                within.append(message)
        return within, over
