"""JSON as firmware writes it."""

import json
import math
import re
from typing import Any

import msgspec

from writer.mapping.draft import Refusal
from writer.mapping.limits import NESTING_MAX
from writer.mapping.outcome import MALFORMED, TOO_DEEP

NOT_STRICT_JSON = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_decode_strictly = msgspec.json.Decoder().decode
# Strings come first, so that what is inside them is passed over. "ovf" is how Arduino prints an overflow.
_STRING_OR_NON_NUMBER = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|[-+]?\b(?:nan|infinity|inf|ovf)\b', re.I | re.S)
_SPACE = re.compile(r"[\s\0]*")


def _finite(digits: str) -> float | None:
    number = float(digits)
    return number if math.isfinite(number) else None


_LENIENT = json.JSONDecoder(strict=False, parse_float=_finite)


def payload_text(payload: bytes, encoding: str = "utf-8") -> str:
    return payload.decode(encoding, "replace").lstrip("\ufeff").rstrip("\0 \t\r\n").lstrip(" \r\n")


def read_json(payload: bytes) -> list[Any]:
    """The payload's values: usually one, none if it is blank, several if it is JSON Lines."""
    try:
        values = [_decode_strictly(payload)]
    except NOT_STRICT_JSON:
        return read_json_text(payload_text(payload))
    if may_be_too_deep(payload):
        _check_nesting(values)
    return values


def may_be_too_deep(payload: bytes) -> bool:
    return len(payload) > 2 * NESTING_MAX and payload.count(b"{") + payload.count(b"[") > NESTING_MAX


def read_json_text(text: str) -> list[Any]:
    text = _STRING_OR_NON_NUMBER.sub(lambda match: match[1] or "null", text).strip()
    values: list[Any] = []
    position = 0
    while position < len(text):
        try:
            value, end = _LENIENT.raw_decode(text, position)
        except RecursionError:
            raise _too_deep() from None
        except ValueError as error:
            raise Refusal(MALFORMED, f"not JSON: {error}") from None
        if not isinstance(value, dict | list) and (values or end < len(text)):
            raise Refusal(MALFORMED, f"not JSON: extra data at character {position if values else end}")
        values.append(value)
        space = _SPACE.match(text, end)
        position = space.end() if space else end
    _check_nesting(values)
    return values


def _check_nesting(level: list[Any]) -> None:
    for _ in range(NESTING_MAX + 1):
        containers = [value for value in level if type(value) in (dict, list)]
        if not containers:
            return
        level = [item for value in containers for item in (value.values() if type(value) is dict else value)]
    raise _too_deep()


def _too_deep() -> Refusal:
    return Refusal(TOO_DEEP, f"nested more than {NESTING_MAX} levels deep")
