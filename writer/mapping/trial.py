"""Tries a mapping on samples, and on the examples in its own file."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from core.contract import device_and_channel
from core.settings.pipeline import Writer
from edge_sensor.protocol import AUDIT_CHANNEL
from writer.mapping.compiling import Mapping
from writer.mapping.deriver import Deriver
from writer.mapping.outcome import MEASUREMENTS, UNMAPPED, Row
from writer.mapping.samples import Sample
from writer.mapping.times import EPOCH, MICROSECOND, microseconds, read_time

# With no arrival time to go by: after the dates that unset clocks start from, and before 32 bits overflow.
_BELIEVED = (microseconds(datetime(2002, 1, 1, tzinfo=UTC)), microseconds(datetime(2036, 1, 1, tzinfo=UTC)))


@dataclass
class Trial:
    rows: list[dict[str, Any]] = field(default_factory=list)
    dead_letters: list[dict[str, Any]] = field(default_factory=list)
    unmapped_topics: list[str] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)


def try_mapping(mapping: Mapping, samples: Iterable[Sample], now: int) -> Trial:
    """A sample that names its device is taken to come from a managed broker."""
    defaults = Writer()
    windows = {
        True: (round(defaults.time_past_days * 86_400e6), round(defaults.time_future_minutes * 60e6)),
        False: (now - _BELIEVED[0], max(_BELIEVED[1] - now, 86_400 * 10**6)),
    }
    derivers = {
        (dated, managed): Deriver([mapping], past_us=past, future_us=future, managed_broker=managed)
        for dated, (past, future) in windows.items()
        for managed in (True, False)
    }
    trial = Trial()
    for number, sample in enumerate(samples, 1):
        in_topic, channel = device_and_channel(sample.topic) or (None, None)
        if channel == AUDIT_CHANNEL and sample.topic.startswith("outbox/"):
            continue
        deriver = derivers[sample.received_at is not None, sample.device is not None]
        arrival = now if sample.received_at is None else sample.received_at
        outcome = deriver.derive(sample.topic, sample.payload, arrival, sample.device or in_topic)
        trial.rows += [_as_in_view(row, mapping) for row in outcome.rows]
        trial.dead_letters += [
            {"message": number, "topic": sample.topic}
            | {
                "line": problem.line,
                "reason": problem.reason,
                "field": problem.field,
                "detail": problem.detail,
            }
            for problem in outcome.problems
        ]
        if outcome.fates & UNMAPPED:
            trial.unmapped_topics.append(sample.topic)
        trial.unread.update(path for _, path in outcome.unread)
    return trial


def _as_in_view(row: Row, mapping: Mapping) -> dict[str, Any]:
    time = (EPOCH + row.time * MICROSECOND).isoformat().replace("+00:00", "Z")
    shown: dict[str, Any] = {"time": time, "device": row.device, "sensor": row.sensor}
    if row.table == MEASUREMENTS:
        shown |= {"type": row.type, "value": row.values[0], "text": row.values[1]}
    else:
        shown |= {column.name: value for column, value in zip(mapping.columns, row.values, strict=True)}
    return shown | {"time_source": "device" if row.device_time else "arrival"}


def failed_examples(mapping: Mapping, now: int) -> Iterator[str]:
    """An example lists all of its rows, but only the columns that it cares about."""
    for number, example in enumerate(mapping.examples, 1):
        trial = try_mapping(mapping, [Sample.of(example)], now)
        place = f"examples[{number}]"
        if len(trial.dead_letters) != example.dead_letters:
            details = "".join(f": {letter['detail']}" for letter in trial.dead_letters[:1])
            yield f"{place} gives {len(trial.dead_letters)} dead letters, not {example.dead_letters}{details}"
        if len(trial.rows) != len(example.rows):
            yield f"{place} gives {len(trial.rows)} rows, not {len(example.rows)}"
            continue
        for position, (row, expected) in enumerate(zip(trial.rows, example.rows, strict=True), 1):
            for column, value in expected.items():
                if column.lower() not in row:
                    yield f"{place}, row {position}: there is no column {column}"
                elif not _agrees(column.lower(), row[column.lower()], value):
                    yield f"{place}, row {position}: {column} is {row[column.lower()]!r}, not {value}"


def _agrees(column: str, found: Any, expected: Any) -> bool:
    if found is None:
        return type(expected) is float and math.isnan(expected)  # TOML has no null.
    if column == "time":
        try:
            return read_time(found, None, 0) == read_time(str(expected), None, 0)
        except ValueError:
            return False
    if type(found) is float and type(expected) in (int, float):
        return math.isclose(found, expected, rel_tol=1e-12)
    return bool(found == expected) or (type(found) is Decimal and str(found) == str(expected))
