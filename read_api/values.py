"""Stored values as JSON that every language reads back unchanged."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import Decimal
from typing import Any

from read_api.database import Row
from read_api.queries.buckets import summary_columns
from read_api.queries.selection import Selected, Series

EXACT_IN_JAVASCRIPT = 2**53 - 1

Value = float | int | str | bool | None


def portable(value: Any) -> Any:
    """Decimals, and integers that a double would round, become their digits in a string."""
    if type(value) is int:
        return value if abs(value) <= EXACT_IN_JAVASCRIPT else str(value)
    if type(value) is Decimal:
        return format(value, "f")
    if type(value) is dict:
        return {key: portable(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [portable(item) for item in value]
    return value


@dataclass(slots=True)
class _Point:
    time: datetime
    series_id: int
    device: str
    sensor: str | None
    table: str
    type: str | None
    values: dict[str, Value]


@dataclass(slots=True)
class Reading(_Point):
    time_source: str
    message_id: str
    line: int


@dataclass(slots=True)
class Bucket(_Point):
    count: int


def reading_maker(selected: Selected, zone: tzinfo) -> Callable[[Row], Reading]:
    names = {table.name: [column.name for column in table.columns] for table in selected.tables.values()}

    def make(row: Row) -> Reading:
        time, series_id, message_id, line, time_source, *values = row
        point = _point(time.astimezone(zone), selected.series[series_id], names, values)
        return Reading(*point, time_source, str(message_id), line)

    return make


def bucket_maker(selected: Selected, zone: tzinfo, *, with_last: bool = False) -> Callable[[Row], Bucket]:
    names = {
        table.name: [c.name for c in summary_columns(table, with_last=with_last)]
        for table in selected.tables.values()
    }

    def make(row: Row) -> Bucket:
        time, series_id, count, *values = row
        return Bucket(*_point(time.astimezone(zone), selected.series[series_id], names, values), count)

    return make


def _point(
    time: datetime, series: Series, names: dict[str, list[str]], values: list[Any]
) -> tuple[datetime, int, str, str | None, str, str | None, dict[str, Value]]:
    named = dict(zip(names[series.table], map(portable, values), strict=True))
    return time, series.series_id, series.device, series.sensor, series.table, series.type, named
