import json
import subprocess
import sys

import pytest
from paho.mqtt import publish

from tests.support.stack import wait_until


@pytest.fixture
def run(tmp_path):
    def run(*arguments, **files):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        command = [sys.executable, "-m", "dropless", "mapping", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def lines(*messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def test_a_devices_text_prints_under_an_ascii_locale(run, monkeypatch):
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    samples = lines({"topic": "rooms/1", "payload": '{"name": "Küche"}'})
    mapping = run("infer", "--from", "samples", samples=samples).stdout
    result = json.loads(run("test", "rooms", "--from", "samples", "--json", rooms=mapping).stdout)
    assert result["rows"][0]["name"] == "Küche"


def test_an_inferred_mapping_is_accepted_unedited_with_no_stack(run):
    samples = lines(
        *(
            {"topic": "site/kiln-1/data", "payload": f'{{"ts":"{time}","heat":900}}'}
            for time in ("2012-03-01T11:00:00", "1970-01-01T00:00:41", "2038-01-19T03:14:07Z")
        ),
        {"topic": "site/kiln-1/data", "payload_base64": "ew==", "received_at": "2026-03-01T10:00:00Z"},
    )
    saved_on_windows = "\ufeff" + samples.replace("\n", "\r\n\r\n")
    mapping = run("infer", "--from", "samples", "--zone", "Europe/Berlin", samples=saved_on_windows).stdout
    result = json.loads(run("test", "kilns", "--from", "samples", "--json", kilns=mapping).stdout)
    assert result["rows"][0] == {
        "time": "2012-03-01T10:00:00Z",
        "device": "kiln-1",
        "sensor": "kiln-1",
        "heat": 900,
        "time_source": "device",
    }
    assert [row["time_source"] for row in result["rows"][1:]] == ["arrival", "arrival"]
    assert [(letter["message"], letter["reason"]) for letter in result["dead_letters"]] == [(4, "malformed")]


def test_a_built_in_is_tested_by_name_and_says_what_it_left(run):
    samples = lines(
        {"topic": "tele/a/SENSOR", "payload": '{"Time":"2026-03-01T11:00:00","ENERGY":{"Power":87}}'},
        {"topic": "other/\x1b[2J", "payload": "1"},
    )
    result = run("test", "tasmota", "--from", "samples", samples=samples)
    assert "87.0" in result.stdout
    assert "--zone" in result.stderr
    assert "Not matched: 1 of 2 messages, the first on other/\\x1b[2J" in result.stderr


def test_a_failing_example_fails_the_command(run):
    mapping = """
        topic = "t"
        fields.v = { scale = 10 }
        examples = [{ topic = "t", payload = '{"v":2}', rows = [{ v = 2 }] }]
    """
    result = run("test", "m", m=mapping)
    assert (result.returncode, "examples[1], row 1: v is 20.0, not 2" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ('{"topic":"t","payload":"1"}\n{"topic":', "line 2"),
        ('{"topic":"t"}', "message 1 has neither payload"),
        ('{"topic":"t","payload":"1","received_at":"2026-03-01 10:00"}', "write it with its offset"),
        ('{"topic":"t","payload":"1"}'.encode("utf-16"), "save the file as UTF-8"),
    ],
)
def test_a_bad_sample_file_gets_one_line_that_names_the_place(run, samples, message):
    result = run("infer", "--from", "samples", samples=samples)
    assert (result.returncode, message in result.stderr, result.stderr.count("\n")) == (1, True, 1)


def test_three_commands_lead_from_an_unknown_payload_to_a_table(stack, tmp_path):
    login = stack.add_device("infer-gateway", "--publish", "infer/#")
    messages = [
        ("infer/kiln-1/heat", '{"celsius":900}'),
        ("infer/kiln-2/heat", '{"celsius":412.5}'),
        ("infer/door", "open"),
        ("devices/infer-gateway/telemetry", '{"type":"infer-drive","value":{"rpm":1450}}'),
        ("devices/infer-gateway/own", '{"litres":3}'),
    ]
    publish.multiple(
        [(topic, payload, 1, False) for topic, payload in messages],
        hostname=login["host"],
        port=login["port"],
        auth={"username": login["username"], "password": login["password"]},
    )
    wait_until(
        lambda: stack.value("SELECT count(*) FROM ingest.messages WHERE device = 'infer-gateway'") == 5
    )

    undecided = stack.cli("mapping", "infer", check=False)
    assert undecided.returncode == 1
    assert "--topic infer/+/heat" in undecided.stderr.replace("'", "")
    assert 'rpm = "value.rpm"' in stack.cli("mapping", "infer", "--type", "infer-drive").stdout
    assert "litres" in stack.cli("mapping", "infer", "--topic", "devices/infer-gateway/own").stdout

    path = tmp_path / "infer_kilns.toml"
    path.write_text(stack.cli("mapping", "infer", "--topic", "infer/+/heat").stdout)
    stack.cli("mapping", "apply", path)
    assert stack.json("sql", "SELECT device, sensor, celsius FROM readings.infer_kilns ORDER BY sensor") == [
        {"device": "infer-gateway", "sensor": "kiln-1", "celsius": 900},
        {"device": "infer-gateway", "sensor": "kiln-2", "celsius": 412.5},
    ]
