"""One kind of message under a mapping, compiled: which documents are its own, and how it reads them."""

import codecs
from collections.abc import Sequence
from datetime import tzinfo
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from writer.mapping.clock import Clock
from writer.mapping.columns import bind_field
from writer.mapping.conditions import Condition, Scope
from writer.mapping.formats import Format, parser_for
from writer.mapping.limits import CELLS_MAX, REPEATED_CHARS_MAX, ROWS_MAX
from writer.mapping.mistakes import Mistake, at
from writer.mapping.model import FieldSpec, ShapeSpec, TimeSpec
from writer.mapping.outcome import Column
from writer.mapping.paths import ROOT, Key, Path, look_up, parse_path, parse_source
from writer.mapping.sources import NOT_IN_PAYLOAD, Source, Sources
from writer.mapping.topics import CONTRACT_ROOTS, Pattern
from writer.mapping.tree import Slots

_CONTRACT_PATTERNS = [Pattern(f"{root}/#") for root in CONTRACT_ROOTS]
_CONTRACT_TIME = TimeSpec(path=["$.timestamp"], format="instant")


class CompiledRule(NamedTuple):
    scope: Scope
    zone: tzinfo | None
    fields: dict[str, FieldSpec]


class Shape:
    def __init__(
        self,
        table: str,
        columns: Sequence[Column],
        spec: ShapeSpec,
        zone: tzinfo | None,
        rules: Sequence[CompiledRule],
    ) -> None:
        self.table = table
        self.width = len(columns)
        self.rows_max = min(ROWS_MAX, CELLS_MAX // max(self.width, 1))
        self.column_slots = {column.name: slot for slot, column in enumerate(columns)}
        self.types, self.priority = spec.type, spec.priority
        with at("topic"):
            self.patterns = _patterns(spec)
        with at("rows"):
            sources = Sources(self.width, {name for p in self.patterns for name in p.names}, spec.rows)
        self.levels = sources.levels
        self._bind_conditions(spec, sources)
        self._bind_names(spec, sources)
        time = spec.time or (_CONTRACT_TIME if spec.type else None)
        with at("time"):
            zones = [(rule.scope, rule.zone) for rule in rules if rule.zone]
            self.clock = Clock(time, sources, zone, zones) if time else None
        self._bind_fields(spec, sources, rules)
        for level in self.levels:
            level.root.finish()
        self.format = self._format(spec)
        self.parser = parser_for(self.format)
        self._slot_count, self._topic_slots = sources.slot_count, sources.topic_slots

    def _bind_conditions(self, spec: ShapeSpec, sources: Sources) -> None:
        self.when: dict[tuple[Key, ...], Condition] = {}
        self.when_levels: dict[str, Condition] = {}
        for text, test in spec.when.items():
            with at(f"when.{text}"):
                subject = parse_source(text)
                if isinstance(subject, Path) and spec.format == "raw":
                    raise Mistake("a raw payload is not read", hint='use ignore = "@" in place of the format')
                if isinstance(subject, Path):
                    self.when[subject.keys] = Condition.of(test)
                elif subject.literals == ("", "") and subject.names[0] in sources.topic_levels:
                    self.when_levels[subject.names[0]] = Condition.of(test)
                else:
                    raise Mistake("the topic has no such level", hint="test a path, or one named {level}")
        if spec.type:
            self.when[("type",)] = Condition(frozenset(spec.type), frozenset(), True)
        for keys, condition in self.when.items():
            if condition.one_of is not None or condition.none_of or condition.like:
                sources.node(Path(ROOT, keys))[0].quiet = True
        with at("keep"):
            self.keep = [(sources.source([text]).get, Condition.of(test)) for text, test in spec.keep.items()]

    def _bind_names(self, spec: ShapeSpec, sources: Sources) -> None:
        def bound(given: list[str] | None, in_contract: str, whole: bool) -> Source | None:
            texts = [in_contract] if given is None and spec.type else given
            return sources.source(texts, whole=whole) if texts else None

        with at("sensor"):
            self.sensor = bound(spec.sensor, "$.sensor_id", whole=False)
        with at("id"):
            self.id = bound(spec.id, "$.id", whole=True)
        self.id_rule = "|".join(spec.id or ())
        self.id_depth = max(self.id.depth, 0) if self.id else None
        self.content_slot, self.device_slot = sources.new_slot(), sources.new_slot()
        with at("device"):
            self.device = sources.source([spec.device], whole=True) if spec.device else None
            if self.device and self.device.depth != NOT_IN_PAYLOAD:
                hint = 'name a topic level, as in "{unit}", or set `sensor` to read it from the payload'
                raise Mistake("only the topic can name the device", hint=hint)

    def _bind_fields(self, spec: ShapeSpec, sources: Sources, rules: Sequence[CompiledRule]) -> None:
        self.late_fields = []
        default_path = "@" if spec.format == "value" else None
        for name, field in spec.fields.items():
            overrides = [(r.scope, r.fields[name.lower()]) for r in rules if name.lower() in r.fields]
            with at(f"fields.{name}"):
                if variants := bind_field(name, field, overrides, self.column_slots, sources, default_path):
                    self.late_fields.append(variants)
        with at("ignore"):
            for text in spec.ignore:
                sources.node(parse_path(text))[0].quiet = True
        with at("rest"):
            for text in spec.rest if isinstance(spec.rest, list) else ():
                node, depth = sources.node(parse_path(text))
                node.quiet = False
                self.levels[depth].rest.append(node.path)
        for level in self.levels if spec.rest is True else ():
            level.rest.append("")
        if spec.fields and not spec.rest and not self.levels[-1].measured:
            self.levels[-1].measured += [self.column_slots[name.lower()] for name in spec.fields]

    def _format(self, spec: ShapeSpec) -> Format:
        try:
            b"\xff\\".decode(spec.encoding, "replace")
        except (LookupError, ValueError):
            hint = "name one such as utf-8, latin-1, cp1252 or utf-16"
            raise Mistake(f"unknown encoding {spec.encoding!r}", hint=hint, key="encoding") from None
        if spec.separator in ("\n", "\r", '"') and spec.format == "delimited":
            raise Mistake("that cannot separate cells", hint="each line is one reading", key="separator")
        if spec.type and spec.format != "json":
            raise Mistake("a reading with a type is JSON", hint="use topic in place of type", key="format")
        root = self.levels[0].root
        first_keys = [*root.children, *(keys[0] for keys in self.when if keys)]
        whole = root.container is not None or any(type(key) is not str for key in first_keys)
        encoding = codecs.lookup(spec.encoding).name
        return Format(spec.format, encoding, spec.separator, spec.assign, spec.header, spread=not whole)

    def levels_of(self, topic: str) -> dict[str, str] | None:
        for pattern in self.patterns:
            levels = pattern.match(topic)
            if levels is not None and all(c.holds(levels.get(name)) for name, c in self.when_levels.items()):
                return levels
        return None

    def start(self, topic: str, managed_broker: bool) -> Slots:
        """The slots as every message on this topic begins."""
        levels = self.levels_of(topic) or {}
        slots: Slots = [None] * self._slot_count
        for source, slot in self._topic_slots.items():
            name, _, key = source.partition("?")
            value = dict(parse_qsl(levels.get(name, ""))).get(key) if key else levels.get(name)
            slots[slot] = value and value[:REPEATED_CHARS_MAX]
        if self.device and not managed_broker:
            slots[self.device_slot] = self.device.get(slots)
        return slots

    def takes(self, document: Any) -> bool:
        for keys, condition in self.when.items():  # noqa: SIM110 (a generator costs more than the test)
            if not condition.holds(look_up(document, keys)):
                return False
        return True


def _patterns(spec: ShapeSpec) -> list[Pattern]:
    if not spec.topic and not spec.type:
        hint = 'set topic = "site/{unit}/data", or type = "vibration" for readings of the contract'
        raise Mistake("nothing says which messages to read", hint=hint)
    return [Pattern(text) for text in spec.topic] or _CONTRACT_PATTERNS
