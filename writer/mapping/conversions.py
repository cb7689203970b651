"""From a payload's value to a column's. A converter raises ValueError, which says why it cannot."""

import math
import re
from collections.abc import Callable
from decimal import Context, Decimal
from functools import partial
from typing import Any

from writer.mapping.formats import NO_VALUE
from writer.mapping.model import FieldSpec
from writer.mapping.paths import as_text
from writer.mapping.texts import storable

Converter = Callable[[Any], Any]

BOOLEANS = dict.fromkeys(("true", "on", "yes", "1"), True) | dict.fromkeys(("false", "off", "no", "0"), False)
BLANKS = NO_VALUE | {"", "none", "n/a"}

_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,200}(?:\.[0-9]{0,200})?|\.[0-9]{1,200})(?:[eE][-+]?[0-9]{1,3})?")
_HEX = re.compile(r"0[xX][0-9a-fA-F]{1,32}")
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9][0-9]{{0,2}}(?:[{group} '\xa0\u202f][0-9]{{3}})+(?:[{mark}][0-9]+)?")
    for mark, group in (".,", ",.")
}
_COULD_BE_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_CODE = re.compile(r"0[0-9]+|[0-9]{16,}|[0-9]+[eE][0-9]+|0[xX][0-9a-fA-F]+")
_EXACT = Context(prec=5000)


def converter_for(field: FieldSpec) -> Converter:
    convert = _BY_TYPE[field.type](field)
    if field.words or field.null:
        words = {word.casefold(): meaning for word, meaning in field.words.items()}
        nulls = {as_text(word).casefold(): None for word in field.null}
        convert = partial(_by_word, words | nulls, convert)
    if field.split is not None:
        convert = partial(_of_part, field.split, field.part, convert)
    return convert


def converters_with_text(field: FieldSpec) -> tuple[Converter, Converter]:
    """For a field with `or_text`: its own column's, and the text column's. Neither raises."""
    strict = converter_for(field)
    plain = converter_for(field.model_copy(update={"words": {}}))
    whole = converter_for(FieldSpec(type="text", split=field.split, part=field.part))

    def own(value: Any) -> Any:
        try:
            return None if is_code(value) and not field.words else strict(value)
        except ValueError:
            return None

    def text(value: Any) -> Any:
        try:
            plain(value)
        except ValueError:
            return whole(value)
        keeps_spelling = type(value) is bool or is_code(value) or (type(value) is int and abs(value) > 2**53)
        return whole(value) if keeps_spelling else None

    return own, text


def is_code(value: object) -> bool:
    """Text that would pass for a number, but lose its meaning as one: 007, 71E42, 0x1f."""
    return type(value) is str and _CODE.fullmatch(value) is not None


def read_number(value: Any, decimal: str | None = None, unit: str | None = None) -> int | Decimal | None:
    if type(value) is str:
        return _number_in(value.strip(" \t\r\n\0").removesuffix(unit or "").rstrip(), decimal)
    if type(value) is float:
        return Decimal(repr(value))
    if isinstance(value, int):
        return int(value)
    if not value:  # Some firmware writes [] or {} for null.
        return None
    raise ValueError("is not a number")


def _number_in(text: str, decimal: str | None) -> int | Decimal | None:
    if _COULD_BE_GROUPED.fullmatch(text):
        if decimal is None and "," in text:
            raise ValueError('is ambiguous; set decimal = "," or decimal = "."')
        if decimal == "," and "." in text:
            raise ValueError('is ambiguous under decimal = ","')
    if decimal and _GROUPED[decimal].fullmatch(text):
        text = re.sub(f"[^-+0-9{decimal}]", "", text)
    if _NUMBER.fullmatch(pointed := text if decimal == "." else text.replace(",", ".")):
        return Decimal(pointed)
    if _HEX.fullmatch(text):
        return int(text, 16)
    if text.lower() in BLANKS:
        return None
    raise ValueError("is not a number")


def _float(field: FieldSpec) -> Converter:
    scale, offset, decimal, unit = field.scale, field.offset, field.decimal, field.unit
    # 3 / 10 is 0.3, where 3 * 0.1 is not.
    divisor = round(1 / scale) if 1e-18 < abs(scale) < 1 and 1 / round(1 / scale) == scale else None

    def convert(value: Any) -> float | None:
        if type(value) is not float and type(value) is not int:
            value = read_number(value, decimal, unit)
            if value is None:
                return None
        try:
            number = (float(value) / divisor if divisor else float(value) * scale) + offset
        except OverflowError:
            number = math.inf
        if not math.isfinite(number):
            raise ValueError('is too big for a float; set type = "numeric"')
        return number

    return convert


def _numeric(field: FieldSpec) -> Converter:
    scale, offset = Decimal(as_text(field.scale)), Decimal(as_text(field.offset))

    def convert(value: Any) -> Decimal | None:
        number = read_number(value, field.decimal, field.unit)
        return None if number is None else _EXACT.fma(number, scale, offset)

    return convert


def _integer(field: FieldSpec) -> Converter:
    exact, unscaled = _numeric(field), (field.scale, field.offset) == (1, 0)

    def convert(value: Any) -> int | None:
        number = value if unscaled and type(value) is int else exact(value)
        if number is None:
            return None
        if not -(2**63) <= number < 2**63:
            raise ValueError('is too big for an integer; set type = "numeric"')
        if number != int(number):
            raise ValueError('is not whole; set type = "float"')
        return int(number)

    return convert


def _boolean(value: Any) -> bool | None:
    word = as_text(value).strip().lower()
    if word not in BOOLEANS and word not in BLANKS:
        raise ValueError("is neither true nor false; list it under words")
    return BOOLEANS.get(word)


def _text(value: Any) -> str:
    return storable(value if type(value) is str else as_text(value))


def _by_word(words: dict[str, Any], convert: Converter, value: Any) -> Any:
    value = words.get(as_text(value).strip().casefold(), value)
    return None if value is None else convert(value)


def _of_part(separator: str, part: int, convert: Converter, value: Any) -> Any:
    parts = as_text(value).split(None if separator == " " else separator)
    return convert(parts[part].strip()) if -len(parts) <= part < len(parts) else None


_BY_TYPE: dict[str, Callable[[FieldSpec], Converter]] = {
    "float": _float,
    "integer": _integer,
    "numeric": _numeric,
    "boolean": lambda _field: _boolean,
    "text": lambda _field: _text,
}
