"""`dropless simulate`."""

import logging
import math
import sys

import click

from dropless.context import database, stack_settings
from dropless.options import folder_option, json_option
from dropless.printing import note, print_json
from simulator import running
from simulator.enrolling import device_names, enrol
from simulator.fleet import Fleet, Kind, allow_open_files

_POSITIVE = click.FloatRange(min=0, min_open=True, max=1e9)


@click.command(context_settings={"show_default": True})
@click.option("--devices", type=click.IntRange(min=1), default=10, help="How many devices.")
@click.option("--units", type=click.IntRange(1, 10_000), default=1, help="Sensors behind each device.")
@click.option("--rate", type=_POSITIVE, help="Readings a second from each unit.  [default: 1]")
@click.option("--interval", type=_POSITIVE, help="Instead of --rate: seconds between a unit's readings.")
@click.option("--duration", type=_POSITIVE, help="Seconds to record for.  [default: until Ctrl-C]")
@click.option("--outages", type=click.IntRange(min=0), default=0, help="Devices offline at any moment.")
@click.option("--outage-seconds", type=_POSITIVE, default=10, help="How long each outage lasts.")
@click.option("--wait", type=_POSITIVE, default=60, help="Seconds to wait for delivery at the end.")
@click.option("--plain", is_flag=True, help="Act as stock firmware: no outbox, and no receipts.")
@click.option("--http", is_flag=True, help="Send the outboxes over HTTP.")
@click.option("--prefix", help="Names are PREFIX-0001 and so on.  [default: sim, or plain with --plain]")
@json_option
@folder_option
def simulate(
    devices: int,
    units: int,
    rate: float | None,
    interval: float | None,
    duration: float | None,
    outages: int,
    outage_seconds: float,
    wait: float,
    plain: bool,
    http: bool,
    prefix: str | None,
    as_json: bool,
) -> None:
    """Run simulated devices against the stack, each with the real client and its own outbox.

    They are added with the label simulated=true. Exits 1 if a reading is not delivered.
    """
    if rate and interval:
        raise click.UsageError("give --rate or --interval, not both")
    if plain and http:
        raise click.UsageError("give --plain or --http, not both")
    kind: Kind = "plain" if plain else "http" if http else "mqtt"
    plan = running.Plan(
        interval=interval or 1 / (rate or 1),
        duration=duration or math.inf,
        units=units,
        kind=kind,
        outages=outages,
        outage_seconds=outage_seconds,
        drain_seconds=wait,
    )
    settings = stack_settings()
    allow_open_files(devices)
    names = device_names(prefix or ("plain" if plain else "sim"), devices)
    with database(settings) as connection:
        files = enrol(settings, connection, names, settings.data_folder("simulator"))
    logging.getLogger("edge_sensor").setLevel(logging.ERROR)  # Thousands would say the same.
    note(f"Simulating {names[0]}{f' to {names[-1]}' if devices > 1 else ''}. Ctrl-C ends the recording.")
    outcome = running.simulate(files, plan, _show_progress)
    if sys.stderr.isatty():
        note("")  # Leaves the line of progress.
    if as_json:
        print_json(outcome)
    else:
        print(
            f"recorded {outcome.recorded:,}, delivered {outcome.delivered:,}, waiting {outcome.waiting:,}"
            f" ({outcome.readings_per_second:,g} readings a second for {outcome.seconds:g} s)"
        )
    if outcome.problem:
        note(outcome.problem)
    sys.exit(1 if outcome.waiting else 0)


def _show_progress(fleet: Fleet) -> None:
    if sys.stderr.isatty():
        progress = f"connected {fleet.connected:,}, recorded {fleet.recorded:,}, waiting {fleet.waiting:,}"
        print(f"\x1b[K{progress}", end="\r", file=sys.stderr, flush=True)
