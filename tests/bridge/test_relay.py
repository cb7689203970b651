import math

import pytest

from bridge import relay as limits
from bridge.floods import BURST_SECONDS
from bridge.relay import Relay
from bridge.spool import Spool
from core import DroplessError


class Sent:
    def __init__(self, messages):
        self.messages, self.unanswered, self.confirmed, self.turned_down = messages, len(messages), False, []

    def refused(self):
        return self.turned_down


class Kafka:
    def __init__(self):
        self.sent, self.log = [], []

    def send(self, messages, received_at):
        self.sent.append(Sent(messages))
        return self.sent[-1]

    def confirm(self, *positions):
        for sent in [self.sent[position] for position in positions] or self.sent:
            if sent.unanswered:
                sent.unanswered, sent.confirmed = 0, True
                self.log += sent.messages


@pytest.fixture
def kafka():
    return Kafka()


@pytest.fixture
def spool(tmp_path):
    made = Spool(tmp_path)
    yield made
    made.close()


@pytest.fixture
def relay(kafka, spool):
    return Relay(kafka, spool, spool_after=1)


def stock(number, device="a"):
    return f"devices/{device}/t", b"%d" % number


NUMBERED = ("outbox/a/telemetry/s/1-2", b"x\ny")


def take(relay, messages, packet_ids, now):
    shed = relay.admit(messages, packet_ids, 0, now)
    relay.advance(now)
    return shed


def test_acknowledgements_wait_for_kafka_and_keep_their_order(relay, kafka):
    take(relay, [stock(1)], [7], 0)
    take(relay, [stock(2)], [7], 0)  # A long backlog repeats packet ids.
    take(relay, [NUMBERED], [8], 0)
    kafka.confirm(1)
    relay.advance(0)
    assert relay.take_acknowledgements() == []
    kafka.confirm(0)
    relay.advance(0)
    assert relay.take_acknowledgements() == [7, 7, 8]


def test_an_outbox_message_is_acknowledged_at_once_but_its_receipt_waits_for_kafka(relay, kafka):
    relay.admit([NUMBERED], [1], 0, 0)
    assert (relay.advance(100), relay.take_acknowledgements()) == ([], [1])
    kafka.confirm()
    assert relay.advance(100) == [("to/a/receipts", b"telemetry/s/1-2")]


def test_an_outage_moves_stock_messages_to_disk_and_each_reaches_kafka_once_in_order(relay, kafka, spool):
    for number in range(5):
        take(relay, [stock(number)], [number + 1], number)
    assert (relay.take_acknowledgements(), spool.messages) == ([1, 2, 3, 4, 5], 5)
    for _ in range(3):
        kafka.confirm()
        relay.advance(5)
    assert (kafka.log, spool.messages) == ([stock(number) for number in range(5)], 0)


def test_a_new_bridge_sends_what_the_last_one_spooled(relay, spool):
    take(relay, [stock(1)], [1], 0)
    relay.save(sent_before=math.inf)
    later = Kafka()
    Relay(later, spool, spool_after=1).advance(0)
    assert [sent.messages for sent in later.sent] == [[stock(1)]]


def test_with_no_room_on_disk_nothing_is_acknowledged_and_reading_stops(relay, spool, monkeypatch):
    monkeypatch.setattr("bridge.spool.FREE_MEGABYTES_MIN", 1 << 40)
    take(relay, [stock(0)], [1], 0)
    take(relay, [stock(1)] * limits.UNCONFIRMED_MESSAGES_MAX, [2], 5)
    assert (relay.take_acknowledgements(), relay.wants_more(5)) == ([], False)
    assert "MB free" in spool.problem


def test_resends_in_an_outage_do_not_crowd_out_stock_messages(relay, spool):
    take(relay, [NUMBERED] * limits.UNCONFIRMED_MESSAGES_MAX, [1], 0)
    assert not relay.wants_more(0.5)
    assert relay.wants_more(2)
    assert take(relay, [NUMBERED, stock(1)], [2, 3], 2) == 1
    assert (relay.take_acknowledgements(), spool.messages) == ([1, 2, 3], 1)
    assert relay.unconfirmed_messages == limits.UNCONFIRMED_MESSAGES_MAX


def test_only_the_refused_records_are_sent_again(relay, kafka):
    take(relay, [stock(1), stock(2)], [1, 2], 0)
    kafka.sent[0].unanswered, kafka.sent[0].turned_down = 0, [stock(2)]
    relay.advance(10)
    assert kafka.sent[1].messages == [stock(2)]


def test_no_packet_id_outlives_its_connection(relay, kafka):
    take(relay, [stock(1)], [1], 0)
    relay.forget_connection()
    kafka.confirm()
    relay.advance(0)
    assert relay.take_acknowledgements() == []


def test_a_flood_waits_on_disk_while_other_devices_go_straight_on(kafka, spool):
    relay = Relay(kafka, spool, spool_after=1, device_bytes_per_second=2_000)
    flood = [stock(number, "loud") for number in range(2_000)]
    for start in range(0, len(flood), 10):
        take(relay, flood[start : start + 10], [1], 0)
    take(relay, [stock(1, "quiet")], [2], 0)
    kafka.confirm()
    assert stock(1, "quiet") in kafka.log
    assert len(kafka.log) < 10 * 2 * BURST_SECONDS + 30
    for second in range(300):
        relay.advance(second)
        kafka.confirm()
    assert (sorted(kafka.log), spool.messages) == (sorted([*flood, stock(1, "quiet")]), 0)


def test_a_second_bridge_cannot_open_the_spool(spool, tmp_path):
    with pytest.raises(DroplessError, match="another bridge"):
        Spool(tmp_path)


def test_a_spool_that_cannot_delete_sends_nothing_twice_and_catches_up(relay, kafka, spool):
    take(relay, [stock(1)], [1], 0)
    relay.advance(2)
    assert spool.messages == 1
    spool._db.execute("PRAGMA query_only = on")  # Writes fail, as on a full disk.
    for now in range(3, 6):
        kafka.confirm()
        relay.advance(now)
    assert (kafka.log, spool.messages, bool(spool.first_after(0))) == ([stock(1)], 0, True)
    spool._db.execute("PRAGMA query_only = off")
    relay.advance(6)
    assert spool.first_after(0) is None
