import json
import sqlite3
from contextlib import closing

import pytest

from edge_sensor import OutboxBusy, OutboxFull, SensorError
from edge_sensor.outbox import Outbox
from tests.support.edge import NOON, FakeClock, encoded

HOUR = 3600


@pytest.fixture
def start(tmp_path):
    """Each call is a new start of the sensor, on the same file."""
    opened = []

    def start_again(clock=None, device="pump", **options):
        while opened:
            opened.pop().close()
        opened.append(Outbox(tmp_path / "outbox.db", device, clock or FakeClock(), **options))
        return opened[0]

    yield start_again
    while opened:
        opened.pop().close()


def take_all(outbox, field):
    return [
        json.loads(line)[field]
        for stream in outbox.streams.values()
        for first, last in stream.held
        for line in outbox.take(stream, first, last, 10**6)
    ]


def test_a_new_start_finds_exactly_what_had_no_receipt_and_opens_a_new_stream(start):
    outbox = start()
    outbox.add(encoded(range(1, 101)))
    [stream] = outbox.streams.values()
    outbox.release([(stream, 1, 3), (stream, 50, 50), (stream, 52, 99)])
    outbox = start()
    outbox.add(encoded([101]))
    old, new = outbox.streams.values()
    assert (old.name, old.last, old.held) == (stream.name, 100, [(4, 49), (51, 51), (100, 100)])
    assert new.held == [(1, 1)]
    assert take_all(outbox, "value") == [*range(4, 50), 51, 100, 101]


def test_commits_wait_for_the_disk(start):
    assert start()._db.execute("PRAGMA synchronous").fetchone() == (2,)  # FULL


def test_a_full_outbox_refuses_the_whole_batch_and_takes_more_after_a_receipt(start):
    outbox = start(max_bytes=700)
    outbox.add(encoded(range(8)))
    with pytest.raises(OutboxFull, match="drop_oldest"):
        outbox.add(encoded(range(8), "alarms"))
    [stream] = outbox.streams.values()
    outbox.release([(stream, 1, 8)])
    outbox.add(encoded(range(8)))
    assert take_all(start(), "value") == list(range(8))


def test_drop_oldest_keeps_alarms_and_the_newest_and_remembers_what_it_dropped(start):
    start().add(encoded([100], "alarms") + encoded(range(100, 105)))
    start(max_bytes=64 * 5, drop_oldest=True).add(encoded(range(105, 120)))
    outbox = start()
    assert take_all(outbox, "value") == [100, 116, 117, 118, 119]
    assert [stream.discarded for stream in outbox.streams.values()] == [[], [(1, 5)], [(1, 11)]]


def test_a_full_disk_is_told_to_the_caller_and_the_outbox_still_drains(start):
    outbox = start()
    outbox.add(encoded(range(10)))
    outbox._db.execute("PRAGMA max_page_count = 1")  # SQLite then refuses to grow, as on a full disk.
    with pytest.raises(OutboxFull, match="disk is full"):
        outbox.add(encoded(range(5000)))
    assert take_all(outbox, "value") == list(range(10))


def test_receipts_that_a_failing_disk_could_not_write_stay_in_force_after_a_refused_reading(start):
    outbox = start()
    outbox.add(encoded([1, 2, 3, 4]))
    [stream] = outbox.streams.values()
    outbox._db.execute("PRAGMA query_only = ON")
    outbox.release([(stream, 1, 2)])
    with pytest.raises(SensorError):
        outbox.add(encoded([5]))
    outbox._db.execute("PRAGMA query_only = OFF")
    outbox.release([(stream, 4, 4)])
    assert stream.held == [(3, 3)]
    assert take_all(outbox, "value") == [3]


def test_ctrl_c_just_after_a_commit_reuses_no_number(start, monkeypatch):
    def interrupt_once(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    outbox = start()
    for value in (1, 3):  # The first also opens the stream.
        monkeypatch.setattr("edge_sensor.outbox.with_range", interrupt_once)
        with pytest.raises(KeyboardInterrupt):
            outbox.add(encoded([value]))
        outbox.add(encoded([value + 1]))
    assert take_all(outbox, "value") == [1, 2, 3, 4]


def test_an_outbox_has_one_user_at_a_time(start, tmp_path):
    start()
    with pytest.raises(OutboxBusy, match="another process"):
        Outbox(tmp_path / "outbox.db", "pump", FakeClock())


def test_an_outbox_is_never_sent_under_another_devices_name(start):
    start().add(encoded([1]))
    with pytest.raises(SensorError, match="outbox of 'pump'"):
        start(device="fan")
    assert start().backlog == 1


def test_a_newer_format_and_a_damaged_file_are_refused_and_left_alone(start, tmp_path):
    with closing(sqlite3.connect(tmp_path / "outbox.db")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(SensorError, match="newer edge_sensor"):
        start()
    (tmp_path / "outbox.db").write_bytes(b"not a database" * 100)
    with pytest.raises(SensorError, match="move it aside"):
        start()
    assert (tmp_path / "outbox.db").read_bytes() == b"not a database" * 100


def test_setting_the_clock_repairs_this_boots_unsent_readings_and_no_others(start):
    start(FakeClock(wall=NOON - 5 * HOUR, boot="earlier")).add(encoded(["earlier boot"]))
    clock = FakeClock(wall=0)
    start(clock).add(encoded(["earlier start"], uptime=1))
    outbox = start(clock)
    outbox.add(encoded(["sent", "unsent"], uptime=2) + encoded(["given"], timestamp=NOON - HOUR))
    outbox.take(list(outbox.streams.values())[-1], 1, 1, 1000)
    clock.wall = NOON
    outbox = start(FakeClock(wall=0, boot="next"))  # The repair outlives a reboot before any send.
    assert dict(zip(take_all(outbox, "value"), take_all(outbox, "timestamp"), strict=True)) == {
        "earlier boot": "2027-01-15T07:00:00Z",
        "earlier start": "2027-01-15T12:00:01Z",
        "sent": "1970-01-01T00:00:02Z",
        "unsent": "2027-01-15T12:00:02Z",
        "given": "2027-01-15T11:00:00Z",
    }


def test_times_from_a_synchronised_clock_survive_a_pause_of_the_machine(start):
    clock = FakeClock(is_set=True)
    outbox = start(clock)
    outbox.add(encoded([1]))
    clock.wall += HOUR  # A paused virtual machine's time since boot stands still.
    assert take_all(outbox, "timestamp") == ["2027-01-15T12:00:00Z"]
