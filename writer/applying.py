"""Puts mappings in force for every writer at once."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from psycopg import errors

from core import DroplessError
from core.postgres import Connection
from core.settings import Settings
from writer.mapping.compiling import Mapping, check_no_overlap
from writer.mapping.topics import CONTRACT_ROOTS
from writer.storage.rules import SQL, Rules, load_rules
from writer.storage.tables import evolve

_PATIENCE_SECONDS = 60


@dataclass
class Applied:
    name: str
    state: Literal["new", "changed", "unchanged"]
    notes: list[str]
    outdates_history: bool  # Stored rows may differ from what it would give now.


def apply_mappings(connection: Connection, settings: Settings, mappings: Sequence[Mapping]) -> list[Applied]:
    """All of them or none."""
    names = [mapping.name for mapping in mappings]
    if twice := {name for name in names if names.count(name) > 1}:
        raise DroplessError(f"two files name the mapping {min(twice)}", hint="give each its own `name`")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            with connection.transaction():
                connection.execute(SQL["own"])
                # Writers wait behind this transaction, so it must not wait long behind a reader.
                connection.execute("SET LOCAL lock_timeout = '300ms'")
                rules = load_rules(connection, settings)
                check_no_overlap((rules.mappings | dict(zip(names, mappings, strict=True))).values())
                return [_apply(connection, mapping, rules) for mapping in mappings]
        except (errors.LockNotAvailable, errors.DeadlockDetected):
            if time.monotonic() > deadline:
                raise DroplessError(
                    "a long query holds a table that needs a new column",
                    hint="end that query, and apply again",
                ) from None
            time.sleep(1)


def remove_mapping(connection: Connection, settings: Settings, name: str) -> None:
    """Its table and rows stay."""
    with connection.transaction():
        connection.execute(SQL["own"])
        rules = load_rules(connection, settings)
        if name not in rules.mappings:
            raise DroplessError(f"no mapping {name!r} is in force", hint="see: dropless mapping list")
        connection.execute(SQL["add_version"], {"table": rules.tables[name].id, "source": None})


def _apply(connection: Connection, mapping: Mapping, rules: Rules) -> Applied:
    earlier = rules.mappings.get(mapping.name)
    if earlier and earlier.source == mapping.source:
        return Applied(mapping.name, "unchanged", [], outdates_history=False)
    table_id, notes = evolve(connection, mapping.name, mapping.columns)
    connection.execute(SQL["add_version"], {"table": table_id, "source": mapping.source})
    if mapping.name in rules.tables:
        return Applied(mapping.name, "changed", notes, outdates_history=True)
    return Applied(mapping.name, "new", notes, _takes_typed_readings(connection, mapping, rules))


def _takes_typed_readings(connection: Connection, mapping: Mapping, rules: Rules) -> bool:
    """Whether the contract, or a mapping of lower priority, may have stored readings that are now its own."""
    contract_types = {kind for (kind,) in connection.execute(SQL["contract_types"])}
    others = [shape for other in rules.mappings.values() for shape in other.shapes]
    for shape in mapping.shapes:
        for pattern in shape.patterns:
            if pattern.levels[0] in CONTRACT_ROOTS and contract_types & set(shape.types or contract_types):
                return True
            if any(
                pattern.meets(theirs) for o in others if o.priority < shape.priority for theirs in o.patterns
            ):
                return True
    return False
