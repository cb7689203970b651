"""Decides one kind's keys: its rows, its time, its sensor and its fields."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from writer.mapping.clock import lacks_offset
from writer.mapping.formats import Format
from writer.mapping.inference.kinds import Kind, is_query
from writer.mapping.inference.structure import Layer, find_layers, name_and_value
from writer.mapping.inference.timing import CLOCK, DATE, rank, time_formats
from writer.mapping.inference.words import Keys, words_of
from writer.mapping.paths import spell

# Keys that say which unit sent a message. `id` is not one: it may as well number the messages.
_UNIT_KEYS = (
    "sensor_id", "device_id", "deviceid", "device_name", "dev_eui", "deveui", "node_id", "station_id",
    "meter_id", "machine_id", "asset_id", "serial_number", "imei", "mac", "sensor", "device", "node",
    "station",
)  # fmt: skip
_QUALITY_KEYS = ("q", "quality", "good", "valid")


class Leaf(NamedTuple):
    path: str  # As a field gives it.
    keys: Keys
    values: list[Any]
    depth: int  # Its layer.

    @property
    def name(self) -> str:
        return "_".join(words_of(self.keys[-1])) if self.keys else ""


@dataclass
class Proposal:
    settings: list[tuple[str, Any, str | None]] = field(default_factory=list)  # Key, value, comment.
    advice: list[str] = field(default_factory=list)
    leaves: list[Leaf] = field(default_factory=list)
    open_typed: Leaf | None = None  # It holds every quantity, so it may be text next time.
    local_time: bool = False

    def set(self, key: str, value: Any, comment: str | None = None) -> None:
        self.settings.append((key, value, comment))


def propose(kind: Kind) -> Proposal:
    proposal = Proposal()
    names = kind.level_names()
    _select(proposal, kind, names)
    if kind.format.name == "raw":
        return proposal
    layers = find_layers(kind.documents, may_repeat=kind.format.name == "json")
    if len(layers) > 1:
        steps = (layer.step if layer.step[0] == "[" else "." + layer.step for layer in layers[1:])
        proposal.set(
            "rows",
            "".join(steps).removeprefix("."),
            "a row for each; paths start there, or at the top with $.",
        )
    proposal.leaves = [*_leaves(layers), *_properties(kind, names)]
    if kind.type is not None:
        own = (("type",), ("timestamp",), ("sensor_id",), ("id",))
        proposal.leaves = [leaf for leaf in proposal.leaves if leaf.depth or leaf.keys not in own]
    if kind.format.name == "senml":
        proposal.set("time", {"path": "t", "format": "s", "plus": "dt"})
        proposal.leaves = [leaf for leaf in proposal.leaves if leaf.name not in ("t", "dt")]
    elif kind.type is None or len(layers) > 1:
        _time(proposal, kind)
    _names(proposal, kind, names, layers)
    long_arrays = [
        _path(keys, depth, layers) for depth, layer in enumerate(layers) for keys in layer.long_arrays
    ]
    if long_arrays:
        proposal.set("rest", long_arrays, "too long for columns: a row for each value")
    if kind.format.name == "value":
        proposal.leaves = proposal.leaves or [Leaf("@", (), [], 0)]
        proposal.open_typed = proposal.leaves[0]
    return proposal


def _select(proposal: Proposal, kind: Kind, names: dict[int, str]) -> None:
    if kind.type is not None:
        proposal.set("type", kind.type, "timestamp, sensor_id and id are read as in the contract")
        return
    levels = (f"{{{names[p]}}}" if p in names else level for p, level in enumerate(kind.filter.split("/")))
    proposal.set("topic", "/".join(levels), "{name} and + match any one level")
    if kind.format.name != "json":
        proposal.set("format", kind.format.name, "binary: kept, but not read" * (kind.format.name == "raw"))
    for key in ("separator", "assign", "header"):
        if getattr(kind.format, key) != getattr(Format("json"), key):
            proposal.set(key, getattr(kind.format, key))


def _path(keys: Keys, depth: int, layers: list[Layer]) -> str:
    up = len(layers) - 1 - depth
    return spell(keys, "" if up == 0 else "$" if depth == 0 else "^" * up) or "@"


def _leaves(layers: list[Layer]) -> Iterator[Leaf]:
    for depth, layer in enumerate(layers):
        if layer.key_name:
            yield Leaf(f"{{{layer.key_name}}}", (layer.key_name,), layer.keys, depth)
        for keys, values in layer.leaves.items():
            yield Leaf(_path(keys, depth, layers), keys, values, depth)


def _properties(kind: Kind, names: dict[int, str]) -> Iterator[Leaf]:
    for position, name in names.items():
        found: dict[str, list[Any]] = {}
        for level in filter(is_query, kind.column(position)):
            for key, value in parse_qsl(level):
                found.setdefault(key, []).append(value)
        for key, values in found.items():
            if key and key.isprintable() and not set(key) & set('{}"') and key not in ("$.ct", "$.ce"):
                yield Leaf(f"{{{name}?{key}}}", (key,), values, 0)


def _time(proposal: Proposal, kind: Kind) -> None:
    found = [
        (leaf, formats)
        for leaf in (*proposal.leaves, *_date_and_clock(proposal.leaves))
        if rank(leaf.keys) is not None and (formats := time_formats(leaf.keys, leaf.values))
    ]
    # A row's own time beats its envelope's, and one inside an array describes something else.
    found.sort(
        key=lambda pair: (
            any(type(key) is int for key in pair[0].keys[:-1]),
            -pair[0].depth,
            rank(pair[0].keys),
            len(pair[0].keys),
        )
    )
    if not found:
        if kind.type is None and kind.format.name != "value":
            proposal.advice.append(
                'No time was found, so arrival time is used. To name one: time = "its.path"'
            )
        return
    best, formats = found[0]
    if len(formats) > 1:
        proposal.advice.append(
            f"{best.values[0]!r} is an ambiguous date, so arrival time is used. Choose one:"
        )
        proposal.advice += [f"time = {{ path = {best.path!r}, format = {form!r} }}" for form in formats]
        proposal.local_time = True
        return
    chosen, fits = [best], {formats[0]}
    for leaf, (form, *_) in found[1:]:
        seldom = sum(len(each.values) for each in chosen) < len(kind.documents)
        if (leaf.depth < chosen[-1].depth or seldom) and fits | {form} <= {"auto", "instant"}:
            chosen.append(leaf)
            fits.add(form)
    paths = [leaf.path for leaf in chosen] + ["$.timestamp"] * (kind.type is not None)
    path: str | list[str] = paths if len(paths) > 1 else paths[0]
    form = "auto" if "auto" in fits else formats[0]
    proposal.set("time", path if form == "auto" else {"path": path, "format": form})
    proposal.local_time = form == "auto" or lacks_offset(form)
    used = [leaf for leaf in proposal.leaves if any(f"{{{leaf.path}}}" in p or leaf.path == p for p in paths)]
    proposal.leaves = [leaf for leaf in proposal.leaves if leaf not in used]


def _date_and_clock(leaves: list[Leaf]) -> Iterator[Leaf]:
    """A time that is split over two fields."""
    plain = [leaf for leaf in leaves if leaf.path[0] != "{" and rank(leaf.keys) is not None]
    date = next((leaf for leaf in plain if all(DATE.fullmatch(str(v)) for v in leaf.values)), None)
    clock = next((leaf for leaf in plain if all(CLOCK.fullmatch(str(v)) for v in leaf.values)), None)
    if date and clock:
        values = [f"{day} {clock.values[0]}" for day in date.values]
        yield Leaf(f"{{{date.path}}} {{{clock.path}}}", ("time",), values, clock.depth)


def _names(proposal: Proposal, kind: Kind, names: dict[int, str], layers: list[Layer]) -> None:
    parts = [name for p, name in names.items() if not is_query(kind.column(p)[0])]
    if "unit" in parts:
        position = list(names)[list(names.values()).index("unit")]
        own_login = kind.column(position) == [sample.device for sample in kind.samples]
        if kind.levels[0] not in ("devices", "outbox"):
            proposal.set("device", "{unit}", "used only on a broker that dropless does not manage")
        if own_login or (position == 1 and kind.levels[0] in ("devices", "outbox")):
            parts.remove("unit")
    in_payload = [leaf.path for leaf in _unit_leaves(proposal.leaves, kind, named_by_topic=bool(parts))]
    in_payload += [layer.key_name for layer in layers if layer.key_name and layer.key_name.startswith("part")]
    last = {leaf.keys: leaf for leaf in proposal.leaves if leaf.depth == len(layers) - 1}
    pair = name_and_value(layers[-1].elements) if kind.type is None or len(layers) > 1 else None
    if pair and (pair[0],) in last and (len(layers) > 1 or last[pair[0],].name != "id"):
        in_payload.append(last[pair[0],].path)
        proposal.open_typed = last.get((pair[1],))
        for leaf in last.values():
            if leaf.name in _QUALITY_KEYS and all(type(value) is bool for value in leaf.values):
                proposal.set("keep", {leaf.path: {"not": False}}, "a value of bad quality gives no row")
                break
    if kind.type is not None and in_payload and any("sensor_id" in reading for reading in kind.documents):
        in_payload.insert(0, "$.sensor_id")
    if parts or in_payload:
        template = "/".join(f"{{{part}}}" for part in dict.fromkeys(parts + in_payload))
        proposal.set("sensor", template, "each sensor is its own series")


def _unit_leaves(leaves: list[Leaf], kind: Kind, named_by_topic: bool) -> list[Leaf]:
    leaves = [leaf for leaf in leaves if leaf.path[0] != "{" and any(v is not None for v in leaf.values)]
    if kind.format.name == "influx":
        return [leaf for leaf in leaves if leaf.keys[0] in ("measurement", "tags")]
    by_name = {leaf.name: leaf for leaf in reversed(leaves) if int not in map(type, leaf.keys)}
    if "model" in by_name and "id" in by_name:
        return [by_name[name] for name in ("model", "id", "channel") if name in by_name]
    found = [by_name[name] for name in _UNIT_KEYS if name in by_name]
    in_topic = {level for sample in kind.samples for level in sample.topic.split("/")}
    if named_by_topic and any(str(value) in in_topic for leaf in found for value in leaf.values):
        return [leaf for leaf in found if leaf.depth][:1]
    channels = [
        by_name[n] for n in ("name", "channel", "ch", "phase", "port") if n in by_name and by_name[n].depth
    ]
    return found[:1] + channels[:1]
