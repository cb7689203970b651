"""Sample messages, as `dropless tail --json` writes them."""

import base64
import json
from typing import Any, Self

from msgspec import Struct

from core import DroplessError
from writer.mapping.draft import Refusal
from writer.mapping.model import Example
from writer.mapping.near_json import read_json_text
from writer.mapping.texts import brief, storable
from writer.mapping.times import microseconds, read_time

_FORM = 'write one message a line: {"topic": "site/1/data", "payload": "21.5"}'
_RECEIVED_BEFORE_US = 7_000_000_000 * 10**6  # The year 2191.


class Sample(Struct, frozen=True):
    topic: str
    payload: bytes
    received_at: int | None = None
    device: str | None = None

    @classmethod
    def of(cls, example: Example) -> Self:
        received_at = microseconds(example.received_at) if example.received_at else None
        return cls(example.topic, example.payload.encode(), received_at, example.device)


def read_samples(content: bytes, origin: str) -> list[Sample]:
    try:
        values = read_json_text(content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DroplessError(f"{origin}: line {line} is not UTF-8", hint="save the file as UTF-8") from None
    except Refusal as refusal:
        raise DroplessError(f"{origin}: {refusal.detail}", hint=_FORM) from None
    entries = [entry for value in values for entry in (value if type(value) is list else [value])]
    if not entries:
        raise DroplessError(f"{origin} has no messages", hint=_FORM)
    return [_sample(entry, f"{origin}: message {number}") for number, entry in enumerate(entries, 1)]


def _sample(entry: Any, place: str) -> Sample:
    given = {key.strip().lower(): value for key, value in entry.items()} if type(entry) is dict else {}
    topic, device = given.get("topic"), given.get("device")
    if type(topic) is not str or not topic:
        raise DroplessError(f"{place} has no topic", hint=_FORM)
    received_at = _received_at(given.get("received_at"), place)
    return Sample(storable(topic), _payload(given, place), received_at, str(device) if device else None)


def _payload(given: dict[str, Any], place: str) -> bytes:
    if given.get("payload_base64") is not None:
        try:
            return base64.b64decode("".join(str(given["payload_base64"]).split()), validate=True)
        except ValueError:
            raise DroplessError(f"{place}: payload_base64 is not Base64", hint="correct it") from None
    if "payload" not in given:
        raise DroplessError(f"{place} has neither payload nor payload_base64", hint=_FORM)
    payload = given["payload"]
    return (payload if type(payload) is str else json.dumps(payload)).encode(errors="surrogatepass")


def _received_at(value: object, place: str) -> int | None:
    if value is None or value == "":
        return None
    try:
        time = read_time(value, None, 0)
    except ValueError:
        time = None
    if time is None or not 0 <= time < _RECEIVED_BEFORE_US:
        hint = "write it with its offset, as in 2027-01-03T03:40:00Z"
        raise DroplessError(f"{place}: received_at {brief(value)} is not an instant", hint=hint)
    return time
