"""Which value is a reading's time, and in what format."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from writer.mapping.inference.words import Keys, words_of
from writer.mapping.paths import as_text
from writer.mapping.times import read_time

_SURELY = frozenset(
    ("time", "timestamp", "ts", "t", "tst", "datetime", "date_time", "time_stamp", "last_seen")
)
_PERHAPS = re.compile("time|date|stamp|epoch|utc|unix|clock|zeit|(^|_)(ts|tm|dt|at|when|seen|updated)(_|$)")
_ANOTHER = re.compile(
    "start|since|boot|expir|next|(^|_)end|sunrise|sunset|uptime|install|build|until|reset|calib|manufact|valid"
    "|(^|_)due|run_?time|life|timeout|timer|duration|elapsed|total|offset|regist|target"
    "|last_(?!seen|updat|chang|report|read|meas|time)"
)
_EPOCHS = range(10**15, 2**31 * 10**6)  # From 2001 to 2038, in microseconds.
_RECENT_EPOCHS = range(1_600_000_000 * 10**6, 2_000_000_000 * 10**6)  # For a name that says less.
_DATE_AND_TIME = re.compile(
    r"[0-9]{4}[-/.][0-9]{2}[-/.][0-9]{2}[T _][0-9]{2}:[0-9]{2}|[0-9]{8}T[0-9]{6}|\w{3}, [0-9]"
)
CLOCK = re.compile(r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?")
DATE = re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{2,4}")

_DATES = [
    mark.join(order)
    for mark in "/.-"
    for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"), ("%Y", "%m", "%d"))
]
_DATES += [
    mark.join(order)
    for mark in "/.-"
    for order in (("%d", "%m", "%y"), ("%m", "%d", "%y"), ("%y", "%m", "%d"))
]
_CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%f", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%z", "%H:%M:%S %z")
_NUMERIC_FORMATS = [
    date + gap + clock for date in _DATES for gap in (" ", "T", ",", ", ") for clock in _CLOCKS
]
_OTHER_FORMATS = (
    "%Y%m%d%H%M%S", "%a %b %d %H:%M:%S %Y",
    "%d %b %Y %H:%M:%S", "%d-%b-%Y %H:%M:%S", "%b %d %Y %H:%M:%S", "%b %d, %Y %H:%M:%S",
)  # fmt: skip


def rank(keys: Keys) -> int | None:
    """How likely the name is to be the reading's time: 0 is best, and None is not at all."""
    name = "_".join(words_of(keys[-1])) if keys else ""
    if not keys or _ANOTHER.search(name):
        return None
    return 0 if name in _SURELY else 1 if _PERHAPS.search(name) else 2


def is_time(keys: Keys, values: Sequence[Any]) -> bool:
    return rank(keys) is not None and bool(time_formats(keys, values))


def time_formats(keys: Keys, values: Sequence[Any]) -> list[str]:
    """Every format that fits all the values. More than one means that the date is ambiguous."""
    given = [value for value in values if value not in (None, "", 0)]
    if not given or not all(type(value) in (str, int, float, dict) for value in given):
        return []
    texts = [as_text(value).strip() for value in given]
    # A large number is an epoch only if its name, or its having none, allows that.
    numbers_count = rank(keys) in (0, 1) or type(keys[-1]) is int
    epochs = _EPOCHS if rank(keys) == 0 else _RECENT_EPOCHS
    local = believable = False
    unreadable = 0
    for value, text in zip(given, texts, strict=True):
        dated = _DATE_AND_TIME.match(text) is not None
        try:
            time = read_time(value, None, 0)
        except ValueError:
            unreadable += 1
            continue
        local |= time is None
        believable |= dated or (numbers_count and time is not None and time in epochs)
    if believable and unreadable * 5 <= len(texts):  # A few garbled samples become dead letters.
        return ["auto" if local else "instant"]
    if DATE.match(texts[0]):
        candidates: Sequence[str] = _NUMERIC_FORMATS
    else:
        candidates = _OTHER_FORMATS if len(texts[0]) >= 14 and (numbers_count or ":" in texts[0]) else ()
    return [form for form in candidates if _could_fit(form, texts[0]) and all(_fits(form, t) for t in texts)]


def _could_fit(form: str, text: str) -> bool:
    """A quick test, since strptime compiles each format that it is given."""
    return all(form.count(mark) == text.count(mark) for mark in "/,T" if DATE.match(text))


def _fits(form: str, text: str) -> bool:
    try:
        return 1970 <= datetime.strptime(text, form).year <= 2100
    except ValueError:
        return False
