import json
from random import Random

import pytest

from edge_sensor import reports, sending
from edge_sensor.outbox import Outbox
from edge_sensor.sending import Sender
from tests.support.edge import FakeClock, encoded


def make(path=None, seed=0, linger=0, **options):
    outbox = Outbox(path, "pump", FakeClock(), durable=False, **options)
    return outbox, Sender(outbox, Random(seed), linger=linger)


def due(sender, now):
    sender.expire(now)
    return list(iter(lambda: sender.next_message(now), None))


def exchange(sender, now):
    """Gives every message its receipt, until no more are due."""
    sent = []
    while messages := due(sender, now):
        sent += messages
        sender.receipts([message.name for message in messages], now)
    return sent


def lines(messages, channel="telemetry"):
    chosen = [message for message in messages if message.name.startswith(f"{channel}/")]
    return [json.loads(line) for message in chosen for line in message.payload.split(b"\n")]


def values(messages, channel="telemetry"):
    return [line["value"] for line in lines(messages, channel)]


def numbers(ranges):
    return {number for first, last in ranges for number in range(first, last + 1)}


def test_a_backlog_drains_oldest_first_in_bounded_chunks():
    outbox, sender = make()
    outbox.add(encoded(range(30_000)))
    sender.connected(0)
    sent = exchange(sender, 0)
    assert values(sent) == list(range(30_000))
    assert len(sent) < 50
    assert max(len(message.payload) for message in sent) <= sending.CHUNK_BYTES_MAX


@pytest.mark.parametrize("recorded_offline", [True, False])
def test_live_readings_and_alarms_do_not_wait_behind_a_backlog(recorded_offline):
    outbox, sender = make()
    sender.connected(0)
    outbox.add(encoded(range(20_000)))
    if recorded_offline:
        sender.connected(0)
    due(sender, 0)
    outbox.add(encoded(["live"]) + encoded(["fire"], "alarms"))
    sender.recorded(0)
    alarm, live = due(sender, 0)
    assert (values([alarm], "alarms"), values([live])) == (["fire"], ["live"])


def test_linger_gathers_readings_but_holds_back_no_alarm_and_no_flush():
    outbox, sender = make(linger=10)
    sender.connected(0)
    for now in (1, 5, 9):
        outbox.add(encoded([now]) + encoded([now], "alarms"))
        sender.recorded(now)
        sent = exchange(sender, now)
        assert (values(sent), values(sent, "alarms")) == ([], [now])
    assert sender.wake_at(9) == 11
    [gathered] = exchange(sender, 11)
    assert values([gathered]) == [1, 5, 9]
    outbox.add(encoded([12]))
    sender.recorded(12)
    assert not exchange(sender, 12)
    marks = sender.flush()
    assert values(exchange(sender, 12)) == [12]
    assert sender.flushed(marks)


@pytest.mark.parametrize("linger", [0, 10])
def test_on_a_link_with_one_message_at_a_time_a_busy_sensor_still_drains_and_lingers(linger):
    outbox, sender = make(linger=linger)
    outbox.add(encoded(["old"] * 2_000))
    sender.connected(0)
    sent = []
    for now in range(50):
        outbox.add(encoded(["live"]))
        sender.recorded(now)
        if message := sender.next_message(now):
            sent.append(message)
            sender.receipts([message.name], now)
    assert values(sent).count("old") == 2_000
    live = [message for message in sent if b"live" in message.payload]
    assert len(live) == 4 if linger else len(live) > 40


def test_without_receipts_one_message_at_a_time_probes_ever_less_often():
    outbox, sender = make()
    outbox.add(encoded(range(5_000)))
    sender.connected(0)
    due(sender, 0)
    probes = [(now, messages) for now in range(1, 200) if (messages := due(sender, now))]
    assert {len(messages) for _, messages in probes} == {1}
    assert probes[0][0] <= 6
    assert probes[-1][0] - probes[-2][0] >= sending.RECEIPT_SECONDS_MAX
    sender.receipts([probes[0][1][0].name], 200)  # A late receipt is as good as any.
    assert len(due(sender, 200)) > 1


def test_a_receipt_deletes_exactly_its_numbers_and_other_text_deletes_nothing():
    outbox, sender = make()
    outbox.add(encoded(range(10)))
    [name] = outbox.streams
    strays = ["", "ok", f"alarms/{name}/1-10", "telemetry/other/1-10", f"telemetry/{name}/1-11"]
    sender.receipts([*strays, f"telemetry/{name}/4-6"], 0)
    assert outbox.streams[name].held == [(1, 3), (7, 10)]


