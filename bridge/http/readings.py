"""Checks a batch of readings, and cuts it into payloads that Kafka takes. No I/O."""

import codecs
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, NotRequired

import msgspec
from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from bridge.http.refusal import Refusal
from edge_sensor.protocol import LINES_MAX, NAME_CHARS_MAX, PAYLOAD_BYTES_MAX

READINGS_MAX = 100_000  # In one request. Checking them holds up other requests for a fraction of a second.

_EPOCH = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")


def _check_time(text: str) -> str:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        if not _EPOCH.fullmatch(text):
            raise
    return text


Name = Annotated[str, Field(min_length=1, max_length=NAME_CHARS_MAX, pattern=r"^[^\x00]*$")]


@with_config(ConfigDict(strict=True, allow_inf_nan=False))
class Reading(TypedDict):
    type: Name
    value: float | bool | str | dict[str, Any] | None
    timestamp: NotRequired[Annotated[str, AfterValidator(_check_time)] | float | None]
    sensor_id: NotRequired[Name | int | None]
    id: NotRequired[Name | int | None]


_TEXT = f"text of 1 to {NAME_CHARS_MAX} characters"
_EXPECTED = {
    "type": _TEXT,
    "value": "a finite number, a boolean, text, an object or null",
    "timestamp": "an ISO 8601 time, such as 2027-01-03T03:40:00Z, or an epoch",
    "sensor_id": f"{_TEXT}, or an integer",
    "id": f"{_TEXT}, or an integer",
}
_BATCH = TypeAdapter(Annotated[list[Reading], Field(max_length=READINGS_MAX, fail_fast=True)])
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


def batch_schema() -> dict[str, Any]:
    return {"type": "array", "maxItems": READINGS_MAX, "items": TypeAdapter(Reading).json_schema()}


def checked_payloads(body: bytes) -> tuple[int, list[bytes]]:
    """The number of readings, and JSON arrays that hold them all, each as the device wrote it."""
    document = body.removeprefix(codecs.BOM_UTF8)
    try:
        count = len(_BATCH.validate_json(document))
        items = _split(document)
    except ValidationError as invalid:
        raise _explained(invalid) from None
    except msgspec.DecodeError as error:  # Such as a NaN inside an object, which pydantic lets by.
        raise Refusal(422, f"the body is not JSON: {error}") from None
    if count <= LINES_MAX and len(body) <= PAYLOAD_BYTES_MAX:
        return count, [body] if count else []
    return count, list(_arrays(items))


def _arrays(items: list[msgspec.Raw]) -> Iterator[bytes]:
    first, size = 0, 1
    for index, item in enumerate(items):
        if len(item) + 2 > PAYLOAD_BYTES_MAX:
            raise Refusal(413, f"reading {index} is over {PAYLOAD_BYTES_MAX - 2} bytes")
        if size + len(item) + 1 > PAYLOAD_BYTES_MAX or index - first == LINES_MAX:
            yield msgspec.json.encode(items[first:index])
            first, size = index, 1
        size += len(item) + 1
    if items:
        yield msgspec.json.encode(items[first:])


def _explained(invalid: ValidationError) -> Refusal:
    error = invalid.errors(include_input=False, include_url=False)[0]
    if error["type"] == "too_long":
        return Refusal(413, f"the batch has over {READINGS_MAX} readings; send it in parts")
    index, field = (*error["loc"], None, None)[:2]
    if error["type"] == "json_invalid":
        message = f"the body is not JSON in UTF-8: {error['ctx']['error']}"
    elif index is None:
        message = 'the body must be an array of readings, as in [{"type": "temperature", "value": 21.5}]'
    elif field is None:
        message = f"reading {index} must be an object"
    else:
        fault = "is missing, and must be" if error["type"] == "missing" else "must be"
        message = f"reading {index}: {field} {fault} {_EXPECTED[str(field)]}"
    place = {"loc": ["body", *error["loc"][:2]], "index": index, "field": field}
    return Refusal(422, message, detail=[place | {"msg": message, "type": error["type"]}])
