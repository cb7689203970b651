"""Timestamps, as callers give them and as they are sent. In between they are epoch microseconds."""

from __future__ import annotations

import functools
import re
from datetime import datetime, timedelta, timezone

from edge_sensor.errors import InvalidReading

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_MICROSECOND = timedelta(microseconds=1)
_END = 253_402_300_800_000_000  # The year 10000.
# Python 3.9's fromisoformat reads only what isoformat writes.
_ISO = re.compile(
    r"(\d{4})-?(\d\d)-?(\d\d)[T ](\d\d):?(\d\d)(?::?(\d\d)(?:[.,](\d+))?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?",
    re.IGNORECASE | re.ASCII,
)


def microseconds(timestamp: object) -> int:
    moment = _parse(timestamp) if isinstance(timestamp, str) else timestamp
    if isinstance(moment, datetime):
        if moment.utcoffset() is None:
            raise InvalidReading(
                f"timestamp {str(timestamp)!r} has no time zone; add one, such as Z or timezone.utc"
            )
        count: float = (moment - _EPOCH) // _MICROSECOND
    elif isinstance(moment, (int, float)) and not isinstance(moment, bool):
        # Seconds, or else the finer unit that gives a date before the year 5138.
        count = next((moment * 10**6 // unit for unit in (1, 10**3, 10**6) if moment < 1e11 * unit), -1)
        if moment >= 1e17:
            count = moment // 1000
    else:
        raise InvalidReading(f"timestamp {timestamp!r:.60} is not a datetime, ISO 8601 text or an epoch time")
    if not 0 <= count < _END:
        raise InvalidReading(f"timestamp {timestamp!r:.60} is not between 1970 and 9999; leave it out")
    return int(count)


def _parse(text: str) -> datetime | None:
    match = _ISO.fullmatch(text.strip())
    if match is None:
        return None
    *fields, fraction, zone = match.groups("")
    year, month, day, hour, minute, second = (int(field or 0) for field in fields)
    try:
        moment = datetime(year, month, day, hour, minute, second, int(fraction[:6].ljust(6, "0")))
        if zone[:1] not in ("+", "-"):
            return moment.replace(tzinfo=timezone.utc if zone else None)
        offset = timedelta(hours=int(zone[1:3]), minutes=int(zone[3:].lstrip(":") or 0))
        return moment.replace(tzinfo=timezone(-offset if zone[0] == "-" else offset))
    except ValueError:
        return None


def iso(count: int) -> bytes:
    seconds, fraction = divmod(count, 1_000_000)
    return b"%s.%06dZ" % (_iso_seconds(seconds), fraction) if fraction else _iso_seconds(seconds) + b"Z"


@functools.lru_cache(maxsize=4)
def _iso_seconds(seconds: int) -> bytes:
    return (_EPOCH + timedelta(seconds=seconds)).isoformat()[:19].encode()
