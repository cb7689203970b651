import json
from datetime import timedelta

import pytest

from broker.commands import list_commands, queue_command
from edge_sensor import Sensor
from tests.support.fleet import add, connected


def send(stack, device, command, expires=None, once=False):
    with stack.connect() as connection:
        return queue_command(connection, device, json.dumps(command), expires, once=once)


def states(stack, device):
    with stack.connect() as connection:
        return [row["state"] for row in list_commands(connection, device)]


def wait_until_mosquitto_has_them(stack, device):
    query = "SELECT every(queued_at IS NOT NULL) FROM registry.commands WHERE device = %s"
    stack.wait_until(lambda: stack.value(query, [device]))


def leave_a_session(stack, login):
    with connected(login, persistent=True) as device:
        device.subscribe(f"to/{login['device']}/commands")
    query = "SELECT 1 FROM registry.events WHERE device = %s AND detail LIKE '%% left: %%'"
    stack.wait_until(lambda: stack.sql(query, [login["device"]]))


def test_a_command_for_an_offline_sensor_survives_a_broker_crash(stack, tmp_path):
    path = stack.device_file("cmd-sensor", tmp_path)
    queued = stack.json("send", "cmd-sensor", '{"relay": "on"}')
    assert (queued["state"], queued["command"]) == ("queued", {"relay": "on"})
    wait_until_mosquitto_has_them(stack, "cmd-sensor")
    stack.kill("broker", wait=False)
    stack.kill("mosquitto")
    stack.wait_ready()
    received = []
    with Sensor.from_file(path, on_command=received.append):
        stack.wait_until(lambda: states(stack, "cmd-sensor") == ["delivered"])
        assert stack.json("send", "cmd-sensor", "[2]", "--wait", "60s")["state"] == "delivered"
    assert received == [{"relay": "on"}, [2]]
    assert "delivered" in stack.cli("send", "--list", "cmd-sensor").stdout


def test_a_command_is_resent_until_its_own_device_acknowledges(stack):
    login, other = add(stack, "cmd-resend", "cmd-meddler")
    with connected(login) as device, connected(other) as meddler:
        device.subscribe("to/cmd-resend/commands")
        command_id = send(stack, "cmd-resend", "go")
        assert meddler.publish("to/cmd-meddler/acks", command_id)
        expected = {"id": command_id, "command": "go", "expires_at": None}
        stack.wait_until(
            lambda: stack.value("SELECT attempts > 1 FROM fleet.commands WHERE id = %s", [command_id])
        )
        assert [next_command(device), next_command(device)] == [expected, expected]
        assert states(stack, "cmd-resend") == ["sent"]
        device.publish("to/cmd-resend/acks", command_id)
        stack.wait_until(lambda: states(stack, "cmd-resend") == ["delivered"])


def next_command(device):
    while "heartbeat" in (message := device.next_json()):
        pass
    return message


def test_an_expired_command_is_not_delivered_from_the_devices_session(stack):
    [login] = add(stack, "cmd-expiry")
    leave_a_session(stack, login)
    send(stack, "cmd-expiry", "stale", timedelta(seconds=3))
    send(stack, "cmd-expiry", "fresh", timedelta(hours=1))
    stack.wait_until(lambda: states(stack, "cmd-expiry") == ["expired", "queued"])
    with connected(login, persistent=True) as device:
        assert next_command(device)["command"] == "fresh"


def test_a_revoked_devices_commands_reach_nobody_who_takes_its_name(stack):
    [login] = add(stack, "cmd-revoked")
    leave_a_session(stack, login)
    send(stack, "cmd-revoked", "secret")
    wait_until_mosquitto_has_them(stack, "cmd-revoked")
    stack.cli("device", "revoke", "cmd-revoked")
    assert "revoked" in stack.cli("send", "cmd-revoked", "1", check=False).stderr
    [heir] = add(stack, "cmd-revoked")
    with connected(heir, client_id="cmd-revoked", persistent=True) as device:
        device.subscribe("to/cmd-revoked/commands")
        send(stack, "cmd-revoked", "welcome")
        assert next_command(device)["command"] == "welcome"
    assert states(stack, "cmd-revoked")[0] == "cancelled"


def test_a_command_sent_once_waits_for_the_device_and_is_then_closed(stack):
    [login] = add(stack, "cmd-once")
    send(stack, "cmd-once", "toggle", once=True)
    with connected(login) as device:
        device.subscribe("to/cmd-once/commands")
        stack.wait_until(lambda: states(stack, "cmd-once") == ["sent"])
        assert next_command(device)["command"] == "toggle"
    assert not stack.sql("SELECT 1 FROM registry.open_commands WHERE device = 'cmd-once'")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nobody", "1"], "no device is named"),
        (["a", "{on}"], "not JSON"),
        (["a", "1", "--expires", "soon"], "duration"),
    ],
)
def test_a_wrong_command_is_refused_in_one_line(stack, arguments, message):
    done = stack.cli("send", *arguments, check=False)
    assert done.returncode != 0
    assert message in done.stderr.splitlines()[-1]
