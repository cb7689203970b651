"""Fills a stack's tables with months of traffic in minutes, by SQL, for benchmarks of what reads them."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from itertools import accumulate

from core.postgres import connect, load_queries
from core.settings import Settings
from writer.storage.partitions import Partitions

DAYS = 550
SITE_DEVICES = 10  # unit-00120 to unit-00129 have the label site=12.
TYPES = ["temperature", "humidity", "pressure", "power"]  # A message has one reading of each.
BUSY_SITE = 12  # Its devices report every 10 s for the last two days,
FAST_DEVICE = 130  # and this one every second.

_SQL = load_queries("benchmarks", "loading.sql")
_PAYLOAD = json.dumps([{"type": kind, "value": "?"} for kind in TYPES]).replace('"?"', "?")
_PILOT = range(120, 320)  # The devices that have been there from the first day.
_DAY = timedelta(days=1)


@dataclass(frozen=True)
class Traffic:
    """Each of the devices sends `rounds` messages, evenly spread over the UTC day."""

    day: date
    devices: range
    rounds: int

    @property
    def messages(self) -> int:
        return len(self.devices) * self.rounds


def device_name(number: int) -> str:
    return f"unit-{number:05}"


def load_history(settings: Settings, readings: int, devices: int = 10_000) -> int:
    """Stores at least that many readings, with their raw messages, in the DAYS days up to last midnight.

    Half are a small fleet's over all those days, and half the whole fleet's over the last two.
    Returns how many readings it stored.
    """
    traffic = _plan(readings, devices)
    with connect(settings) as connection:
        connection.execute(
            _SQL["devices"], {"devices": devices, "site_devices": SITE_DEVICES, "types": TYPES}
        )
        [(log,)] = connection.execute(_SQL["log"])
        connection.execute("ANALYZE store.devices, store.series")
        for table in ("messages", "typed_1", "dead_letters"):
            Partitions(connection).ensure(table, {(each.day - date(1970, 1, 1)).days for each in traffic})
        first_ids = list(accumulate((each.messages for each in traffic), initial=log * 10**12))
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda each, first: _send(settings, each, first), traffic, first_ids))
        messages = first_ids[-1] - first_ids[0]
        connection.execute(_SQL["end_log"], {"log": log, "messages": messages})
        connection.execute("ANALYZE")
    return messages * len(TYPES)


def _plan(readings: int, devices: int) -> list[Traffic]:
    days = [datetime.now(UTC).date() - back * _DAY for back in range(DAYS, 0, -1)]
    half = readings / len(TYPES) / 2
    pilot_rounds = math.ceil(half / (DAYS - 2) / len(_PILOT))
    traffic = [Traffic(day, _PILOT, pilot_rounds) for day in days[:-2]]
    busy = range(BUSY_SITE * SITE_DEVICES, (BUSY_SITE + 1) * SITE_DEVICES)
    for day in days[-2:]:
        traffic += [Traffic(day, busy, 8640), Traffic(day, range(FAST_DEVICE, FAST_DEVICE + 1), 86_400)]
    rest = 2 * half - sum(each.messages for each in traffic)
    rounds = max(1, math.ceil(rest / 2 / (devices - len(busy) - 1)))
    others = range(busy.start), range(FAST_DEVICE + 1, devices)
    return traffic + [Traffic(day, some, rounds) for some in others for day in days[-2:]]


def _send(settings: Settings, traffic: Traffic, first_id: int) -> None:
    values = {
        "first_id": first_id,
        "first_device": device_name(traffic.devices[0]),
        "last_device": device_name(traffic.devices[-1]),
        "devices": len(traffic.devices),
        "rounds": traffic.rounds,
        "start": datetime.combine(traffic.day, time(), UTC),
        "pause": _DAY / traffic.rounds,
        "types": TYPES,
        "payload": _PAYLOAD,
    }
    with connect(settings) as connection:
        connection.execute("SET synchronous_commit = off; SET work_mem = '128MB'")
        connection.execute(_SQL["messages"], values)
