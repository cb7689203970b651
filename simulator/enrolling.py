"""Gives simulated devices their logins and folders, by the path that `dropless flash` takes."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from broker.devices import add_devices, rotate_devices
from broker.flashing import write_folder
from core import DroplessError, registry
from core.postgres import Connection
from core.settings import Settings

LABELS = {"simulated": "true"}
WHOLE_FOLDERS_MAX = 50  # A larger fleet gets only each device.json, not a copy of the client for each.


def device_names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}-{number:04}" for number in range(1, count + 1)]


def enrol(settings: Settings, connection: Connection, names: Sequence[str], folder: Path) -> list[Path]:
    """Returns the device files. A device from an earlier run gets a new login, and keeps its outbox."""
    known = {row["device"]: row for row in registry.list_devices(connection)}
    for name in names:
        if name in known and not LABELS.items() <= known[name]["labels"].items():
            raise DroplessError(f"{name} is a real device", hint="choose another --prefix")
    active = {name for name in names if name in known and known[name]["state"] == "active"}
    new = [registry.NewDevice(name, LABELS) for name in names if name not in active]
    documents = add_devices(settings, connection, new) if new else []
    documents += rotate_devices(settings, connection, sorted(active)) if active else []
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for document in documents:
        own = folder / document["device"]
        own.mkdir(mode=0o700, exist_ok=True)
        if len(names) <= WHOLE_FOLDERS_MAX:
            write_folder(own, document)
        else:
            with os.fdopen(
                os.open(own / "device.json", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w"
            ) as file:
                json.dump(document, file)
    return [folder / name / "device.json" for name in names]
