"""One of a drill's devices, as a process: the real client, in a loop.

It prints "begin COUNT" before each call and "recorded" or "refused" after it. A pipe keeps what was
written to it, so the drill knows how far a killed sensor got without asking its outbox.
"""

import logging
import sys
import threading
import time

from edge_sensor import Sensor
from edge_sensor.clock import Clock
from edge_sensor.errors import SensorError
from simulator.drill.readings import reading

BATCH_SECONDS = 0.25
FLUSH_SECONDS_MAX = 60


class SettableClock(Clock):
    offset_us = 0

    def booted_at(self) -> int:
        return super().booted_at() + self.offset_us

    def synchronised(self) -> bool:
        return False


def obey(clock: SettableClock, finish: threading.Event) -> None:
    """Each line sets the clock's error, in microseconds. The end of input ends the recording."""
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as lines:
        for line in lines:
            clock.offset_us = int(line)
    finish.set()


def record(device_file: str, serial: int, count: int, epoch_us: int) -> None:
    clock, finish = SettableClock(), threading.Event()
    threading.Thread(target=obey, args=[clock, finish], daemon=True).start()
    with Sensor.from_file(device_file, clock=clock, clock_wait=0, report_interval=5) as sensor:
        due = time.monotonic()
        while not finish.wait(due - time.monotonic()):
            due = time.monotonic() + BATCH_SECONDS
            batch = [reading(number, epoch_us) for number in range(serial, serial + count)]
            serial += count
            print("begin", count, flush=True)
            try:
                sensor.record_many(batch)
            except SensorError:
                print("refused", flush=True)
            else:
                print("recorded", flush=True)
        deadline = time.monotonic() + FLUSH_SECONDS_MAX
        while not sensor.flush(1) and time.monotonic() < deadline:
            print("flushing", flush=True)  # Ends the process if the drill has gone.


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    logging.raiseExceptions = False  # A full disk takes the log too.
    try:
        record(sys.argv[1], *map(int, sys.argv[2:]))
    except SensorError as error:
        sys.exit(str(error))
