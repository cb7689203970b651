"""Status, metrics and dashboards, on a real stack with real Prometheus."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import httpx
import pytest

from edge_sensor import Sensor
from monitoring import prometheus
from monitoring.grafana.dashboards import dashboards
from monitoring.probe import REST_SECONDS_MAX
from monitoring.remote import ask_monitor

ROOT = Path(__file__).parents[2]
AWKWARD = 'o\'brien "$__timeFilter(x)" ${device}); --'
MAPPING = """
name = "pumps"
type = "pump"

[fields]
flow = { path = "value.flow", unit = "m3/h" }
running = { path = "value.running", type = "boolean" }
mode = { path = "value.mode", type = "text" }
"""


@pytest.fixture(scope="module")
def stack(make_module_stack):
    settings = {"prometheus.enabled": True, "monitor.interval_seconds": 0.3, "monitor.lag_seconds_max": 2}
    return make_module_stack(settings, flags=["--host", "localhost"])


@pytest.fixture(scope="module")
def traffic(stack, tmp_path_factory):
    (mapping := stack.folder / "mappings" / "pumps.toml").write_text(MAPPING)
    stack.cli("mapping", "apply", mapping)
    stack.cli("simulate", "--devices", 3, "--rate", 10, "--duration", 1)
    pump = stack.device_file("pump-1", tmp_path_factory.mktemp("pump"))
    with Sensor.from_file(pump) as sensor:
        sensor.record(AWKWARD, 7, sensor_id=AWKWARD)
        sensor.record("pump", {"flow": 2.5, "running": True, "mode": "auto"})
        sensor.record("pump", {"flow": "plenty", "running": True})  # A dead letter.
        assert sensor.flush(60)
    assert stack.json("audit", "--deep")["verdict"] == "complete"
    status(stack, lambda found: found["signals"]["flow"]["rows_per_minute"] > 0)  # It is over in a minute.
    return pump


def ask(stack, expression):
    query = {"query": expression.replace("$__rate_interval", "1m")}
    answer = httpx.get(f"{prometheus.url(stack.settings)}/api/v1/query", params=query, trust_env=False)
    return answer.raise_for_status().json()["data"]["result"]


def value(stack, expression):
    return next((float(series["value"][1]) for series in ask(stack, expression)), None)


def run_as_grafana(stack, query, **chosen):
    """Variables are pasted in first, then macros expanded, as Grafana does."""
    for name, choice in chosen.items():
        query = query.replace(f"${{{name}:sqlstring}}", "'" + choice.replace("'", "''") + "'")
    since, until = "(now() - interval '1 hour')", "(now() + interval '1 minute')"
    query = re.sub(r"\$__timeFilter\((\w+)\)", rf"\1 BETWEEN {since} AND {until}", query)
    query = query.replace("$__timeFrom()", since).replace("$__timeTo()", until)
    return stack.sql(query.replace("$__interval_ms", "60000"), role="reader")


def pick(stack, *names):
    """The variables' values after choosing these names from their lists."""
    chosen = {}
    for variable, name in zip(dashboards()[2]["templating"]["list"], names, strict=True):
        chosen[variable["name"]] = dict(run_as_grafana(stack, variable["query"], **chosen))[name]
    return chosen


def panel_rows(stack, title, chosen):
    (panel,) = [panel for panel in dashboards()[2]["panels"] if panel["title"] == title]
    return run_as_grafana(stack, panel["targets"][0]["rawSql"], **chosen)


def status(stack, wanted=lambda found: found["ok"]):
    """The first that is as wanted, since on a busy machine a server can miss the command's deadline."""

    def ask_once():
        done = stack.cli("status", "--json", check=False)
        found = json.loads(done.stdout)
        assert done.returncode == (0 if found["ok"] else 1)
        return wanted(found) and found

    return stack.wait_until(ask_once)


def test_a_stack_that_is_up_is_healthy_and_one_that_is_down_says_so(stack, make_stack):
    found = status(stack)
    assert (found["ok"], found["problems"]) == (True, [])
    for name in ("mosquitto", "kafka", "postgres", "bridge", "ingest", "writer", "api"):
        service = found["services"][name]
        assert (service["state"], service["pid"]) == ("running", stack.pid(name))
        assert ":" in service["address"]
    down = status(make_stack(start=False), lambda found: not found["ok"])
    assert down["problems"] == ["the stack is not running; run: dropless up"]


def test_every_panel_gets_data(stack, traffic):
    chosen = pick(stack, "pump-1", "(none)", "pumps.flow (m3/h)")
    targets = [target for each in dashboards() for panel in each["panels"] for target in panel["targets"]]
    for target in targets:
        if "expr" in target:
            stack.wait_until(lambda: ask(stack, target["expr"]), 30, target["expr"])  # noqa: B023
        else:
            assert run_as_grafana(stack, target["rawSql"], **chosen), target["rawSql"]


@pytest.mark.parametrize(
    ("sensor", "field", "means", "newest"),
    [
        (AWKWARD, AWKWARD, [7], "7"),
        ("(none)", "pumps.flow (m3/h)", [2.5], "2.5"),
        ("(none)", "pumps.running", [1], "true"),
        ("(none)", "pumps.mode", [], "auto"),
    ],
)
def test_any_field_can_be_picked_whatever_its_name(stack, traffic, sensor, field, means, newest):
    chosen = pick(stack, "pump-1", sensor, field)
    assert list({row[1] for row in panel_rows(stack, "Mean, lowest and highest", chosen)}) == means
    assert panel_rows(stack, "Newest readings", chosen)[0][1] == newest


