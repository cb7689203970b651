"""Decides when a message may be acknowledged, and when its sender gets a receipt. It does no I/O itself.

A PUBACK needs another durable copy of the message: Kafka, the spool, or the sender's outbox.
A receipt lets the outbox delete its copy, so it needs Kafka.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from bridge.floods import MESSAGE_COST, FloodGuard
from core.kafka import Message
from edge_sensor.protocol import receipts_topic

# With this much unconfirmed, the bridge stops reading. Nothing is discarded that has no other copy.
UNCONFIRMED_MESSAGES_MAX = 30_000
UNCONFIRMED_BYTES_MAX = 16 << 20
RETRY_SECONDS = 1  # Before records that Kafka refused are sent again.


class Delivery(Protocol):
    unanswered: int

    @property
    def confirmed(self) -> bool: ...
    def refused(self) -> list[Message]: ...


class Kafka(Protocol):
    def send(self, messages: Sequence[Message], received_at: int) -> Delivery: ...


@dataclass(eq=False)
class Parcel:
    """Messages that arrived together, either all from outboxes or all from stock devices."""

    messages: Sequence[Message]
    received_at: int
    from_outbox: bool = False
    spool_key: int | None = None
    held_back: bool = False  # Over its device's rate: it leaves the spool slowly, and nothing waits for it.
    in_kafka: bool = False
    sent_at: float = 0

    def __post_init__(self) -> None:
        self.size = sum([len(topic) + len(payload) for topic, payload in self.messages])

    @property
    def durable(self) -> bool:
        return self.from_outbox or self.in_kafka or self.spool_key is not None


class Spool(Protocol):
    def put(self, parcels: Sequence[Parcel]) -> Sequence[int]:
        """Their keys, which rise, once they are on disk. None of them if the disk has no room."""

    def first_after(self, key: int, *, held_back: bool = False) -> Parcel | None: ...
    def delete(self, parcels: Sequence[Parcel]) -> None: ...


class Relay:
    def __init__(
        self, kafka: Kafka, spool: Spool, *, spool_after: float, device_bytes_per_second: float = math.inf
    ) -> None:
        self._floods = FloodGuard(device_bytes_per_second)
        self._flood_read_to = 0
        self._flood_due_at = 0.0  # When the next parcel that was held back may go.
        self._kafka, self._spool, self._spool_after = kafka, spool, spool_after
        self._unacknowledged: deque[tuple[Sequence[int], Parcel]] = deque()  # Ids repeat, so not a map.
        self._sent: dict[Parcel, Delivery] = {}
        self._unsent: list[Parcel] = []  # Stock messages that are in neither Kafka's hands nor the spool.
        self._spool_read_to = 0
        self._spool_has_unsent = True
        self._progress_at = 0.0
        self.unconfirmed_messages = self._unconfirmed_bytes = 0

    def admit(
        self, messages: Sequence[Message], packet_ids: Sequence[int], received_at: int, now: float
    ) -> int:
        """Take what one read from the broker brought. Returns how many outbox messages it shed.

        Those get no receipt, so they will come again. No stock message is ever shed.
        """
        messages, flood = self._floods.split(messages, now)
        (stock, from_outboxes), (stock_flood, shed) = _by_kind(messages), _by_kind(flood)
        if self._full and self.stalled(now):
            shed += from_outboxes
        elif from_outboxes:
            self._send(self._count(Parcel(from_outboxes, received_at, from_outbox=True)), now)
        if stock_flood and self._spool.put([Parcel(stock_flood, received_at, held_back=True)]):
            self._flood_due_at = min(self._flood_due_at, now + 1)
        else:
            stock += stock_flood
        parcel = Parcel(stock, received_at, in_kafka=not stock)
        if stock:
            self._unsent.append(self._count(parcel))
        self._unacknowledged.append((packet_ids, parcel))
        return len(shed)

    def advance(self, now: float) -> list[Message]:
        """Move everything on as far as it can go, and return the receipts that are now due."""
        confirmed = self._take_confirmed(now)
        self._spool.delete([parcel for parcel in confirmed if parcel.spool_key is not None])
        if not self.stalled(now):
            self._send_waiting(now)
            self._send_held_back(now)
        self.save(sent_before=now - self._spool_after)
        return [
            _receipt(topic)
            for parcel in confirmed
            if parcel.from_outbox
            for topic, _ in parcel.messages
            if topic.count("/") > 1
        ]

    def save(self, *, sent_before: float) -> None:
        """Spool the stock messages that are not sent, and those that Kafka has sat on."""
        overdue = [parcel for parcel in self._sent if not parcel.durable and parcel.sent_at <= sent_before]
        if self._unsent:  # What is ahead of them goes first, to keep the order over a restart.
            overdue = [parcel for parcel in self._sent if not parcel.durable]
        parcels = overdue + self._unsent
        if not parcels or not (keys := self._spool.put(parcels)):
            return
        for parcel, key in zip(parcels, keys, strict=True):
            parcel.spool_key = key
        if overdue:  # Kafka's client still has these. Nothing unsent is ahead of them in the spool.
            self._spool_read_to = keys[len(overdue) - 1]
        for parcel in self._unsent:
            self._count(parcel, -1)
            self._spool_has_unsent = True
        self._unsent = []

    def take_acknowledgements(self) -> list[int]:
        """The packet ids that may be acknowledged now. MQTT wants them in the order of arrival."""
        packet_ids: list[int] = []
        while self._unacknowledged and self._unacknowledged[0][1].durable:
            packet_ids += self._unacknowledged.popleft()[0]
        return packet_ids

    def forget_connection(self) -> None:
        """On a new connection, an old packet id would name another message."""
        self._unacknowledged.clear()

    def wants_more(self, now: float) -> bool:
        # In an outage, reading on is what moves stock messages from the broker's memory to our disk.
        return not self._full or (self.stalled(now) and not self._unsent)

    def stalled(self, now: float) -> bool:
        return bool(self._sent) and now - self._progress_at > self._spool_after

    @property
    def _full(self) -> bool:
        return (
            self.unconfirmed_messages >= UNCONFIRMED_MESSAGES_MAX
            or self._unconfirmed_bytes >= UNCONFIRMED_BYTES_MAX
        )

    def _take_confirmed(self, now: float) -> list[Parcel]:
        confirmed = []
        for parcel, delivery in self._sent.items():
            if delivery.confirmed:
                confirmed.append(parcel)
            elif delivery.unanswered == 0 and now - parcel.sent_at > RETRY_SECONDS + self._spool_after:
                self._sent[parcel] = self._kafka.send(delivery.refused(), parcel.received_at)
                parcel.sent_at = now
        for parcel in confirmed:
            del self._sent[parcel]
            self._count(parcel, -1).in_kafka = True
            self._progress_at = now
        return confirmed

    def _send_waiting(self, now: float) -> None:
        """The spool's messages go before newer ones. They take half the room, and outboxes the rest."""
        while self._spool_has_unsent:
            if self._sent and (
                2 * self.unconfirmed_messages >= UNCONFIRMED_MESSAGES_MAX
                or 2 * self._unconfirmed_bytes >= UNCONFIRMED_BYTES_MAX
            ):
                return
            parcel = self._spool.first_after(self._spool_read_to)
            if parcel is None or parcel.spool_key is None:
                self._spool_has_unsent = False
            else:
                self._spool_read_to = parcel.spool_key
                self._send(self._count(parcel), now)
        for parcel in self._unsent:
            self._send(parcel, now)
        self._unsent = []

    def _send_held_back(self, now: float) -> None:
        while self._flood_due_at <= now and not self._full:
            parcel = self._spool.first_after(self._flood_read_to, held_back=True)
            if parcel is None or parcel.spool_key is None:
                self._flood_due_at = math.inf
                return
            self._flood_read_to = parcel.spool_key
            self._send(self._count(parcel), now)
            cost = (parcel.size + MESSAGE_COST * len(parcel.messages)) / self._floods.bytes_per_second
            self._flood_due_at = max(self._flood_due_at, now - 1) + cost

    def _send(self, parcel: Parcel, now: float) -> None:
        if not self._sent:
            self._progress_at = now
        parcel.sent_at = now
        self._sent[parcel] = self._kafka.send(parcel.messages, parcel.received_at)

    def _count(self, parcel: Parcel, sign: int = 1) -> Parcel:
        self.unconfirmed_messages += sign * len(parcel.messages)
        self._unconfirmed_bytes += sign * parcel.size
        return parcel


def _by_kind(messages: Sequence[Message]) -> tuple[list[Message], list[Message]]:
    """Stock devices' messages, and outboxes'."""
    from_outboxes = [message for message in messages if message[0].startswith("outbox/")]
    if not from_outboxes:
        return list(messages), []
    return [message for message in messages if not message[0].startswith("outbox/")], from_outboxes


def _receipt(topic: str) -> Message:
    _, device, covered = topic.split("/", 2)
    return receipts_topic(device), covered.encode()
