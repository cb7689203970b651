"""The parts of monitoring that need no server."""

import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from core.settings.pipeline import Kafka
from core.settings.watching import Monitor
from monitoring.audit.settling import settled_until
from monitoring.disk import DAY_SECONDS, DiskForecast
from monitoring.judging import judged
from monitoring.probe import Probe
from monitoring.progress import Position
from monitoring.signals import Broker, Disk, Fleet, Flow, Lag, Signals

NOW = datetime(2027, 1, 3, tzinfo=UTC)
EARLIER = NOW - timedelta(seconds=1)
KAFKA = Kafka(telemetry_partitions=2, alarms_partitions=1)
FIRST, SECOND, ALARMS = ("telemetry", 0), ("telemetry", 1), ("alarms", 0)


@pytest.mark.parametrize(
    ("second", "second_end", "is_settled"),
    [
        (Position(5, EARLIER), 5, True),
        (Position(5, EARLIER), 6, False),
        (Position(5, NOW), 6, True),
        (None, 0, True),
        (None, 1, False),
        (Position(5, NOW), None, True),
        (Position(5, EARLIER), None, False),
        (None, None, False),
    ],
)
def test_a_report_is_settled_once_every_partition_is_stored_to_its_end_or_past_the_report(
    second, second_end, is_settled
):
    positions = {FIRST: Position(9, NOW)} | ({SECOND: second} if second else {})
    ends = {} if second_end is None else {FIRST: 9, SECOND: second_end, ALARMS: 3}
    until = settled_until(KAFKA, positions, ends)
    assert (until["telemetry"] >= NOW) is is_settled
    assert until["alarms"] < NOW


def test_a_partition_that_kafka_leaves_out_of_its_answer_settles_nothing():
    positions = {FIRST: Position(9, NOW), SECOND: Position(5, EARLIER)}
    assert settled_until(KAFKA, positions, {FIRST: 9, ALARMS: 0})["telemetry"] == EARLIER


def test_the_forecast_extends_a_steady_rate():
    forecast = DiskForecast()
    days = [
        forecast.days_until_full(second, 10 * DAY_SECONDS - second)
        for second in range(0, 2 * DAY_SECONDS + 1, 30)
    ]
    assert days[1] is None
    assert days[-1] == pytest.approx(8)


def test_a_disk_that_is_not_filling_has_no_forecast():
    forecast = DiskForecast()
    assert {forecast.days_until_full(second, 1000 + second // 600) for second in range(0, 3600, 30)} == {None}


def test_a_quiet_stack_with_silent_devices_is_healthy():
    quiet = Signals(
        measured_at=NOW,
        flow=Flow(0, 0, 0, 0, 0, 0, 0),
        lag=Lag(0, 0, []),
        fleet=Fleet(3, 0, 2, 1, 9e5, 0, 0),
        broker=Broker(),
        disk=Disk(10**10, 10**11, None),
    )
    assert judged(quiet, Monitor()).problems == []


@pytest.mark.parametrize(
    ("part", "problem"),
    [
        ({"lag": Lag(1, 61, [])}, "61 s behind"),
        ({"flow": Flow(0, 0, 0, 0, 0, 1, 1)}, "gone from Kafka"),
        ({"disk": Disk(10**6, 10**11, None)}, "1 MB left"),
        ({"unreachable": {"kafka": "refused"}}, "kafka does not answer: refused"),
    ],
)
def test_what_threatens_data_is_a_problem(part, problem):
    (found,) = judged(Signals(measured_at=NOW, **part), Monitor()).problems
    assert problem in found


def test_a_broker_that_reports_drops_is_named():
    (warning,) = judged(Signals(measured_at=NOW, broker=Broker(broker_dropped=1200)), Monitor()).warnings
    assert "dropped messages: 1,200" in warning


def test_one_slow_call_does_not_put_off_the_next():
    pauses = iter([0.05, 0])
    probe = Probe(lambda: time.sleep(pause := next(pauses)) or pause, rest_factor=10_000)
    for expected in (0.05, 0):
        probe.start()
        assert probe.wait(time.monotonic() + 30) == expected


def test_a_stuck_call_misses_its_deadline_and_is_not_made_again_meanwhile():
    calls, thaw = [], threading.Event()
    probe = Probe(lambda: calls.append(1) or thaw.wait())
    for _ in range(3):
        probe.start()
        assert (probe.wait(time.monotonic()), probe.error) == (None, "no answer in time")
    thaw.set()
    assert (probe.wait(time.monotonic() + 30), probe.error, calls) == (True, None, [1])
