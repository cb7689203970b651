"""dropless device check."""

import sys
from typing import Any

import click

from dropless.commands.device_options import managed_settings
from dropless.context import database
from dropless.options import folder_option, json_option
from dropless.printing import note, print_json, print_table, shown

_SECTIONS = {
    "connections": "Connections",
    "refusals": "Refusals in the last day",
    "refusals_of_unknown_clients": "Recent refusals of clients that had not logged in",
    "dead_letters": "Dead letters in the last day",
}


@click.command()
@click.argument("name")
@click.option(
    "--watch",
    type=click.FloatRange(0, 3600),
    default=0,
    metavar="SECONDS",
    help="First watch this long for publishes on topics that it is not granted. This slows the broker.",
)
@click.option("--timeout", type=click.FloatRange(0.1), default=10, help="Seconds to wait at each hop.")
@json_option
@folder_option
def check(name: str, watch: float, timeout: float, as_json: bool) -> None:
    """Say why nothing is arriving. Exits 1 if the device is revoked, or a hop fails."""
    # Kafka's clients take a while to import, and no other device command needs them.
    from broker.checking import check_device

    settings = managed_settings()
    if watch:
        note(f"Watching for {watch:g} s. Make the device publish now.")
    with database(settings) as connection:
        report = check_device(settings, connection, name, timeout=timeout, watch_seconds=watch)
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if not report["ok"]:
        sys.exit(1)


def _print_report(report: dict[str, Any]) -> None:
    print_table(
        [
            {"hop": hop.hop, "result": "ok" if hop.ok else "FAILED", "detail": hop.detail}
            for hop in report["hops"]
        ]
    )
    for key, heading in _SECTIONS.items():
        if report[key]:
            print(f"\n{heading}")
            print_table(report[key])
    print(f"\n{report['device']}: {shown(report['finding'])}")
