import click

from dropless.context import stack_settings
from dropless.options import folder_option
from stack.foreground import run_service
from stack.services import CLASSES


@click.command()
@click.argument("service", type=click.Choice(list(CLASSES)))
@click.option("--index", type=click.IntRange(0, 9), help="Which writer on this machine.  [default: the next]")
@click.option("--no-mosquitto", is_flag=True, help="For the broker: something else runs Mosquitto.")
@folder_option
def run(service: str, index: int | None, no_mosquitto: bool) -> None:
    """Run one service in the foreground, logging to standard error."""
    run_service(stack_settings(), service, index=index, with_mosquitto=not no_mosquitto)
