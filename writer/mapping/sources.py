"""Turns the paths and templates of one shape into slots, and into ways of getting their values back."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

from writer.mapping.mistakes import Mistake
from writer.mapping.paths import ROOT, Each, Key, Path, as_text, parse_path, parse_source, parse_steps, spell
from writer.mapping.tree import Node, Slots

NOT_IN_PAYLOAD = -1


class Source(NamedTuple):
    get: Callable[[Slots], Any]
    depth: int  # The deepest level of rows that it depends on, or NOT_IN_PAYLOAD.
    reads_values: bool  # False if it is made only of topic levels and the rows' keys.
    slot: int | None = None  # Where its value is, if it is simply one of the payload's.


class Level:
    """The whole document, or each element of one repeated part."""

    def __init__(self, path: str, each: Each | None, holder: Node | None, key_slot: int) -> None:
        self.path = path
        self.each = each
        self.holder = holder  # The node, one level up, whose value has the elements.
        self.key_slot = key_slot
        self.root = Node()
        self.rest: list[str] = []  # The paths under which each unread value gets a row.
        self.measured: list[int] = []  # Columns that make a row of this level worth storing.


class Sources:
    def __init__(self, columns: int, topic_levels: Collection[str], rows: str | None) -> None:
        self.slot_count = columns
        self.topic_levels = topic_levels
        self.topic_slots: dict[str, int] = {}  # By a level's name, or "name?key" for a URL-encoded one.
        self.levels = [Level("", None, None, self.new_slot())]
        keys: list[Key] = []
        for step in parse_steps((rows or "").removeprefix("$.")):
            if isinstance(step, Each):
                self._add_level(keys, step)
                keys = []
            else:
                keys.append(step)
        if keys:
            raise Mistake(
                f"{rows!r} does not end in a repeated part",
                hint=f'write "{rows}[*]" for an array, or "{rows}.{{name}}" for the keys of an object',
            )

    def _add_level(self, keys: list[Key], each: Each) -> None:
        if each.name in self.topic_levels:
            raise Mistake(f"{{{each.name}}} is already a topic level", hint="choose another name")
        above = self.levels[-1]
        holder = above.root.below(keys)
        holder.container = self.new_slot()
        path = spell(keys, above.path)
        path += f"[{each.brackets}]" if each.brackets else ".*" if path else "*"
        self.levels.append(Level(path, each, holder, self.new_slot()))

    def new_slot(self) -> int:
        self.slot_count += 1
        return self.slot_count - 1

    def node(self, path: Path) -> tuple[Node, int]:
        """With its level."""
        depth = 0 if path.up == ROOT else len(self.levels) - 1 - path.up
        if depth < 0:
            raise Mistake("^ leads above the message", hint="use one ^ for each repeated part of `rows`")
        return self.levels[depth].root.below(path.keys), depth

    def source(self, alternatives: Sequence[str], *, whole: bool = False) -> Source:
        """With `whole`, a template that lacks any part has no value."""
        found = [self._one(text, whole) for text in alternatives]
        if len(found) == 1:
            return found[0]
        return _joined(partial(_first, [source.get for source in found]), found)

    def topic_slot(self, name: str) -> int | None:
        if name.partition("?")[0] not in self.topic_levels:
            return None
        if name not in self.topic_slots:
            self.topic_slots[name] = self.new_slot()
        return self.topic_slots[name]

    def _one(self, text: str, whole: bool) -> Source:
        parsed = parse_source(text)
        if isinstance(parsed, Path):
            return self._raw(parsed)
        parts = [self._named(name) for name in parsed.names]
        if parsed.literals == ("", ""):
            return parts[0]
        return _joined(partial(_filled, parsed.literals, [part.get for part in parts], whole), parts)

    def _named(self, name: str) -> Source:
        if (slot := self.topic_slot(name)) is not None:
            return Source(itemgetter(slot), NOT_IN_PAYLOAD, False)
        for depth, level in enumerate(self.levels):
            if level.each and level.each.name == name:
                return Source(itemgetter(level.key_slot), depth, False)
        return self._raw(parse_path(name))

    def _raw(self, path: Path) -> Source:
        node, depth = self.node(path)
        if node.raw is None:
            node.raw = self.new_slot()
        return Source(itemgetter(node.raw), depth, True, node.raw)


def _joined(get: Callable[[Slots], Any], parts: list[Source]) -> Source:
    depth = max((part.depth for part in parts), default=NOT_IN_PAYLOAD)
    return Source(get, depth, any(part.reads_values for part in parts))


def _first(getters: list[Callable[[Slots], Any]], slots: Slots) -> Any:
    for get in getters:
        if (value := get(slots)) is not None:
            return value
    return None


def _filled(
    literals: tuple[str, ...], getters: list[Callable[[Slots], Any]], whole: bool, slots: Slots
) -> str | None:
    """Parts that are missing at the end take their separators with them."""
    text, pending = "", ""
    for literal, get in zip(literals, getters, strict=False):
        value = get(slots)
        pending += literal
        if value is not None and value != "":
            text += pending + (value if type(value) is str else as_text(value))
            pending = ""
        elif whole:
            return None
    return text + literals[-1] if text else None
