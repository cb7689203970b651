"""A shape's rule for a row's time."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

from writer.mapping.conditions import Scope
from writer.mapping.conversions import read_number
from writer.mapping.draft import Draft, Refusal
from writer.mapping.mistakes import Mistake, suggestion
from writer.mapping.model import TimeSpec
from writer.mapping.outcome import BAD_TIME
from writer.mapping.sources import Sources
from writer.mapping.texts import brief
from writer.mapping.times import EPOCH, NANOSECONDS_IN, UTC_SUFFIX, read_time
from writer.mapping.tree import Slots

_OFFSET = re.compile(r"(?:UTC)?([-+])([01]?[0-9])(?::?([0-5][0-9]))?", re.I)
_ZONE_NAMES: dict[str, str] = {}


def find_zone(name: str) -> tzinfo:
    if offset := _OFFSET.fullmatch(name.strip()):
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(size if offset[1] == "+" else -size)
    if not _ZONE_NAMES:
        # "localtime" would make the rows depend on which server wrote them.
        _ZONE_NAMES.update({known.lower(): known for known in available_timezones() - {"localtime"}})
    known = _ZONE_NAMES.get(name.strip().lower().replace(" ", "_"))
    if known is None:
        hint = suggestion(name, _ZONE_NAMES.values(), "name one such as Europe/Amsterdam, UTC or +05:30")
        raise Mistake(f"unknown zone {name!r}", hint=hint)
    return ZoneInfo(known)


class Clock:
    def __init__(
        self, spec: TimeSpec, sources: Sources, zone: tzinfo | None, zones: Sequence[tuple[Scope, tzinfo]]
    ) -> None:
        if not spec.path and not spec.plus:
            raise Mistake("no path", hint='say where the time is, as in: path = "timestamp"')
        stated = sources.source(spec.path)
        self._stated = stated.get
        self.slot = None if spec.plus or zones else stated.slot  # Set if one value is all that matters.
        self._plus = sources.source(spec.plus).get if spec.plus else None
        unit = spec.plus_unit
        self._plus_us = NANOSECONDS_IN[unit] / 1000 if isinstance(unit, str) else unit * 1e6
        self.form = _checked_form(spec.format)
        self.zone, self._zones = zone, zones
        self._field = ", ".join(spec.path or spec.plus)
        local = spec.format.lower() == "auto" or lacks_offset(spec.format)
        self.needs_zone = local and bool(spec.path) and zone is None

    def read(self, slots: Slots, device: str, sensor: str | None, draft: Draft) -> int | None:
        """None unless the device stated a time that can be believed."""
        zone = self.zone
        for scope, other in self._zones:
            if scope.holds(device, sensor, draft.received_at):
                zone = other
                break
        value = stated = self._stated(slots)
        try:
            time = read_time(stated, zone, draft.received_at, self.form)
            if self._plus is not None and (value := self._plus(slots)) is not None:
                offset = round(float(read_number(value) or 0) * self._plus_us)
                if time is not None:
                    time += offset
                elif stated is None and offset:
                    time = draft.received_at + offset
        except (ValueError, OverflowError):
            expected = f"a time in the format {self.form}" if self.form else "ISO 8601 or an epoch"
            raise Refusal(BAD_TIME, f"{brief(value)} is not {expected}", self._field) from None
        return time if time is not None and draft.earliest <= time <= draft.latest else None


def lacks_offset(form: str) -> bool:
    return "%" in form and "%z" not in form and ("%Z" in form or not UTC_SUFFIX.search(form))


def _checked_form(form: str) -> str | None:
    if form.lower() in ("auto", "instant"):
        return None
    if form.lower() in NANOSECONDS_IN:
        return form.lower()
    try:
        if datetime.strptime(EPOCH.strftime(form), form).year == EPOCH.year:
            return form
    except (ValueError, re.error):
        pass
    hint = "use auto, instant, s, ms, us, ns, or a format with a year, such as %d.%m.%Y %H:%M:%S"
    raise Mistake(f"{form!r} is not a time format", hint=hint, key="format")
