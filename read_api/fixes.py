"""Groups what did not become rows, and words the commands that fix each group. Free of I/O."""

import re
import shlex
import zlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import msgspec

from core.contract import device_and_channel, outbox_lines
from read_api.database import Row

GROUPS_MAX = 100  # The largest are given.
_CONTRACT_TABLE = "measurements"


@dataclass
class Step:
    why: str
    command: str


@dataclass(kw_only=True)
class _Group:
    count: int
    devices: int
    last_received_at: datetime
    message_id: str  # Its newest message.
    fix: list[Step]


@dataclass(kw_only=True)
class DeadLetterGroup(_Group):
    reason: str
    mapping: str | None
    field: str | None
    detail: str


@dataclass(kw_only=True)
class UnmappedGroup(_Group):
    topic_filter: str | None
    type: str | None


class _Typed(msgspec.Struct):
    type: str | int | None = None
    value: object = None


def quoted(word: str) -> str:
    """One word for a shell. Control codes are spelled out, since a terminal obeys them even inside quotes."""
    if word.isprintable():
        return shlex.quote(word)
    return (
        "$'" + "".join(chr(b) if chr(b).isalnum() and b < 128 else f"\\x{b:02x}" for b in word.encode()) + "'"
    )


def command(*words: str) -> str:
    return " ".join(["dropless", *map(quoted, words)])


def group_dead_letters(newest_first: Iterable[Row]) -> list[DeadLetterGroup]:
    groups: dict[tuple[str, str | None, str | None], list[Row]] = {}
    for row in newest_first:
        groups.setdefault(row[4:7], []).append(row)
    return [_dead_letter_group(rows) for rows in sorted(groups.values(), key=len, reverse=True)[:GROUPS_MAX]]


def _dead_letter_group(rows: list[Row]) -> DeadLetterGroup:
    received_at, message_id, _, device, reason, field, mapping, detail = rows[0]
    devices = {row[3] for row in rows}
    only = ["--reason", reason]
    if mapping:
        only += ["--mapping", mapping]
    if len(devices) == 1 and device:
        only += ["--device", device]
    steps = [Step("See what was sent", command("dead-letters", "show", str(message_id)))]
    if mapping and mapping != _CONTRACT_TABLE:
        steps.append(Step("See the mapping as it is in force", command("mapping", "show", mapping)))
        steps.append(Step("Correct its file in the stack's folder, then apply it", _apply(mapping)))
        again = "Derive these messages again"
    else:
        again = "Correct the device, or apply a mapping that reads these; then derive them again"
    steps.append(Step(again, command("dead-letters", "redrive", *only)))
    return DeadLetterGroup(
        reason=reason,
        mapping=mapping,
        field=field,
        detail=detail,
        count=len(rows),
        devices=len(devices),
        last_received_at=received_at,
        message_id=str(message_id),
        fix=steps,
    )


def group_unmapped(
    newest_first: Iterable[Row], mapped_types: set[str], tables: set[str]
) -> list[UnmappedGroup]:
    groups: dict[tuple[str, str], list[Row]] = {}
    for received_at, message_id, device, topic, payload in newest_first:
        types = set() if payload is None else _object_types(topic, payload)
        keys = [("--type", kind) for kind in sorted(types - mapped_types or types)]
        for key in keys or [("--topic", topic_filter(topic, device))]:
            groups.setdefault(key, []).append((received_at, message_id, device))
    largest = sorted(groups.items(), key=lambda group: len(group[1]), reverse=True)[:GROUPS_MAX]
    # A device's text must never name the file of another mapping, which the commands would overwrite.
    uses = Counter([*tables, *(_mapping_name(value) for (_, value), _ in largest)])
    found = []
    for (option, value), rows in largest:
        name = _mapping_name(value)
        if uses[name] > 1:
            name += f"_{zlib.crc32((option + value).encode()):08x}"
        found.append(_unmapped_group(option, value, name, rows))
    return found


def _mapping_name(text: str) -> str:
    return "_".join(re.findall(r"[a-z][a-z0-9]*", text.lower()))[:40].rstrip("_") or "mapping"


def _unmapped_group(option: str, value: str, name: str, rows: list[Row]) -> UnmappedGroup:
    infer = command("mapping", "infer", option, value)
    return UnmappedGroup(
        topic_filter=value if option == "--topic" else None,
        type=value if option == "--type" else None,
        count=len(rows),
        devices=len({device for *_, device in rows}),
        last_received_at=rows[0][0],
        message_id=str(rows[0][1]),
        fix=[
            Step("In the stack's folder, draft a mapping from these", f"{infer} > mappings/{name}.toml"),
            Step("Look it over, then apply it", _apply(name)),
        ],
    )


def _apply(mapping: str) -> str:
    return command("mapping", "apply", f"mappings/{mapping}.toml")


def topic_filter(topic: str, device: str | None) -> str:
    """The topic, for any device: its level becomes +, and an outbox's stream and numbers become #."""
    levels = topic.split("/")
    if levels[0] == "outbox" and device_and_channel(topic):
        levels[3:] = ["#"]
    return "/".join("+" if level == device and len(levels) > 1 else level for level in levels)


def _object_types(topic: str, payload: bytes) -> set[str]:
    types = set()
    for document in outbox_lines(payload) if topic.startswith("outbox/") else [payload]:
        try:
            found = msgspec.json.decode(document, type=_Typed | list[_Typed])
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            continue  # Such a message is grouped by its topic.
        for reading in found if isinstance(found, list) else [found]:
            if isinstance(reading.value, dict) and reading.type:
                types.add(str(reading.type))
    return types
