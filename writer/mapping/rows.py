"""Makes a document's rows under its shape."""

from collections.abc import Collection, Iterable, Iterator
from hashlib import blake2b
from typing import Any

import msgspec

from writer.mapping.columns import REST_COLUMNS
from writer.mapping.conversions import converters_with_text
from writer.mapping.draft import Draft, Overflow, Refusal
from writer.mapping.limits import DETAIL_CHARS_MAX, INHERITED_CHARS_MAX, UNREAD_MAX
from writer.mapping.model import FieldSpec
from writer.mapping.names import read_id, read_name
from writer.mapping.outcome import EMPTY, Identity, Row
from writer.mapping.paths import Key, as_text, spell
from writer.mapping.shape import Shape
from writer.mapping.sources import NOT_IN_PAYLOAD, Level
from writer.mapping.texts import storable
from writer.mapping.tree import Notes, Slots, walk

_FEW_ROWS = 20  # Too few to be worth measuring what they inherit.
_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_as_value, _as_text = converters_with_text(FieldSpec())


def make_rows(shape: Shape, depth: int, element: Any, slots: Slots, line: int, draft: Draft) -> bool:
    """Reads one document, or one element of its repeated part. True if that gave a row."""
    draft.count_row(shape.rows_max, shape.table)
    level = shape.levels[depth]
    notes: Notes = []
    walk(level.root, element, slots, notes)
    if depth == shape.id_depth:
        slots[shape.content_slot] = _content(element)

    made = False
    if level is not shape.levels[-1]:
        inner = shape.levels[depth + 1]
        elements = _elements(inner, slots)
        if draft.rows_tried + len(elements) > _FEW_ROWS:
            _count_inherited(shape, slots, len(elements), draft)
        for key, item in elements:
            copy = slots.copy()
            copy[inner.key_slot] = key
            made |= make_rows(shape, depth + 1, item, copy, line, draft)
    elif shape.keep and not all(condition.holds(get(slots)) for get, condition in shape.keep):
        return False
    if made and not notes:
        return True
    try:
        row = _blank_row(shape, slots, line, draft)
    except Refusal as refusal:
        draft.refuse(line, refusal, shape.table)
        return made

    if not made:  # Where no element gave a row, the parent's own values still make one.
        if shape.late_fields:
            _fill_late(shape, slots, row, notes)
        for slot in level.measured:
            if slots[slot] is not None:
                made = True
                break
        else:
            made = any(isinstance(note, Refusal) for note in notes)
        if made:
            row.values = tuple(slots[: shape.width])
            draft.rows.append(row)
    for note in notes:
        if isinstance(note, Refusal):
            draft.refuse(line, note, shape.table)
            continue
        parent, name, value = note
        path = parent if name is None else spell([name], parent)
        if (inside := _under_rest(level, path)) is not None:
            made |= _rest_rows(shape, _leaves(inside, value), slots[level.key_slot], row, draft)
        elif len(draft.unread) < UNREAD_MAX and value not in ("", [], {}):
            _report(shape, level, path, draft)
    if not made and depth == 0 and not draft.refused(line):
        draft.fates |= EMPTY
    return made


def _count_inherited(shape: Shape, slots: Slots, heirs: int, draft: Draft) -> None:
    """Else one long text above many rows would turn a megabyte into gigabytes."""
    containers = {level.holder.container for level in shape.levels if level.holder}
    inherited = [value for slot, value in enumerate(slots) if value is not None and slot not in containers]
    draft.inherited_chars += max(heirs, 1) * sum(
        len(str(value)) for value in inherited if type(value) is not float
    )
    if draft.inherited_chars > INHERITED_CHARS_MAX:
        raise Overflow(f"its rows inherit more than {INHERITED_CHARS_MAX} characters in all", shape.table)


