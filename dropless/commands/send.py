"""dropless send: commands for devices."""

import re
import sys
from datetime import timedelta
from typing import Any

import click

from broker import commands
from dropless.commands.device_options import managed_settings
from dropless.context import database
from dropless.options import folder_option, json_option
from dropless.printing import print_json, print_table

_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


def _duration(_context: click.Context, _option: click.Parameter, text: str | None) -> timedelta | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhd]?)", text)
    if not (match and float(match[1])):
        raise click.BadParameter(f"{text!r} is not a duration such as 30s, 10m, 2h or 7d")
    return timedelta(seconds=float(match[1]) * _UNIT_SECONDS[match[2]])


@click.command()
@click.argument("device", required=False)
@click.argument("command", metavar="[JSON]", required=False)
@click.option("--expires", metavar="DURATION", callback=_duration, help="Give up after 30s, 10m, 2h, 7d...")
@click.option("--once", is_flag=True, help="Send one copy, when the device is connected, and never resend.")
@click.option("--wait", metavar="DURATION", callback=_duration, help="Wait for delivery; exit 1 without it.")
@click.option("--list", "listing", is_flag=True, help="Show the latest commands, for all devices or one.")
@json_option
@folder_option
def send(
    device: str | None,
    command: str | None,
    expires: timedelta | None,
    once: bool,
    wait: timedelta | None,
    listing: bool,
    as_json: bool,
) -> None:
    """Queue a command for a device. It is resent until the device acknowledges it, or it expires."""
    if listing == (command is not None):
        raise click.UsageError("give DEVICE and JSON, or --list")
    settings = managed_settings()
    with database(settings) as connection:
        if device is None or command is None:
            rows = commands.list_commands(connection, device)
            print_json(rows) if as_json else print_table(list(map(_line, rows)), empty="No commands.")
            return
        command_id = commands.queue_command(connection, device, command, expires, once=once)
        row = commands.wait_for_delivery(connection, command_id, wait.total_seconds() if wait else 0)
    if as_json:
        print_json(row)
    else:
        print(f"Command {command_id} for {device}: {row['state']}. See: dropless send --list {device}")
    if wait and row["state"] != "delivered":
        sys.exit(1)


def _line(row: dict[str, Any]) -> dict[str, Any]:
    columns = ("id", "device", "state", "attempts", "created_at", "expires_at", "delivered_at")
    return {key: row[key] for key in columns} | {"command": bytes(row["command"])}
