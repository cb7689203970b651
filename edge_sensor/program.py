"""The program in a flashed folder: JSON lines in, commands out."""

from __future__ import annotations

import argparse
import itertools
import json
import logging
import random
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import Any, cast

from edge_sensor import Sensor, readings
from edge_sensor.errors import InvalidReading, OutboxFull, SensorError
from edge_sensor.outbox import BYTES_MAX
from edge_sensor.protocol import TELEMETRY_CHANNEL

log = logging.getLogger("edge_sensor")

DELIVERED, UNDELIVERED, CANNOT_RUN, BAD_LINES = range(4)
READ_BYTES = 65_536
LINE_BYTES_MAX = 6_000_000  # Room for the largest reading with every character escaped.


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description='Reads a reading a line, such as {"type": "temperature", "value": 21.5}, and delivers '
        "each exactly once. Prints commands from the server as JSON lines.",
        epilog="Exit status: 0 all delivered; 1 some wait in the outbox for the next run; 2 could not run; "
        "3 some lines were not readings, and the rest are delivered.",
    )
    add = parser.add_argument
    add("--simulate", action="store_true", help="make up temperatures instead of reading standard input")
    add("--count", type=int, help="with --simulate, stop after this many")
    add("--interval", type=float, default=1, help="with --simulate, seconds between readings (default: 1)")
    add("--http", action="store_true", help="send over HTTP instead of MQTT")
    add("--linger", type=float, default=0, help="seconds to gather readings into one message (default: 0)")
    add(
        "--timeout",
        type=float,
        default=60,
        help="seconds without a receipt to give up at the end (default: 60)",
    )
    add("--max-bytes", type=int, default=BYTES_MAX, help="the outbox's cap (default: %(default)s)")
    add("--drop-oldest", action="store_true", help="at the cap, discard the oldest instead of pausing input")
    add("--outbox", type=Path, help="the outbox's file (default: beside device.json)")
    return parser


def main(folder: str | Path, arguments: Sequence[str] | None = None) -> None:
    options = _parser().parse_args(arguments)
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sensor = Sensor.from_file(
            Path(folder) / "device.json",
            outbox=options.outbox,
            transport="http" if options.http else None,
            linger=options.linger,
            max_bytes=options.max_bytes,
            when_full="drop_oldest" if options.drop_oldest else "raise",
            on_command=lambda command: print(json.dumps(command), flush=True),
        )
        with sensor:
            status = _run(sensor, options)
    except SensorError as error:
        log.error("%s", error)
        status = CANNOT_RUN
    sys.exit(status)


def _run(sensor: Sensor, options: argparse.Namespace) -> int:
    bad_lines = 0
    try:
        if options.simulate:
            _simulate(sensor, options.count, options.interval)
        else:
            bad_lines = _record_lines(sensor, cast(BufferedIOBase, sys.stdin.buffer))
        delivered = _drain(sensor, options.timeout)
    except KeyboardInterrupt:
        delivered = sensor.flush(2)
    if not delivered:
        reason = f" ({sensor.problem})" if sensor.problem else ""
        log.error("%d readings wait in %s for the next run%s", sensor.backlog, sensor.outbox_path, reason)
        return UNDELIVERED
    return BAD_LINES if bad_lines else DELIVERED


def _drain(sensor: Sensor, timeout: float) -> bool:
    """A long backlog may take as long as it needs, while it shrinks."""
    while True:
        waiting = sensor.backlog
        if sensor.flush(timeout):
            return True
        if sensor.backlog == waiting:
            return waiting == 0


def _simulate(sensor: Sensor, count: int | None, interval: float) -> None:
    temperature = 21.0
    for number in itertools.islice(itertools.count(), None if count is None else max(count, 0)):
        time.sleep(max(interval, 0) if number else 0)
        temperature += random.gauss((21 - temperature) / 50, 0.1)
        _record(sensor, [{"type": "temperature", "value": round(temperature, 2), "sensor_id": "simulated"}])


def _record_lines(sensor: Sensor, source: BufferedIOBase) -> int:
    """Returns how many lines were not readings."""
    bad_lines, numbers = 0, itertools.count(1)
    for lines in _ready_lines(source):
        batch = []
        for line, number in zip(lines, numbers):
            try:
                batch += _readings_in(line)
            except InvalidReading as error:
                log.error("line %d: %s", number, error)
                bad_lines += 1
        _record(sensor, batch)
    return bad_lines


def _ready_lines(source: BufferedIOBase) -> Iterator[list[bytes]]:
    """The whole lines that have arrived, as they arrive: one commit then covers all of them."""
    rest, after_cr = b"", False
    while block := source.read1(READ_BYTES):
        text = rest[: LINE_BYTES_MAX + 1] + (block.removeprefix(b"\n") if after_cr else block)
        after_cr = block.endswith(b"\r")
        lines = text.splitlines()
        rest = b"" if not lines or text.endswith((b"\r", b"\n")) else lines.pop()
        yield lines
    yield [rest]


def _readings_in(line: bytes) -> list[Any]:
    if len(line) > LINE_BYTES_MAX:
        raise InvalidReading(f"it is over {LINE_BYTES_MAX:,} bytes; write one reading a line")
    try:
        text = line.decode().lstrip("\ufeff").strip()
        found = json.loads(text) if text else []
    except (ValueError, RecursionError) as error:
        raise InvalidReading(f"it is not JSON in UTF-8 ({error})") from None
    many = found if isinstance(found, list) else [found]
    for reading in many:
        readings.encode(reading, TELEMETRY_CHANNEL, 0)
    return many


def _record(sensor: Sensor, batch: list[Any]) -> None:
    """A full outbox pauses the input, which loses nothing that the writer can hold on to."""
    warned = False
    while batch:
        try:
            sensor.record_many(batch)
            return
        except OutboxFull as error:
            if len(batch) > 1:
                _record(sensor, batch[: len(batch) // 2])
                batch = batch[len(batch) // 2 :]
            elif sensor.backlog:
                if not warned:
                    log.warning("%s; input is paused", error)
                warned = True
                sensor.flush(1)
            else:
                sensor.record_many(batch)  # It has just drained, or else this reading can never fit.
                return
