"""The device file: who this device is, and where it sends."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from edge_sensor.errors import SensorError
from edge_sensor.protocol import NAME_PATTERN

_HINT = "write it with: dropless device add NAME --json"


class Login(NamedTuple):
    device: str
    username: str
    password: str
    brokers: tuple[tuple[str, int], ...]
    tls: bool = False
    ca_pem: str | None = None
    ingest_url: str | None = None
    transport: str = "mqtt"

    def __repr__(self) -> str:
        return f"<Login {self.username}>"  # Never the password.

    @classmethod
    def from_file(cls, path: Path) -> Login:
        try:
            return cls.from_json(json.loads(path.read_bytes()))
        except OSError as error:
            raise SensorError(f"{path}: {error.strerror}; {_HINT}") from None
        except ValueError as error:
            raise SensorError(f"{path} is not a device file: {error}; {_HINT}") from None

    @classmethod
    def from_json(cls, found: object) -> Login:
        if not isinstance(found, dict):
            raise ValueError("it must hold one JSON object")

        def take(key: str, kind: type, *, optional: bool = False) -> Any:
            value = found.get(key)
            if type(value) is not kind and not (optional and value is None):
                raise ValueError(f"{key!r} is missing, or is not of type {kind.__name__}")
            return value

        if not NAME_PATTERN.fullmatch(take("device", str)):
            raise ValueError(f"{found['device']!r} is not a device's name")
        if not take("host", str) or not 0 < take("port", int) < 65536:
            raise ValueError("'host' and 'port' must name the broker")
        others = map(_address, take("brokers", list, optional=True) or ())
        return cls(
            device=found["device"],
            username=take("username", str),
            password=take("password", str),
            brokers=tuple(dict.fromkeys([(found["host"], found["port"]), *others])),
            tls=take("tls", bool),
            ca_pem=take("ca_pem", str, optional=True) or None,
            ingest_url=take("ingest_url", str, optional=True),
            transport=take("transport", str, optional=True) or "mqtt",
        )


def _address(text: object) -> tuple[str, int]:
    parts = urlsplit(f"//{text}")
    if not parts.hostname or not parts.port:
        raise ValueError(f"'brokers' holds {text!r}, which is not host:port")
    return parts.hostname, parts.port


def outbox_beside(device_file: Path, device: str) -> Path:
    """Named for both the file and the device, so that neither two files nor two devices share one."""
    ending = f".{device}.outbox.db"
    own = device_file.with_name(device_file.name.removesuffix(".json") + ending)
    if not own.exists():
        # A new login saved under another file name inherits the readings of a file that is gone.
        for other in sorted(device_file.parent.glob(f"*{ending}")):
            stem = other.name.removesuffix(ending)
            if "." not in stem and not any(other.with_name(stem + end).exists() for end in ("", ".json")):
                return other
    return own
