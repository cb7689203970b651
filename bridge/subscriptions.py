"""Which filters the bridge subscribes to, and which of the messages it keeps."""

from collections.abc import Sequence
from itertools import combinations, zip_longest

from core.contract import check_filter, filter_matches, filters_overlap
from core.settings.field import Mqtt


class Subscriptions:
    def __init__(self, mqtt: Mqtt) -> None:
        for topic_filter in (*mqtt.subscribe, *mqtt.exclude):
            check_filter(topic_filter)
        self.filters = without_overlaps(mqtt.subscribe)
        self._asked_for = () if set(self.filters) <= set(mqtt.subscribe) else mqtt.subscribe
        self._excluded = mqtt.exclude
        # On the user's own broker, the rest of to/ may be in use for something else.
        self._downward = ("to/+/receipts", "to/+/commands", "to/+/acks") if mqtt.url else ("to/#",)
        self._narrowed = bool(self._asked_for or self._excluded)

    def keeps(self, topic: str) -> bool:
        if topic.startswith("to/") and _any_matches(self._downward, topic):
            return False
        if not self._narrowed:
            return True
        return not _any_matches(self._excluded, topic) and (
            not self._asked_for or _any_matches(self._asked_for, topic)
        )


def without_overlaps(filters: Sequence[str]) -> list[str]:
    """A broker may send a copy for each filter that matches, so two that overlap become one wider one."""
    disjoint = sorted(set(filters))
    while pair := next((pair for pair in combinations(disjoint, 2) if filters_overlap(*pair)), None):
        disjoint = sorted({*disjoint} - {*pair} | {_covering(*pair)})
    return disjoint


def _covering(one: str, other: str) -> str:
    levels: list[str] = []
    for mine, theirs in zip_longest(one.split("/"), other.split("/")):
        if "#" in (mine, theirs):
            return "/".join([*levels, "#"])
        levels.append(mine if mine == theirs else "+")
    return "/".join(levels)


def _any_matches(filters: Sequence[str], topic: str) -> bool:
    return any(filter_matches(topic_filter, topic) for topic_filter in filters)
