"""The words in a key, and column names made of them."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import count

from writer.mapping.columns import RESERVED_COLUMNS
from writer.mapping.paths import Key

Keys = tuple[Key, ...]

# These would need quotes in every query.
_SQL_WORDS = frozenset(
    re.findall(
        r"\w+",
        """all analyse analyze and any array as asc asymmetric authorization binary both case cast check
        collate collation column concurrently constraint create cross current_date current_role
        current_schema current_time current_timestamp current_user default deferrable desc distinct do
        else end except false fetch for foreign freeze from full grant group having ilike in initially
        inner intersect into is isnull join lateral leading left like limit localtime localtimestamp
        natural not notnull null offset on only or order outer overlaps placing primary references
        returning right select session_user similar some symmetric system_user table tablesample then to
        trailing true union unique user using variadic verbose when where window with""",
    )
)
_SAYS_LITTLE = frozenset(
    ("value", "val", "v", "id", "name", "state", "status", "type", "unit", "min", "max", "avg")
)


def words_of(key: Key) -> list[str]:
    plain = unicodedata.normalize("NFKD", str(key)).encode("ascii", "ignore").decode()
    return re.findall(
        "[a-z0-9]+", re.sub("(?<=[a-z]{2})(?=[A-Z])|(?<=^[a-z])(?=[A-Z][a-z])", " ", plain).lower()
    )


def column_names(keys: Keys, others: Iterable[Keys]) -> Iterator[str]:
    """Ever longer names for a path, from the first that no other path's end shares."""
    start = max(len(keys) - 1, 0)
    rivals = [other for other in others if other != keys and other[-1:] == keys[-1:]]
    while start > 0 and (
        not re.match("[a-z]..", name := _joined(keys[start:]))
        or name in _SAYS_LITTLE
        or any(other[start - len(keys) :] == keys[start:] for other in rivals)
    ):
        start -= 1
    name = _joined(keys[start:]) or "value"
    if name[0].isdigit():
        name = f"field_{name}"
    if name in _SQL_WORDS or name in RESERVED_COLUMNS:
        name += "_value"
    while len(name) > 52:  # Long keys tend to differ at their ends. Suffixes need the rest of the 63.
        name = name.partition("_")[2] if re.match("[^_]*_[a-z]", name) else f"x{name[-51:]}"
    yield name
    yield from (f"{name}_{number}" for number in count(2))


def _joined(keys: Keys) -> str:
    return "_".join(word for key in keys for word in words_of(key))
