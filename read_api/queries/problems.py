"""The newest dead letters and unmapped messages, grouped by what would fix them."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, TypeVar

from read_api.database import Reader, Row
from read_api.fixes import DeadLetterGroup, UnmappedGroup, group_dead_letters, group_unmapped
from read_api.queries.messages import DeadLetterFilter, dead_letters, unmapped
from read_api.queries.walking import SORTED_BYTES_MAX
from read_api.times import Span

SAMPLE_ROWS_MAX = 20_000  # Older ones are not counted, and `complete` says so.
_BATCH = 5000

Group = TypeVar("Group")


@dataclass
class Groups(Generic[Group]):
    items: list[Group]
    counted: int
    complete: bool


def dead_letter_groups(reader: Reader) -> Groups[DeadLetterGroup]:
    rows = dead_letters(reader, DeadLetterFilter(), Span(), batch=_BATCH)
    sample = list(islice(rows, SAMPLE_ROWS_MAX))
    return Groups(group_dead_letters(sample), len(sample), next(rows, None) is None)


def unmapped_groups(reader: Reader) -> Groups[UnmappedGroup]:
    rows = unmapped(reader, batch=_BATCH)
    sample = list(_up_to_bytes(islice(rows, SAMPLE_ROWS_MAX)))
    # One message can hold readings of a mapped type beside those of an unmapped one.
    tables = reader.rows("SELECT name, coalesce(source, '') FROM ingest.tables")
    mapped_types = {kind for _, source in tables for kind in _types_in(tomllib.loads(source))}
    groups = group_unmapped(sample, mapped_types, {name for name, _ in tables})
    return Groups(groups, len(sample), next(rows, None) is None)


def _types_in(mapping: dict[str, Any]) -> Iterator[str]:
    keys = {key.lower(): value for key, value in mapping.items()}
    types = keys.get("type", [])
    yield from types if isinstance(types, list) else [types]
    for shape in keys.get("shapes", []):
        yield from _types_in(shape)


def _up_to_bytes(rows: Iterator[Row]) -> Iterator[Row]:
    size = 0
    while size < SORTED_BYTES_MAX and (row := next(rows, None)):
        size += len(row[-1] or b"")
        yield row
