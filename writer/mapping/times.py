"""Times as devices state them, in microseconds since 1970."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
NANOSECONDS_IN = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

_CLOCK_LEAD_US = 600_000_000  # How far ahead a clock may run and still be in the repeated hour's second pass.
_EPOCH_TEXT = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
_YEAR_FIRST = re.compile(r"^([0-9]{4})[/.]([0-9]{2})[/.]([0-9]{2})")
_UTC_SUFFIX = re.compile(r" ?(?:UTC|GMT|Z)$", re.I)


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
        text = value.strip()
        if not text:
            return None
        if form is not None and form not in NANOSECONDS_IN:
            return _placed(datetime.strptime(text, form), zone, received_at)
        if _EPOCH_TEXT.fullmatch(text):
            whole = Decimal(text) == int(Decimal(text))
            return from_epoch(int(Decimal(text)) if whole else float(text), form)
        moment = datetime.fromisoformat(_UTC_SUFFIX.sub("Z", _YEAR_FIRST.sub(r"\1-\2-\3", text)))
        return _placed(moment, zone, received_at)
    if type(value) is int or type(value) is float:
        if form is None or form in NANOSECONDS_IN:
            return from_epoch(value, form)
        return read_time(str(value), zone, received_at, form)
    if value is None:
        return None
    raise ValueError(value)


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
