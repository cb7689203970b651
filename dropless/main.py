"""The entry point. A command's module is imported only when it runs, which keeps `--help` quick."""

import importlib
import io
import sys

import click

from core import DroplessError
from dropless.options import folder_option

# Heading -> command -> (its module in dropless.commands, what it does).
COMMANDS = {
    "The stack": {
        "demo": ("demo", "Kill the stack under a simulated fleet, then count what arrived."),
        "init": ("init", "Make a stack's folder, with its settings and secrets."),
        "up": ("lifecycle", "Start the stack and keep it running."),
        "down": ("lifecycle", "Stop the stack."),
        "restart": ("lifecycle", "Restart a service."),
        "status": ("status", "Show the services, and whether data is flowing."),
        "logs": ("logs", "Show the services' logs."),
        "run": ("run", "Run one service in the foreground."),
        "systemd": ("systemd", "Write a unit that starts the stack at boot."),
    },
    "The fleet": {
        "device": ("device", "Add, list, check, rotate and revoke devices."),
        "flash": ("flash", "Write a folder that runs on a device."),
        "send": ("send", "Queue a command for a device."),
        "simulate": ("simulate", "Run simulated devices against the stack."),
        "drill": ("drill", "Inject faults into a throwaway stack, and check every row."),
    },
    "From payloads to columns": {
        "mapping": ("mapping", "Infer, test, apply and list mappings."),
        "replay": ("replay", "Derive typed rows again under the current mappings."),
        "dead-letters": ("dead_letters", "List, show and redrive dead letters."),
    },
    "The data": {
        "audit": ("audit", "Show, device by device, whether every reading is stored."),
        "tail": ("tail", "Show messages as they are stored."),
        "sql": ("sql", "Run a query."),
        "export": ("export", "Write readings as CSV, JSON Lines or Parquet."),
        "history": ("history", "Show what history takes on disk, and pack it now."),
        "key": ("key", "Add, list and revoke the read API's keys."),
        "backup": ("backup", "Save the database, registry, settings and CA."),
        "restore": ("backup", "Make a stack from a backup."),
    },
}
_MODULES = {name: module for group in COMMANDS.values() for name, (module, _) in group.items()}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"dropless.commands.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, group in COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(name, summary) for name, (_, summary) in group.items()])


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="dropless", message="dropless %(version)s")
@folder_option
def cli() -> None:
    """MQTT readings into PostgreSQL, each stored exactly once."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Devices' text must print whatever the locale.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        cli(prog_name="dropless")
    except DroplessError as error:
        sys.exit(f"dropless: {error}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"dropless: {error.filename}: {error.strerror}; check the path and its permissions")
