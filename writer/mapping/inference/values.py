"""Which type suits a field's sample values."""

import re
from collections.abc import Sequence
from typing import Any

from writer.mapping.conversions import BLANKS, is_code, read_number
from writer.mapping.inference.words import Keys, words_of

Options = dict[str, Any]  # A field's keys in the mapping. An or_text of True awaits its column's name.

_LABELS = frozenset((
    "id", "uid", "uuid", "serial", "sn", "imei", "imsi", "iccid", "eui", "mac", "addr", "address", "code",
    "version", "ver", "fw", "firmware", "batch", "lot", "zip", "phone", "tid", "name", "model", "hex",
    "data", "payload", "raw", "barcode", "mmsi",
))  # fmt: skip
_WITH_UNIT = re.compile(
    r"([-+]?[0-9][0-9.,]*) ?(°[CF]?|%(?:RH)?|[mk]?[VAW]|[kM]?Wh|k?VA|k?Hz|[hkM]?Pa|m?bar|psi|dBm?|pp[mb]|lu?x"
    r"|[mck]?m|m?s|k?g|m/s|km/h|rpm|m[3³]|[lL](?:/min|/h)?|[CF])"
)
_DECIMAL = re.compile(r"\s*[-+]?[0-9]+(\.[0-9]+)?\s*")


def field_options(keys: Keys, values: Sequence[Any]) -> tuple[list[Options], str | None]:
    """The options of each column that the field fills, and what the user should know."""
    given = [v for v in values if v is not None and not (type(v) is str and v.strip().lower() in BLANKS)]
    texts = list(dict.fromkeys(value.strip() for value in given if type(value) is str))
    numbers = [value for value in given if type(value) in (int, float)]
    label = bool(keys) and bool(_LABELS & set(words_of(keys[-1])[-1:]))
    if not given:
        return [{"or_text": True}], "no sample has a value, so its type is open"
    if any(type(value) is dict for value in given):
        return [{"type": "text"}], None
    if not texts and not numbers:
        return [{"type": "boolean"}], None
    big = any(type(number) is int and abs(number) > 2**53 for number in numbers)
    options: Options = {"type": "numeric"} if big else {}
    if not texts:
        return [options], None
    if (
        any(map(is_code, texts))
        or (label and not numbers)
        or all(re.fullmatch("[0-9]{11,}", t) for t in texts)
    ):
        return [{"or_text": True} if numbers else {"type": "text"}], None

    if not numbers and (parts := _parts(texts)):
        return [{"split": parts[0], "part": part} for part in range(parts[1])], None
    with_unit = [match for text in texts if (match := _WITH_UNIT.fullmatch(text))]
    # "4A" and "3F" are more likely names than amperes and degrees.
    named = all(re.fullmatch("[0-9]+[A-Z]", text) for text in texts)
    if len({match[2] for match in with_unit}) == 1 and not named:
        options["unit"] = with_unit[0][2]
    readable = [text for text in texts if _is_number(text, None, options.get("unit"))]
    for mark in ",.":
        better = [text for text in texts if _is_number(text, mark, options.get("unit"))]
        settled = any(mark in text and (text in readable or {",", "."} <= set(text)) for text in better)
        if settled and len(better) >= len(readable) and any("," in text for text in better):
            options["decimal"], readable = mark, better
            break
    if len(readable) == len(texts):
        return [options], None
    if all(_is_number(text, ",", None) for text in texts):
        return [{"type": "text"}], 'is the comma decimal? Put decimal = "," or decimal = "." in place of type'
    return [options | {"or_text": True} if readable or numbers else {"type": "text"}], None


def _is_number(text: str, decimal: str | None, unit: str | None) -> bool:
    try:
        number = read_number(text, decimal, unit)
    except ValueError:
        return False
    return number is None or -1e300 < number < 1e300


def _parts(texts: list[str]) -> tuple[str, int] | None:
    """The separator and the count, for several numbers in one string."""
    for separator in ",;| ":
        split = [text.split(separator) for text in texts]
        count = len(split[0])
        if 1 < count <= 16 and all(len(s) == count and all(map(_DECIMAL.fullmatch, s)) for s in split):
            one_number = all(_is_number(text, ",", None) or _is_number(text, ".", None) for text in texts)
            if not one_number:
                return separator, count
    return None
