import json
import os
import re
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from simulator.counting import Tally, tally
from simulator.fleet import Reading
from tests.support.stack import run_cli, wait_until


def rows(stack, prefix):
    query = """SELECT count(*), count(DISTINCT (device, sensor, time)), count(DISTINCT (device, sensor))
               FROM readings.measurements WHERE device LIKE %s"""
    return stack.sql(query, [f"{prefix}-%"])[0]


def test_a_thousand_messages_from_fifty_sensors_are_stored_and_the_writer_catches_up(stack):
    done = stack.json("simulate", "--prefix=crowd", "--devices=50", "--rate=10", "--duration=2")
    assert done["recorded"] == done["delivered"] == 1000
    found = stack.json("audit", "--wait=60", *(f"crowd-{number:04}" for number in range(1, 51)), check=False)
    assert (found["caught_up"], found["totals"]["devices"]["complete"]) == (True, 50)
    assert rows(stack, "crowd") == (1000, 1000, 50)


@pytest.mark.parametrize("flags", [(), ("--plain",), ("--http",)], ids=["mqtt", "plain", "http"])
def test_outages_lose_nothing_and_a_second_run_reuses_the_devices(stack, flags):
    prefix = "cut" + "".join(flags)
    plan = ["--devices=4", "--units=3", "--rate=10", "--outages=2", "--outage-seconds=0.3", "--duration=1"]
    runs = [stack.json("simulate", f"--prefix={prefix}", *plan, *flags) for _ in range(1 if flags else 2)]
    assert all(run["outages"] >= 2 and run["recorded"] == run["delivered"] > 0 for run in runs)
    recorded = sum(run["recorded"] for run in runs)
    wait_until(lambda: rows(stack, prefix) == (recorded, recorded, 12))


def test_a_real_device_is_never_taken_over(stack):
    stack.add_device("real-0002")
    done = stack.cli("simulate", "--prefix=real", "--duration=1", check=False)
    assert (done.returncode, "real-0002 is a real device" in done.stderr) == (1, True)


def test_a_missing_reading_and_a_doubled_one_do_not_cancel_out():
    first, second = (Reading("d", "s", datetime.now(UTC), value) for value in (1.0, 2.0))
    assert tally([first, second], [tuple(second), tuple(first)]).exact
    assert tally([first, second], [tuple(first)] * 2) == Tally(recorded=2, stored=2, missing=1, doubled=1)
    assert not tally([], []).exact


def test_the_demo_kills_three_services_loses_nothing_and_leaves_nothing_behind():
    # The servers run as other users under root, so their folder must be one that those can reach.
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        done = run_cli("demo", "--json", cwd=folder, env=os.environ | {"TMPDIR": folder})
        assert list(Path(folder).iterdir()) == []
    commands = [process.info["cmdline"] or () for process in psutil.process_iter(["cmdline"])]
    assert not [command for command in commands if folder in " ".join(command)]
    result = json.loads(done.stdout)
    assert result["recorded"] == result["stored"] == result["audit"]["totals"]["stored"] > 1000
    assert (result["ok"], result["missing"], result["doubled"]) == (True, 0, 0)
    assert len(re.findall("with SIGKILL", done.stderr)) == len(result["killed"]) == 3
