from dataclasses import asdict
from pathlib import Path

import click

from core import DroplessError
from dropless.commands.mapping_offline import infer, load_mapping, test
from dropless.context import database, stack_settings
from dropless.options import folder_option, json_option
from dropless.printing import note, print_json, print_table, shown
from dropless.replaying import run_with_progress, summary_json
from writer.applying import apply_mappings, remove_mapping
from writer.replay.running import Replay
from writer.replay.selection import Selection
from writer.reviewing import mapping_states, waiting_topics


@click.group(commands=[infer, test])
@folder_option
def mapping() -> None:
    """Turn payloads into typed columns."""


@mapping.command()
@click.argument("sources", nargs=-1, metavar="[FILE | NAME]...")
@click.option("--zone", help="The zone of times that have no offset, such as Europe/Amsterdam.")
@json_option
@folder_option
def apply(sources: tuple[str, ...], zone: str | None, as_json: bool) -> None:
    """Put mappings in force, and type the stored messages that were waiting for them.

    NAME is a file in the stack's mappings/, or a built-in mapping. With none, all of mappings/ is applied.
    """
    settings = stack_settings()
    folder = settings.folder / "mappings"
    own = {path.stem: str(path) for path in sorted(folder.glob("*.toml"))}
    given = [source if Path(source).is_file() else own.get(source, source) for source in sources] or list(
        own.values()
    )
    if not given:
        raise DroplessError(f"{folder} holds no mapping", hint="write one with: dropless mapping infer")
    mappings = [load_mapping(source, zone) for source in given]
    with database(settings) as connection:
        results = apply_mappings(connection, settings, mappings)
        waiting = Selection(tuple(each.name for each in mappings), only_waiting=True)
        summary = run_with_progress(Replay(settings, waiting), connection)
    for each in mappings:
        if each.needs_zone:
            note(f"{each.name}: a time with no offset gives way to the arrival time; pass --zone to use it.")
        if each.names_device and settings.mqtt.url is None:
            note(f"{each.name}: on this broker the device is always the one that logged in.")
    commands = [f"dropless replay {result.name}" for result in results if result.outdates_history]
    if as_json:
        print_json(
            {
                "mappings": [asdict(each) for each in results],
                "waiting": summary_json(summary),
                "replay": commands,
            }
        )
        return
    for result in results:
        print(f"readings.{result.name}: {'; '.join([result.state, *result.notes])}")
    if (changes := summary.changes).messages:
        print(
            f"Typed {changes.messages:,} waiting messages into {changes.rows_added:,} rows, "
            f"with {changes.dead_letters_added:,} dead letters."
        )
    for command in commands:
        print(f"Stored rows keep their old values. To correct them (--dry-run shows how): {command}")


@mapping.command("list")
@json_option
@folder_option
def list_mappings(as_json: bool) -> None:
    """Show the mappings, the fields that they do not read, and the topics that wait for one."""
    with database(stack_settings()) as connection:
        states, waiting = mapping_states(connection), waiting_topics(connection)
    if as_json:
        print_json({"mappings": states, "unmapped": waiting})
        return
    brief = [
        {**state, "columns": len(state["columns"]), "unread_fields": len(state["unread_fields"])}
        for state in states
    ]
    print_table(brief, empty="No mapping is in force. Contract readings need none.")
    for state in states:
        if state["unread_fields"]:
            print(f"\n{state['name']} does not read: {shown(', '.join(state['unread_fields']))}")
    if waiting:
        print("\nLately waiting for a mapping. To write one: dropless mapping infer --topic FILTER")
        print_table(waiting)


@mapping.command()
@click.argument("name")
@folder_option
def show(name: str) -> None:
    """Print a mapping as it is in force."""
    with database(stack_settings()) as connection:
        row = connection.execute("SELECT source FROM ingest.tables WHERE name = %s", [name]).fetchone()
    if not row or not row[0]:
        raise DroplessError(f"no mapping {name!r} is in force", hint="see: dropless mapping list")
    print(row[0], end="")


@mapping.command()
@click.argument("name")
@folder_option
def remove(name: str) -> None:
    """Stop using a mapping. Its table and rows stay."""
    settings = stack_settings()
    with database(settings) as connection:
        remove_mapping(connection, settings, name)
    print(f"Removed. To derive its messages again without it: dropless replay {name}")
