"""Times as devices state them, in microseconds since 1970."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from email.utils import parsedate_to_datetime
from typing import Any

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
NANOSECONDS_IN = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_CLOCK_LEAD_US = 600_000_000  # How far ahead a clock may run and still be in the repeated hour's second pass.
_EPOCH_TEXT = re.compile(r"(?:/Date\()?(-?[0-9]{1,20})(\.[0-9]{1,20})?(?:(?:[-+][0-9]{4})?\)/)?")
_YEAR_FIRST = re.compile(r"^([0-9]{4})[/.]([0-9]{2})[/.]([0-9]{2})")
_OFFSET_AND_NAME = re.compile(r" ?([-+][0-9]{2}:?[0-9]{2}|Z)(?: [A-Z]{2,5}|\[[\w/+-]+\])?$")  # Go and Java.
_HTTP_DATE = re.compile(r"[A-Z][a-z]{2}, [0-9]")
UTC_SUFFIX = re.compile(r" ?(?:UTC|GMT|Z)$", re.I)
_CHARS_MAX = 100


def microseconds(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


def from_epoch(number: int | float, unit: str | None = None) -> int:
    """With no unit, size tells it: the four units' ranges do not meet between 1973 and 5138."""
    if unit is not None:
        nanoseconds = NANOSECONDS_IN[unit]
    else:
        nanoseconds = 10**9 if number < 1e11 else 10**6 if number < 1e14 else 10**3 if number < 1e17 else 1
    if isinstance(number, int):
        return number * nanoseconds // 1000
    return round(number * (nanoseconds / 1000)) if abs(number) < 1e30 else 0


def read_time(value: object, zone: tzinfo | None, received_at: int, form: str | None = None) -> int | None:
    """None for no time, or a local time with no zone. `form` is an epoch's unit or a strptime format.

    Raises ValueError for what is not a time.
    """
    if type(value) is str:
        if form is None and value[4:5] == "-":  # The usual spelling, quickly.
            try:
                moment = datetime.fromisoformat(value)
                return (
                    round(moment.timestamp() * 1e6) if moment.tzinfo else _placed(moment, zone, received_at)
                )
            except ValueError:
                pass
        return _from_text(value.strip(), zone, received_at, form)
    if type(value) is int or type(value) is float:
        if form is None or form in NANOSECONDS_IN:
            return from_epoch(value, form)
        return read_time(str(value), zone, received_at, form)
    if value is None:
        return None
    if type(value) is dict and is_seconds_and_nanos(value):
        parts = {key.lstrip("_")[0]: int(str(number)) for key, number in value.items()}
        return parts["s"] * 10**6 + parts.get("n", 0) // 1000
    raise ValueError


def is_seconds_and_nanos(value: dict[Any, Any]) -> bool:
    """As protobuf, Firestore and ROS write an instant."""
    names = {str(key).lstrip("_") for key in value}
    seconds = names & {"seconds", "secs", "sec"}
    return bool(seconds) and names - seconds <= {"nanos", "nanoseconds", "nanosec", "nsecs", "nsec"}


def _from_text(text: str, zone: tzinfo | None, received_at: int, form: str | None) -> int | None:
    if not text:
        return None
    if len(text) > _CHARS_MAX:
        raise ValueError
    if form is not None and form not in NANOSECONDS_IN:
        in_utc = UTC_SUFFIX.search(form) and UTC_SUFFIX.search(text)
        return _placed(datetime.strptime(text, form), UTC if in_utc else zone, received_at)
    if epoch := _EPOCH_TEXT.fullmatch(text):
        whole, fraction = int(epoch[1]), float(epoch[2] or 0)
        return from_epoch(whole + fraction if fraction else whole, form)
    if _HTTP_DATE.match(text):
        try:
            return _placed(parsedate_to_datetime(text), zone, received_at)
        except OverflowError:
            raise ValueError from None
    text = _OFFSET_AND_NAME.sub(r"\1", UTC_SUFFIX.sub("Z", _YEAR_FIRST.sub(r"\1-\2-\3", text)))
    return _placed(datetime.fromisoformat(text), zone, received_at)


def _placed(moment: datetime, zone: tzinfo | None, received_at: int) -> int | None:
    if moment.tzinfo is not None:
        return (moment - EPOCH) // MICROSECOND
    if zone is None:
        return None
    as_utc = (moment - _NAIVE_EPOCH) // MICROSECOND
    first, second = zone.utcoffset(moment), zone.utcoffset(moment.replace(fold=1))
    assert first is not None and second is not None
    # In the hour that autumn repeats, it is the second pass unless that had yet to come on arrival.
    if second < first and as_utc - second // MICROSECOND <= received_at + _CLOCK_LEAD_US:
        return as_utc - second // MICROSECOND
    return as_utc - first // MICROSECOND
