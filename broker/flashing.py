"""A folder that runs on a bare Python, with no pip and no network."""

import json
import shutil
from importlib.metadata import distribution
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from broker.devices import Document, add_devices
from core import DroplessError
from core.postgres import Connection
from core.registry import NewDevice
from core.settings import Settings
from core.settings.files import write_private

_PACKAGES = ("edge_sensor", "paho")
_PROGRAM = '''\
#!/usr/bin/env python3
"""Records JSON lines from standard input, and delivers them. Run it with --help for more."""

import sys
from pathlib import Path

folder = Path(__file__).resolve().parent
sys.path.insert(0, str(folder))

from edge_sensor.program import main

main(folder)
'''


def flash(settings: Settings, connection: Connection, device: NewDevice | str, folder: Path) -> Document:
    """Add the device, or give it one more login, and write its folder. An outbox there is kept."""
    _check_folder(folder, device if isinstance(device, str) else device.name)
    [document] = add_devices(settings, connection, [device], again=True)
    write_folder(folder, document)
    return document


def write_folder(folder: Path, document: Document) -> None:
    write_private(folder / "device.json", json.dumps(document, indent=2) + "\n")
    (folder / "sensor.py").write_text(_PROGRAM)
    (folder / "sensor.py").chmod(0o755)
    for package in _PACKAGES:
        spec = find_spec(package)
        assert spec and spec.submodule_search_locations
        shutil.rmtree(folder / package, ignore_errors=True)
        source = next(iter(spec.submodule_search_locations))
        shutil.copytree(source, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    for file in distribution("paho-mqtt").files or ():
        if file.parent.name == "licenses":
            shutil.copy(str(file.locate()), folder / "paho")
    if document["ca_pem"]:
        (folder / "ca.pem").write_text(document["ca_pem"])
    name = document["device"]
    unit = (files(__package__) / "sensor.service").read_text()
    (folder / f"dropless-{name}.service").write_text(
        unit.format(device=name, unit=f"dropless-{name}", folder=f"/opt/dropless/{name}")
    )


def _check_folder(folder: Path, name: str) -> None:
    # A device.json alone does not show an earlier flash: users save one beside their own programs.
    program = folder / "sensor.py"
    flashed = program.is_file() and b"from edge_sensor.program import main" in program.read_bytes()
    taken = [entry for entry in (*_PACKAGES, "sensor.py", "ca.pem") if (folder / entry).exists()]
    if taken and not flashed:
        raise DroplessError(f"{folder / taken[0]} would be overwritten", hint="choose a new folder")
    if (folder / "device.json").exists():
        try:
            owner = json.loads((folder / "device.json").read_bytes())["device"]
        except (ValueError, KeyError, TypeError):
            owner = None
        if owner != name:  # Its outbox would be delivered under the wrong name.
            raise DroplessError(f"{folder} holds another device's device.json", hint="choose a new folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
