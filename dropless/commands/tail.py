from contextlib import suppress
from itertools import islice

import click

from core.contract import check_filter, filter_matches
from dropless.context import database, stack_settings
from dropless.messages import message_json
from dropless.options import folder_option, json_option
from dropless.printing import json_text, shown
from writer.reviewing import follow_messages

_SHOWN_BYTES = 200


@click.command()
@click.option("--device", help="Only this device's messages.")
@click.option("--topic", "topic_filter", metavar="FILTER", help="Only topics that match, such as tele/#.")
@click.option("--fate", type=click.Choice(["typed", "empty", "unmapped", "dead_letter", "repeat"]))
@click.option(
    "-n", "--last", default=10, type=click.IntRange(0, 10_000), help="Start this many messages back."
)
@click.option("--follow/--no-follow", default=True, help="Whether to wait for new messages.")
@click.option("--count", type=click.IntRange(1), help="Stop after showing this many.")
@json_option
@folder_option
def tail(
    device: str | None,
    topic_filter: str | None,
    fate: str | None,
    last: int,
    follow: bool,
    count: int | None,
    as_json: bool,
) -> None:
    """Show messages as they are stored, each with its fate.

    With --json, each is a line that `mapping infer --from` and `mapping test --from` read.
    """
    if topic_filter:
        check_filter(topic_filter)
    with database(stack_settings()) as connection, suppress(KeyboardInterrupt):
        wanted = (
            message
            for message in follow_messages(connection, device=device, last=last, follow=follow)
            if fate in (None, message["fate"])
            and (not topic_filter or filter_matches(topic_filter, message["topic"]))
        )
        for message in islice(wanted, count):
            if as_json:
                print(json_text(message_json(message)), flush=True)
            else:
                payload = shown(message["payload"][:_SHOWN_BYTES]) + "…" * (
                    len(message["payload"]) > _SHOWN_BYTES
                )
                print(
                    shown(message["received_at"]),
                    f"{message['fate']:<11}",
                    shown(message["topic"]),
                    payload,
                    flush=True,
                )
