"""From a payload's bytes to documents: one for each reading, line or array element."""

import csv
import io
import math
import re
from collections.abc import Callable
from functools import cache, partial
from typing import Any, Literal
from urllib.parse import unquote_plus

from msgspec import Struct

from writer.mapping.draft import Refusal
from writer.mapping.limits import REPEATED_CHARS_MAX
from writer.mapping.near_json import payload_text, read_json, read_json_text
from writer.mapping.outcome import MALFORMED
from writer.mapping.texts import brief

FormatName = Literal["json", "value", "delimited", "key_value", "influx", "senml", "raw"]
Parser = Callable[[bytes], list[Any]]  # A line that cannot be read gives a Refusal in its place.

NO_VALUE = frozenset(
    sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity", "null", "ovf")
)
BINARY = re.compile("[\0-\x08\x0e-\x1a\x1c-\x1f]")


class Format(Struct, frozen=True):
    name: FormatName
    encoding: str = "utf-8"
    separator: str | None = None
    assign: str = "="
    header: bool | tuple[str, ...] = False
    spread: bool = True  # Whether each element of a JSON array is a document.


@cache
def parser_for(form: Format) -> Parser:
    """Equal formats share a parser, so that a message is parsed once for all its candidate shapes."""
    if form.name == "raw":
        return lambda payload: [payload]
    if form.name in ("json", "senml"):
        values_of: Parser = read_json
        if form.encoding != "utf-8":
            values_of = lambda payload: read_json_text(payload_text(payload, form.encoding))  # noqa: E731
        if form.name == "senml":
            return lambda payload: _senml(_spread(values_of, payload))
        return partial(_spread, values_of) if form.spread else values_of
    read = {"value": _value, "delimited": _delimited, "key_value": _key_values, "influx": _influx}[form.name]

    def parse(payload: bytes) -> list[Any]:
        text = payload_text(payload, form.encoding)
        if BINARY.search(text):
            raise Refusal(MALFORMED, f"not {form.encoding} text")
        return read(text, form) if text else []

    return parse


def _spread(values_of: Parser, payload: bytes) -> list[Any]:
    values = values_of(payload)
    return values[0] if len(values) == 1 and type(values[0]) is list else values


def _value(text: str, _form: Format) -> list[Any]:
    return [None if text.lower() in NO_VALUE else _unquoted(text.strip())]


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def _delimited(text: str, form: Format) -> list[Any]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=form.separator or ",", skipinitialspace=True)
    try:
        lines = [[cell.strip() or None for cell in line] for line in reader]
    except csv.Error as error:
        raise Refusal(MALFORMED, f"not delimited text: {error}") from None
    lines = [line for line in lines if any(line)]
    if not form.header or not lines:
        return lines
    names = lines.pop(0) if form.header is True else form.header
    return [
        {(names[n] if n < len(names) else None) or n: cell for n, cell in enumerate(line)} for line in lines
    ]


@cache
def _pair_pattern(separator: str | None, assign: str) -> re.Pattern[str]:
    between, sign = re.escape(separator or ",;& \t") + r"\r\n", re.escape(assign)
    # Without a declared separator, a comma between digits is a decimal one unless a key follows it.
    comma = "" if separator else rf"(?:(?<=[0-9]),[0-9]++(?![^{between}{sign}]*+{sign})[^{between}]*+)?"
    gap = "" if separator is None or " " in separator else " *+"
    value = rf'{gap}"[^"]*+"|[^{between}]*+{comma}'
    return re.compile(rf"(?<![^{between}])([^{between}{sign}]++){sign}({value})")


def _key_values(text: str, form: Format) -> list[Any]:
    """A key that comes again starts the next reading."""
    documents: list[dict[str, str | None]] = [{}]
    for key, value in _pair_pattern(form.separator, form.assign).findall(text):
        if form.separator == "&":
            key, value = unquote_plus(key), unquote_plus(value)
        if key.strip() in documents[-1]:
            documents.append({})
        documents[-1][key.strip()] = _unquoted(value.strip()) or None
    if not documents[0]:
        raise Refusal(MALFORMED, f"no key{form.assign}value in {brief(text)}")
    return documents


_WORD = r"(?:[^\\ ,=]|\\.)++"
_FIELD = rf'({_WORD})=("(?:[^"\\]|\\.)*+"|[^ ,"]++)'
_INFLUX_LINE = re.compile(
    rf"(?P<name>(?:[^\\ ,]|\\.)++)(?P<tags>(?:,{_WORD}={_WORD})*+)"
    rf" ++(?P<fields>{_FIELD}(?:,{_FIELD})*+)(?: ++(?P<time>-?[0-9]{{1,19}}))?"
)
_INFLUX_TAG, _INFLUX_FIELD = re.compile(rf"({_WORD})=({_WORD})"), re.compile(_FIELD)
_unescaped = partial(re.compile(r'\\([ ,="\\])').sub, r"\1")


def _influx(text: str, _form: Format) -> list[Any]:
    lines = (line.strip() for line in text.split("\n"))
    return [_influx_line(line) for line in lines if line and not line.startswith("#")]


def _influx_line(line: str) -> dict[str, Any] | Refusal:
    match = _INFLUX_LINE.fullmatch(line)
    if match is None:
        return Refusal(MALFORMED, f"not Influx line protocol: {brief(line)}")
    fields = _INFLUX_FIELD.findall(match["fields"])
    return {
        "measurement": _unescaped(match["name"]),
        "tags": {_unescaped(key): _unescaped(value) for key, value in _INFLUX_TAG.findall(match["tags"])},
        "fields": {_unescaped(key): _influx_value(value) for key, value in fields},
        "time": match["time"] and int(match["time"]),
    }


def _influx_value(text: str) -> object:
    if text[0] == '"':
        return _unescaped(text[1:-1])
    if text.lower() in ("t", "true", "f", "false"):
        return text[0] in "tT"
    try:
        if text[-1] in "iu":
            return int(text[:-1])
        return float(text) if math.isfinite(float(text)) else None
    except ValueError:
        return text


_SENML_BASES = ("bn", "bt", "bu", "bv", "bs", "bver")
_SENML_RELATIVE_BELOW = 2**28


def _senml(records: list[Any]) -> list[Any]:
    """RFC 8428's resolved records. A time that is relative to the moment of sending is left as `dt`."""
    base: dict[str, Any] = {}
    resolved: list[Any] = []
    for record in records:
        try:
            base |= {key: record.pop(key) for key in _SENML_BASES if record.get(key) is not None}
            if type(base.get("bn", "")) is not str or type(base.get("bu", "")) is not str:
                raise TypeError
            record["n"] = base.get("bn", "")[:REPEATED_CHARS_MAX] + record.get("n", "")
            record.setdefault("u", base.get("bu", "")[:REPEATED_CHARS_MAX] or None)
            for key in ("v", "s"):
                if record.get(key) is not None and "b" + key in base:
                    record[key] = _sum(base["b" + key], record[key])
            time = _sum(base.get("bt", 0), record.pop("t", None) or 0)
            record["t" if time >= _SENML_RELATIVE_BELOW else "dt"] = time
            resolved.append(record)
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
            resolved.append(Refusal(MALFORMED, f"not a SenML record: {brief(record)}"))
    return resolved


def _sum(base: Any, offset: Any) -> float:
    total = float(base) + float(offset)
    if not math.isfinite(total):
        raise OverflowError
    return total
