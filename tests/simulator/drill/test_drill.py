"""Whole drills, on real servers."""

import json

from click.testing import CliRunner

from core.postgres import connect
from dropless.commands import drill as command
from simulator.drill.faults import Fault
from tests.support.stack import run_cli

ONE_OF_EACH_SORT = [
    "kill sensor",
    "kill everything",
    "freeze bridge",
    "silent link bridge-kafka",
    "cut link devices",
    "store corrupt",
    "commit reply lost",
    "disk full outbox",
    "disk full postgres",
    "clock jumps",
    "replay",
]


def test_a_short_drill_loses_and_doubles_nothing():
    done = run_cli(
        "drill", "--seed=1", "--json", *(f"--only={name}" for name in ONE_OF_EACH_SORT), timeout=580
    )
    report = json.loads(done.stdout)
    assert (report["total"]["count"], report["total"]["lost"], report["total"]["doubled"]) == (11, 0, 0)
    assert report["rows"] == report["recorded"] + report["maybe_stored"] >= 22_000
    assert (report["wrong"], report["audit"], report["tracebacks"]) == (0, "complete", {})


def spoil_rows(rig, random):
    row = "SELECT {} FROM store.typed_1 WHERE c1 = {} LIMIT 1"
    with connect(rig.settings) as connection:
        for statement in (
            f"DELETE FROM store.typed_1 WHERE (series_id, c1) = ({row.format('series_id, c1', 0)})",
            f"INSERT INTO store.typed_1 {row.format('*', 6)}",
        ):
            assert connection.execute(statement).rowcount == 1
    return True


def test_a_drill_fails_when_a_row_is_lost_and_another_doubled(monkeypatch):
    monkeypatch.setattr(command, "FAULTS", [Fault("spoil rows", "rows", spoil_rows)])
    done = CliRunner().invoke(command.drill, ["--readings=1"], catch_exceptions=False)
    assert done.exit_code == 1
    (row,) = [line.split() for line in done.stdout.splitlines() if line.startswith("spoil rows")]
    assert row[-2:] == ["1", "1"]
    assert "Lost: 1. Doubled: 1. Wrong: 0. Deep audit: lost." in done.stdout


def test_a_drill_ends_when_its_faults_never_find_their_target(monkeypatch):
    monkeypatch.setattr(command, "FAULTS", [Fault("miss", "nothing", lambda rig, random: False)])
    done = CliRunner().invoke(command.drill, ["--readings=10"], catch_exceptions=False)
    assert done.exit_code == 1
    assert "10 rounds found nothing to strike" in done.output


def test_an_unknown_fault_is_refused_with_the_names_of_the_others():
    done = CliRunner().invoke(command.drill, ["--only=meteor"])
    assert done.exit_code == 2
    assert "kill kafka" in done.stderr
