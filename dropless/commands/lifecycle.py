import os
import sys
import time
from dataclasses import asdict

import click

from core.settings import Settings, load_settings
from dropless.context import database, stack_settings
from dropless.options import folder_option, json_option, stack_folder
from dropless.printing import note, print_json, print_table
from monitoring.remote import ask_risks, unreadable_settings
from read_api.keys import console_link
from stack import control, status
from stack.catalog import children
from stack.folder import init_folder, is_stack


@click.command()
@click.argument("services", nargs=-1)
@click.option("-d", "--detach", is_flag=True, help="Return once it is ready, and leave it running.")
@folder_option
@json_option
def up(services: tuple[str, ...], detach: bool, as_json: bool) -> None:
    """Start the stack and keep it running, or start SERVICES that `down` stopped."""
    if services:
        settings = stack_settings()
        for name in services:
            control.release(settings, name, wait=False)
        control.wait_ready(settings, services)
        _report(settings, as_json, f"Started {', '.join(services)}.")
        return

    began = time.monotonic()
    folder = stack_folder()
    if not is_stack(folder):
        init_folder(folder)
        note(f"Made {folder}.")
    settings = load_settings(folder)
    running = status.supervisor_pid(settings)
    ending = "Stop it with: dropless down" if detach or running else "Ctrl-C stops it."

    def announce() -> None:
        state = "Already running." if running else f"Ready in {time.monotonic() - began:.1f} s."
        if not as_json:
            rows = status.services(settings).items()
            print_table([{"service": name, "address": row.address, "pid": row.pid} for name, row in rows])
            print(f"\n{_links(settings)}", end="")
        sys.stdout.flush()
        for text in unreadable_settings(settings):
            note(f"note: {text}")
        for risk in ask_risks(settings):
            note(f"warning: {risk}")
        _report(settings, as_json, f"{state} {ending}")

    if detach or running:
        control.up(settings, note)
        announce()
    else:
        control.up_in_foreground(settings, note, announce)


@click.command()
@click.argument("services", nargs=-1)
@folder_option
@json_option
def down(services: tuple[str, ...], as_json: bool) -> None:
    """Stop the stack, keeping its data, or hold SERVICES down until `up`."""
    settings = stack_settings()
    for name in services:
        control.hold(settings, name)
    if not services:
        control.down(settings)
    _report(settings, as_json, f"Stopped {', '.join(services) or 'the stack'}.")


@click.command()
@click.argument("services", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Restart Mosquitto, Kafka and PostgreSQL too.")
@folder_option
@json_option
def restart(services: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """Restart SERVICES.

    With none named, dropless's own services take up the installed release and the current settings,
    while Mosquitto, Kafka and PostgreSQL stay up.
    """
    settings = stack_settings()
    names = list(children(settings) if everything else services)
    control.restart(settings, names, note)
    _report(settings, as_json, f"Restarted {', '.join(names) or 'all but the servers'}.")


def _links(settings: Settings) -> str:
    lines = []
    if sys.stdout.isatty() or "JOURNAL_STREAM" not in os.environ:  # The link holds a key: not for a log.
        with database(settings) as connection:
            lines.append(f"Console: {console_link(connection, settings)}\n")
    if grafana := children(settings).get("grafana"):
        lines.append(f"Grafana: http://{grafana.address} as admin, with the password in secrets.toml\n")
    return "".join(lines)


def _report(settings: Settings, as_json: bool, text: str) -> None:
    if as_json:
        print_json({"services": {name: asdict(row) for name, row in status.services(settings).items()}})
    else:
        print(text)
    sys.stdout.flush()
