import json
import subprocess

import pytest

from read_api.fixes import group_dead_letters, group_unmapped, quoted, topic_filter


@pytest.mark.parametrize(
    "word",
    ["plain", "a b", "it's", "$(echo no)`echo no`", "tele/+/#", "é\n\x1b[2J'\\a1", "\u202eabc", "!!", "*"],
)
def test_a_shell_reads_device_text_back_as_one_unchanged_word(word, tmp_path):
    assert quoted(word).isprintable()
    echoed = subprocess.run(
        ["bash", "-c", f"printf '[%s]' {quoted(word)}"], capture_output=True, cwd=tmp_path
    )
    assert echoed.stdout.decode() == f"[{word}]"


@pytest.mark.parametrize(
    ("topic", "device", "expected"),
    [
        ("tele/plug-1/SENSOR", "plug-1", "tele/+/SENSOR"),
        ("tele/plug-1/SENSOR", None, "tele/plug-1/SENSOR"),
        ("plug-1", "plug-1", "plug-1"),
        ("outbox/pump/telemetry/abc/1-5", "pump", "outbox/+/telemetry/#"),
    ],
)
def test_a_topic_is_widened_to_every_device_and_no_further(topic, device, expected):
    assert topic_filter(topic, device) == expected


def test_a_mapped_type_is_not_blamed_for_sharing_a_message_with_an_unmapped_one():
    lines = [{"type": kind, "value": {"a": 1}} for kind in ("mapped", "new one")] + [
        {"type": "t", "value": 1}
    ]
    payload = "\n".join(map(json.dumps, lines)).encode()
    [group] = group_unmapped([(None, 7, "pump", "outbox/pump/telemetry/abc/1-3", payload)], {"mapped"}, set())
    assert group.fix[0].command == "dropless mapping infer --type 'new one' > mappings/new_one.toml"


def test_a_suggested_file_is_never_that_of_another_mapping():
    rows = [(None, 7, None, topic, None) for topic in ("Plug", "a/b", "a-b", "../../1")]
    files = [group.fix[1].command.split()[-1] for group in group_unmapped(rows, set(), {"plug"})]
    assert len({*files, "mappings/plug.toml"}) == 5
    assert files[-1] == "mappings/mapping.toml"


def test_a_redrive_names_the_device_only_if_the_group_has_just_one():
    def redrive(*devices):
        [group] = group_dead_letters(
            [(None, 7, 1, name, "bad_field", "f", "plug", "why") for name in devices]
        )
        return group.fix[-1].command

    assert redrive("a", "b") == "dropless dead-letters redrive --reason bad_field --mapping plug"
    assert redrive("a b", "a b").endswith("--mapping plug --device 'a b'")
