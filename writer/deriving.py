"""From Kafka records to entries, with no I/O: who sent each, and what it holds."""

import gc
from collections.abc import Iterable, Iterator

import msgspec

from core.contract import MQTT_PACKET_BYTES_MAX, device_and_channel, outbox_lines, parse_outbox_topic
from core.kafka import Record
from edge_sensor.protocol import AUDIT_CHANNEL, LINES_MAX
from writer.entry import BAD_OUTBOX_MESSAGE, TOO_LARGE, Entry, refusal
from writer.mapping.deriver import Deriver
from writer.mapping.outcome import DEAD_LETTER, EMPTY, Outcome, Problem
from writer.mapping.texts import storable
from writer.reports import read_report

BATCH_ROWS_MAX = 30_000  # Typed rows and dead letters. With the next, it bounds the writer's memory.
BATCH_BYTES_MAX = 4 << 20

Arrival = tuple[int, Record, str | None]  # A message's id, its record, and the device that sent it.


def tune_collector() -> None:
    """Batches make many objects and no cycles."""
    gc.freeze()
    gc.set_threshold(200_000)


def derive_batches(deriver: Deriver, arrivals: Iterable[Arrival]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    rows, derive = 0, deriver.derive
    for message_id, record, device in arrivals:
        if record.cut_from:
            detail = f"{record.cut_from} bytes is over {MQTT_PACKET_BYTES_MAX}; only its start is kept"
            entry = _refused(message_id, record, device, TOO_LARGE, detail)
        elif record.topic.startswith("outbox/"):
            entry = _outbox_entry(deriver, message_id, record, device)
        else:
            entry = Entry(
                message_id, record, device, derive(record.topic, record.payload, record.received_at, device)
            )
        batch.append(entry)
        rows += len(entry.outcome.rows) + len(entry.outcome.problems)
        if rows >= BATCH_ROWS_MAX:
            yield batch
            batch, rows = [], 0
    if batch:
        yield batch


def _refused(message_id: int, record: Record, device: str | None, reason: str, detail: str) -> Entry:
    """An outbox's message comes with no device, and its dead letter must still name one."""
    named = device_and_channel(record.topic)
    return Entry(message_id, record, named[0] if named else device, refusal(reason, detail))


def _outbox_entry(deriver: Deriver, message_id: int, record: Record, device: str | None) -> Entry:
    outbox = parse_outbox_topic(record.topic)
    if outbox is None:
        detail = f"the topic must be outbox/DEVICE/CHANNEL/STREAM/FIRST-LAST, with 1 to {LINES_MAX} numbers"
        return _refused(message_id, record, device, BAD_OUTBOX_MESSAGE, detail)
    lines = outbox_lines(record.payload)
    if len(lines) != (count := outbox.last - outbox.first + 1):
        detail = f"the topic numbers {count} readings, but the payload has {len(lines)} lines"
        return _refused(message_id, record, device, BAD_OUTBOX_MESSAGE, detail)
    if outbox.channel != AUDIT_CHANNEL:
        outcome = deriver.derive(record.topic, record.payload, record.received_at, outbox.device, lines)
        return Entry(message_id, record, outbox.device, outcome, outbox)
    reports, problems = [], []
    for number, line in enumerate(lines, start=1):
        try:
            reports.append(read_report(line))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            problems.append(
                Problem(number, BAD_OUTBOX_MESSAGE, storable(f"not an audit report: {error}"[:300]))
            )
    outcome = Outcome(DEAD_LETTER if problems else EMPTY, problems=problems)
    return Entry(message_id, record, outbox.device, outcome, outbox, reports)