@pytest.mark.parametrize("typed", ["", "1.1' OR '1'='1", "99999999999999999999.1"])
def test_a_variable_that_names_nothing_gives_no_rows(stack, traffic, typed):
    chosen = dict.fromkeys(("device", "sensor", "field"), typed)
    assert [panel_rows(stack, panel["title"], chosen) for panel in dashboards()[2]["panels"]] == [[], [], []]


def test_status_the_monitor_and_prometheus_show_the_same_signals(stack, traffic):
    rows = stack.value("SELECT sum(typed_rows) FROM ingest.messages")
    stack.wait_until(
        lambda: value(stack, 'dropless_monitor_audit_devices{verdict="complete"}') == 4, 2 * REST_SECONDS_MAX
    )
    signals, monitor = status(stack)["signals"], ask_monitor(stack.settings).signals
    assert signals["flow"]["rows_per_minute"] <= rows == value(stack, "sum(dropless_writer_rows_total)")
    assert signals["flow"]["dead_letters_last_hour"] == monitor.flow.dead_letters_last_hour == 1
    assert (
        signals["audit"]["stored"] == value(stack, 'dropless_monitor_audit_readings{state="stored"}') == rows
    )
    assert signals["fleet"]["live"] == value(stack, 'dropless_monitor_devices{state="live"}') == 4
    assert value(stack, 'min(up{job="dropless"})') == 1


def test_metrics_match_their_reference_and_the_rules_and_none_names_a_device(stack, traffic):
    everything = ask(stack, '{__name__=~"dropless_.+", __name__!~".+_created"}')
    exported = {re.sub("_(bucket|count|sum)$", "", series["metric"]["__name__"]) for series in everything}
    assert set(re.findall(r"dropless_\w+", (ROOT / "docs/reference/metrics.md").read_text())) == exported
    assert set(re.findall(r"dropless_\w+", prometheus.RULES.read_text())) <= exported
    assert "pump-1" not in json.dumps(everything)


def test_a_device_goes_silent_by_arrival_time(stack, traffic):
    stack.sql(
        "UPDATE store.heard SET received_at = now() - interval '1 hour'"
        " WHERE device_id = (SELECT id FROM store.devices WHERE name = 'pump-1')"
    )
    found = status(stack)
    assert (found["ok"], found["signals"]["fleet"]["silent"]) == (True, 1)
    assert found["signals"]["fleet"]["longest_silence_seconds"] >= 3600


def test_stopping_the_writers_raises_lag_and_starting_them_brings_it_to_zero(stack, traffic):
    with stack.held("writer"):
        with Sensor.from_file(traffic) as sensor:
            sensor.record("level", 1)
            assert sensor.flush(60)
        stack.wait_until(lambda: value(stack, "max(dropless_monitor_lag_seconds)") > 2)
        found = status(stack, lambda found: "behind Kafka" in found["problems"][-1])
        messages = found["signals"]["lag"]["messages"]
        stack.wait_until(lambda: value(stack, "sum(dropless_monitor_lag_messages)") == messages > 0)
        assert found["services"]["writer"]["state"] == "stopped"
    stack.wait_until(
        lambda: value(stack, "sum(dropless_monitor_lag_messages + dropless_monitor_lag_seconds)") == 0
    )
    assert status(stack)["ok"]


def test_lag_still_rises_while_postgres_is_down(stack, traffic):
    with stack.held("postgres"), Sensor.from_file(traffic) as sensor:
        sensor.record("level", 1)
        assert sensor.flush(60)
        stack.wait_until(lambda: value(stack, "sum(dropless_monitor_lag_messages)"))
        stack.wait_until(lambda: value(stack, "dropless_monitor_rows_per_minute") is None)
        found = status(stack, lambda found: not found["ok"])
        assert (found["signals"]["flow"], found["problems"][0].partition(";")[0]) == (
            None,
            "postgres: stopped",
        )
    assert status(stack)["ok"]


def test_status_answers_while_kafka_and_the_monitor_are_frozen(stack):
    pids = [stack.pid("kafka"), stack.pid("monitor")]
    try:
        for pid in pids:
            os.kill(pid, signal.SIGSTOP)
        done = stack.cli("status", check=False, timeout=60)
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)
    assert done.returncode == 1
    assert re.search(r"^lag +unknown$", done.stdout, re.MULTILINE)
    assert re.search(r"^devices +\d+ live", done.stdout, re.MULTILINE)
    assert "kafka: frozen" in done.stdout


def test_watch_keeps_measuring_until_ctrl_c(stack):
    with stack.popen("status", "--watch", "--json", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as watch:
        try:
            first, second = (json.loads(watch.stdout.readline())["signals"] for _ in range(2))
            watch.send_signal(signal.SIGINT)
            assert watch.communicate(timeout=60)[1] == b""
        finally:
            watch.kill()
    assert first["measured_at"] < second["measured_at"]
