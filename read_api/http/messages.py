"""Routes to raw messages, and to those that did not become rows."""

import base64
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Annotated, Any

from fastapi import Path, Query

from read_api.database import Row
from read_api.fixes import DeadLetterGroup, UnmappedGroup
from read_api.http.paging import Page, page_in_time, position
from read_api.http.parameters import Ordered
from read_api.http.routing import Admitted, Routes
from read_api.queries import messages as stored
from read_api.queries import problems
from read_api.queries.selection import Selection, chosen_devices

routes = Routes("messages")


class MessageQuestion(Ordered):
    device: str


class DeadLetterQuestion(Ordered):
    device: str | None = None
    reason: str | None = None
    mapping: str | None = None


@dataclass
class DeadLetter:
    received_at: datetime
    message_id: str
    line: int | None
    device: str | None
    reason: str
    field: str | None
    mapping: str | None
    detail: str


@dataclass
class Message:
    received_at: datetime
    message_id: str
    device: str | None
    topic: str
    fate: str
    typed_rows: int
    kafka_topic: str
    kafka_partition: int
    kafka_offset: int
    bytes: int
    payload: str | None  # None if it is not UTF-8.
    payload_base64: str
    truncated: bool


@dataclass
class WholeMessage(Message):
    dead_letters: list[DeadLetter]


@routes.get("/messages")
def messages(access: Admitted, asked: Annotated[MessageQuestion, Query()]) -> Page[Message]:
    """A device's raw messages by arrival time, each with the beginning of its payload."""
    chosen_devices(access.reader, Selection(devices=[asked.device]))
    rows = stored.messages(access.reader, asked.device, asked.span, **_walking(asked, stored.MESSAGE_KEY))
    zone = asked.shown_zone
    return page_in_time(rows, lambda row: Message(**_message(zone, row)), asked, stored.MESSAGE_KEY)


@routes.get("/messages/{message_id}")
def message(access: Admitted, message_id: Annotated[int, Path(ge=0, lt=10**18)]) -> WholeMessage:
    """The exact bytes behind a reading or a dead letter."""
    row, letters = stored.message(access.reader, message_id)
    return WholeMessage(**_message(UTC, row), dead_letters=[_dead_letter(UTC, each) for each in letters])


@routes.get("/dead-letters")
def dead_letters(access: Admitted, asked: Annotated[DeadLetterQuestion, Query()]) -> Page[DeadLetter]:
    """Readings that broke their mapping or the contract, by arrival time."""
    if asked.device is not None:
        chosen_devices(access.reader, Selection(devices=[asked.device]))
    only = stored.DeadLetterFilter(asked.device, asked.reason, asked.mapping)
    rows = stored.dead_letters(access.reader, only, asked.span, **_walking(asked, stored.DEAD_LETTER_KEY))
    return page_in_time(rows, partial(_dead_letter, asked.shown_zone), asked, stored.DEAD_LETTER_KEY)


@routes.get("/dead-letters/groups")
def dead_letter_groups(access: Admitted) -> problems.Groups[DeadLetterGroup]:
    """The newest dead letters by reason, mapping and field, with the commands that fix each group."""
    return problems.dead_letter_groups(access.reader)


@routes.get("/unmapped")
def unmapped(access: Admitted) -> problems.Groups[UnmappedGroup]:
    """The newest messages that no mapping reads, by topic or type, with the commands that map each group."""
    return problems.unmapped_groups(access.reader)


def _walking(asked: Ordered, key: tuple[str, ...]) -> dict[str, Any]:
    return {"batch": asked.limit + 1, "after": position(asked, key), "newest_first": asked.order == "desc"}


def _dead_letter(zone: tzinfo, row: Row) -> DeadLetter:
    received_at, message_id, line, *rest = row
    return DeadLetter(received_at.astimezone(zone), str(message_id), line or None, *rest)


def _message(zone: tzinfo, row: Row) -> dict[str, Any]:
    fields = dict(zip(Message.__match_args__, row, strict=False))
    payload: bytes = fields["payload"]
    truncated = len(payload) < fields["bytes"]
    try:
        text: str | None = payload.decode()
    except UnicodeDecodeError as error:
        cut_in_a_character = truncated and error.end == len(payload)
        text = payload[: error.start].decode() if cut_in_a_character else None
    return fields | {
        "received_at": fields["received_at"].astimezone(zone),
        "message_id": str(fields["message_id"]),
        "payload": text,
        "payload_base64": base64.b64encode(payload).decode(),
        "truncated": truncated,
    }
