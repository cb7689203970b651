"""Which device sent a message. MQTT does not say, so the topic does."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from core.contract import device_and_channel

_REMEMBERED_CHARS_MAX = 8 << 20


class Grant(NamedTuple):
    valid_from: int
    device: str


@dataclass
class _Level:
    below: dict[str, "_Level"] = field(default_factory=dict)
    grants: list[Grant] = field(default_factory=list)


class Senders:
    def __init__(self, grants: Iterable[tuple[str, str, int]]) -> None:
        """Each grant is a topic filter, its device, and when it began."""
        self._root = _Level()
        for topic_filter, device, valid_from in grants:
            level = self._root
            for name in topic_filter.split("/"):
                level = level.below.setdefault(name, _Level())
            level.grants.append(Grant(valid_from, device))
        self._known: dict[str, list[Grant]] = {}
        self._known_chars = 0

    def of(self, topic: str, received_at: int) -> str | None:
        grants = self._known.get(topic)
        if grants is None:
            grants = self._look_up(topic)
        # A grant's end is not checked: what waited in the broker when it ended is still that device's.
        for valid_from, device in grants:
            if valid_from <= received_at:
                return device
        return grants[-1].device if grants else None

    def _look_up(self, topic: str) -> list[Grant]:
        """The grants that ever covered the topic, newest first."""
        if named := device_and_channel(topic):
            grants = [Grant(0, named[0])]
        else:
            grants, levels = [], [self._root]
            for name in topic.split("/"):
                grants += _granted_below(levels)
                levels = [level.below[key] for level in levels for key in (name, "+") if key in level.below]
            grants += _granted_below(levels) + [grant for level in levels for grant in level.grants]
        self._known_chars += len(topic) + 100
        if self._known_chars > _REMEMBERED_CHARS_MAX:
            self._known, self._known_chars = {}, 0
        self._known[topic] = grants = sorted(grants, reverse=True)
        return grants


def _granted_below(levels: list[_Level]) -> list[Grant]:
    return [grant for level in levels if "#" in level.below for grant in level.below["#"].grants]
