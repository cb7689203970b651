"""Topic patterns: MQTT's filters, with named levels."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Generic, TypeVar

from writer.mapping.mistakes import Mistake

CONTRACT_ROOTS = ("devices", "outbox")
ONE, MANY, REST = "+", "+#", "#"  # One level, one or more, and any number. No literal level has + or #.

_NAMED = re.compile(r"\{([A-Za-z_]\w*)(#?)\}")
T = TypeVar("T")


class Pattern:
    """A wildcard in the first level does not match devices/ or outbox/, so it cannot take the contract's."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[str] = []
        levels, expressions = [], []
        for level in text.split("/"):
            if named := _NAMED.fullmatch(level):
                self.names.append(named[1])
                levels.append(MANY if named[2] else ONE)
                expressions.append("/(.*)" if named[2] else "/([^/]*)")
            elif level in (ONE, REST) or not set(level) & set("+#{}"):
                levels.append(level)
                expressions.append({ONE: "/[^/]*", REST: "(?:/.*)?"}.get(level, "/" + re.escape(level)))
            else:
                hint = "a wildcard fills a whole level: +, #, {name}, or {name#} for several levels"
                raise Mistake(f"{text!r} has the level {level!r}", hint=hint)
        if not text:
            raise Mistake("the topic is empty", hint='give a pattern, such as "tele/{unit}/SENSOR"')
        if REST in levels[:-1] or levels.count(MANY) + levels.count(REST) > 1:
            raise Mistake(f"{text!r} is ambiguous", hint="use either one {name#}, or # as the last level")
        if len(set(self.names)) < len(self.names):
            raise Mistake(f"{text!r} uses a name twice", hint="give each level its own")
        self.levels = tuple(levels)
        self._expression = re.compile("".join(expressions), re.DOTALL)

    def match(self, topic: str) -> dict[str, str] | None:
        """The named levels."""
        if topic.partition("/")[0] in CONTRACT_ROOTS and self.levels[0] not in CONTRACT_ROOTS:
            return None
        match = self._expression.fullmatch("/" + topic)
        return dict(zip(self.names, match.groups(), strict=True)) if match else None

    def meets(self, other: "Pattern") -> bool:
        """Whether some topic matches both."""
        roots = {self.levels[0], other.levels[0]}
        if len(roots) == 2 and roots & set(CONTRACT_ROOTS):
            return False
        ours, theirs = _unrolled(self.levels), _unrolled(other.levels)

        @cache
        def rest_meets(i: int, j: int) -> bool:
            a, b = ours[i] if i < len(ours) else None, theirs[j] if j < len(theirs) else None
            if a is None or b is None:
                return set(ours[i:] + theirs[j:]) <= {REST}
            if REST in (a, b):
                return rest_meets(i + 1, j) or rest_meets(i, j + 1)
            return (a == b or ONE in (a, b)) and rest_meets(i + 1, j + 1)

        return rest_meets(0, 0)


def _unrolled(levels: Iterable[str]) -> list[str]:
    return [part for level in levels for part in ((ONE, REST) if level == MANY else (level,))]


class TopicIndex(Generic[T]):
    """A trie, so that finding a topic's patterns does not slow with their number."""

    def __init__(self) -> None:
        self._below: dict[str, TopicIndex[T]] = {}
        self._ending: list[tuple[Pattern, T]] = []
        self._open: list[tuple[Pattern, T]] = []  # Their next level is a wildcard for several.

    def add(self, pattern: Pattern, item: T) -> None:
        node = self
        for level in pattern.levels:
            if level in (MANY, REST):
                node._open.append((pattern, item))
                return
            node = node._below.setdefault(level, TopicIndex())
        node._ending.append((pattern, item))

    def find(self, topic: str) -> list[T]:
        found, nodes = [], [self]
        for level in topic.split("/"):
            found += [entry for node in nodes for entry in node._open]
            nodes = [node._below[key] for node in nodes for key in {level, ONE} if key in node._below]
            if not nodes:
                break
        found += [entry for node in nodes for entry in node._open + node._ending]
        # Hundreds of mappings by type share one pattern.
        matching = {
            pattern for pattern in {pattern for pattern, _ in found} if pattern.match(topic) is not None
        }
        return [item for pattern, item in found if pattern in matching]
