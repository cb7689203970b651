"""A replay as the command line shows it."""

from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.progress import Progress

from core.postgres import Connection
from dropless.printing import json_text, print_json, shown
from writer.replay.running import Replay, Summary

_SOURCES = {"kafka": "Kafka", "raw": "raw rows"}


def run_with_progress(replay: Replay, connection: Connection) -> Summary:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Replaying")
        return replay.run(connection, lambda passed, total: bar.update(task, completed=passed, total=total))


def summary_json(summary: Summary) -> dict[str, Any]:
    sources = dict.fromkeys(_SOURCES, 0) | {str(name): count for name, count in summary.sources.items()}
    return asdict(summary.changes) | {"sources": sources, "notes": summary.notes}


def print_summary(summary: Summary, *, dry_run: bool, as_json: bool) -> None:
    if as_json:
        print_json(summary_json(summary) | {"dry_run": dry_run})
        return
    changes = summary.changes
    sources = " and ".join(
        f"{count:,} from {_SOURCES[name]}" for name, count in sorted(summary.sources.items())
    )
    print(f"Read {changes.messages:,} messages{': ' if sources else ''}{sources}.")
    for text in summary.notes:
        print(f"Note: {text}.")
    print(
        f"{'Would change' if dry_run else 'Changed'} {changes.rows_changed:,} rows, "
        f"with {changes.rows_added:,} added and {changes.rows_removed:,} removed. "
        f"Dead letters: {changes.dead_letters_removed:,} cleared, {changes.dead_letters_added:,} new."
    )
    if changes.messages_restored:
        print(f"Kafka had {changes.messages_restored:,} messages that the database lacked.")
    for example in changes.examples:
        print(f"\nreadings.{example['table']}, message {example['message_id']}")
        for side in ("before", "after"):
            print(f"  {side:<6} {shown(json_text(example[side])) if example[side] else '(no row)'}")
