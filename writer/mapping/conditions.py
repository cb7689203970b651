"""Tests on a value, and rules that hold only for some devices or dates."""

import fnmatch
import re
from typing import Self

from msgspec import Struct

from writer.mapping.model import Test
from writer.mapping.paths import as_text


def any_like(names: list[str]) -> re.Pattern[str] | None:
    """Only * is a wildcard, since names may hold brackets."""
    globs = (re.sub(r"[\[?]", r"[\g<0>]", name) for name in names)
    return re.compile("|".join(map(fnmatch.translate, globs))) if names else None


class Condition(Struct, frozen=True):
    one_of: frozenset[str] | None
    none_of: frozenset[str]
    exists: bool | None
    like: re.Pattern[str] | None = None

    @classmethod
    def of(cls, test: Test) -> Self:
        one_of = None if test.one_of is None else frozenset(map(as_text, test.one_of))
        exists = test.exists if one_of is None and not test.like else True
        return cls(one_of, frozenset(map(as_text, test.none_of)), exists, any_like(test.like))

    def holds(self, value: object) -> bool:
        if value is None or self.exists is False:
            return value is None and not self.exists
        if self.one_of is None and self.like is None and not self.none_of:
            return True
        text = as_text(value)
        if self.like is not None and not self.like.match(text):
            return False
        return text not in self.none_of and (self.one_of is None or text in self.one_of)

    def excludes(self, other: "Condition") -> bool:
        if {self.exists, other.exists} == {True, False}:
            return True
        listed = self.one_of if self.one_of is not None else other.one_of
        return listed is not None and not any(self.holds(text) and other.holds(text) for text in listed)


class Scope(Struct, frozen=True):
    """Where a rule holds."""

    devices: re.Pattern[str] | None
    sensors: re.Pattern[str] | None
    since: float
    until: float

    def holds(self, device: str, sensor: str | None, time: int) -> bool:
        return (
            self.since <= time < self.until
            and (self.devices is None or self.devices.match(device) is not None)
            and (self.sensors is None or self.sensors.match(sensor or "") is not None)
        )
