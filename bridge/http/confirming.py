"""Waits, on the event loop, for Kafka to confirm a request's records."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

from bridge.http.refusal import Refusal, try_later
from core.kafka import Delivery, Message, Producer

CONFIRM_SECONDS = 8
UNCONFIRMED_BYTES_MAX = 128_000_000  # A record stays in memory after its request has been given up.
RETRY_AFTER_SECONDS = 2  # Kafka may be back at any moment.


class Confirmer:
    def __init__(self, producer: Producer) -> None:
        self._producer = producer
        self._waiting: dict[Delivery, tuple[float, int, asyncio.Event]] = {}
        self._bytes = 0
        self._work = asyncio.Event()
        self.stalled = False

    def require_room(self) -> None:
        if self.stalled or self._bytes > UNCONFIRMED_BYTES_MAX:
            raise _unavailable("Kafka is not confirming")

    async def store(self, messages: Sequence[Message]) -> None:
        self.require_room()
        delivery = self._producer.send(messages, time.time_ns() // 1000)
        size, answered = sum(len(payload) for _, payload in messages), asyncio.Event()
        self._waiting[delivery] = (time.monotonic(), size, answered)
        self._bytes += size
        self._work.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(answered.wait(), CONFIRM_SECONDS)
        if not delivery.confirmed:
            raise _unavailable(f"Kafka did not confirm: {delivery.error or 'no answer'}")

    async def run(self) -> None:
        while True:
            self._producer.poll()
            for delivery in [delivery for delivery in self._waiting if not delivery.unanswered]:
                _, size, answered = self._waiting.pop(delivery)
                self._bytes -= size
                answered.set()
            oldest = next(iter(self._waiting.values()), None)
            self.stalled = oldest is not None and time.monotonic() - oldest[0] >= CONFIRM_SECONDS
            if oldest:
                await asyncio.sleep(0.1 if self.stalled else 0.002)
            else:
                self._work.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._work.wait(), 1)


def _unavailable(reason: str) -> Refusal:
    return try_later(503, f"{reason}; send the same request again", RETRY_AFTER_SECONDS)
