"""dropless device: the fleet's identities."""

from pathlib import Path

import click

from broker import devices
from broker.device_csv import read_devices
from core import registry
from core.registry import NewDevice
from dropless.commands.device_check import check
from dropless.commands.device_options import grant_options, label_option, managed_settings
from dropless.context import database
from dropless.options import folder_option, json_option
from dropless.printing import note, print_json, print_table


@click.group(commands=[check])
@folder_option
def device() -> None:
    """Add, list, check, rotate and revoke devices."""


@device.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--from",
    "--csv",
    "table",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A CSV with a `name` column. `publish` and `subscribe` hold filters; other columns are labels.",
)
@grant_options
@label_option
@json_option
@folder_option
def add(
    names: tuple[str, ...],
    table: Path | None,
    publish: tuple[str, ...],
    subscribe: tuple[str, ...],
    labels: dict[str, str],
    as_json: bool,
) -> None:
    """Add devices, all or none, and show each one's password once."""
    if not names and table is None:
        raise click.UsageError("give a NAME, or --from FILE")
    if files := [name for name in names if name.lower().endswith(".csv")]:
        raise click.UsageError(f"to add the devices that {files[0]} lists, pass: --from {files[0]}")
    wanted = [
        NewDevice(one.name, {**labels, **one.labels}, [*publish, *one.publish], [*subscribe, *one.subscribe])
        for one in [*map(NewDevice, names), *(read_devices(table) if table else [])]
    ]
    settings = managed_settings()
    with database(settings) as connection:
        documents = devices.add_devices(settings, connection, wanted)
    _print_credentials(documents, as_json, alone=len(names) == 1 and table is None)


@device.command("list")
@label_option
@json_option
@folder_option
def list_(labels: dict[str, str], as_json: bool) -> None:
    """List the devices, or those with the given labels."""
    settings = managed_settings()
    with database(settings) as connection:
        rows = registry.list_devices(connection, labels)
    if as_json:
        print_json(rows)
        return
    lines = [
        {
            "device": row["device"],
            "state": row["state"],
            "last heard": row["last_heard_at"],
            "labels": " ".join(f"{key}={value}" for key, value in row["labels"].items()),
            **{key: " ".join(row[key]) for key in ("logins", "publish", "subscribe")},
        }
        for row in rows
    ]
    print_table(lines, empty="No devices. Add one with: dropless device add NAME")


@device.command()
@click.argument("name")
@grant_options
@click.option("--withdraw", multiple=True, metavar="FILTER", help="End its grant of this filter.")
@label_option
@folder_option
def edit(
    name: str,
    publish: tuple[str, ...],
    subscribe: tuple[str, ...],
    withdraw: tuple[str, ...],
    labels: dict[str, str],
) -> None:
    """Change a device's grants and labels. A label with no value is removed."""
    settings = managed_settings()
    with database(settings) as connection:
        registry.change_device(connection, NewDevice(name, labels, publish, subscribe), withdraw)
        devices.require_in_force(connection)
    print(f"Changed {name}.")


@device.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@json_option
@folder_option
def rotate(names: tuple[str, ...], as_json: bool) -> None:
    """Issue a new login. The old one works until the new one is first used."""
    settings = managed_settings()
    with database(settings) as connection:
        documents = devices.rotate_devices(settings, connection, names)
    _print_credentials(documents, as_json, alone=len(names) == 1)


@device.command()
@click.argument("names", nargs=-1, required=True, metavar="NAME...")
@json_option
@folder_option
def revoke(names: tuple[str, ...], as_json: bool) -> None:
    """Cut devices off, on every broker and on HTTP. Their readings stay."""
    settings = managed_settings()
    with database(settings) as connection:
        devices.revoke_devices(settings, connection, names)
    if as_json:
        print_json({"revoked": names})
    else:
        print(f"Revoked {names[0]}." if len(names) == 1 else f"Revoked {len(names)} devices.")


def _print_credentials(documents: list[devices.Document], as_json: bool, *, alone: bool) -> None:
    if as_json:
        print_json(documents[0] if alone else documents)
        return
    columns = ("device", "username", "password", "host", "port", "tls")
    print_table([{key: document[key] for key in columns} for document in documents])
    note(
        "A password is shown only once. With --json, this prints a device.json, with the CA if there is one."
    )
