"""A mapping's columns, and how each shape fills them."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from writer.mapping.conditions import Scope
from writer.mapping.conversions import converter_for, converters_with_text
from writer.mapping.limits import COLUMNS_MAX
from writer.mapping.mistakes import Mistake, at
from writer.mapping.model import FieldSpec, ShapeSpec
from writer.mapping.outcome import Column
from writer.mapping.paths import Path, parse_source, spell
from writer.mapping.sources import Sources
from writer.mapping.tree import Reader, Slots

IDENTIFIER = re.compile(r"[a-z_][a-z0-9_]{0,62}")
RESERVED_COLUMNS = frozenset(
    ("time", "device", "sensor", "type", "time_source", "message_id", "line", "series_id", "device_time")
) | {"tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"}  # PostgreSQL's own.
REST_COLUMNS = (Column("name", "text"), Column("value", "float"), Column("text", "text"))


class Variant(NamedTuple):
    scope: Scope | None  # None for the field as the shape has it.
    path: str
    get: Callable[[Slots], Any]
    readers: list[Reader]


def columns_of(shapes: Iterable[ShapeSpec]) -> tuple[Column, ...]:
    columns: dict[str, Column] = {}
    for shape in shapes:
        filled = set()
        for name, field in shape.fields.items():
            with at(f"fields.{name}"):
                own = [Column(name.lower(), field.type, field.unit)]
                own += [Column(field.or_text.lower(), "text")] if field.or_text is not None else []
                for column in own:
                    if column.name in filled:
                        hint = "rename one: names that differ only in case are the same"
                        raise Mistake(f"two fields fill the column {column.name}", hint=hint)
                    filled.add(column.name)
                    _add(columns, column)
        with at("rest"):
            for column in REST_COLUMNS if shape.rest else ():
                _add(columns, column)
    if len(columns) > COLUMNS_MAX:
        hint = "leave some to `rest = true`, which gives each a row"
        raise Mistake(f"more than {COLUMNS_MAX} columns", hint=hint, key="fields")
    return tuple(columns.values())


def _add(columns: dict[str, Column], column: Column) -> None:
    renaming = 'name the column otherwise, and give the key as its path: my_name = "the key"'
    if not IDENTIFIER.fullmatch(column.name):
        raise Mistake("a column's name is up to 63 of a-z, 0-9 and _, with no digit first", hint=renaming)
    if column.name in RESERVED_COLUMNS:
        raise Mistake(f"the name {column.name} is taken in every table", hint=renaming)
    known = columns.setdefault(column.name, column)
    if known.type != column.type:
        problem = f"{column.name} is both {known.type} and {column.type}"
        raise Mistake(problem, hint="give it one type, or use two names")
    if known.unit and column.unit and known.unit != column.unit:
        problem = f"{column.name} is in both {known.unit} and {column.unit}"
        raise Mistake(problem, hint="convert one with scale, or use two names")
    if column.unit:
        columns[column.name] = column


def bind_field(
    name: str,
    field: FieldSpec,
    overrides: Sequence[tuple[Scope, FieldSpec]],
    slots: dict[str, int],
    sources: Sources,
    default_path: str | None,
) -> list[Variant]:
    """Hangs the field on the tree if it can. If not, returns what to try once the row's names are known."""
    paths = field.path or [default_path or spell([name])]
    parsed = parse_source(paths[0])
    if len(paths) == 1 and isinstance(parsed, Path) and not overrides:
        node, depth = sources.node(parsed)
        readers = _readers(name, field, slots)
        node.readers += readers
        sources.levels[depth].measured += [reader.slot for reader in readers]
        return []
    variants = []
    for scope, changes in (*overrides, (None, FieldSpec())):
        changed = field.model_copy(update={key: getattr(changes, key) for key in changes.model_fields_set})
        if (changed.type, changed.unit, changed.or_text) != (field.type, field.unit, field.or_text):
            raise Mistake("a rule changes the column itself", hint="leave type, unit and or_text out of it")
        source, readers = sources.source(changed.path or paths), _readers(name, changed, slots)
        if source.reads_values:
            sources.levels[source.depth].measured += [reader.slot for reader in readers]
        variants.append(Variant(scope, " or ".join(changed.path or paths), source.get, readers))
    return variants


def _readers(name: str, field: FieldSpec, slots: dict[str, int]) -> list[Reader]:
    name = name.lower()
    scaled = (field.scale, field.offset) != (1, 0)
    if field.type in ("text", "boolean") and (scaled or field.decimal):
        raise Mistake(f"scale, offset and decimal do not apply to {field.type}", hint='set type = "float"')
    if field.split is None and field.part:
        raise Mistake("part needs split", hint='add the separator, as in split = ","')
    convert = converter_for(field)
    for word in field.words:
        try:
            convert(word)
        except ValueError:
            problem = f"{field.words[word]!r} does not fit the type {field.type}"
            raise Mistake(problem, hint="correct it, or set type", key=f"words.{word}") from None
    if field.or_text is not None:
        own, text = converters_with_text(field)
        return [Reader(slots[name], own, name), Reader(slots[field.or_text.lower()], text, name)]
    untouched = not (scaled or field.words or field.null or field.split)
    as_is = {"float": float, "boolean": bool}.get(field.type) if untouched else None
    return [Reader(slots[name], convert, name, as_is)]
