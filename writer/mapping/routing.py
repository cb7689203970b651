"""Which shape takes a document, found as quickly among hundreds of mappings as among two."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from writer.mapping.draft import Draft, Refusal
from writer.mapping.formats import Parser
from writer.mapping.near_json import NOT_STRICT_JSON
from writer.mapping.paths import as_text, look_up
from writer.mapping.rows import make_rows
from writer.mapping.shape import Shape
from writer.mapping.shortcut import Shortcut
from writer.mapping.tree import Slots

# A shortcut's `read`, and the device and the sensor that a topic gives it.
Direct = tuple[Callable[[bytes, int, Draft, str | None, str | None], bool], str | None, str | None]


class _Typed(msgspec.Struct, gc=False):
    type: str


_decode_type = msgspec.json.Decoder(_Typed).decode


class Choice:
    """Shapes that share a topic and a parser, indexed by the field that most of their conditions test."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self.table = shapes[0].table
        self.certain = None if shapes[0].when else shapes[0]
        tested = Counter(keys for s in shapes for keys, test in s.when.items() if test.one_of is not None)
        self._keys = tested.most_common(1)[0][0] if tested else None
        self._others: list[Shape] = []
        self._by_value: dict[str, list[Shape]] = {}
        for shape in shapes:
            test = shape.when.get(self._keys) if self._keys is not None else None
            if test is None or test.one_of is None:
                for candidates in (self._others, *self._by_value.values()):
                    candidates.append(shape)
            else:
                for value in test.one_of:
                    self._by_value.setdefault(value, self._others.copy()).append(shape)

    def pick(self, document: Any) -> Shape | None:
        candidates = self._others
        if self._keys is not None and (value := look_up(document, self._keys)) is not None:
            candidates = self._by_value.get(value if type(value) is str else as_text(value), candidates)
            if candidates is not self._others and len(candidates[0].when) == 1 == len(candidates):
                return candidates[0]
        for shape in candidates:
            if shape.takes(document):
                return shape
        return None


class Plan:
    """What is shared by all the topics that match the same shapes."""

    def __init__(self, shapes: Iterable[Shape], in_contract: bool) -> None:
        by_parser: dict[tuple[Parser, int], list[Shape]] = {}
        by_type = []
        for shape in shapes:
            if in_contract and shape.types:
                by_type.append(shape)
            else:
                by_parser.setdefault((shape.parser, shape.priority), []).append(shape)
        self.choices = [(parser, Choice(group)) for (parser, _), group in by_parser.items()]
        self.by_type = Choice(by_type) if by_type else None
        self.first_by_type = {kind: shape for shape in reversed(by_type) for kind in shape.types}


class Route:
    """A plan, on one topic."""

    __slots__ = ("_directs", "_managed", "_shortcuts", "_starts", "_topic", "direct", "plan", "root", "types")

    def __init__(
        self,
        topic: str,
        root: str | None,
        plan: Plan,
        shortcuts: dict[Shape, Shortcut | None],
        managed_broker: bool,
    ) -> None:
        self.root = root  # "devices", "outbox", or None for a vendor's topic.
        self.plan = plan
        self.types = plan.first_by_type
        self._topic, self._shortcuts, self._managed = topic, shortcuts, managed_broker
        self._starts: dict[Shape, Slots] = {}
        self._directs: dict[Shape, Direct | None] = {}
        certain = plan.choices[0][1].certain if plan.choices else None
        self.direct = self._direct(certain) if certain else None

    def _direct(self, shape: Shape) -> Direct | None:
        shortcut = self._shortcuts[shape]
        try:
            return (
                (shortcut.read, *shortcut.names_on(shape.start(self._topic, self._managed)))
                if shortcut
                else None
            )
        except Refusal:
            return None

    def read(self, shape: Shape, document: Any, line: int, draft: Draft) -> None:
        start = self._starts.get(shape)
        if start is None:
            start = self._starts[shape] = shape.start(self._topic, self._managed)
        make_rows(shape, 0, document, start.copy(), line, draft)

    def claim(self, reading: dict[str, Any], line: int, draft: Draft) -> bool:
        shape = self.plan.by_type.pick(reading) if self.plan.by_type else None
        if shape is not None:
            self.read(shape, reading, line, draft)
        return shape is not None

    def claim_directly(self, reading: bytes, line: int, draft: Draft) -> bool:
        try:
            shape = self.types.get(_decode_type(reading).type)
        except NOT_STRICT_JSON:
            return False
        if shape is None:
            return False
        if shape not in self._directs:
            self._directs[shape] = self._direct(shape)
        direct = self._directs[shape]
        return direct is not None and direct[0](reading, line, draft, direct[1], direct[2])
