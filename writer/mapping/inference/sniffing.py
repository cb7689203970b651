"""Which format a payload is in."""

import re
from typing import Any

from writer.mapping.draft import Refusal
from writer.mapping.formats import BINARY, Format, parser_for
from writer.mapping.near_json import payload_text
from writer.mapping.texts import REPLACEMENT

JSON = Format("json", spread=False)
VALUE = Format("value")

_SENML_VALUES = {"v", "vs", "vb", "vd", "s"}
_SENML_LABELS = _SENML_VALUES | {"bn", "bt", "bu", "bv", "bs", "bver", "n", "u", "t", "ut"}
_COMMA_NUMBER = re.compile(r"[-+]?[0-9]+,[0-9]+(?: ?[^0-9,]{1,5})?")
_KEY = r"[^\W\d][\w.%/-]{0,60}"
_COLON_NUMBERS = re.compile(r"[0-9.]{3,}(?::[-0-9.]+)+")  # Not a clock.
_BRACKETED_LOG = re.compile(r"\[[A-Za-z]{1,10}\]")


def documents(form: Format, payload: bytes) -> list[Any]:
    """Those that can be read."""
    try:
        found = parser_for(form)(payload)
    except Refusal:
        return []
    return [document for document in found if not isinstance(document, Refusal)]


def sniff(payload: bytes) -> Format:
    text = payload_text(payload).strip()
    if text.startswith(("{", "[")) and not _BRACKETED_LOG.match(text):
        if parsed := documents(JSON, payload):
            return Format("senml") if _is_senml(parsed[0]) else JSON
        if not BINARY.search(text):
            return JSON  # Broken JSON should be a dead letter, not a row of text.
    if BINARY.search(text) or text.count(REPLACEMENT) > max(1, len(text) // 10):
        return Format("raw")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if not lines or _COMMA_NUMBER.fullmatch(text):
        return VALUE
    # "a=1 b=2" is also a line of Influx, with the odd name "a=1".
    influx = documents(Format("influx"), payload)
    if influx and not any("=" in line["measurement"] for line in influx):
        return Format("influx")
    return _pairs(text, lines) or _table(lines) or VALUE


def _is_senml(pack: Any) -> bool:
    if type(pack) is not list or not all(type(record) is dict for record in pack):
        return False
    labels = {label for record in pack for label in record}
    return labels <= _SENML_LABELS and bool(labels & _SENML_VALUES) and bool(labels & {"n", "bn"})


def _pairs(text: str, lines: list[str]) -> Format | None:
    for assign in "=:":
        if not re.match(rf"{_KEY}(?:,\w+)? ?{assign}(?!//)", text) or re.fullmatch(
            r"[\w+/]+=+|[0-9A-Fa-f:]+", text
        ):
            continue
        for separator in "&;|,\t ":
            if any(
                re.search(rf"{re.escape(separator)} *{_KEY} ?{assign}", ln.partition(assign)[2])
                for ln in lines
            ):
                # Left open, the separator tells a decimal comma from one between pairs.
                spaced = " " in text and separator != " "
                exact = separator in "&;|\t" or spaced or f"{assign} " in text
                return Format("key_value", separator=separator if exact else None, assign=assign)
        if assign == "=" or all(re.fullmatch(rf"{_KEY} ?: ?[-+0-9]\S*", line) for line in lines):
            return Format("key_value", separator="\n", assign=assign)
    return None


def _table(lines: list[str]) -> Format | None:
    if all(_COLON_NUMBERS.fullmatch(line) for line in lines):
        return Format("delimited", separator=":")
    for separator in "\t;|, ":
        rows = [[cell.strip() for cell in line.split(separator) if cell.strip()] for line in lines]
        numeric = [sum(bool(re.match(r'"?[-+]?\.?[0-9]', cell)) for cell in row) for row in rows]
        # Words with a number among them are a sentence, and a date with a time is one value.
        needed = max(2, len(rows[-1]) - 1) if separator == " " else 1
        if separator in lines[-1] and numeric[-1] >= needed and not (separator == " " and ":" in lines[-1]):
            header = len(rows) > 1 and not numeric[0] and len(rows[0]) > 1
            return Format("delimited", separator=separator, header=header)
    return None
