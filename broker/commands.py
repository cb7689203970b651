"""Queues commands for devices, and shows what became of them."""

import secrets
import time
from datetime import timedelta
from typing import Any

import msgspec
from psycopg.rows import dict_row

from core import DroplessError
from core.postgres import Connection, load_queries
from core.registry.changes import require_active, require_known

SQL = load_queries(__package__, "commands.sql")

COMMAND_BYTES_MAX = 100_000
OPEN_COMMANDS_MAX = 1000  # For one device.
ID_BYTES = 8


def queue_command(
    connection: Connection, device: str, command: str, expires: timedelta | None = None, *, once: bool = False
) -> str:
    """Returns its id. `command` is JSON, and reaches the device as written."""
    try:
        encoded = command.encode()
        msgspec.json.decode(encoded)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise DroplessError(
            f"the command is not JSON: {error}", hint="""quote it for the shell, as in '{"relay": "on"}'"""
        ) from None
    if len(encoded) > COMMAND_BYTES_MAX:
        raise DroplessError(f"the command is over {COMMAND_BYTES_MAX} bytes", hint="send a link to the data")
    command_id = secrets.token_hex(ID_BYTES)
    with connection.transaction():
        connection.execute(SQL["hold_registry"])
        require_active(connection, [device])
        [(waiting,)] = connection.execute(SQL["count_open"], [device])
        if waiting >= OPEN_COMMANDS_MAX:
            raise DroplessError(
                f"{device} has {waiting} commands that it has not acknowledged",
                hint=f"run: dropless device check {device}; for firmware that never does, send with --once",
            )
        connection.execute(SQL["queue"], [command_id, device, command, once, expires])
    return command_id


def list_commands(
    connection: Connection, device: str | None = None, command_id: str | None = None, limit: int = 1000
) -> list[dict[str, Any]]:
    """The latest ones, oldest first."""
    require_known(connection, [] if device is None else [device])
    selection = {"device": device, "id": command_id, "limit": limit}
    rows = connection.cursor(row_factory=dict_row).execute(SQL["list"], selection)
    return [row | {"command": msgspec.Raw(row["command"])} for row in rows]


def wait_for_delivery(connection: Connection, command_id: str, seconds: float) -> dict[str, Any]:
    """The command's row, once its fate is known or the time is up."""
    deadline = time.monotonic() + seconds
    while True:
        [row] = list_commands(connection, command_id=command_id)
        if row["state"] not in ("queued", "sent") or time.monotonic() >= deadline:
            return row
        time.sleep(0.1)
