"""Writes the proposals as a commented TOML file."""

import json
import re
from collections.abc import Sequence
from typing import Any

from writer.mapping.columns import REST_COLUMNS
from writer.mapping.inference.kinds import Kind
from writer.mapping.inference.proposal import Leaf, Proposal, propose
from writer.mapping.inference.values import Options, field_options
from writer.mapping.inference.words import column_names
from writer.mapping.limits import COLUMNS_MAX
from writer.mapping.texts import brief

_COLUMNS_MAX = COLUMNS_MAX - 40  # Room for the last field's parts, and for the rest's columns.
Taken = dict[str, tuple[str, str | None]]  # Each column's type and unit, over all shapes.


def infer_mapping(kinds: Sequence[Kind], *, name: str | None = None, zone: str | None = None) -> str:
    proposals = [propose(kind) for kind in kinds]
    count = len({id(sample) for kind in kinds for sample in kind.samples})
    lines = [
        f"# Inferred from {count} message{'s' * (count != 1)}. Rename, scale or remove fields as you like.",
        '# No id is guessed. If a field numbers the readings, add id = "its.path", and repeats are dropped.',
        f"name = {_toml(name)}"
        if name
        else '# The table is named after this file, unless you add name = "...".',
    ]
    if zone:
        lines.append(f"zone = {_toml(zone)}")
    elif any(proposal.local_time for proposal in proposals):
        lines += [
            "# The time states no offset, so arrival time is used until you fill in the devices' zone:",
            '# zone = "Area/City"',
        ]
    taken: Taken = {column.name: (column.type, None) for column in REST_COLUMNS}
    several = len(proposals) > 1
    for proposal in proposals:
        fields = _fields(proposal, taken)
        lines += ["", "[[shapes]]"] if several else [""]
        lines += [_line(key, value, comment) for key, value, comment in proposal.settings]
        lines += [f"# {advice}" for advice in proposal.advice]
        lines += ["", "[shapes.fields]" if several else "[fields]", *fields] if fields else []
    return "\n".join(lines) + "\n"


def _fields(proposal: Proposal, taken: Taken) -> list[str]:
    lines: list[str] = []
    used = {column.name for column in REST_COLUMNS if any(key == "rest" for key, _, _ in proposal.settings)}
    paths = [leaf.keys for leaf in proposal.leaves]

    def free_name(keys: tuple[Any, ...], column: tuple[str, str | None]) -> str:
        name = next(n for n in column_names(keys, paths) if n not in used and taken.get(n, column) == column)
        used.add(name)
        taken[name] = column
        return name

    for leaf in proposal.leaves:
        if len(taken) >= _COLUMNS_MAX:
            proposal.settings = [setting for setting in proposal.settings if setting[0] != "rest"]
            proposal.set("rest", True, "too many fields for columns: the others get a row each")
            break
        columns, remark = _options(leaf, proposal)
        for options in columns:
            keys = (*leaf.keys, options["part"]) if "part" in options else leaf.keys
            name = free_name(keys, (options.get("type", "float"), options.get("unit")))
            if options.get("or_text"):
                options["or_text"] = free_name(
                    ("text" if name == "value" else f"{name}_text",), ("text", None)
                )
            example = next((value for value in leaf.values if value is not None), None)
            comment = remark or (None if example is None or leaf.path[0] == "{" else f"e.g. {brief(example)}")
            lines.append(_line(name, {"path": leaf.path} | options if options else leaf.path, comment))
    return lines


def _options(leaf: Leaf, proposal: Proposal) -> tuple[list[Options], str | None]:
    columns, remark = field_options(leaf.keys, leaf.values)
    if leaf is proposal.open_typed and len(columns) == 1:
        return [{key: value for key, value in columns[0].items() if key != "type"} | {"or_text": True}], None
    return columns, remark


def _line(key: str, value: Any, comment: str | None) -> str:
    return f"{key} = {_toml(value)}" + (f"  # {comment}" if comment else "")


def _toml(value: Any) -> str:
    """Inline, which the TOML library does not offer."""
    if isinstance(value, dict):
        pairs = (f"{k if re.fullmatch('[A-Za-z_]+', k) else _toml(k)} = {_toml(v)}" for k, v in value.items())
        return "{ " + ", ".join(pairs) + " }"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    escaped = (c if c.isprintable() and c not in '"\\' else _escape(c) for c in value)
    return '"' + "".join(escaped) + '"'


def _escape(character: str) -> str:
    if "\ud800" <= character <= "\udfff":
        return "\ufffd"
    return json.dumps(character)[1:-1] if character < "\x7f" else f"\\U{ord(character):08X}"
