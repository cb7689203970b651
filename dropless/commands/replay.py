from datetime import UTC, datetime

import click

from core import DroplessError
from dropless.context import database, stack_settings
from dropless.options import folder_option, json_option
from dropless.replaying import print_summary, run_with_progress
from read_api.times import parse_time, parse_zone
from writer.replay.planning import Source
from writer.replay.running import Replay
from writer.replay.selection import Selection


@click.command()
@click.argument("mapping", required=False)
@click.option("--since", metavar="TIME", help="Messages that arrived from then: 2027-01-03T03:40Z, or -2h.")
@click.option("--until", metavar="TIME", help="Messages that arrived before then.")
@click.option("--zone", help="The zone of times that have no offset.")
@click.option("--device", help="Only this device's messages.")
@click.option(
    "--from",
    "source",
    type=click.Choice(["kafka", "raw"]),
    help="By default Kafka where it still has the range.",
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")
@json_option
@folder_option
def replay(
    mapping: str | None,
    since: str | None,
    until: str | None,
    zone: str | None,
    device: str | None,
    source: Source | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Derive typed rows and dead letters again, under the current mappings.

    It runs beside live writing. If it is stopped, the same command goes on from where it was.
    """
    start, end = (
        parse_time(text, parse_zone(zone), datetime.now(UTC)) if text else None for text in (since, until)
    )
    if start and end and start >= end:
        raise DroplessError("--since is not before --until", hint="swap them")
    settings = stack_settings()
    selection = Selection((mapping,) if mapping else (), start, end, device)
    with database(settings) as connection:
        summary = run_with_progress(Replay(settings, selection, source=source, dry_run=dry_run), connection)
    print_summary(summary, dry_run=dry_run, as_json=as_json)
