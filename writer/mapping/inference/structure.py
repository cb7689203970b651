"""Finds the repeated part of some documents, and the values around it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, NamedTuple

from writer.mapping.draft import Refusal
from writer.mapping.inference.timing import is_time
from writer.mapping.inference.words import Keys, words_of
from writer.mapping.near_json import read_json_text
from writer.mapping.paths import Key, spell
from writer.mapping.times import is_seconds_and_nanos

INDEXES_MAX = 16  # A longer array does not get a column for each entry.
TIME_KEY = "key_time"  # What `rows` calls a key that is a time.
_DEPTH_MAX = 3  # Of repeated parts inside each other.
NAME_KEYS = (
    "name", "n", "tag", "tag_name", "key", "value_type", "variable", "metric", "measurand", "parameter",
    "param", "point", "path", "quantity", "code", "obis", "node_id", "sensor", "sensor_id", "type", "label",
    "id", "address", "register", "channel",
)  # fmt: skip
VALUE_KEYS = ("value", "v", "val", "reading", "values")


@dataclass
class Layer:
    """The documents, or the elements of one repeated part."""

    elements: list[Any]
    step: str = ""  # Its part of `rows`.
    key_name: str | None = None  # What `rows` calls each element's key.
    keys: list[Any] = field(default_factory=list)  # Samples of that key.
    leaves: dict[Keys, list[Any]] = field(default_factory=dict)
    long_arrays: list[Keys] = field(default_factory=list)


def find_layers(documents: list[Any], may_repeat: bool) -> list[Layer]:
    layers = [Layer(documents)]
    while True:
        layer = layers[-1]
        found = None
        if may_repeat and len(layers) <= _DEPTH_MAX:
            whole = Whole(len(layer.elements), _numbers(layer.elements))
            found = max(_repeats(layer.elements, (), whole), key=_weight, default=None)
        skipped: set[Keys] = set()
        if found:
            keys, own_keys, inner = found.keys, found.own_keys, found.layer
            skipped = {keys} if own_keys is None else {(*keys, key) for key in own_keys}
            if not inner.step:
                taken = [other.key_name for other in layers]
                inner.key_name = (
                    f"{inner.key_name}{len(layers)}" if inner.key_name in taken else inner.key_name
                )
                inner.step = f".{{{inner.key_name}}}"
            inner.step = spell(keys) + inner.step if keys else inner.step.removeprefix(".")
            layers.append(inner)
        for element in layer.elements:
            _collect(element, (), skipped, layer)
        if not found:
            return layers


def _collect(value: Any, keys: Keys, skipped: set[Keys], layer: Layer) -> None:
    if keys in skipped:
        return
    if type(value) is str and value.startswith('{"'):
        with suppress(Refusal):
            value = read_json_text(value)[0] if len(keys) < 32 else value
    if type(value) is list and len(value) > INDEXES_MAX and keys:
        if keys not in layer.long_arrays:
            layer.long_arrays.append(keys)
    elif type(value) is list or (type(value) is dict and not is_seconds_and_nanos(value)):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            _collect(item, (*keys, key), skipped, layer)
    else:
        layer.leaves.setdefault(keys, []).append(value)


class Whole(NamedTuple):
    """The elements that are being searched."""

    elements: int
    numbers: int


class Repeat(NamedTuple):
    keys: Keys  # Where it is.
    own_keys: list[str] | None  # Which keys of the object there repeat. None for an array.
    layer: Layer


def _weight(repeat: Repeat) -> tuple[bool, int]:
    return repeat.layer.key_name == TIME_KEY or _timed(repeat.layer.elements), _numbers(repeat.layer.elements)


def _repeats(values: list[Any], keys: Keys, whole: Whole) -> Iterator[Repeat]:
    arrays = [value for value in values if type(value) is list]
    objects = [value for value in values if type(value) is dict]
    if not arrays:
        yield from _repeats_in_objects(objects, keys, whole)
        return
    elements = [element for array in arrays for element in array if element is not None] + objects
    if any(type(element) not in (dict, list) for element in elements):
        if max(map(len, arrays)) > INDEXES_MAX:
            yield Repeat(keys, None, Layer(elements, key_name="index", keys=[0]))
            return
        for index in range(max(map(len, arrays))):  # A tuple, whose entries each mean something else.
            yield from _repeats(
                [array[index] for array in arrays if index < len(array)], (*keys, index), whole
            )
    elif elements and _array_repeats(arrays, elements, keys, whole):
        yield Repeat(keys, None, Layer(elements, "[*]"))


def _repeats_in_objects(objects: list[Any], keys: Keys, whole: Whole) -> Iterator[Repeat]:
    by_key: dict[str, list[Any]] = {}
    for value in objects:
        for key, item in value.items():
            by_key.setdefault(key, []).append(item)
    inner = {key: items for key, items in by_key.items() if any(type(i) in (dict, list) and i for i in items)}
    if times := [
        key for key in by_key if len(key) >= 10 and key[0].isdigit() and is_time((TIME_KEY,), [key])
    ]:
        alike, layer = times, Layer([item for key in times for item in by_key[key]], "", TIME_KEY, times)
    elif alike := _side_by_side(inner):
        arrays = [{key: v[key] for key in alike if type(v.get(key)) is list} for v in objects]
        rows = [dict(zip(a, row, strict=True)) for a in arrays for row in zip_longest(*a.values())]
        layer = Layer(rows, "[zip]", "index", [0])
    else:
        alike = _keys_that_repeat(inner)
        layer = Layer([item for key in alike for item in inner[key]], "", "part", ["a name"])
    if alike:
        yield Repeat(keys, alike, layer)
    for key in alike:
        inner.pop(key, None)
    for key, items in inner.items():
        yield from _repeats(items, (*keys, key), whole)


def _side_by_side(by_key: dict[str, list[Any]]) -> list[str]:
    """Arrays of one length, if one of them holds times or they are too long for columns."""
    flat = {
        key: items[0]
        for key, items in by_key.items()
        if type(items[0]) is list and not {dict, list} & set(map(type, items[0]))
    }
    for key, array in flat.items():
        if len(array) > INDEXES_MAX or is_time((key,), array):
            peers = [other for other in flat if len(flat[other]) == len(array)]
            if len(peers) > 1:
                return peers
    return []


def _array_repeats(arrays: list[list[Any]], elements: list[Any], keys: Keys, whole: Whole) -> bool:
    """An array that only describes one reading, such as the gateways that heard it, must not multiply it."""
    if not keys or name_and_value(elements):
        return True
    inside, outside = _numbers(arrays), whole.numbers - _numbers(arrays)
    if {"rssi", "snr"} & {word for e in elements if type(e) is dict for key in e for word in words_of(key)}:
        return outside == 0
    return _timed(elements) or inside > outside or outside <= whole.elements


def _keys_that_repeat(by_key: dict[str, list[Any]]) -> list[str]:
    """Keys that name units or channels, as "switch:0" does, and not quantities."""
    fields = {key: _field_names(items) for key, items in by_key.items()}
    named = [
        key
        for key in by_key
        if fields[key] and (re.search("[0-9 ]", key) or (len(fields[key]) > 1 and _timed(by_key[key])))
    ]
    alike = [key for key in named if any(_overlap(fields[key], fields[k]) for k in named[:50] if k != key)]
    if not alike and len(named) == 1 == len(by_key) and " " in named[0]:
        return named
    return alike


def _overlap(one: set[Key], other: set[Key]) -> bool:
    return len(one & other) * 2 > min(len(one), len(other))


def _field_names(items: list[Any]) -> set[Key]:
    objects = [each for item in items for each in (item if type(item) is list else [item])]
    return {key for each in objects if type(each) is dict for key in each}


def name_and_value(elements: list[Any]) -> tuple[str, str] | None:
    """The two keys, if these are the entries of a name/value list."""
    keys = {"_".join(words_of(key)): key for element in elements if type(element) is dict for key in element}
    name = next((keys[word] for word in NAME_KEYS if word in keys), None)
    value = next((keys[word] for word in VALUE_KEYS if word in keys), None)
    return (name, value) if name and value else None


def _timed(elements: list[Any]) -> bool:
    for element in elements[:20]:
        for each in (
            element[:1] if type(element) is list and element[:1] and type(element[0]) is dict else [element]
        ):
            items = each.items() if type(each) is dict else enumerate(each) if type(each) is list else ()
            if any(is_time((key,), [value]) for key, value in items):
                return True
    return False


def _numbers(value: Any) -> int:
    if type(value) in (dict, list):
        return sum(map(_numbers, value.values() if type(value) is dict else value))
    return int(type(value) in (int, float))
