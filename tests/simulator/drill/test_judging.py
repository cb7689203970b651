"""The drill's record, its comparison, its schedule and its table."""

from itertools import islice

import pytest

from simulator.drill.comparing import Flaw, compare
from simulator.drill.faults import FAULTS
from simulator.drill.ledger import Ledger
from simulator.drill.readings import flow, reading
from simulator.drill.report import Round, Struck, fault_rows
from simulator.drill.schedule import rounds

EPOCH_US, SCALE = 1_800_000_000_000_000, 3
RECORDED, REFUSED, KILLED, AFTER_RESTART = (range(first, first + 10) for first in (0, 10, 20, 30))


def row(serial, **changes):
    recorded = reading(serial, EPOCH_US)
    columns = {
        "device": "a",
        "value": float(serial),
        "sensor": recorded["sensor_id"],
        "type": recorded["type"],
        "time": recorded.get("timestamp", 5),
        "flow": flow(serial) * SCALE if recorded["type"] == "pump" else None,
    }
    return tuple((columns | changes).values())


def judged(serials, *other_rows):
    """Lost, doubled and wrong."""
    ledger = Ledger()
    for line in ["begin 10", "recorded", "begin 10", "refused", "begin 10", "begin 10", "recorded"]:
        ledger.note(line, 0)
    found = compare([*map(row, [*serials, *AFTER_RESTART]), *other_rows], {"a": ledger}, EPOCH_US, SCALE)
    counts = sum(flaw.lost for flaw in found.flaws), sum(flaw.doubled for flaw in found.flaws), found.wrong
    assert bool(found.examples) == any(counts)
    return counts


def test_a_batch_interrupted_by_a_kill_may_be_stored_whole_or_not_at_all():
    assert judged(RECORDED) == judged([*RECORDED, *KILLED]) == (0, 0, 0)
    assert judged([*RECORDED, *KILLED[:4]]) == (6, 0, 0)


def test_a_double_does_not_hide_a_loss():
    assert judged([*RECORDED[1:], 5]) == (1, 1, 0)


def test_a_row_of_a_refused_reading_is_wrong():
    assert judged([*RECORDED, REFUSED[0]]) == (0, 0, 1)


@pytest.mark.parametrize(
    ("serial", "change"),
    [
        (2, {"value": 2.5}),
        (2, {"value": None}),
        (2, {"value": 1000.0}),
        (2, {"device": "b"}),
        (2, {"sensor": "unit-0"}),
        (2, {"type": "free"}),
        (2, {"time": EPOCH_US}),
        (3, {"flow": flow(3) * (SCALE - 1)}),
    ],
)
def test_a_changed_row_is_wrong_and_its_reading_lost(serial, change):
    assert judged(set(RECORDED) - {serial}, row(serial, **change)) == (1, 0, 1)


def test_the_seed_decides_the_schedule():
    first, again, other = (list(islice(rounds(seed, FAULTS, 50), 30)) for seed in (1, 1, 2))
    assert first == again != other


def test_a_long_drill_has_every_fault_alone_and_then_beside_others_with_other_targets():
    schedule = list(islice(rounds(1, FAULTS, 300), len(FAULTS) + 70))
    alone, together = schedule[: len(FAULTS)], schedule[len(FAULTS) :]
    assert {strike.fault for (strike,) in alone} == set(FAULTS)
    assert {strike.fault for strikes in together if len(strikes) > 1 for strike in strikes} == set(FAULTS)
    assert all(len({strike.fault.target for strike in strikes}) == len(strikes) for strikes in together)


def test_a_loss_counts_against_the_faults_of_its_round():
    played = [Round(0, 5, [Struck("a", 1.0)]), Round(5, 9, [Struck("a", 4.0), Struck("b", None)])]
    a, b = fault_rows(played, [Flaw(102, 1, 0), Flaw(107, 0, 2)], started_at=100)
    assert (a.count, a.recovery_median_seconds, a.recovery_worst_seconds, a.lost, a.doubled) == (
        2,
        2.5,
        4,
        1,
        2,
    )
    assert (b.recovery_worst_seconds, b.lost, b.doubled) == (None, 0, 2)
