"""Decodes the usual payload of a simple shape straight into a row, in less than half the time.

It declines whatever is unusual, and rows.py, which defines what a mapping means, then reads it.
"""

from collections.abc import Callable
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec

from writer.mapping.conversions import Converter
from writer.mapping.draft import Draft, Refusal
from writer.mapping.formats import Format
from writer.mapping.limits import DETAIL_CHARS_MAX, UNREAD_MAX
from writer.mapping.names import read_name
from writer.mapping.near_json import NOT_STRICT_JSON, may_be_too_deep, read_json
from writer.mapping.outcome import Row
from writer.mapping.paths import spell
from writer.mapping.shape import Shape
from writer.mapping.sources import NOT_IN_PAYLOAD, Source
from writer.mapping.times import read_time
from writer.mapping.tree import Node, Notes, Slots, walk

_SCALAR = str | int | float | bool | None
_LESSONS_MAX = 20  # Payloads whose unread keys it learns to expect. Further new keys take the long way.
_ABSENT = "absent"  # An attribute that is always None.


def shortcut_for(shape: Shape) -> "Shortcut | None":
    (level, *inner), clock = shape.levels, shape.clock
    simple = (
        shape.format == Format("json")
        and not (inner or level.rest or shape.keep or shape.late_fields)
        and set(shape.when) == ({("type",)} if shape.types else set())
        and (clock is None or clock.slot is not None)
        and (shape.id is None or shape.id.slot is not None)
        and (shape.sensor is None or shape.sensor.slot is not None or shape.sensor.depth == NOT_IN_PAYLOAD)
        and bool(level.root.children)
        and _only_objects(level.root)
    )
    try:
        return Shortcut(shape) if simple else None
    except ValueError:  # msgspec refuses keys that JSON must escape.
        return None


def _only_objects(node: Node) -> bool:
    if node.children and (node.readers or node.raw is not None):
        return False
    return all(type(key) is str and _only_objects(child) for key, child in node.children.items())


def _ignores(node: Node) -> bool:
    """Whether some values are passed over, whatever their depth. A `type` is known to be text."""
    quiet = bool(node.quiet) and node.path != "type"
    return quiet or any(map(_ignores, node.children.values()))


class Shortcut:
    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._blank = (None,) * shape.width
        self._unread_keys: dict[str, list[str]] = {}  # By their parent's path.
        self._lessons = 0
        self._build()

    def _build(self) -> None:
        shape = self._shape
        attributes: dict[int | None, str] = {}  # By slot.
        converters: list[tuple[int, Converter]] = []
        unread: dict[str, str] = {}

        def struct_for(node: Node, prefix: str) -> type:
            fields: list[Any] = []
            for number, key in enumerate([*node.children, *self._unread_keys.get(node.path, ())]):
                name, child = f"f{number}", node.children.get(key)
                field = msgspec.field(default=None, name=str(key))
                kind: Any = Any
                if child is None:
                    unread[spell([key], node.path)[:DETAIL_CHARS_MAX]] = prefix + name
                elif child.children:
                    kind = struct_for(child, f"{prefix}{name}.")
                    field = msgspec.field(default_factory=kind, name=str(key))
                elif child.is_float:
                    kind, attributes[child.slot] = float | None, prefix + name
                else:
                    kind = Any if child.quiet and not child.readers and child.raw is None else _SCALAR
                    converters.extend((reader.slot, reader.convert) for reader in child.readers)
                    slots = [reader.slot for reader in child.readers] + [child.raw] * (child.raw is not None)
                    attributes.update(dict.fromkeys(slots, prefix + name))
                fields.append((name, kind, field))
            return msgspec.defstruct(
                "Payload", fields, namespace={_ABSENT: None}, forbid_unknown_fields=not node.quiet, gc=False
            )

        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(
            struct_for(shape.levels[0].root, "")
        ).decode
        wanted = [shape.clock.slot if shape.clock else None, _slot(shape.sensor), _slot(shape.id)]
        self._heading = attrgetter(*(attributes.get(slot, _ABSENT) for slot in wanted))
        columns = [attributes.get(slot, _ABSENT) for slot in range(shape.width)]
        self._cells = attrgetter(*columns, _ABSENT, _ABSENT)  # With fewer than two, it gives no tuple.
        self._converters = converters
        self._skips = bool(unread) or _ignores(shape.levels[0].root)
        self._unread = [((shape.table, path), attrgetter(name)) for path, name in unread.items()]

    def names_on(self, start: Slots) -> tuple[str | None, str | None]:
        """The device and the sensor, as far as the topic gives them. Raises Refusal."""
        sensor = self._shape.sensor.get(start) if self._shape.sensor else None
        return read_name(start[self._shape.device_slot], "device"), read_name(sensor, "sensor")

    def read(self, payload: bytes, line: int, draft: Draft, device: str | None, sensor: str | None) -> bool:
        """False, with nothing done, unless the payload gives one faultless row."""
        shape = self._shape
        if self._skips and may_be_too_deep(payload):
            return False
        try:
            found = self._decode(payload)
        except NOT_STRICT_JSON as error:
            learning = self._lessons < _LESSONS_MAX and len(self._unread) < UNREAD_MAX
            if learning and "unknown field" in str(error):
                self._learn(payload)
            return False
        stamp, own_sensor, given_id = self._heading(found)
        values = self._cells(found)[:-2]
        time = None
        try:
            if self._converters:
                cells = list(values)
                for slot, convert in self._converters:
                    if cells[slot] is not None:
                        cells[slot] = convert(cells[slot])
                values = tuple(cells)
            if stamp is not None and shape.clock:
                time = read_time(stamp, shape.clock.zone, draft.received_at, shape.clock.form)
            if own_sensor is not None:
                sensor = read_name(own_sensor, "sensor")
        except (ValueError, Refusal):
            return False
        if given_id is not None or values == self._blank:
            return False
        believed = time is not None and draft.earliest <= time <= draft.latest
        time = time if time is not None and believed else draft.received_at
        draft.rows.append(
            Row(shape.table, line, time, believed, device or draft.device, sensor, None, values)
        )
        for entry, get in self._unread:
            new = entry not in draft.unread and len(draft.unread) < UNREAD_MAX
            if new and get(found) not in (None, "", [], {}):
                draft.unread.append(entry)
        return True

    def _learn(self, payload: bytes) -> None:
        self._lessons += 1
        notes: Notes = []
        with suppress(Refusal):
            walk(self._shape.levels[0].root, read_json(payload)[0], self._shape.start("", True), notes)
        for parent, key, _ in [note for note in notes if not isinstance(note, Refusal)][:UNREAD_MAX]:
            known = self._unread_keys.setdefault(parent, [])
            if type(key) is str and key not in known and key.isprintable() and not set(key) & set('"\\'):
                known.append(key)
        self._build()


def _slot(source: Source | None) -> int | None:
    return source.slot if source else None
