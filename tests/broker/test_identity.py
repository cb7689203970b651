import json
import os
import re
import signal
from contextlib import suppress

import pytest

from core import DroplessError
from core.registry import NewDevice
from tests.support.fleet import READING, add, can_connect, connected, post, values


def test_nobody_gets_in_without_the_right_password(stack):
    login = stack.add_device("id-door")
    assert can_connect(login)
    assert not can_connect(login | {"password": "wrong"})
    assert not can_connect(login | {"username": None, "password": None})


def test_a_password_is_stored_nowhere(stack):
    [login] = add(stack, "id-secret")
    assert login["password"] not in str(stack.sql("SELECT * FROM registry.logins"))
    for service in ("mosquitto", "broker", "ingest"):
        for path in stack.settings.data_folder(service).iterdir():
            with suppress(OSError):  # A socket, or a file that is just being replaced.
                assert login["password"].encode() not in path.read_bytes()


@pytest.mark.parametrize("logins", [1, 2])
def test_a_device_can_use_only_its_own_topics(stack, logins):
    me, other = f"id-me{logins}", f"id-me{logins}0"
    [their_login] = add(stack, NewDevice(other, publish=["tele/{device}/#"]))
    for _ in range(logins):
        [login] = add(
            stack, NewDevice(me, publish=["tele/{device}/#"], subscribe=["cmnd/{device}"]), again=True
        )
    with connected(login) as mine, connected(their_login) as theirs:
        for topic_filter in ("#", "$SYS/#", f"to/{other}/#", "$share/group/devices/#"):
            mine.subscribe(topic_filter)
        for topic in ("devices/{}/x", "outbox/{}/x/s/1-1", "tele/{}/x", "to/{}/acks"):
            assert not mine.publish(topic.format(other))
            assert theirs.publish(topic.format(other))
            assert mine.publish(topic.format(me))
        for topic in (f"to/{me}/receipts", f"to/{other}/commands", f"cmnd/{me}", "devices/~probe/x", "x"):
            assert not mine.publish(topic)
        assert mine.publish(f"devices/{login['username']}/x") == (logins == 1)
        for name in (other, me):
            stack.cli("send", name, json.dumps(name))
        # Its own receipt and command come after everything that it must not see.
        while (topic := mine.messages.get(timeout=60)[0]) != f"to/{me}/commands":
            assert topic == f"to/{me}/receipts"


def test_a_device_cannot_take_the_bridges_session_or_another_devices(stack):
    thief, victim = add(stack, "id-thief", "id-victim")
    with connected(victim) as theirs:
        with stack.held("bridge"):
            # More than Mosquitto's default queue, and at QoS 0, which it would not queue by default.
            for number in range(1500):
                theirs.client.publish("devices/id-victim/x", json.dumps(READING | {"value": number}))
            assert theirs.publish("devices/id-victim/x")
            for client_id in (stack.settings.broker.bridge_login, "id-victim"):
                with connected(thief, client_id=client_id):
                    pass
        assert theirs.publish("devices/id-victim/x")
    stack.wait_until(lambda: values(stack, "id-victim") == list(range(1500)))


def test_revoking_cuts_one_device_everywhere_and_keeps_its_history(stack):
    gone, kept = add(stack, "id-gone", "id-kept")
    assert post(gone, [READING]).status_code == 200
    with connected(gone) as revoked, connected(kept) as bystander:
        stack.cli("device", "revoke", "id-gone")
        assert not can_connect(gone)
        assert post(gone, [READING]).status_code == 401
        assert revoked.cut.wait(60)
        assert bystander.publish("devices/id-kept/x")
    assert values(stack, "id-gone") == [21.5]
    assert stack.value("SELECT state FROM fleet.devices WHERE device = 'id-gone'") == "revoked"

    again = stack.add_device("id-gone")
    assert again["username"] != gone["username"]
    assert can_connect(again)
    assert not can_connect(gone)


@pytest.mark.parametrize("way", ["mqtt", "http"])
def test_the_old_login_works_until_the_rotated_one_is_first_used(stack, way):
    [old] = add(stack, f"id-rotate-{way}")
    new = stack.json("device", "rotate", old["device"])
    assert not can_connect(new | {"password": "wrong"})
    assert can_connect(old)
    assert post(old, []).status_code == 200
    assert can_connect(new) if way == "mqtt" else post(new, []).status_code == 200
    stack.wait_until(lambda: not can_connect(old) and post(old, []).status_code == 401)
    assert can_connect(new)


def test_a_revoked_logins_session_is_ended_before_the_reload(stack):
    [login] = add(stack, "id-session")
    with connected(login, persistent=True) as device:
        device.subscribe("to/id-session/commands")

    def is_saved():
        os.kill(stack.pid("mosquitto"), signal.SIGUSR1)
        saved = stack.settings.data_folder("mosquitto") / "mosquitto.db"
        return saved.exists() and b"to/id-session/commands" in saved.read_bytes()

    stack.wait_until(is_saved)
    stack.cli("device", "revoke", "id-session")
    stack.wait_until(lambda: not is_saved())
    # Failing it in the reload would list it twice for expiry.
    assert not re.search(r"Reloading config.\n(.*disconnected.\n)*.*id-session disc", stack.log("mosquitto"))


def test_a_topic_has_one_sender_at_a_time(stack):
    add(stack, NewDevice("id-plug", publish=["plugs/1/#"]))
    with pytest.raises(DroplessError, match="overlaps id-plug's"):
        add(stack, "id-innocent", NewDevice("id-rival", publish=["plugs/+/power"]))
    assert not stack.sql("SELECT 1 FROM registry.devices WHERE name = 'id-innocent'")
    stack.cli("device", "edit", "id-plug", "--withdraw", "plugs/1/#")
    [rival] = add(stack, NewDevice("id-rival", publish=["plugs/+/power"]))
    with connected(rival) as device:
        assert device.publish("plugs/1/power")
    query = "SELECT device FROM ingest.messages WHERE topic = 'plugs/1/power'"
    assert stack.wait_until(lambda: stack.sql(query)) == [("id-rival",)]


def test_a_sheet_adds_its_devices_with_their_labels_and_grants(stack, tmp_path):
    rows = [f"id-sheet-{number};sheet-{number % 2}" for number in range(30)]
    (tmp_path / "fleet.csv").write_text("\ufeffName;Site\r\n" + "\r\n".join(rows))
    logins = stack.json("device", "add", "--from", tmp_path / "fleet.csv", "--publish", "sheet/{device}")
    with connected(logins[-1]) as device:
        assert device.publish("sheet/id-sheet-29")
    assert len(stack.json("device", "list", "--label", "site=sheet-1")) == 15
    assert "already added" in stack.cli("device", "add", "id-sheet-3", check=False).stderr


def test_with_the_users_own_broker_device_commands_say_so(make_stack):
    stack = make_stack({"mqtt.url": "mqtt://127.0.0.1:1"}, start=False)
    for command in (["device", "add", "a"], ["send", "a", "1"], ["flash", "a", stack.folder / "a"]):
        assert "your own broker" in stack.cli(*command, check=False).stderr
