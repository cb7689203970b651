"""Short ways to run a mapping in a test."""

from datetime import datetime

from writer.mapping.compiling import compile_mapping
from writer.mapping.deriver import Deriver
from writer.mapping.samples import Sample
from writer.mapping.times import microseconds
from writer.mapping.trial import try_mapping


def at(text):
    return microseconds(datetime.fromisoformat(text))


NOW = at("2026-12-01T00:00:00Z")
PAST_US, FUTURE_US = 5 * 365 * 86_400 * 10**6, 600 * 10**6


def deriver(*sources, managed=True):
    mappings = [compile_mapping(source, f"m{number}.toml") for number, source in enumerate(sources)]
    return Deriver(mappings, past_us=PAST_US, future_us=FUTURE_US, managed_broker=managed)


def as_bytes(payload):
    return payload.encode() if isinstance(payload, str) else payload


def tried(source, payload, topic="t", *, received_at=NOW, device="gateway"):
    sample = Sample(topic, as_bytes(payload), received_at, device)
    return try_mapping(compile_mapping(source, "m.toml"), [sample], NOW)


def cells(rows, *columns):
    return [tuple(row[column] for column in columns) if columns[1:] else row[columns[0]] for row in rows]
