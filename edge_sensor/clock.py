"""The system's clocks, in microseconds. The wall clock may be wrong; time since boot is not."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from pathlib import Path

from edge_sensor import libc

_TIME_ERROR = 5  # What adjtimex(2) returns while no time service has set the clock.
_TIME_SERVICES = {"systemd-timesyn", "chronyd", "ntpd", "ntp-daemon", "connmand", "phc2sys"}
_BOOTING_SECONDS = 60  # A time service may be yet to start.
_PLAINLY_WRONG_BEFORE = 1_735_689_600  # The year 2025.


class Clock:
    def __init__(self) -> None:
        self.boot = _boot_id()

    def since_boot(self) -> int:
        if sys.platform == "linux":
            return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000  # It also counts time asleep.
        return time.monotonic_ns() // 1000

    def booted_at(self) -> int:
        """When the wall clock says that this boot began. It changes only when the clock is set."""
        while True:
            before, wall, after = self.since_boot(), time.time(), self.since_boot()
            if after - before < 50_000:  # Else we were paused between the readings.
                return round(wall * 1e6) - after

    def synchronised(self) -> bool | None:
        """None where the system does not say."""
        state = libc.clock_state()
        return None if state < 0 else state != _TIME_ERROR

    def awaits_setting(self) -> bool:
        """Many virtual machines report an unsynchronised clock for ever, and waiting for those is no use."""
        return self.synchronised() is False and (
            self.since_boot() < _BOOTING_SECONDS * 1e6
            or time.time() < _PLAINLY_WRONG_BEFORE
            or _time_service_runs()
        )


def _time_service_runs() -> bool:
    for name in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # The process has ended.
            if (name / "comm").read_text(errors="replace").strip() in _TIME_SERVICES:
                return True
    return False


@functools.cache
def _boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return os.urandom(16).hex()  # Only this process's readings can then be repaired.
