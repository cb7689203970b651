"""The built-in contract: readings on devices/ and outbox/ topics become measurements."""

import json
from collections.abc import Container, Sequence
from datetime import datetime
from typing import Annotated, Any, Protocol

import msgspec
from msgspec import Meta, Struct

from edge_sensor.protocol import NAME_CHARS_MAX
from writer.mapping.draft import Draft, Refusal
from writer.mapping.names import read_id, read_name
from writer.mapping.near_json import NOT_STRICT_JSON, read_json
from writer.mapping.outcome import (
    BAD_TIME,
    BREAKS_CONTRACT,
    EMPTY,
    MALFORMED,
    MEASUREMENTS,
    UNMAPPED,
    Identity,
    Row,
)
from writer.mapping.texts import brief, storable
from writer.mapping.times import from_epoch, read_time

Name = Annotated[str, Meta(min_length=1, max_length=NAME_CHARS_MAX)]


class Claims(Protocol):
    """The user's mappings by type. Each method is true if one of them took the reading."""

    @property
    def types(self) -> Container[str]: ...
    def claim_directly(self, reading: bytes, line: int, draft: Draft) -> bool: ...
    def claim(self, reading: dict[str, Any], line: int, draft: Draft) -> bool: ...


class Reading(Struct, gc=False):
    """The usual spelling of a reading. Any other takes the careful path."""

    type: Name
    value: float | int | bool | str | None
    timestamp: str | int | float | None = None
    sensor_id: Name | None = None
    id: Name | None = None


_decode_reading = msgspec.json.Decoder(Reading).decode
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode
_from_iso = datetime.fromisoformat
_TRUE, _FALSE = (1.0, "true"), (0.0, "false")
_BACKSLASH, _BRACE = b"\\{"


def array_elements(payload: bytes) -> list[bytes]:
    """The readings of a devices/ message that is not simply one object."""
    try:
        return list(map(bytes, _decode_array(payload)))
    except NOT_STRICT_JSON:
        values = read_json(payload)
    elements = values[0] if len(values) == 1 and type(values[0]) is list else values
    return [json.dumps(element).encode() for element in elements]


def read_readings(items: Sequence[bytes], line: int, draft: Draft, claims: Claims | None) -> None:
    """The product's hottest loop. `line` is the number of the line before the first."""
    rows, device = draft.rows, draft.device
    for item in items:
        line += 1
        reading = None
        # An escape may hide a NUL, and an inner brace most likely opens a value for a mapping.
        if _BACKSLASH not in item and (claims is None or item.rfind(_BRACE) == 0):
            try:  # noqa: SIM105 (contextlib.suppress would double the cost of a reading)
                reading = _decode_reading(item)
            except NOT_STRICT_JSON:
                pass
        if reading is None or (claims is not None and reading.type in claims.types):
            if claims is not None and claims.claim_directly(item, line, draft):
                continue
            try:
                reading = _read_carefully(item, line, draft, claims)
            except Refusal as refusal:
                draft.refuse(line, refusal)
                continue
            if reading is None:
                continue

        value = reading.value
        values: tuple[float | None, str | None]
        if type(value) is float:
            values = (value, None)
        elif type(value) is int:
            values = (float(value), None) if -(2**53) <= value <= 2**53 else _big_integer(value)
        elif type(value) is str:
            values = (None, value)
        elif value is None:
            draft.fates |= EMPTY
            continue
        else:
            values = _TRUE if value else _FALSE

        stamp = reading.timestamp
        time: int | None
        if stamp is None:
            time = None
        elif type(stamp) is str:
            try:
                moment = _from_iso(stamp)
                time = round(moment.timestamp() * 1e6) if moment.tzinfo else _odd_time(stamp, line, draft)
            except ValueError:
                time = _odd_time(stamp, line, draft)
        else:
            time = from_epoch(stamp)  # type: ignore[arg-type]

        if time is not None and draft.earliest <= time <= draft.latest:
            row = Row(MEASUREMENTS, line, time, True, device, reading.sensor_id, reading.type, values)
        else:
            time = draft.received_at
            row = Row(MEASUREMENTS, line, time, False, device, reading.sensor_id, reading.type, values)
        if reading.id is not None:
            row.identity = Identity(reading.id, _encode((values, stamp)))
        rows.append(row)


def _read_carefully(item: bytes, line: int, draft: Draft, claims: Claims | None) -> Reading | None:
    """None once the reading's fate is settled some other way."""
    found = read_json(item)
    if len(found) > 1:
        raise Refusal(MALFORMED, f"{len(found)} JSON values where one reading belongs")
    document = found[0] if found else None
    if document is None:
        draft.fates |= EMPTY
        return None
    if type(document) is not dict:
        raise _not_a_reading(f"{brief(document)} is not an object", None)
    if claims is not None and claims.claim(document, line, draft):
        return None
    kind = read_name(document.get("type"), "type")
    if kind is None:
        raise _not_a_reading("it has no type", "type")
    if "value" not in document:
        raise _not_a_reading("it has no value", "value")
    value, stamp = document["value"], document.get("timestamp")
    if type(value) is list:
        raise _not_a_reading("its value is an array", "value")
    if type(value) is dict:
        draft.fates |= UNMAPPED
        draft.unmapped_types.append(kind)
        return None
    return Reading(
        kind,
        storable(value) if type(value) is str else value,
        stamp if stamp is None or type(stamp) in (int, float) else storable(str(stamp)),
        read_name(document.get("sensor_id"), "sensor_id"),
        read_id(document.get("id")),
    )


def _not_a_reading(why: str, field: str | None) -> Refusal:
    advice = 'send {"type": "temperature", "value": 21.5}, or apply a mapping for this topic'
    return Refusal(BREAKS_CONTRACT, f"{why}; {advice}", field)


def _big_integer(value: int) -> tuple[float | None, str | None]:
    try:
        nearest = float(value)
    except OverflowError:
        return None, str(value)
    return nearest, None if nearest == value else str(value)


def _odd_time(stamp: str, line: int, draft: Draft) -> int | None:
    try:
        return read_time(stamp, None, draft.received_at)
    except ValueError:
        draft.refuse(line, Refusal(BAD_TIME, f"{brief(stamp)} is neither ISO 8601 nor an epoch", "timestamp"))
        return None
