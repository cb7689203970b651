import base64

import pytest

from edge_sensor import Sensor
from tests.support.reading import ask, ask_all, send, unique


@pytest.fixture(scope="module")
def login(stack):
    return stack.add_device(unique("read-raw"))


def test_liveness_goes_by_arrival_and_the_fleet_pages_by_name(api, stack):
    group = unique("read-fleet")
    heard, _, gone = (stack.add_device(f"{group}-{name}", "--label", f"group={group} x") for name in "abc")
    send(stack, heard, {"type": "t", "value": 1, "timestamp": 0})
    stack.cli("device", "revoke", gone["device"])

    listed = ask_all(api, "devices", q=f'GROUP="{group} x"', limit=1)

    assert [(item["device"][-1], item["liveness"]) for item in listed] == [
        ("a", "live"),
        ("b", "never_heard"),
        ("c", "revoked"),
    ]
    only_live = ask(api, "devices", q=group, liveness="live")
    assert len(only_live["items"]) == 1
    assert only_live["counts"] == {"live": 1, "silent": 0, "never_heard": 1, "revoked": 1}
    assert ask(api, "devices", q=f"{group} %")["items"] == []


def test_a_raw_message_is_exact_and_a_list_has_only_its_beginning(api, stack, login):
    payloads = [b"\xff\x00\xfe", b"x" + "é".encode() * 3000]
    send(stack, login, *payloads)

    binary, long = ask_all(api, "messages", device=login["device"], limit=1)[-2:]

    assert (binary["payload"], binary["truncated"]) == (None, False)
    assert (long["payload"], long["truncated"]) == ("x" + "é" * 1023, True)
    for listed, payload in zip((binary, long), payloads, strict=True):
        whole = ask(api, f"messages/{listed['message_id']}")
        assert base64.b64decode(whole["payload_base64"]) == payload
        assert [letter["reason"] for letter in whole["dead_letters"]] == ["malformed"]


def test_dead_letters_of_one_message_page_line_by_line(api, stack, login):
    send(stack, login, [{"no": "type"}] * 5)
    letters = ask_all(api, "dead-letters", device=login["device"], reason="breaks_contract", limit=2)
    assert [letter["line"] for letter in letters] == [1, 2, 3, 4, 5]


def test_a_page_of_large_texts_ends_early_and_loses_none(api, stack, login):
    send(stack, login, *({"type": "essay", "value": f"{number:02}" + "x" * 60_000} for number in range(80)))
    first = ask(api, "readings", device=login["device"], type="essay")
    assert len(first["items"]) < 80
    everything = ask_all(api, "readings", device=login["device"], type="essay")
    assert [int(item["values"]["text"][:2]) for item in everything] == list(range(80))


def test_the_audit_vouches_for_an_outbox(api, stack, tmp_path):
    name = unique("read-outbox")
    with Sensor.from_file(stack.device_file(name, tmp_path)) as sensor:
        for number in range(3):
            sensor.record("level", number)
        assert sensor.flush(timeout=60)
    stack.wait_until(lambda: ask(api, "audit", device=name)["verdict"] == "complete")
    [device] = ask(api, "audit", device=name, verdict="complete")["devices"]
    assert (device["recorded"], device["stored"]) == (3, 3)
