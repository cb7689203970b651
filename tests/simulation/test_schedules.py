"""Thousands of seeded schedules. To run others, or one again: SIMULATION_SEEDS=5000-90000 pytest ..."""

import os

import pytest

from bridge import relay
from bridge.relay import Relay
from edge_sensor import outbox, sending
from tests.simulation import writing
from tests.simulation.field import OutboxDevice
from tests.simulation.world import World

FIRST, _, LAST = os.environ.get("SIMULATION_SEEDS", "1-3000").partition("-")
SEEDS = range(int(FIRST), int(LAST or FIRST) + 1)
SEEDS_TO_CATCH = range(1, 301)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    """So that a short schedule fills the bridge, and resends are cut up differently from first copies."""
    monkeypatch.setattr(relay, "UNCONFIRMED_MESSAGES_MAX", 8)
    monkeypatch.setattr(outbox.log, "disabled", True)
    monkeypatch.setattr(sending, "CHUNK_BYTES_MIN", 200)


def test_every_schedule_stores_what_was_promised():
    for seed in SEEDS:
        assert World(seed).run().broken_promises() == {}, f"run it again with SIMULATION_SEEDS={seed}"


def test_a_seed_decides_every_byte_in_kafka_and_every_row():
    first, again, other = (World(seed).run() for seed in (7, 7, 8))
    assert (first.kafka.partitions, first.database.rows) == (again.kafka.partitions, again.database.rows)
    assert first.database.rows != other.database.rows


def delete_on_puback(monkeypatch):
    monkeypatch.setattr(OutboxDevice, "hear_puback", OutboxDevice.hear_receipt)


def send_receipts_before_kafka_confirms(monkeypatch):
    advance = Relay.advance

    def hasty(self, now):
        sent = [topic for parcel in self._sent if parcel.from_outbox for topic, _ in parcel.messages]
        return [*map(relay._receipt, sent), *advance(self, now)]

    monkeypatch.setattr(Relay, "advance", hasty)


def acknowledge_stock_messages_before_they_are_durable(monkeypatch):
    def hasty(self):
        packet_ids = [packet_id for ids, _ in self._unacknowledged for packet_id in ids]
        self._unacknowledged.clear()
        return packet_ids

    monkeypatch.setattr(Relay, "take_acknowledgements", hasty)


def remove_the_fence(monkeypatch):
    monkeypatch.setattr(writing.Database, "check_fence", lambda *_: None)


def keep_repeated_lines(monkeypatch):
    monkeypatch.setattr(writing, "mark_repeated_lines", lambda entries, *_: entries)


@pytest.mark.parametrize(
    ("mutate", "harm"),
    [
        (delete_on_puback, "outbox reading lost"),
        (send_receipts_before_kafka_confirms, "outbox reading lost"),
        (acknowledge_stock_messages_before_they_are_durable, "stock reading lost"),
        (remove_the_fence, "record typed twice"),
        (keep_repeated_lines, "reading doubled"),
    ],
)
def test_the_schedules_catch_a_broken_rule_by_its_harm_to_the_rows(monkeypatch, mutate, harm):
    mutate(monkeypatch)
    assert any(harm in World(seed).run().broken_promises() for seed in SEEDS_TO_CATCH)
