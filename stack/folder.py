"""Makes a stack's folder: dropless.toml, secrets.toml and mappings/."""

import difflib
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import ValidationError

from core import DroplessError
from core.settings import Settings, load_settings
from core.settings.files import write_private
from core.settings.loading import SECRETS_FILE, SETTINGS_FILE
from core.settings.model import SECTIONS
from stack.ports import BLOCK, WRITERS_MAX, free_blocks
from stack.template import annotated_settings, is_password

KEYS = [f"{section}.{name}" for section, model in SECTIONS.items() for name in model.model_fields]
# A section whose server is the user's own has no passwords for dropless to choose.
EXTERNAL_SERVER_KEYS = {"mqtt": "mqtt.url", "kafka": "kafka.servers", "postgres": "postgres.url"}
_DEFAULTS = Settings(folder=Path())


def is_stack(folder: Path) -> bool:
    return (folder / SETTINGS_FILE).exists()


def init_folder(
    folder: Path, overrides: Mapping[str, object] | None = None, *, free_ports: bool = False
) -> Settings:
    """`overrides` has keys such as "writer.processes". A folder that is already a stack is never changed."""
    values = dict(overrides or {})
    wanted = _validated(folder, values)
    values = {key: _value(wanted, key) for key in values}
    _check_servers(wanted, values)
    if is_stack(folder):
        return _existing(folder, wanted, list(values))

    if wanted.postgres.url and not wanted.mqtt.url:
        # Other brokers may share this registry. Under one name, either would vouch for a revocation on both.
        values.setdefault("broker.name", f"broker-{secrets.token_hex(3)}")
    if free_ports:
        values = _free_ports() | values
    private = {key: values.pop(key) for key in list(values) if _is_secret(key, values[key])}
    generated = {
        key: secrets.token_hex(24)
        for key in KEYS
        if is_password(key) and not _value(wanted, EXTERNAL_SERVER_KEYS.get(key.partition(".")[0], key))
    }

    make_folder(folder)
    if not (folder / SECRETS_FILE).exists():
        write_private(folder / SECRETS_FILE, tomli_w.dumps(_tables(generated | private)))
    elif private:
        raise DroplessError(
            f"{folder / SECRETS_FILE} already exists", hint=f"set {', '.join(private)} there, or move it away"
        )
    # Last, since this file is what makes the folder a stack.
    write_private(folder / SETTINGS_FILE, annotated_settings(values))
    return load_settings(folder)


def make_folder(folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / "mappings").mkdir(exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text(f"/{SECRETS_FILE}\n/tls*/\n/data/\n/logs/\n/run/\n")


def move_to_free_ports(folder: Path) -> None:
    """Writes dropless.toml afresh, so comments of the user's own are lost."""
    settings = load_settings(folder, {})
    given = {key: _value(settings, key) for key in KEYS if _value(settings, key) != _value(_DEFAULTS, key)}
    public = {key: value for key, value in given.items() if not _is_secret(key, value)}
    private = {key: value for key, value in given.items() if key not in public}
    write_private(folder / SECRETS_FILE, tomli_w.dumps(_tables(private)))
    write_private(folder / SETTINGS_FILE, annotated_settings(public | _free_ports()))


def _free_ports() -> dict[str, object]:
    keys = [key for key in KEYS if key.endswith("port")]
    keys.sort(key=lambda key: key == "writer.metrics_port")  # Further writers take the ports after it.
    assert len(keys) + WRITERS_MAX <= BLOCK
    return {key: port for port, key in enumerate(keys, start=free_blocks(1)[0])}


def parse_setting(assignment: str) -> tuple[str, object]:
    """KEY=VALUE from a command line. A list's items are separated by commas."""
    key, equals, value = assignment.partition("=")
    if not equals:
        raise DroplessError(f"--set {key} has no value", hint="write it as writer.processes=2")
    is_list = key in KEYS and isinstance(_value(_DEFAULTS, key), tuple)
    return key, [item.strip() for item in value.split(",")] if is_list else value


def _check_servers(settings: Settings, values: Mapping[str, object]) -> None:
    if "mqtt.subscribe" in values and not settings.mqtt.url:
        raise DroplessError(
            "--subscribe is for a broker of your own: the managed one ingests every topic",
            hint="add --mqtt URL, or use --exclude",
        )


def _existing(folder: Path, wanted: Settings, keys: list[str]) -> Settings:
    settings = load_settings(folder)
    if changed := [key for key in keys if _value(settings, key) != _value(wanted, key)]:
        raise DroplessError(
            f"{folder} is already a stack, and was left as it is",
            hint=f"set {', '.join(changed)} in its {SETTINGS_FILE}, then run: dropless restart --all",
        )
    return settings


def _validated(folder: Path, values: Mapping[str, object]) -> Settings:
    for key in values:
        if key not in KEYS:
            nearest = difflib.get_close_matches(key, KEYS, n=1, cutoff=0)[0]
            raise DroplessError(f"unknown setting {key}", hint=f"did you mean {nearest}?")
    try:
        return Settings(folder=folder, **_tables(values))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key = ".".join(map(str, error["loc"][:2]))
        raise DroplessError(f"{key}: {error['msg']}", hint="correct it, and run the command again") from None


def _is_secret(key: str, value: object) -> bool:
    return is_password(key) or (key.endswith("url") and any(mark in str(value) for mark in ("@", "password")))


def _value(settings: Settings, key: str) -> object:
    section, name = key.split(".")
    return getattr(getattr(settings, section), name)


def _tables(values: Mapping[str, object]) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for key, value in values.items():
        section, name = key.split(".")
        tables.setdefault(section, {})[name] = value
    return tables
