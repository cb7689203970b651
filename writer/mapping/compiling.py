"""From a mapping's TOML to something that the deriver can run."""

import json
import math
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from itertools import combinations, product
from pathlib import PurePath

from pydantic import ValidationError

from core import DroplessError
from writer.mapping.clock import find_zone
from writer.mapping.columns import IDENTIFIER, columns_of
from writer.mapping.conditions import Scope, any_like
from writer.mapping.mistakes import Mistake, at, suggestion
from writer.mapping.model import Example, Rule, ShapeSpec, Spec
from writer.mapping.outcome import MEASUREMENTS, Column
from writer.mapping.shape import CompiledRule, Shape
from writer.mapping.times import microseconds
from writer.mapping.topics import CONTRACT_ROOTS, Pattern


@dataclass(frozen=True)
class Mapping:
    name: str
    source: str  # Compiles alone to the same mapping.
    columns: tuple[Column, ...]
    shapes: tuple[Shape, ...]
    examples: tuple[Example, ...]

    @property
    def names_device(self) -> bool:
        return any(shape.device for shape in self.shapes)

    @property
    def needs_zone(self) -> bool:
        return any(shape.clock and shape.clock.needs_zone for shape in self.shapes)

    def might_match(self, topic: str) -> bool:
        return any(shape.levels_of(topic) is not None for shape in self.shapes)


def compile_mapping(source: str, origin: str, *, zone: str | None = None) -> Mapping:
    """`origin` is the file's path or the built-in's name, and `zone` is for a mapping that names none."""
    source = source.lstrip("\ufeff")
    try:
        spec = Spec.model_validate(tomllib.loads(source))
        return _compiled(spec, source, origin, zone)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DroplessError(f"{origin}: {error}", hint="correct the TOML; text needs quotes") from None
    except ValidationError as invalid:
        mistake = _as_mistake(invalid)
    except Mistake as found:
        mistake = found
    raise DroplessError(": ".join(filter(None, (origin, mistake.key, mistake.problem))), hint=mistake.hint)


def _as_mistake(invalid: ValidationError) -> Mistake:
    error = invalid.errors()[0]
    # Pydantic adds the name of each type that it tried.
    parts = [p for p in error["loc"] if not re.search(r"[\[(]|^(bool|int|float|str|date|datetime)$", str(p))]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
    if error["type"] == "value_error":
        problem, _, hint = str(error["ctx"]["error"]).partition("; ")
        return Mistake(problem, hint=hint, key=key)
    if error["type"] == "missing":
        return Mistake("it is missing", hint="add it", key=key)
    return Mistake(f"{error['input']!r} will not do", hint=error["msg"].replace("Input", "it"), key=key)


def _compiled(spec: Spec, source: str, origin: str, given_zone: str | None) -> Mapping:
    name = (spec.name or table_name(PurePath(origin).stem)).lower()
    if not IDENTIFIER.fullmatch(name) or name == MEASUREMENTS:
        hint = f"set name to up to 63 of a-z, 0-9 and _, with no digit first, other than {MEASUREMENTS}"
        raise Mistake(f"{name!r} cannot name a table", hint=hint, key="name")
    with at("zone"):
        zone_name = spec.zone or given_zone
        zone = find_zone(zone_name) if zone_name else None
        if given_zone and find_zone(given_zone) != zone:
            problem = f"it is {spec.zone} here and {given_zone} on the command line"
            raise Mistake(problem, hint="change it in the file, and leave out --zone")
    if spec.name == "" or spec.zone == "":
        raise Mistake(
            "it is empty", hint="fill it in or remove it", key="name" if spec.name == "" else "zone"
        )
    added = {"name": spec.name is None and name, "zone": spec.zone is None and given_zone}
    source = "".join(f"{key} = {json.dumps(value)}\n" for key, value in added.items() if value) + source

    specs = [_inheriting(shape, spec) for shape in spec.shapes or [ShapeSpec()]]
    columns = columns_of(specs)
    rules, shapes = [], []
    for number, rule in enumerate(spec.rules, 1):
        with at(f"rules[{number}]"):
            rules.append(_rule(rule, zone, [field.lower() for shape in specs for field in shape.fields]))
    for number, shape in enumerate(specs, 1):
        with at(f"shapes[{number}]" if spec.shapes else ""):
            shapes.append(Shape(name, columns, shape, zone, rules))
    return Mapping(name, source, columns, tuple(shapes), tuple(spec.examples))


def table_name(text: str) -> str:
    name = re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")
    return (f"m_{name}" if name[:1].isdigit() else name)[:63]


def _inheriting(shape: ShapeSpec, top: Spec) -> ShapeSpec:
    inherited = {
        key: getattr(top, key) for key in ShapeSpec.model_fields if key not in shape.model_fields_set
    }
    merged = {key: getattr(top, key) | getattr(shape, key) for key in ("fields", "when", "keep")}
    whole = shape.model_copy(update=inherited | merged)
    if whole.format != "raw":
        return whole
    kept = {key: getattr(whole, key) for key in ("topic", "type", "when", "priority", "format")}
    return ShapeSpec(ignore=["@"]).model_copy(update=kept)


def _rule(rule: Rule, zone: tzinfo | None, columns: list[str]) -> CompiledRule:
    fields = {name.lower(): field for name, field in rule.fields.items()}
    for name in fields.keys() - columns:
        hint = suggestion(name, columns, "add it to the mapping's own fields first")
        raise Mistake("no such column", hint=hint, key=f"fields.{name}")
    with at("zone"):
        own_zone = find_zone(rule.zone) if rule.zone else None
    with at("since"):
        since = _instant(rule.since, own_zone or zone) if rule.since else -math.inf
    with at("until"):
        until = _instant(rule.until, own_zone or zone) if rule.until else math.inf
    if since >= until:
        raise Mistake("since is not before until", hint="swap them")
    return CompiledRule(Scope(any_like(rule.devices), any_like(rule.sensors), since, until), own_zone, fields)


def _instant(day: date, zone: tzinfo | None) -> int:
    moment = day if isinstance(day, datetime) else datetime(day.year, day.month, day.day)
    if moment.tzinfo is None and zone is None:
        raise Mistake(f"{day} has no offset", hint=f"write {moment.isoformat()}Z, or set zone")
    return microseconds(moment.replace(tzinfo=moment.tzinfo or zone))


def check_no_overlap(mappings: Iterable[Mapping]) -> None:
    """Refuses two mappings that could both take one reading."""
    for first, second in combinations(mappings, 2):
        for one, other in product(first.shapes, second.shapes):
            for ours, theirs in product(one.patterns, other.patterns):
                if not _told_apart(one, ours, other, theirs) and ours.meets(theirs):
                    shared = sorted(set(one.types) & set(other.types))
                    what = f"the type {shared[0]}" if shared else f"{ours.text} and {theirs.text}"
                    raise DroplessError(
                        f"the mappings {first.name} and {second.name} overlap, on {what}",
                        hint="narrow a topic, tell them apart with `when`, or give one a higher priority",
                    )


def _told_apart(one: Shape, ours: Pattern, other: Shape, theirs: Pattern) -> bool:
    if one.priority != other.priority:
        return True
    if ours.levels[0] in CONTRACT_ROOTS and bool(one.types) != bool(other.types):
        return True  # A mapping by topic goes first.
    if ours.text == theirs.text and any(
        test.excludes(other.when_levels[name])
        for name, test in one.when_levels.items()
        if name in other.when_levels
    ):
        return True
    return one.format.name == other.format.name and any(
        test.excludes(other.when[keys]) for keys, test in one.when.items() if keys in other.when
    )
