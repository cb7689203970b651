"""Times as people give them. One that could mean two instants is refused, never guessed."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from core import DroplessError

TICK = timedelta(microseconds=1)  # PostgreSQL's resolution.
EARLIEST, LATEST = datetime(1900, 1, 1, tzinfo=UTC), datetime(3000, 1, 1, tzinfo=UTC)
AROUND = "5m"  # How far a question about an instant looks to each side, unless told.

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(ms|s|m|h|d|w)")
_DURATION_MAX = timedelta(days=36_600)
_INSTANT = re.compile(
    r"(?P<date>\d{4}-\d\d-\d\d)"
    r"(?:(?:T| +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r" ?(?P<offset>Z|UTC|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)


@dataclass(frozen=True)
class Span:
    """From `start`, up to but not including `end`. Both are in UTC."""

    start: datetime = EARLIEST
    end: datetime = LATEST

    def within(self, other: "Span") -> "Span":
        return Span(max(self.start, other.start), min(self.end, other.end))


@cache
def _zone_names() -> dict[str, str]:
    # "localtime" is whatever this machine is set to, which the asker cannot see.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def parse_zone(name: str | None) -> tzinfo | None:
    if name is None:
        return None
    if (known := _zone_names().get(name.strip().lower())) is None:
        raise DroplessError(f"unknown time zone {name!r}", hint="name one such as Europe/Amsterdam or UTC")
    return ZoneInfo(known)


def parse_duration(text: str) -> timedelta:
    match = _DURATION.fullmatch(text.strip())
    seconds = float(match[1]) * _UNITS[match[2]] if match else 0
    if not _UNITS["ms"] <= seconds <= _DURATION_MAX.total_seconds():
        raise DroplessError(
            f"{text!r} is not a duration from 1 ms to 100 years", hint="write it like 30s, 5m, 2h, 7d or 4w"
        )
    return timedelta(seconds=seconds)


def parse_time(text: str, zone: tzinfo | None, now: datetime) -> datetime:
    spelled = text.strip()
    if spelled.lower() == "now":
        return now
    if spelled.startswith("-"):
        return now - parse_duration(spelled[1:])
    stated = _parse_instant(spelled)
    if stated.tzinfo is not None:
        return stated.astimezone(UTC)
    if zone is None:
        raise DroplessError(
            f"{text!r} has no offset, and no zone was given",
            hint="give a zone such as Europe/Amsterdam, or end the time with Z or an offset such as +01:00",
        )
    first, second = (stated.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if first.utcoffset() != second.utcoffset():
        skipped = first.astimezone(UTC) > second.astimezone(UTC)
        raise DroplessError(
            f"{text!r} {'does not exist' if skipped else 'happens twice'} in {zone}, where the clocks change",
            hint=f"write {first.isoformat()} or {second.isoformat()}",
        )
    return first.astimezone(UTC)


def _parse_instant(text: str) -> datetime:
    refusal = DroplessError(
        f"{text!r} is not a date and time from 1900 to 2999",
        hint="write it like 2027-01-03 03:40, 2027-01-03T03:40+01:00 (in a URL, + is %2B), -2h or now",
    )
    if (match := _INSTANT.fullmatch(text.upper())) is None:
        raise refusal
    clock = f"{match['hour'] or 0:0>2}{match['rest'] or ':00'}{(match['offset'] or '').replace('UTC', 'Z')}"
    try:
        stated = datetime.fromisoformat(f"{match['date']}T{clock}")
    except ValueError:
        raise refusal from None
    if not EARLIEST.year <= stated.year < LATEST.year:
        raise refusal
    return stated


def span_between(start: str | None, end: str | None, zone: tzinfo | None, now: datetime) -> Span:
    span = Span(
        EARLIEST if start is None else parse_time(start, zone, now),
        LATEST if end is None else parse_time(end, zone, now),
    )
    if span.start >= span.end:
        raise DroplessError(
            f"the range from {start!r} to {end!r} is empty", hint="put the earlier time first"
        )
    return span


def span_around(instant: datetime, window: str) -> Span:
    """Both ends are included."""
    reach = parse_duration(window)
    return Span(instant - reach, instant + reach + TICK)
