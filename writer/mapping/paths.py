"""Paths into a payload, and templates over them."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import Struct

from writer.mapping.mistakes import Mistake


class Select(NamedTuple):
    """`[name=temp]`: the element of a list whose field has that value."""

    field: str
    value: str


class Each(Struct, frozen=True):
    """A repeated part.

    `*` or `{name}` is every key or element. `[*]` is every element, where a lone object is a list of one.
    `[zip]` is every position of an object's arrays, which lie side by side.
    """

    name: str | None = None
    brackets: str | None = None


Key = str | int | Select
ROOT = -1


class Path(Struct, frozen=True):
    up: int  # How many levels of rows above the current one it starts, or ROOT.
    keys: tuple[Key, ...]


class Template(Struct, frozen=True):
    literals: tuple[str, ...]  # One more than there are names.
    names: tuple[str, ...]


_QUOTED = r'"(?:[^"\\]|\\.)*"'
_BARE = r'[^.\[\]{}"*]+'
_START = re.compile(r"(?:(\$)|(\^+)|@)(?=$|[.\[])")
_STEP = re.compile(
    rf"""(?:^|\.) (?: (?P<key>{_QUOTED}|{_BARE}) | (?P<star>\*) | \{{(?P<named>\w+)\}} )
    | \[ (?: (?P<index>[0-9]{{1,6}}) | (?P<elements>\*|zip) | (?P<bracketed>{_QUOTED})
           | (?P<field>{_QUOTED}|[^\]="]+) = (?P<value>{_QUOTED}|[^\]"]+) ) \]""",
    re.VERBOSE,
)
_PLAIN_KEY = re.compile(r"[\w:%/-]+(?: [\w:%/-]+)*")
_PLACEHOLDER = re.compile(rf'{_QUOTED}|\{{((?:{_QUOTED}|[^{{}}"])+)\}}')
_PATH_HINT = """write it like ENERGY.Power or values[0].v, and quote an odd key: 'outer."a.b"'"""


def parse_steps(text: str, position: int = 0) -> list[Key | Each]:
    steps: list[Key | Each] = []
    while position < len(text):
        match = _STEP.match(text, position)
        if match is None:
            raise Mistake(f"{text!r} is not a path, from character {position + 1}", hint=_PATH_HINT)
        position = match.end()
        if key := match["key"] or match["bracketed"]:
            steps.append(_unquoted(key))
        elif match["index"]:
            steps.append(int(match["index"]))
        elif match["field"]:
            steps.append(Select(_unquoted(match["field"]), _unquoted(match["value"])))
        else:
            steps.append(
                Each(match["named"] or ("index" if match["elements"] == "zip" else None), match["elements"])
            )
    return steps


def parse_path(text: str) -> Path:
    if not text:
        raise Mistake("the path is empty", hint="name a key, or write @ for the whole value")
    start = _START.match(text)
    steps = parse_steps(text, start.end() if start else 0)
    keys = tuple(step for step in steps if not isinstance(step, Each))
    if len(keys) < len(steps):
        hint = "put the repeated part in `rows`, and give the rest of the path here"
        raise Mistake(f"{text!r} leads to many values", hint=hint)
    return Path(0 if start is None else ROOT if start[1] else len(start[2] or ""), keys)


def parse_source(text: str) -> Path | Template:
    """A template if it has a {name} outside quotes."""
    literals, names, position = [], [], 0
    for match in _PLACEHOLDER.finditer(text):
        if match[1]:
            literals.append(text[position : match.start()])
            names.append(match[1])
            position = match.end()
    return Template((*literals, text[position:]), tuple(names)) if names else parse_path(text)


def spell(keys: Iterable[Key], start: str = "") -> str:
    """The text that parses to these keys, after the path `start`."""
    for key in keys:
        if isinstance(key, Select):
            start += f"[{_quoted(key.field)}={_quoted(key.value)}]"
        elif isinstance(key, int):
            start += f"[{key}]"
        else:
            start += ("." if start else "") + _quoted(key)
    return start


def look_up(value: Any, keys: Iterable[Key]) -> Any:
    for key in keys:
        if type(value) is dict:
            value = value.get(key)
        elif type(value) is list and type(key) is int and key < len(value):
            value = value[key]
        elif type(value) is list and isinstance(key, Select):
            value = dict(selected(value, key.field)).get(key)
        else:
            return None
    return value


def selected(elements: list[Any], field: str) -> list[tuple[Key, Any]]:
    return [
        (Select(field, as_text(element[field])) if type(element) is dict and field in element else n, element)
        for n, element in enumerate(elements)
    ]


def as_text(value: object) -> str:
    """One spelling for comparing and naming, so that 200, 200.0 and "200" agree."""
    if type(value) is str:
        return value
    if type(value) is int or (type(value) is float and value.is_integer() and abs(value) < 2**53):
        return str(int(value))
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _quoted(key: str) -> str:
    return key if _PLAIN_KEY.fullmatch(key) else json.dumps(key, ensure_ascii=not key.isprintable())


def _unquoted(key: str) -> str:
    try:
        return str(json.loads(key)) if key.startswith('"') else key
    except ValueError:
        raise Mistake(f"{key} has a bad escape", hint="quote the key as JSON would") from None
