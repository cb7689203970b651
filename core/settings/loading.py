"""Reads the settings, and says where a wrong one came from."""

import difflib
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_origin

from pydantic import ValidationError

from core import DroplessError
from core.settings.model import SECTIONS, Settings

SETTINGS_FILE = "dropless.toml"
SECRETS_FILE = "secrets.toml"

_FIELDS = {
    f"{name}.{key}": field
    for name, section in SECTIONS.items()
    for key, field in section.model_fields.items()
}
_VARIABLES = {"DROPLESS_" + key.replace(".", "_").upper(): key for key in _FIELDS}


def load_settings(folder: Path, environment: Mapping[str, str] = os.environ) -> Settings:
    given = [*_from_file(folder / SETTINGS_FILE), *_from_file(folder / SECRETS_FILE), *_from(environment)]
    places = {key: place for key, _, place in given}
    tables: dict[str, Any] = {}
    for key, value, _ in given:
        section, name = key.split(".")
        if isinstance(value, str) and get_origin(_FIELDS[key].annotation) is tuple:
            value = [item.strip() for item in value.split(",") if item.strip()]
        tables.setdefault(section, {})[name] = value
    try:
        return Settings(folder=folder.resolve(), **tables)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key = ".".join(map(str, error["loc"][:2]))
        place = places.get(key, folder / SETTINGS_FILE)
        raise DroplessError(f"{place}: {key}: {error['msg']}", hint="correct it or remove it") from None


def _from_file(path: Path) -> Iterator[tuple[str, Any, str]]:
    if not path.exists():
        return
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DroplessError(f"{path}: {error}", hint="correct it, and save it as UTF-8 TOML") from None
    seen = set()
    for section, table in document.items():
        entries = (
            {f"{section}.{k}": v for k, v in table.items()} if isinstance(table, dict) else {section: table}
        )
        for spelling, value in entries.items():
            key = spelling.lower().replace("-", "_")
            if key not in _FIELDS:
                raise DroplessError(f"{path}: unknown setting {spelling}", hint=_suggest(key, _FIELDS))
            if key in seen:
                raise DroplessError(f"{path}: {key} is set twice", hint="remove one")
            seen.add(key)
            yield key, value, str(path)


def _from(environment: Mapping[str, str]) -> Iterator[tuple[str, Any, str]]:
    for variable, value in environment.items():
        if variable.startswith("DROPLESS_") and variable != "DROPLESS_DIR":
            name = variable.replace("__", "_").upper()
            if name not in _VARIABLES:
                raise DroplessError(f"unknown variable {variable}", hint=_suggest(name, _VARIABLES))
            if value:
                yield _VARIABLES[name], value, variable


def _suggest(wrong: str, known: Mapping[str, object]) -> str:
    return f"did you mean {difflib.get_close_matches(wrong, known, n=1, cutoff=0)[0]}?"
