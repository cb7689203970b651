import click

from dropless.context import database, stack_settings
from dropless.options import folder_option, json_option
from dropless.printing import note, print_json, print_table
from read_api.keys import add_key, console_link, list_keys, revoke_key


@click.group()
@folder_option
def key() -> None:
    """Add, list and revoke the read API's keys. A key reads everything, and changes nothing."""


@key.command()
@click.argument("name")
@folder_option
@json_option
def add(name: str, as_json: bool) -> None:
    """Make a key, and show it this once."""
    settings = stack_settings()
    with database(settings) as connection:
        secret = add_key(connection, name)
    if as_json:
        print_json({"name": name, "key": secret, "url": settings.api.url})
    else:
        print(secret)
        note(f"It is not shown again. Send it to {settings.api.url}/v1/ as: Authorization: Bearer KEY")


@key.command()
@folder_option
@json_option
def link(as_json: bool) -> None:
    """Print a new link that signs a browser in to the console."""
    settings = stack_settings()
    with database(settings) as connection:
        url = console_link(connection, settings)
    if as_json:
        print_json({"link": url})
    else:
        print(url)


@key.command("list")
@folder_option
@json_option
def list_(as_json: bool) -> None:
    """List the keys by name."""
    with database(stack_settings()) as connection:
        keys = list_keys(connection)
    if as_json:
        print_json(keys)
    else:
        print_table(keys, empty="No keys. Make one with: dropless key add NAME")


@key.command()
@click.argument("name")
@folder_option
def revoke(name: str) -> None:
    """Refuse a key from its next request on."""
    with database(stack_settings()) as connection:
        revoke_key(connection, name)
    print(f"Revoked {name}.")
