"""Finds the repeated part of some documents, and the values around it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from writer.mapping.draft import Refusal
from writer.mapping.inference.timing import is_time
from writer.mapping.inference.words import Keys, words_of
from writer.mapping.near_json import read_json_text
from writer.mapping.paths import Key, spell

INDEXES_MAX = 16  # A longer array does not get a column for each entry.
_DEPTH_MAX = 3  # Of repeated parts inside each other.
NAME_KEYS = (
    "name", "n", "tag", "tag_name", "key", "value_type", "variable", "metric", "measurand", "parameter", "param",
    "point", "quantity", "code", "obis", "node_id", "sensor", "sensor_id", "type", "label", "id", "address",
    "register", "channel",
)  # fmt: skip
VALUE_KEYS = ("value", "v", "val", "reading", "values")


@dataclass
class Layer:
    """The documents, or the elements of one repeated part."""

    elements: list[Any]
    step: str = ""  # Its part of `rows`.
    key_name: str | None = None  # What `rows` calls each element's key.
    leaves: dict[Keys, list[Any]] = field(default_factory=dict)
    long_arrays: list[Keys] = field(default_factory=list)


def find_layers(documents: list[Any], may_repeat: bool) -> list[Layer]:
    layers = [Layer(documents)]
    while True:
        layer = layers[-1]
        found = None
        if may_repeat and len(layers) <= _DEPTH_MAX:
            found = max(_repeats(layer.elements, (), layer.elements), key=lambda r: r[0], default=None)
        skipped: set[Keys] = set()
        if found:
            _, keys, own_keys, elements = found
            skipped = {keys} if own_keys is None else {(*keys, key) for key in own_keys}
            scalars = not any(type(element) in (dict, list) for element in elements)
            name = f"part{len(layers)}".removesuffix("1") if own_keys else "index" if scalars else None
            step = spell(keys) + ("[*]" if name is None else f".{{{name}}}" if keys else f"{{{name}}}")
            layers.append(Layer(elements, step, name))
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
    elif type(value) in (dict, list):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            _collect(item, (*keys, key), skipped, layer)
    else:
        layer.leaves.setdefault(keys, []).append(value)


# How much it holds, where it is, which keys of an object repeat (None for an array), and the elements.
Repeat = tuple[tuple[bool, int], Keys, list[str] | None, list[Any]]


def _repeats(values: list[Any], keys: Keys, whole: list[Any]) -> Iterator[Repeat]:
    arrays = [value for value in values if type(value) is list]
    objects = [value for value in values if type(value) is dict]
    if arrays:
        elements = [element for array in arrays for element in array] + objects
        if elements and _array_repeats(arrays, elements, keys, whole):
            yield (_timed(elements), _numbers(elements)), keys, None, elements
        return
    by_key: dict[str, list[Any]] = {}
    for value in objects:
        for key, item in value.items():
            if type(item) in (dict, list) and item:
                by_key.setdefault(key, []).append(item)
    if alike := _keys_that_repeat(by_key):
        elements = [item for key in alike for item in by_key[key]]
        yield (_timed(elements), _numbers(elements)), keys, alike, elements
    for key, items in by_key.items():
        if key not in alike:
            yield from _repeats(items, (*keys, key), whole)


def _array_repeats(arrays: list[list[Any]], elements: list[Any], keys: Keys, whole: list[Any]) -> bool:
    """An array that only describes one reading, such as the gateways that heard it, must not multiply it."""
    if not all(type(element) in (dict, list) or element is None for element in elements):
        return max(map(len, arrays)) > INDEXES_MAX
    if not keys or name_and_value(elements):
        return True
    inside, outside = _numbers(arrays), _numbers(whole) - _numbers(arrays)
    if {"rssi", "snr"} & {word for e in elements if type(e) is dict for key in e for word in words_of(key)}:
        return outside == 0
    return _timed(elements) or inside > outside or outside <= len(whole)


def _keys_that_repeat(by_key: dict[str, list[Any]]) -> list[str]:
    """Keys that name units or channels, as "switch:0" does, and not quantities."""
    fields = {key: _field_names(items) for key, items in by_key.items()}
    named = [key for key in by_key if fields[key] and (re.search("[0-9 ]", key) or _timed(by_key[key]))]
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
