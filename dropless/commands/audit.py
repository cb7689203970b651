"""`dropless audit`."""

import sys
from collections.abc import Sequence
from contextlib import closing

import click

from dropless.context import database, stack_settings
from dropless.options import folder_option, json_option
from dropless.printing import print_json, print_table, shown
from monitoring.audit import Audit, DeviceAudit, Totals
from monitoring.audit import audit as run_audit
from monitoring.audit.report import VERDICTS
from monitoring.sources import Log

_DEVICES_SHOWN_MAX = 50
_RUNS_SHOWN_MAX = 10
_NO_DEVICE = "(no device)"


@click.command()
@click.argument("devices", nargs=-1, metavar="[DEVICE]...")
@click.option("--deep", is_flag=True, help="Recount the real rows. It reads the devices' whole history.")
@click.option(
    "--wait",
    type=click.FloatRange(min=0),
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="How long the writers get to store what Kafka already holds.",
)
@json_option
@folder_option
def audit(devices: tuple[str, ...], deep: bool, wait: float, as_json: bool) -> None:
    """Show, device by device, whether every reading is stored.

    Exits 1 if anything is lost or doubled, or a gap is on record.
    """
    settings = stack_settings()
    with database(settings) as connection, closing(Log(settings.kafka)) as log:
        ends = log.end_offsets_if_reachable
        found = run_audit(connection, settings, devices, end_offsets=ends, wait_seconds=wait, deep=deep)
    if as_json:
        print_json(found)
    else:
        print_audit(found, shown_max=max(len(devices), _DEVICES_SHOWN_MAX))
    sys.exit(0 if found.ok else 1)


def print_audit(found: Audit, shown_max: int = _DEVICES_SHOWN_MAX) -> None:
    worst_first = sorted(found.devices, key=lambda each: (not each.doubled, VERDICTS.index(each.verdict)))
    listed = worst_first[:shown_max]
    rows = [_device_row(device, found.deep) for device in listed]
    if len(found.devices) > 1:
        rows.append(
            {"device": "(total)", "verdict": found.verdict, **_counts(found.totals, found.deep), "as of": ""}
        )
    print_table(rows, empty="No devices yet. Add one with: dropless device add NAME")
    if unlisted := len(worst_first) - len(listed):
        print(f"{unlisted:,} more devices are in the total; name them, or pass --json.")
    details = [line for device in listed for line in _details(device)] + [
        f"Gap in {gap.kafka_topic} partition {gap.kafka_partition}, from offset {gap.first_offset} "
        f"to {'an unknown one' if gap.last_offset is None else gap.last_offset}, "
        f"found {shown(gap.found_at)}: {gap.reason}"
        for gap in found.gaps
    ]
    if found.devices or found.gaps:
        print("", *map(shown, details), _conclusion(found), sep="\n")


def _device_row(device: DeviceAudit, deep: bool) -> dict[str, object]:
    counts = _counts(device, deep)
    if not device.recorded and device.as_of is None:  # With no outbox, a zero would claim too much.
        counts = {name: "-" if text == "0" else text for name, text in counts.items()}
    as_of = device.as_of and device.as_of.replace(microsecond=0)
    return {"device": device.device or _NO_DEVICE, "verdict": device.verdict, **counts, "as of": as_of}


def _counts(counts: DeviceAudit | Totals, deep: bool) -> dict[str, str]:
    names = ["recorded", "stored", "missing", "pending", "discarded", *(["doubled"] if deep else [])]
    return {name: f"{getattr(counts, name):,}" for name in names}


def _details(device: DeviceAudit) -> list[str]:
    lines = [
        f"{'discarded' if run.discarded else 'missing'} {run.channel}/{run.stream}/"
        + (f"{run.first}-{run.last}" if run.last > run.first else str(run.first))
        for run in device.missing_numbers
    ]
    lines += [
        f"message {id_} does not have the typed rows that were written" for id_ in device.damaged_messages
    ]
    lines = _first_few(lines)
    if device.orphaned:
        lines.append(f"typed rows whose raw message is gone: {device.orphaned:,}")
    return [f"{device.device or _NO_DEVICE}: {line}" for line in lines]


def _first_few(lines: Sequence[str]) -> list[str]:
    return [*lines[:_RUNS_SHOWN_MAX], *(["and more; pass --json"] if len(lines) > _RUNS_SHOWN_MAX else [])]


def _conclusion(found: Audit) -> str:
    devices = ", ".join(f"{count:,} {verdict}" for verdict, count in found.totals.devices.items() if count)
    lines = [f"Devices: {devices or 'none'}."]
    if not found.ok:
        lines.append("Readings are LOST." if found.verdict == "lost" else "Readings are DOUBLED.")
    elif found.verdict == "complete":
        lines.append("Every reading that outboxes have reported is stored.")
    elif found.verdict == "pending":
        lines.append("Nothing is known to be lost; readings or reports are still on their way.")
    else:
        lines.append("Without an outbox, nothing says how many readings there should be.")
    if found.totals.expired:
        lines.append(f"Retention has deleted the raw messages of {found.totals.expired:,} stored readings.")
    if found.caught_up is None:
        lines.append("Kafka did not answer, so a lost reading may show as pending.")
    elif not found.caught_up:
        lines.append("The writers are behind Kafka; see: dropless status")
    return " ".join(lines)
