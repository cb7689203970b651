"""Writes settings.md and cli.md, from the code, into the folder given."""

import sys
from collections.abc import Iterator
from pathlib import Path

import click

from core.settings.model import SECTIONS
from dropless.main import cli
from stack.template import assignment, is_password

GENERATED = "<!-- Written by `make docs`. Change the code, not this page. -->"
SETTINGS_INTRODUCTION = """\
Settings are read from `dropless.toml`, then `secrets.toml`, then the environment; the last one wins.
`batch_size` under `[writer]` is also `DROPLESS_WRITER_BATCH_SIZE`, or `init --set writer.batch_size=N`.
Outside the files, a list's items are separated by commas. An unknown key or variable is an error.
[Run the stack](../howto/run-the-stack.md#change-a-setting) says how a change takes effect."""
CLI_INTRODUCTION = """\
Every command takes `--help`, and `--dir` for the stack's folder. Without `--dir` that is `$DROPLESS_DIR`,
else the working folder if it holds a `dropless.toml`, else `./dropless-stack`."""


def settings_page() -> Iterator[str]:
    yield f"# Settings\n{GENERATED}\n\n{SETTINGS_INTRODUCTION}"
    for section, model in SECTIONS.items():
        yield f"\n## [{section}]\n\n| Setting | Default | Meaning |\n|---|---|---|"
        for name, field in model.model_fields.items():
            value = field.get_default(call_default_factory=True)
            default = "unset" if value is None else f"`{assignment('_', value).removeprefix('_ = ')}`"
            meaning = field.description or ("Serves /metrics and /health." if name == "metrics_port" else "")
            cells = (f"`{name}`", "generated" if is_password(name) else default, " ".join(meaning.split()))
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def cli_page() -> Iterator[str]:
    yield f"# Commands\n{GENERATED}\n\n{CLI_INTRODUCTION}"
    yield from _commands(click.Context(cli, info_name="dropless", terminal_width=100))


def _commands(context: click.Context) -> Iterator[str]:
    command = context.command
    if not isinstance(command, click.Group):
        command.add_help_option = False
        command.params = [parameter for parameter in command.params if parameter.name != "dir"]
        yield f"\n## {context.command_path}\n\n```text\n{command.get_help(context)}\n```"
        return
    for name in command.list_commands(context):
        if child := command.get_command(context, name):
            yield from _commands(click.Context(child, parent=context, info_name=name))


if __name__ == "__main__":
    for file, page in {"settings.md": settings_page, "cli.md": cli_page}.items():
        Path(sys.argv[1], file).write_text("\n".join(page()) + "\n", encoding="utf-8")
