import re
import stat
import tomllib

import pytest

from core.settings import Settings, load_settings
from stack.folder import KEYS, init_folder
from stack.ports import free_blocks
from tests.support.stack import run_cli


def value(settings, key):
    section, name = key.split(".")
    return getattr(getattr(settings, section), name)


def test_every_password_is_generated_distinct_and_private(tmp_path):
    stacks = [init_folder(tmp_path / name) for name in ("one", "two")]
    passwords = [value(one, key) for one in stacks for key in KEYS if key.endswith("password")]
    assert len(set(passwords)) == len(passwords) > 10
    assert min(map(len, passwords)) >= 32
    assert stat.S_IMODE((tmp_path / "one" / "secrets.toml").stat().st_mode) == 0o600
    public = (tmp_path / "one" / "dropless.toml").read_text()
    assert not any(password in public for password in passwords)


def test_the_defaults_shown_in_the_settings_file_are_the_real_ones(tmp_path):
    before = init_folder(tmp_path)
    path = tmp_path / "dropless.toml"
    text, shown = re.subn(r"^# (\w+ = )", r"\1", path.read_text(), flags=re.MULTILINE)
    path.write_text(text)
    assert shown > 30
    assert load_settings(tmp_path).model_dump() == before.model_dump()


def test_free_ports_moves_every_port_to_one_of_its_own(tmp_path):
    settings = init_folder(tmp_path, free_ports=True)
    keys = [key for key in KEYS if key.endswith("port")]
    ports = {value(settings, key) for key in keys}
    assert len(ports) == len(keys)
    assert not ports & {value(Settings(folder=tmp_path), key) for key in keys}


def test_stacks_that_have_not_started_yet_are_given_different_ports():
    blocks = [first for _ in range(100) for first in free_blocks(1)]  # By chance alone, some would be equal.
    assert len(set(blocks)) == 100


def test_a_second_init_changes_nothing(tmp_path):
    run_cli("init", "--dir", tmp_path, "--free-ports", "--host", "hub.example")
    before = {path: path.read_bytes() for path in tmp_path.glob("*.toml")}
    run_cli("init", "--dir", tmp_path, "--free-ports", "--host", "hub.example")
    refused = run_cli("init", "--dir", tmp_path, "--host", "other.example", check=False)
    assert refused.returncode == 1 and "set network.host in" in refused.stderr
    assert {path: path.read_bytes() for path in tmp_path.glob("*.toml")} == before


def test_your_own_servers_passwords_go_to_the_secrets_file_and_none_is_made_up(tmp_path):
    run_cli(
        *("init", "--dir", tmp_path, "--mqtt", "mqtt://me:hunter2@127.0.0.1:1", "--subscribe", "tele/#"),
        *("--subscribe", "a b/+", "--exclude", "tele/+/LWT", "--kafka", "127.0.0.1:2"),
        *("--postgres", "host=127.0.0.1 port=3 password=hunter2"),
    )
    settings = load_settings(tmp_path)
    assert "hunter2" not in (tmp_path / "dropless.toml").read_text()
    assert (settings.mqtt.subscribe, settings.mqtt.exclude) == (("tele/#", "a b/+"), ("tele/+/LWT",))
    assert (settings.kafka.security, settings.kafka.password) == ("plaintext", "")
    assert tomllib.loads((tmp_path / "secrets.toml").read_text())["postgres"].keys() == {"url"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "writer.proceses=2"], "did you mean writer.processes?"),
        (["--set", "writer.processes=many"], "writer.processes: Input should be"),
        (["--set", "writer.processes"], "has no value"),
        (["--mqtt", "me:hunter2@127.0.0.1"], "mqtt.url"),
        (["--postgres", "me:hunter2@127.0.0.1"], "postgres.url"),
        (["--subscribe", "tele/#"], "add --mqtt"),
    ],
)
def test_a_wrong_flag_gets_one_line_and_makes_no_folder(tmp_path, flags, message):
    refused = run_cli("init", "--dir", tmp_path / "new", *flags, check=False)
    assert refused.returncode == 1
    assert message in refused.stderr and refused.stderr.count("\n") == 1 and "hunter2" not in refused.stderr
    assert not (tmp_path / "new").exists()
