"""Devices, sensors, types and ids, as payloads give them."""

from edge_sensor.protocol import NAME_CHARS_MAX
from writer.mapping.draft import Refusal
from writer.mapping.outcome import BAD_NAME
from writer.mapping.texts import REPLACEMENT, brief, storable


def read_name(value: object, field: str) -> str | None:
    """A long name is refused, since cutting it could make two names one."""
    if type(value) is str and value.isprintable() and len(value) <= NAME_CHARS_MAX:
        return value or None
    if value is None:
        return None
    if type(value) not in (str, int, float):
        raise Refusal(BAD_NAME, f"{field} must be text or a number, not {brief(value)}", field)
    name = storable(str(value))
    if len(name) > NAME_CHARS_MAX:
        raise Refusal(BAD_NAME, f"{field} is longer than {NAME_CHARS_MAX} characters: {brief(name)}", field)
    return name or None


def read_id(value: object) -> str | None:
    """An id that lost bytes or digits in decoding may equal another, so it identifies nothing."""
    name = read_name(value, "id")
    blurred = name is None or REPLACEMENT in name or (type(value) is float and abs(value) >= 2**53)
    return None if blurred else name
