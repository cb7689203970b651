from dataclasses import asdict
from pathlib import Path

import click

from dropless.context import stack_settings
from dropless.options import folder_option, json_option, stack_folder
from dropless.printing import print_json, shown
from stack import backup as backups


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@folder_option
@json_option
def backup(path: Path, as_json: bool) -> None:
    """Save the database, registry, mappings, settings and CA in one file, while ingestion goes on.

    If PATH is a folder, the file is named by the time. It holds secrets, so only you can read it.
    """
    written = backups.back_up(stack_settings(), path)
    size = written.stat().st_size
    if as_json:
        print_json({"path": written, "bytes": size})
    else:
        print(f"Wrote {written} ({size / 1e6:,.1f} MB). It holds the stack's passwords and its CA's key.")


@click.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--replace", is_flag=True, help="Go ahead though the stack holds data, which is kept aside.")
@click.option("--free-ports", is_flag=True, help="For a new stack: use unused ports, not the backup's.")
@click.option("--dry-run", is_flag=True, help="Check the backup's checksums and version, and change nothing.")
@folder_option
@json_option
def restore(path: Path, replace: bool, free_ports: bool, dry_run: bool, as_json: bool) -> None:
    """Make a stack from a backup, or put a backup's data into a stack, which keeps its own settings."""
    folder = stack_folder()
    report = backups.restore(path, folder, replace=replace, free_ports=free_ports, dry_run=dry_run)
    taken = shown(report.taken_at.replace(microsecond=0))
    if as_json:
        print_json(asdict(report))
    elif dry_run:
        kind = "make a new stack" if report.new_folder else "go into the stack"
        print(f"The backup of {taken} is whole. It would {kind} in {folder}.")
    else:
        print(f"Restored the backup of {taken} into {folder}.", *_consequences(report), sep="\n")


def _consequences(report: backups.Restored) -> list[str]:
    lines = [
        "Once the stack is up, the writer catches up from Kafka. `dropless audit` shows anything it cannot.",
        "Devices added or revoked since the backup stay so."
        if report.later_revocations_known
        else "No broker's files survive here, so later revocations are unknown: revoke those devices again,\n"
        "and add again any that were added later.",
    ]
    if report.replaced_database:
        drop = f'dropless sql --write "DROP DATABASE {report.replaced_database}"'
        lines.append(f"The database that was here is kept. To free its disk: {drop}")
    else:
        lines.append("The read API's keys are as they were then: check `dropless key list`.")
    return lines + [f"The CA that was here is now in {path}." for path in report.set_aside]
