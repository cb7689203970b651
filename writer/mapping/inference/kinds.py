"""Sorts samples into kinds of message, each with the topic pattern or the type that selects it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from core.contract import filter_matches, outbox_lines
from edge_sensor.protocol import AUDIT_CHANNEL
from writer.mapping.formats import Format
from writer.mapping.inference.sniffing import JSON, VALUE, documents, sniff
from writer.mapping.samples import Sample
from writer.mapping.topics import CONTRACT_ROOTS, Pattern

# A level that names one unit among many: it has a digit or a space, and is not a protocol's version.
_UNIT_LIKE = re.compile(r"(?!(?:sp[A-Z])?v[0-9.]+$)(?!(?:co2|pm1|pm10|pm2_?5|no2|o3)$).*[0-9 ]", re.I | re.S)
_PRODUCT_NAME = re.compile(r"[a-z]+[0-9][a-z]+|rtl_433|[0-9][a-z]+", re.I)  # zigbee2mqtt, not a unit.
_UNITS_FOLLOW = ("device", "devices", "things", "node", "nodes")
_STRICTEST_FIRST = ("senml", "json", "influx", "key_value", "delimited", "value", "raw")
Levels = tuple[str | None, ...]  # None for a level that varies.


@dataclass
class Kind:
    format: Format
    levels: Levels = ()  # Empty for a type.
    type: str | None = None
    samples: list[Sample] = field(default_factory=list)
    documents: list[Any] = field(default_factory=list)

    @property
    def filter(self) -> str:
        return "/".join("+" if level is None else level for level in self.levels)

    @property
    def keys(self) -> set[str]:
        """Those of the first two levels of its first documents."""
        tops = [d for top in self.documents[:20] for d in (top[:5] if type(top) is list else [top])]
        objects = [d for d in tops if type(d) is dict]
        objects += [inner for d in objects for inner in d.values() if type(inner) is dict]
        return {key for d in objects for key in d}

    def column(self, position: int) -> list[str]:
        """Each sample's topic level there."""
        return [sample.topic.split("/")[position] for sample in self.samples]

    def level_names(self) -> dict[int, str]:
        varying = [position for position, level in enumerate(self.levels) if level is None]
        if self.levels[:1] == ("outbox",):
            varying = varying[:1]  # The stream and the range say nothing about a reading.
        names = {p: "properties" if is_query(self.column(p)[0]) else f"level{p + 1}" for p in varying}
        plain = [p for p in varying if not is_query(self.column(p)[0])]
        if plain:
            names[min(plain, key=self._unlikeliness)] = "unit"
        return {
            p: name if list(names.values()).count(name) == 1 else f"level{p + 1}" for p, name in names.items()
        }

    def _unlikeliness(self, position: int) -> tuple[bool, ...]:
        return (
            self.column(position) != [sample.device for sample in self.samples],
            position == 0 or self.levels[position - 1] not in (*_UNITS_FOLLOW, "outbox"),
            all(len(level) < 3 for level in self.column(position)),
        )


def is_query(level: str) -> bool:
    return "=" in level


def sort_into_kinds(
    samples: Iterable[Sample], topic_filter: str | None = None, reading_type: str | None = None
) -> list[Kind]:
    """In the order that a mapping should try them."""
    by_type: dict[str, Kind] = {}
    by_topic: dict[tuple[Format, Levels], Kind] = {}
    samples = [s for s in samples if not re.match(f"outbox/[^/]*/{AUDIT_CHANNEL}/", s.topic)]
    samples = [s for s in samples if topic_filter is None or filter_matches(topic_filter, s.topic)]
    for sample in [s for s in samples if s.payload.strip()] or samples:
        root = sample.topic.partition("/")[0]
        for payload in outbox_lines(sample.payload) if root == "outbox" else [sample.payload]:
            form = sniff(payload)
            found = documents(form, payload)
            readings = _contract_readings(found) if root in CONTRACT_ROOTS and form == JSON else []
            for reading in readings:
                kind = by_type.setdefault(reading["type"], Kind(JSON, type=reading["type"]))
                _add(kind, sample, [reading])
            if not readings:
                levels = _masked(sample, topic_filter or "#")
                _add(by_topic.setdefault((form, levels), Kind(form, levels)), sample, found)
    if reading_type is not None:
        return [by_type[reading_type]] if reading_type in by_type else []
    # The contract itself stores scalar values.
    objects = [k for k in by_type.values() if any(type(d["value"]) is dict for d in k.documents)]
    return objects + _merged(list(by_topic.values())) or list(by_type.values())


def _add(kind: Kind, sample: Sample, found: list[Any]) -> None:
    if not kind.samples or kind.samples[-1] is not sample:
        kind.samples.append(sample)
    kind.documents += found


def _contract_readings(found: list[Any]) -> list[dict[str, Any]]:
    elements = found[0] if len(found) == 1 and type(found[0]) is list else found
    return [e for e in elements if type(e) is dict and type(e.get("type")) is str and "value" in e]


def _masked(sample: Sample, topic_filter: str) -> Levels:
    levels, asked = sample.topic.split("/"), topic_filter.removesuffix("#").split("/")
    masked: list[str | None] = []
    for position, level in enumerate(levels):
        varies = (
            level == sample.device
            or is_query(level)
            or bool(set(level) & set("+#{}"))
            or (_UNIT_LIKE.match(level) and not (position == 0 and _PRODUCT_NAME.fullmatch(level)))
            or (position == 1 and levels[0] in CONTRACT_ROOTS)
            or (position > 2 and levels[0] == "outbox")
        )
        if position < len(asked) and asked[position] and not set(level) & set("{}"):
            varies = asked[position] == "+"
        masked.append(None if varies and (position or level not in CONTRACT_ROOTS) else level)
    return tuple(masked)


def _merged(kinds: list[Kind]) -> list[Kind]:
    merged: list[Kind] = []
    for kind in kinds:
        like = next((other for other in merged if _alike(kind, other)), None)
        if like is None:
            merged.append(kind)
        else:
            like.levels = tuple(a if a == b else None for a, b in zip(like.levels, kind.levels, strict=True))
            like.samples += kind.samples
            like.documents += kind.documents
    merged.sort(key=lambda kind: (kind.levels.count(None), _STRICTEST_FIRST.index(kind.format.name)))
    # The first shape that matches takes a message, so it must also know the later ones' samples.
    for position, kind in enumerate(merged):
        pattern = Pattern(kind.filter)
        for later in merged[position + 1 :]:
            for sample in later.samples if later.format == kind.format else ():
                if pattern.match(sample.topic) is not None:
                    _add(kind, sample, documents(kind.format, sample.payload))
    return merged


def _alike(one: Kind, other: Kind) -> bool:
    if one.format != other.format or len(one.levels) != len(other.levels):
        return False
    differing = [p for p, (a, b) in enumerate(zip(one.levels, other.levels, strict=True)) if a != b]
    roots = {one.levels[0], other.levels[0]}
    if 0 in differing and (len(differing) > 1 or len(one.levels) == 1 or roots & set(CONTRACT_ROOTS)):
        return False
    if one.format == VALUE or not differing:
        return True
    ours, theirs = one.keys, other.keys
    return len(ours & theirs) * 2 > min(len(ours), len(theirs)) or (ours == theirs and len(differing) == 1)
