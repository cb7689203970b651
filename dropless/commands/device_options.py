"""What the commands about devices share."""

from collections.abc import Callable

import click

from broker.devices import require_managed_broker
from core.settings import Settings
from dropless.context import stack_settings

Command = Callable[..., None]


def _labels(_context: click.Context, _option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    for pair in pairs:
        if "=" not in pair:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE, as in site=12")
    return {key.strip(): value.strip() for key, _, value in (pair.partition("=") for pair in pairs)}


label_option = click.option(
    "--label", "labels", multiple=True, metavar="KEY=VALUE", callback=_labels, help="A label, as in site=12."
)


def grant_options(command: Command) -> Command:
    for action in ("subscribe", "publish"):
        summary = f"Let it {action} on a vendor's topics. {{device}} stands for its name."
        command = click.option(f"--{action}", multiple=True, metavar="FILTER", help=summary)(command)
    return command


def managed_settings() -> Settings:
    settings = stack_settings()
    require_managed_broker(settings)
    return settings
