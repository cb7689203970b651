"""dropless flash: a folder that runs on a device."""

from pathlib import Path

import click

from broker import flashing
from core.registry import NewDevice
from dropless.commands.device_options import label_option, managed_settings
from dropless.context import database
from dropless.options import folder_option, json_option
from dropless.printing import note, print_json


@click.command()
@click.argument("name")
@click.argument("target", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@label_option
@json_option
@folder_option
def flash(name: str, target: Path, labels: dict[str, str], as_json: bool) -> None:
    """Write a folder that runs on a bare Python 3.9 or later.

    A new name is added. An existing one gets a second login, and its first keeps working.
    """
    settings = managed_settings()
    with database(settings) as connection:
        document = flashing.flash(settings, connection, NewDevice(name, labels), target)
    if as_json:
        print_json({"device": name, "username": document["username"], "folder": target.resolve()})
        return
    print(f"Wrote {target} for {name}. Copy it to the device, and there run:")
    print("""  echo '{"type": "temperature", "value": 21.5}' | python3 sensor.py""")
    if not document["tls"]:
        note("It works on this machine only: for devices elsewhere, first set network.host in dropless.toml.")
