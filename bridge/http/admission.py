"""How much each device may ask of HTTP ingest. No I/O."""

import math
from collections import Counter

from bridge.http.refusal import try_later

BURST_SECONDS = 10
HELD_BYTES_MAX = 128_000_000  # Bodies that are being received, or wait for Kafka.
DEVICE_HELD_BYTES_MAX = HELD_BYTES_MAX // 2  # So that no one device can shut out the rest.


class Admission:
    def __init__(self, requests_per_second: float) -> None:
        self._spacing = 1 / requests_per_second
        self._paid_until: dict[str, float] = {}
        self._held = Counter[str]()
        self._held_in_all = 0

    def admit(self, device: str, now: float) -> None:
        paid_until = max(self._paid_until.get(device, now), now)
        if (early := paid_until - now - BURST_SECONDS) >= 0:
            raise try_later(429, "too many requests; put more readings in each", math.floor(early) + 1)
        self._paid_until[device] = paid_until + self._spacing

    def hold(self, device: str, size: int) -> None:
        if self._held[device] + size > DEVICE_HELD_BYTES_MAX:
            raise try_later(429, "too many large requests at once", 1)
        if self._held_in_all + size > HELD_BYTES_MAX:
            raise try_later(503, "the server is busy", 1)
        self._held[device] += size
        self._held_in_all += size

    def release(self, device: str, size: int) -> None:
        self._held[device] -= size
        self._held_in_all -= size
