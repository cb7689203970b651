import json

from broker.checking import check_device
from tests.support.fleet import READING, add, connected, post, values


def test_the_probe_passes_every_hop_and_leaves_the_device_untouched(stack):
    [login] = add(stack, "check-well")
    traces = (
        "SELECT device, last_heard_at FROM fleet.devices WHERE device LIKE 'check-well' OR device LIKE '~%'"
    )
    with connected(login) as device:
        device.publish("devices/check-well/x", json.dumps(READING))
        stack.wait_until(lambda: values(stack, "check-well"))
        before = stack.sql(traces)
        report = stack.json("device", "check", "check-well", "--timeout", 60)
        assert not device.cut.is_set()
    assert [(hop["hop"], hop["ok"]) for hop in report["hops"]] == [
        ("mosquitto", True),
        ("kafka", True),
        ("postgres", True),
    ]
    assert stack.sql(traces) == before
    assert values(stack, "check-well") == [21.5]
    probes = "SELECT DISTINCT device, fate FROM ingest.messages WHERE topic LIKE 'devices/~probe/%'"
    assert stack.sql(probes) == [(None, "empty")]


def test_it_reports_the_devices_refusals_and_dead_letters(stack):
    [login] = add(stack, "check-ill")
    assert "never logged in" in stack.cli("device", "check", "check-ill", "--timeout", 60).stdout
    with connected(login) as device:
        device.publish("devices/check-ill/x", '{"value": 1}')
        stack.wait_until(lambda: stack.sql("SELECT 1 FROM ingest.dead_letters WHERE device = 'check-ill'"))
        post(login, [{"type": "t"}])
        with stack.popen(
            "device", "check", "check-ill", "--watch", 2, "--timeout", 60, "--json", stdout=-1
        ) as check:
            stack.wait_until(lambda: device.publish("tele/elsewhere") or check.poll() is not None)
            report = json.load(check.stdout)
    refusals = {refusal["kind"]: refusal["detail"] for refusal in report["refusals"]}
    assert "'tele/elsewhere'" in refusals["denied"]
    assert "value is missing" in refusals["http 422"]
    assert [letter["field"] for letter in report["dead_letters"]] == ["type"]
    assert "tele/elsewhere" in report["finding"]


def test_it_names_the_hop_where_the_probe_stops(stack):
    add(stack, "check-stopped")
    with stack.held("bridge"), stack.connect() as connection:
        report = check_device(stack.settings, connection, "check-stopped", timeout=3)
    assert not report["ok"]
    assert [(hop.hop, hop.ok) for hop in report["hops"]] == [("mosquitto", True), ("kafka", False)]
