"""One run of `dropless simulate`: connect, record through outages, deliver."""

import contextlib
import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from core import DroplessError
from simulator.fleet import Device, Fleet, Kind

CONNECT_SECONDS_MAX = 10  # Without one more device connecting.
POLL_SECONDS = 0.05


class Plan(Struct, frozen=True, kw_only=True):
    interval: float
    duration: float
    units: int = 1
    kind: Kind = "mqtt"
    outages: int = 0
    """How many devices are offline at any moment."""
    outage_seconds: float = 10
    drain_seconds: float = 60


class Outcome(Struct):
    devices: int
    recorded: int
    delivered: int
    """Of this run's readings: those with a receipt or, from plain devices, a PUBACK."""
    waiting: int
    outages: int
    seconds: float
    readings_per_second: float
    problem: str | None


def simulate(files: Sequence[Path], plan: Plan, watch: Callable[[Fleet], None] = lambda _: None) -> Outcome:
    """Ctrl-C ends the recording early. `watch` is called about once a second."""
    with Fleet(files, plan.kind) as fleet:
        wait_until_connected(fleet)
        start = watch_at = swap_at = time.monotonic()
        offline: list[Device] = []
        outages = 0
        fleet.start_recording(plan.interval, plan.units, plan.duration)
        with contextlib.suppress(KeyboardInterrupt):
            while fleet.recording:
                now = time.monotonic()
                if plan.outages and now >= swap_at:
                    swap_at = now + plan.outage_seconds
                    fleet.bring_back(offline)
                    others = list(set(fleet.devices) - set(offline))
                    offline = random.sample(others, min(plan.outages, len(others)))
                    fleet.take_offline(offline)
                    outages += len(offline)
                if now >= watch_at + 1:
                    watch_at = now
                    watch(fleet)
                time.sleep(POLL_SECONDS)
        fleet.stop_recording()
        seconds = time.monotonic() - start
        fleet.bring_back(offline)
        problem = None if fleet.flush(plan.drain_seconds) else fleet.problem
        waiting = fleet.waiting
        return Outcome(
            devices=len(files),
            recorded=fleet.recorded,
            delivered=max(fleet.recorded - waiting, 0),
            waiting=waiting,
            outages=outages,
            seconds=round(seconds, 1),
            readings_per_second=round(fleet.recorded / seconds, 1),
            problem=problem,
        )


def wait_until_connected(fleet: Fleet) -> None:
    """Goes on with a part of the fleet, but not with none of it."""
    most, deadline = 0, time.monotonic() + CONNECT_SECONDS_MAX
    while (connected := fleet.connected) < len(fleet.devices) and time.monotonic() < deadline:
        if connected > most:
            most, deadline = connected, time.monotonic() + CONNECT_SECONDS_MAX
        time.sleep(POLL_SECONDS)
    if not fleet.connected:
        raise DroplessError(f"no device could connect ({fleet.problem})", hint="see `dropless status`")