def _elements(level: Level, slots: Slots) -> Collection[tuple[Key, Any]]:
    assert level.each and level.holder and level.holder.container is not None
    value = slots[level.holder.container]
    if type(value) is list:
        return [(index, item) for index, item in enumerate(value) if item is not None]
    if value is None:
        return ()
    if level.each.brackets == "*":
        return [(0, value)]
    named = level.holder.children  # These belong to the parent.
    items = [(key, item) for key, item in value.items() if key not in named and item is not None]
    if level.each.brackets is None:
        return items
    zipped: dict[Key, dict[Key, Any]] = {}
    for key, array in items:
        for index, item in enumerate(array if type(array) is list else [array]):
            zipped.setdefault(index, {})[key] = item
    return zipped.items()


def _blank_row(shape: Shape, slots: Slots, line: int, draft: Draft) -> Row:
    """A row with its names, its time and its identity."""
    device = draft.device
    if slots[shape.device_slot]:
        device = read_name(slots[shape.device_slot], "device") or device
    sensor = read_name(shape.sensor.get(slots), "sensor") if shape.sensor else None
    row = Row(shape.table, line, draft.received_at, False, device, sensor, None, ())
    if shape.clock is not None:
        try:
            if (time := shape.clock.read(slots, device, sensor, draft)) is not None:
                row.time, row.device_time = time, True
        except Refusal as refusal:
            draft.refuse(line, refusal, shape.table)
    if shape.id and (given := shape.id.get(slots)) is not None and (name := read_id(given)):
        # Rows that inherit one id differ by where they are.
        place = [slots[level.key_slot] for level in shape.levels[shape.id.depth + 1 :]]
        if shape.id.depth == NOT_IN_PAYLOAD:
            place.append(line)
        row.identity = Identity(f"{name} {shape.id_rule!a} {place!a}", slots[shape.content_slot])
    return row


def _content(element: Any) -> bytes:
    """A digest, since thousands of rows may inherit it."""
    try:
        sent = _encode_sorted(element)
    except (UnicodeEncodeError, TypeError):
        sent = ascii(element).encode()
    return blake2b(sent, digest_size=16).digest()


def _fill_late(shape: Shape, slots: Slots, row: Row, notes: Notes) -> None:
    for variants in shape.late_fields:
        for scope, path, get, readers in variants:
            if scope is None or scope.holds(row.device, row.sensor, row.time):
                if (value := get(slots)) is not None:
                    for reader in readers:
                        try:
                            slots[reader.slot] = reader.convert(value)
                        except ValueError as why:
                            notes.append(reader.refusal(path, value, why))
                break


def _under_rest(level: Level, path: str) -> str | None:
    for start in level.rest:
        if not start or path == start or path.startswith((start + ".", start + "[")):
            return path.removeprefix(start).removeprefix(".")
    return None


def _report(shape: Shape, level: Level, path: str, draft: Draft) -> None:
    if level.path:
        path = level.path + ("." if path and path[0] != "[" else "") + path
    entry = (shape.table, storable(path[:DETAIL_CHARS_MAX]) or "@")
    if entry not in draft.unread:
        draft.unread.append(entry)


def _rest_rows(
    shape: Shape, leaves: Iterable[tuple[str, Any]], row_key: Key | None, parent: Row, draft: Draft
) -> bool:
    """One row, and one series, for each value that no field reads."""
    made = False
    for path, leaf in leaves:
        draft.count_row(shape.rows_max, shape.table)
        cells = (storable(path or as_text(row_key or "")) or None, _as_value(leaf), _as_text(leaf))
        if cells[1:] == (None, None):
            continue
        values: list[Any] = [None] * shape.width
        for column, cell in zip(REST_COLUMNS, cells, strict=True):
            values[shape.column_slots[column.name]] = cell
        try:
            sensor = read_name("/".join(filter(None, (parent.sensor, path))), "sensor")
        except Refusal as refusal:
            draft.refuse(parent.line, refusal, shape.table)
            continue
        draft.rows.append(msgspec.structs.replace(parent, sensor=sensor, values=tuple(values)))
        made = True
    return made


def _leaves(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if type(value) in (dict, list):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            yield from _leaves(spell([key], path[:DETAIL_CHARS_MAX]), item)
    elif value is not None:
        yield path, value
