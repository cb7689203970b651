"""Checks a reading and writes it as JSON. What the server could not store is refused here, to the caller."""

from __future__ import annotations

import functools
import json
import marshal
import math
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Optional

from edge_sensor import times
from edge_sensor.errors import InvalidReading
from edge_sensor.protocol import AUDIT_CHANNEL, NAME_CHARS_MAX, NAME_PATTERN, PAYLOAD_BYTES_MAX

BODY_BYTES_MAX = PAYLOAD_BYTES_MAX - 100  # Leaves room for the timestamp.
NESTING_MAX = 32
BLOCK_READINGS = 1_000  # A longer batch waits in a temporary file until its transaction begins.
KEYS = frozenset({"type", "value", "sensor_id", "timestamp", "channel", "id"})

# Channel, JSON without the timestamp, the caller's timestamp if any, and microseconds since boot.
Encoded = tuple[str, bytes, Optional[int], int]

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def encode(reading: object, channel: str, since_boot: int) -> Encoded:
    """`reading` is a dict of `record`'s arguments, or a (type, value) pair."""
    if isinstance(reading, (tuple, list)) and len(reading) == 2:
        reading = {"type": reading[0], "value": reading[1]}
    elif not isinstance(reading, (dict, Mapping)):
        raise InvalidReading(f"{reading!r:.60} is not a reading; give an object with 'type' and 'value'")
    if not reading.keys() <= KEYS:
        unknown = next(key for key in reading if key not in KEYS)
        raise InvalidReading(f"{unknown!r:.60} is not one of {', '.join(sorted(KEYS))}; move it into 'value'")
    if "type" not in reading or "value" not in reading:
        raise InvalidReading("a reading needs both 'type' and 'value'")
    get = reading.get
    text = f'{{"type":{_name("type", reading["type"])},"value":{_value(reading["value"])}'
    for key in ("sensor_id", "id"):
        if get(key) is not None:
            text += f',"{key}":{_name(key, reading[key])}'
    try:
        body = (text + "}").encode()
    except UnicodeEncodeError:
        raise InvalidReading("the reading holds text that is not valid Unicode") from None
    if len(body) > BODY_BYTES_MAX:
        raise InvalidReading(
            f"the reading is {len(body):,} bytes, over the {BODY_BYTES_MAX:,} allowed; split it"
        )
    timestamp, own_channel = get("timestamp"), get("channel")
    chosen = channel if own_channel is None else own_channel
    if not isinstance(chosen, str) or not _is_channel(chosen):
        raise InvalidReading(
            f"{chosen!r:.80} cannot be a channel; use up to 64 letters, digits, '_', '.' or '-'"
        )
    return str.__str__(chosen), body, None if timestamp is None else times.microseconds(timestamp), since_boot


def line(body: bytes, time: int | None) -> bytes:
    """The bytes that are sent. The time is kept apart until then, so that a wrong one can be repaired."""
    return body if time is None else b'%s,"timestamp":"%s"}' % (body[:-1], times.iso(time))


@functools.lru_cache(maxsize=64)
def _is_channel(name: str) -> bool:
    return name != AUDIT_CHANNEL and NAME_PATTERN.fullmatch(name) is not None


def _name(key: str, name: object) -> str:
    if type(name) is int and key != "type":
        name = str(name)
    if not isinstance(name, str) or not 0 < len(name) <= NAME_CHARS_MAX or "\0" in name:
        raise InvalidReading(
            f"{key} {name!r:.60} must be text of 1 to {NAME_CHARS_MAX} characters, with no NUL"
        )
    return _to_json(name)


def _value(value: object) -> str:
    if type(value) is float and math.isfinite(value):
        return repr(value)
    plain = _plain(value, 0)
    if isinstance(plain, list):
        raise InvalidReading("value cannot be a list; put it in an object, or record each item")
    return repr(plain) if type(plain) is int else _to_json(plain)


def _plain(value: Any, depth: int) -> object:
    if isinstance(value, str):
        if "\0" in value:
            raise InvalidReading("value holds a NUL character, which PostgreSQL cannot store; strip it")
        return value
    if value is None or isinstance(value, (int, float)):
        if value is not None and abs(value) > sys.float_info.max:
            raise InvalidReading("value holds a number that is infinite or too large; record None instead")
        return None if value != value else value  # NaN is a sensor's way to say that it has no value.
    if depth >= NESTING_MAX:
        raise InvalidReading(f"value is nested more than {NESTING_MAX} deep; flatten it")
    if isinstance(value, Mapping):
        if not all(isinstance(key, (str, int)) for key in value):
            raise InvalidReading("value has a key that is not text")
        return {_plain(key, depth): _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item, depth + 1) for item in value]
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return _plain(value.tolist(), depth + 1)
    if hasattr(value, "__float__") and not isinstance(value, complex):
        return _plain(float(value), depth)
    raise InvalidReading(
        f"value holds a {type(value).__name__}; use a number, boolean, text or a dict of them"
    )


class Batch:
    """Encoded readings, in constant memory however many there are."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._spill: IO[bytes] | None = None
        self._sizes: list[int] = []
        self._block: list[Encoded] = []

    def append(self, reading: Encoded) -> None:
        self._block.append(reading)
        if len(self._block) == BLOCK_READINGS:
            if self._spill is None:
                self._spill = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._sizes.append(self._spill.write(marshal.dumps(self._block)))
            self._block = []

    def __len__(self) -> int:
        return len(self._sizes) * BLOCK_READINGS + len(self._block)

    def __iter__(self) -> Iterator[Encoded]:
        if self._spill is not None:
            self._spill.seek(0)
            for size in self._sizes:
                yield from marshal.loads(self._spill.read(size))
        yield from self._block

    def close(self) -> None:
        if self._spill is not None:
            self._spill.close()
