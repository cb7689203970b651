"""Processes known by pid and start time, so that a pid which has been reused is never signalled."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec

STOP_SECONDS_MAX = 30  # Then SIGKILL, which every part is built to survive.


class Process(msgspec.Struct, frozen=True):
    pid: int
    started: str | None

    @classmethod
    def of(cls, pid: int) -> Self:
        return cls(pid, _start_time(pid))

    def alive(self) -> bool:
        return self.started is not None and _start_time(self.pid) == self.started

    def send(self, number: signal.Signals) -> None:
        if self.alive():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def stop(self, number: signal.Signals = signal.SIGTERM, patience: float = STOP_SECONDS_MAX) -> None:
        self.send(number)
        self.send(signal.SIGCONT)  # A frozen process would never see the first.
        deadline = time.monotonic() + patience
        while self.alive():
            if time.monotonic() > deadline:
                self.send(signal.SIGKILL)
            time.sleep(0.02)


def _start_time(pid: int) -> str | None:
    """The boot, and the clock ticks since: unlike a date, these stay put when the clock is set."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None
    state, threads, ticks = fields[0], int(fields[17]), fields[19]
    if state in "ZX" and threads <= 1:  # Until its last thread has gone, it still holds its ports and locks.
        return None
    return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{ticks}"
