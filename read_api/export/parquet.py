from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import BinaryIO

import pyarrow
import pyarrow.parquet

from read_api.database import Row
from read_api.export.layout import Layout
from read_api.values import portable

ROW_GROUP_BYTES = 16_000_000  # Held in memory, before compression, until the group is written.


def write_parquet(file: BinaryIO, layout: Layout, batches: Iterable[Sequence[Row]], zone: tzinfo) -> None:
    types = {
        "time": pyarrow.timestamp("us", str(zone)),
        "float": pyarrow.float64(),
        "integer": pyarrow.int64(),
        "numeric": pyarrow.string(),  # A Parquet decimal has one scale for a whole column.
        "text": pyarrow.string(),
        "boolean": pyarrow.bool_(),
    }
    schema = pyarrow.schema(
        pyarrow.field(c.name, types[c.type], metadata={"unit": c.unit} if c.unit else None)
        for c in layout.columns
    )
    with pyarrow.parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        group, size = [], 0
        for batch in batches:
            columns = [
                portable(values) if column.type == "numeric" else values
                for column, values in zip(layout.columns, layout.transpose(batch), strict=True)
            ]
            group.append(pyarrow.record_batch(columns, schema=schema))
            size += group[-1].nbytes
            if size >= ROW_GROUP_BYTES:
                writer.write_table(pyarrow.Table.from_batches(group))
                group, size = [], 0
        if group:
            writer.write_table(pyarrow.Table.from_batches(group))
