"""Streams a selection into a file, a batch at a time."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, timedelta, tzinfo
from itertools import islice
from typing import BinaryIO, Literal

import msgspec

from core.postgres import Connection
from read_api.database import Reader, Row, restrain
from read_api.export.layout import Layout
from read_api.export.spreadsheet import write_csv
from read_api.queries.buckets import buckets
from read_api.queries.readings import latest, readings
from read_api.queries.selection import Selected, Selection, select
from read_api.queries.walking import BATCH_ROWS_MAX
from read_api.times import Span
from read_api.values import bucket_maker, reading_maker

QUERY_SECONDS_MAX = 60  # For each of an export's queries. The export itself may take any time.
HELD_ROWS_MAX = 1000  # Taken from the walk at a time, which has its own bound.

Format = Literal["csv", "jsonl", "parquet"]


@dataclass(frozen=True)
class Request:
    selection: Selection
    span: Span
    zone: tzinfo = UTC
    bucket: timedelta | None = None
    only_latest: bool = False


def export(connection: Connection, request: Request, file_format: Format, file: BinaryIO) -> int:
    """Returns how many rows it wrote. No transaction is open while `file` is written to."""
    restrain(connection, QUERY_SECONDS_MAX)
    reader = Reader(lambda: nullcontext(connection))
    selected = select(reader, request.selection)
    rows = _rows(reader, selected, request)
    written = 0

    def batches() -> Iterator[list[Row]]:
        nonlocal written
        while batch := list(islice(rows, HELD_ROWS_MAX)):
            written += len(batch)
            yield batch

    if file_format == "jsonl":
        make = (bucket_maker if request.bucket else reading_maker)(selected, request.zone)
        encoder = msgspec.json.Encoder()
        for batch in batches():
            file.write(encoder.encode_lines(map(make, batch)))
    elif file_format == "csv":
        write_csv(file, Layout(selected, bucketed=bool(request.bucket)), batches(), request.zone)
    else:
        from read_api.export.parquet import write_parquet  # pyarrow takes long to import.

        write_parquet(file, Layout(selected, bucketed=bool(request.bucket)), batches(), request.zone)
    return written


def _rows(reader: Reader, selected: Selected, request: Request) -> Iterator[Row]:
    if request.only_latest:
        return (row for row in latest(reader, selected, request.span.end) if row[0] >= request.span.start)
    if request.bucket:
        return buckets(reader, selected, request.span, request.bucket, request.zone)
    # Each table has a batch in memory.
    return readings(
        reader, selected, request.span, batch=max(500, BATCH_ROWS_MAX // (len(selected.tables) or 1))
    )
