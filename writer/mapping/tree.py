"""The paths that a shape reads, as one tree: a single pass fills every slot and notices what is left."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from writer.mapping.conversions import Converter
from writer.mapping.draft import Refusal
from writer.mapping.mistakes import Mistake
from writer.mapping.near_json import read_json_text
from writer.mapping.outcome import BAD_FIELD
from writer.mapping.paths import Key, Select, selected, spell
from writer.mapping.texts import brief

Slots = list[Any]  # A row's columns, then whatever else its shape has read.
_SCALARS = frozenset((str, int, float, bool))


class Reader(NamedTuple):
    slot: int
    convert: Converter
    column: str
    as_is: type | None = None  # Values of this type need no converting.

    def refusal(self, path: str, value: object, why: ValueError) -> Refusal:
        return Refusal(BAD_FIELD, f"{path or 'the payload'}: {brief(value)} {why}", self.column)


Unread = tuple[str, Key | None, Any]  # The parent's path, the key under it, and the value.
Notes = list[Refusal | Unread]


class Node:
    __slots__ = (
        "as_is", "children", "container", "is_float", "path", "quiet", "raw", "readers", "selector", "slot",
    )  # fmt: skip

    def __init__(self, path: str = "") -> None:
        self.path = path
        self.children: dict[Key, Node] = {}
        self.selector: str | None = None  # The field that tells this list's elements apart.
        self.readers: list[Reader] = []
        self.raw: int | None = None  # The slot for the value as it came.
        self.container: int | None = None  # The slot for a value whose elements are rows.
        self.quiet: bool | None = None  # Whether nothing here counts as unread. None is as above.
        # The short cut, set by finish(): values of these types go straight to one slot.
        self.as_is: frozenset[type] = frozenset()
        self.slot = 0
        self.is_float = False

    def below(self, keys: Iterable[Key]) -> "Node":
        node = self
        for key in keys:
            if isinstance(key, Select):
                node.selector = node.selector or key.field
            node.children.setdefault(key, Node(spell([key], node.path)))
            ways = {key.field if isinstance(key, Select) else None for key in node.children}
            if len(ways) > 1:
                raise Mistake(f"{node.path!r} is indexed in two ways", hint="pick its elements by one field")
            node = node.children[key]
            if isinstance(key, Select):
                node.below([key.field]).quiet = True
        return node

    def finish(self, quiet: bool = False) -> None:
        if self.quiet is None:
            self.quiet = quiet
        if not self.children and self.container is None:
            if self.raw is not None and not self.readers:
                self.as_is, self.slot = _SCALARS, self.raw
            elif self.raw is None and len(self.readers) == 1 and (kind := self.readers[0].as_is):
                self.as_is, self.slot, self.is_float = frozenset([kind]), self.readers[0].slot, kind is float
        for child in self.children.values():
            child.finish(self.quiet)


def walk(node: Node, value: Any, slots: Slots, notes: Notes) -> None:
    children = node.children
    if children or node.container is not None:
        if type(value) is str and value.startswith(("{", "[")):  # JSON inside a JSON string.
            with suppress(Refusal):
                value = read_json_text(value)[0]
        if type(value) is dict:
            items: Iterable[tuple[Key, Any]] = value.items()
        elif type(value) is list:
            items = selected(value, node.selector) if node.selector else enumerate(value)
        else:
            return _read(node, value, slots, notes)
        if node.container is not None:
            slots[node.container] = value
        for key, item in items:
            child = children.get(key)
            if child is None:
                if node.container is None and not node.quiet and item is not None:
                    notes.append((node.path, key, item))
            elif type(item) in child.as_is:
                slots[child.slot] = item
            elif child.is_float and type(item) is int and -1e300 < item < 1e300:
                slots[child.slot] = float(item)
            elif item is not None:
                walk(child, item, slots, notes)
        return None
    return _read(node, value, slots, notes)


def _read(node: Node, value: Any, slots: Slots, notes: Notes) -> None:
    for reader in node.readers:
        try:
            slots[reader.slot] = reader.convert(value)
        except ValueError as why:
            notes.append(reader.refusal(node.path, value, why))
    if node.raw is not None:
        slots[node.raw] = value
    elif not node.readers and not node.quiet:
        notes.append((node.path, None, value))
