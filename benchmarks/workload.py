"""The messages that the benchmarks send: 120-byte JSON readings from 1,000 devices."""

import random
import time
from datetime import UTC, datetime

DEVICES = 1_000
TYPES = ("temperature", "relative_humidity", "supply_pressure")


def device_name(number):
    return f"controller-{number:05}"


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def contract_reading(rng, turn, seconds, extra=""):
    return (
        f'{{"type": "{TYPES[turn % 3]}", "value": {rng.uniform(10, 99):.3f}, '
        f'"timestamp": "{timestamp(seconds)}", "sensor_id": "probe-{turn % 2}"{extra}}}'
    )


def reading_with_id(rng, turn, seconds):
    return contract_reading(rng, turn, seconds, f', "id": "{rng.getrandbits(128):032x}"')


def messages(
    count,
    per_message=1,
    *,
    outbox=False,
    devices=DEVICES,
    reading=contract_reading,
    topic="devices/{}/telemetry",
    seed=1,
):
    """`count` readings in all, the devices taking turns. Several in a stock message make a JSON array."""
    rng, start = random.Random(seed), time.time() - 3600
    for index in range(count // per_message):
        device, first = device_name(index % devices), index // devices * per_message
        lines = [
            reading(rng, turn, start + turn * devices * 3000 / count)
            for turn in range(first, first + per_message)
        ]
        if outbox:
            yield (
                f"outbox/{device}/telemetry/s{seed}/{first + 1}-{first + per_message}",
                "\n".join(lines).encode(),
            )
        else:
            yield topic.format(device), (lines[0] if per_message == 1 else f"[{','.join(lines)}]").encode()
