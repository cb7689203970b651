"""The columns of a flat file that holds rows of several tables."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from read_api.database import Row
from read_api.queries.buckets import summary_columns
from read_api.queries.selection import Column, Selected

_NAMES = [Column(name, "text") for name in ("device", "sensor", "table", "type")]
_ORIGIN = [Column("time_source", "text"), Column("message_id", "integer"), Column("line", "integer")]
_COUNT = [Column("count", "integer")]


class Layout:
    """Tables share a column only where its name, type and unit agree. Otherwise it is TABLE.COLUMN."""

    def __init__(self, selected: Selected, *, bucketed: bool) -> None:
        self._series = selected.series
        self._bucketed = bucketed
        leading, trailing = [Column("time", "time"), *_NAMES], _COUNT if bucketed else _ORIGIN
        own = {t.name: summary_columns(t) if bucketed else t.columns for t in selected.tables.values()}
        meanings: dict[str, set[Column | None]] = defaultdict(
            set, {c.name: {None} for c in leading + trailing}
        )
        for columns in own.values():
            for column in columns:
                meanings[column.name].add(column)
        # For each column of values: where each table that has it keeps it.
        self._places: dict[Column, dict[str, int]] = defaultdict(dict)
        for table, columns in own.items():
            for place, column in enumerate(columns, start=3 if bucketed else 5):
                shared = len(meanings[column.name]) == 1
                self._places[column if shared else replace(column, name=f"{table}.{column.name}")][table] = (
                    place
                )
        self.columns = [*leading, *self._places, *trailing]

    def transpose(self, rows: Sequence[Row]) -> list[Sequence[Any]]:
        """The rows' values for each of `columns`."""
        series = [self._series[row[1]] for row in rows]
        tables = [each.table for each in series]
        values = [
            [row[places[table]] if table in places else None for row, table in zip(rows, tables, strict=True)]
            for places in self._places.values()
        ]
        return [
            [row[0] for row in rows],
            [each.device for each in series],
            [each.sensor for each in series],
            tables,
            [each.type for each in series],
            *values,
            *([row[place] for row in rows] for place in ((2,) if self._bucketed else (4, 2, 3))),
        ]
