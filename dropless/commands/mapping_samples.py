"""The newest stored messages that no mapping reads, as samples to infer one from."""

import re
from contextlib import closing
from typing import Literal

from core.postgres import Connection, load_queries
from writer.mapping.samples import Sample
from writer.mapping.times import microseconds

SAMPLES_MAX = 2000
SAMPLE_BYTES_MAX = 5_000_000

_QUERIES = load_queries("dropless.commands", "mapping_samples.sql")


def waiting_samples(
    connection: Connection,
    which: Literal["unmapped", "outside_contract"],
    topic_filter: str | None,
    reading_type: str | None,
) -> list[Sample]:
    # Narrowing in SQL keeps a busy topic from hiding a quiet one. The caller still filters exactly.
    levels = [
        "[^/]*" if level in ("+", "#") else re.escape(level) for level in (topic_filter or "#").split("/")
    ]
    open_ended = (topic_filter or "#").endswith("#")
    wanted = {
        "topic": "^" + "/".join(levels[:-1] if open_ended else levels) + ("" if open_ended else "$"),
        "fragment": max(re.findall(r"\w*", reading_type or "", re.ASCII), key=len).encode(),
        "limit": SAMPLES_MAX,
    }
    samples, size = [], 0
    with closing(connection.cursor().stream(_QUERIES[which], wanted)) as rows:  # type: ignore[type-var]
        for topic, payload, received_at, device in rows:
            samples.append(Sample(topic, payload, microseconds(received_at), device))
            size += len(payload)
            if size > SAMPLE_BYTES_MAX:
                break
    return samples