def test_reconnects_back_off_with_jitter_and_honour_retry_after():
    senders = [make(seed=seed)[1] for seed in range(50)]
    rounds = [[sender.disconnected(0) for sender in senders] for _ in range(8)]
    assert max(rounds[0]) <= 1 < max(rounds[-1])
    assert max(rounds[-1]) <= sending.RECONNECT_SECONDS_MAX
    assert len(set(rounds[-1])) == 50
    assert senders[0].disconnected(0, retry_after=100) > 100
    assert all(2 <= sender.disconnected(0, retry_after=2) <= 2.4 for sender in senders)


def test_reports_do_not_pile_up_and_a_full_outbox_still_makes_one():
    outbox, sender = make(max_bytes=62 * 10)
    outbox.add(encoded(range(10)))
    for now in range(0, 10_000, 100):
        sender.connected(now)
        due(sender, now)
        sender.disconnected(now)
    sender.connected(10_000)
    assert [report["backlog"] for report in lines(exchange(sender, 10_000), "_audit")] == [10, 0]


def test_an_idle_sensor_reports_once_and_then_says_nothing():
    outbox, sender = make()
    sender.connected(0)
    outbox.add(encoded([1]))
    sender.recorded(0)
    assert [len(lines(exchange(sender, now), "_audit")) for now in (0, 59, 60, 120, 600)] == [0, 0, 1, 0, 0]


def test_the_streams_of_many_killed_starts_are_all_reported_and_then_forgotten(tmp_path):
    starts = reports.STREAMS_MAX + 10
    for start in range(starts):
        outbox, _ = make(tmp_path / "outbox.db")
        outbox.add(encoded([start]))
        outbox.close()
    outbox, sender = make(tmp_path / "outbox.db")
    sender.connected(0)
    marks = sender.flush()
    sent = exchange(sender, 0)
    told = [report["streams"] for report in lines(sent, "_audit")]
    assert values(sent) == list(range(starts))
    assert max(map(len, told)) == reports.STREAMS_MAX
    assert len({entry["stream"] for entries in told for entry in entries if not entry["held"]}) == starts
    assert sender.flushed(marks)
    assert [stream.channel for stream in outbox.streams.values()] == ["_audit"]


@pytest.mark.parametrize("seed", range(40))
def test_under_loss_reordering_and_restarts_every_reading_arrives_or_is_declared(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(reports, "RANGES_MAX", 2)
    random, cap = Random(seed), {"max_bytes": 6_000 if seed % 2 else 10**9, "drop_oldest": True}
    outbox, sender = make(tmp_path / "outbox.db", seed, **cap)
    upward, downward, stored, lasts, discarded, released = [], [], {}, {}, set(), set()

    def arrive(message):
        channel, stream, span = message.name.split("/")
        first, last = map(int, span.split("-"))
        for number, line in zip(range(first, last + 1), message.payload.split(b"\n"), strict=True):
            if channel != "_audit":
                assert stored.setdefault((stream, number), line) == line
                continue
            for entry in json.loads(line)["streams"]:
                gone = numbers([(1, entry["last"])]) - numbers(entry["held"])
                released.update((entry["stream"], number) for number in gone)
                discarded.update((entry["stream"], number) for number in numbers(entry["discarded"]))
                assert released <= stored.keys() | discarded, "a report would show a false loss"

    for now in range(300):
        roll = random.random()
        if roll < 0.4:
            outbox.add(encoded(range(random.randint(1, 40)), random.choice(["telemetry", "alarms", "slow"])))
            sender.recorded(now)
            lasts |= {one.name: one.last for one in outbox.streams.values() if one.channel != "_audit"}
        elif roll < 0.5:
            sender.connected(now)
        elif roll < 0.53:
            sender.disconnected(now)
        elif roll < 0.55:
            outbox.close()
            outbox, sender = make(tmp_path / "outbox.db", seed, **cap)
        upward += [message for message in due(sender, now) if random.random() < 0.8]
        if upward:
            arrive(message := upward.pop(random.randrange(len(upward))))
            downward.append(message.name)
        if downward and random.random() < 0.9:
            receipt = downward.pop(random.randrange(len(downward)))
            sender.receipts([receipt] if random.random() < 0.8 else [], now)
    sender.connected(1000)
    marks = sender.flush()
    for message in exchange(sender, 1000):
        arrive(message)
    recorded = {(stream, number) for stream, last in lasts.items() for number in range(1, last + 1)}
    assert sender.flushed(marks)
    assert stored.keys() | discarded == released == recorded
    assert bool(discarded) == bool(seed % 2)
