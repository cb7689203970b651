from collections.abc import Callable

import click

from dropless.context import database, stack_settings
from dropless.messages import message_json
from dropless.options import folder_option, json_option
from dropless.printing import print_json, print_table, shown
from dropless.replaying import print_summary, run_with_progress
from writer.entry import REASONS
from writer.replay.running import Replay
from writer.replay.selection import Selection
from writer.reviewing import dead_letter_groups, message_with_dead_letters


def _narrowing(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--reason", type=click.Choice(REASONS), metavar="REASON", help="Only this reason."),
        click.option("--mapping", help="Only this mapping's."),
        click.option("--device", help="Only this device's."),
    ):
        command = option(command)
    return command


@click.group("dead-letters")
@folder_option
def dead_letters() -> None:
    """Readings and fields that broke their mapping or the contract. Their messages are stored whole."""


@dead_letters.command("list")
@_narrowing
@json_option
@folder_option
def list_groups(reason: str | None, mapping: str | None, device: str | None, as_json: bool) -> None:
    """Show dead letters, grouped by reason."""
    with database(stack_settings()) as connection:
        groups = dead_letter_groups(connection, device=device, mapping=mapping, reason=reason)
    if as_json:
        print_json(groups)
        return
    print_table(groups, empty="No dead letters.")
    if groups:
        print(f"\nSee one with: dropless dead-letters show {groups[0]['example']}")


@dead_letters.command()
@click.argument("message_id", type=click.IntRange(0, 2**63 - 1))
@json_option
@folder_option
def show(message_id: int, as_json: bool) -> None:
    """Show a message, and what is wrong with it."""
    with database(stack_settings()) as connection:
        message = message_with_dead_letters(connection, message_id)
    if as_json:
        print_json(message_json(message))
        return
    letters = message.pop("dead_letters")
    for key, value in message.items():
        print(f"{key:<12} {shown(value)}")
    print()
    print_table(letters, empty="It has no dead letter.")


@dead_letters.command()
@_narrowing
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@json_option
@folder_option
def redrive(
    reason: str | None, mapping: str | None, device: str | None, dry_run: bool, as_json: bool
) -> None:
    """Replay the messages that have dead letters, under the current mappings."""
    settings = stack_settings()
    selection = Selection((mapping,) if mapping else (), device=device, only_dead_letters=True, reason=reason)
    with database(settings) as connection:
        summary = run_with_progress(Replay(settings, selection, dry_run=dry_run), connection)
    print_summary(summary, dry_run=dry_run, as_json=as_json)
