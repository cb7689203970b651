"""From records to entries, and what becomes of a batch that cannot be written whole."""

import pytest
from psycopg import errors

from core.kafka import Record
from tests.support.mappings import NOW, deriver
from writer.deriving import derive_batches
from writer.repeats import id_keys
from writer.storage.refusals import around_refusals


def entries_of(*messages, device=None, cut_from=0):
    records = [Record(0, topic, payload, NOW, 0, cut_from) for topic, payload in messages]
    [entries] = derive_batches(deriver(), [(number, each, device) for number, each in enumerate(records)])
    return entries


@pytest.mark.parametrize(("numbers", "cut_from"), [("0-0", 0), ("1", 0), ("1-2", 0), ("1-1", 2_000_000)])
def test_the_dead_letter_of_a_faulty_outbox_message_names_its_device(numbers, cut_from):
    [entry] = entries_of((f"outbox/pump/telemetry/s/{numbers}", b"{}"), cut_from=cut_from)
    assert (entry.device, len(entry.outcome.problems)) == ("pump", 1)


def test_a_sensor_named_none_does_not_share_its_ids_with_no_sensor():
    payload = b'[{"type":"t","value":1,"id":"7"}, {"type":"t","value":1,"id":"7","sensor_id":"None"}]'
    assert len(set(id_keys(entries_of(("devices/pump/t", payload), device="pump")))) == 2


def test_a_batch_that_needs_too_many_locks_is_written_in_parts_and_is_no_dead_letter():
    def write(part, most=2):
        if len(part) > most:
            raise errors.OutOfMemory("out of shared memory")
        return part

    entries = entries_of(*[("devices/pump/t", b'{"type":"t","value":1}')] * 7, device="pump")
    assert [entry for part in around_refusals(write, entries) for entry in part] == entries
    with pytest.raises(errors.OutOfMemory):
        list(around_refusals(lambda part: write(part, most=0), entries))
