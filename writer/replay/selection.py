"""Which messages a replay takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from psycopg import sql

from core.postgres import load_queries
from writer.entry import Entry
from writer.storage.replacing import StoredMessage
from writer.storage.rows import SEVERAL_TABLES
from writer.storage.rules import Rules

SQL = load_queries(__package__, "replay.sql")


@dataclass(frozen=True)
class Selection:
    mappings: tuple[str, ...] = ()  # Messages that these derive now, or derived before. With none, all.
    since: datetime | None = (
        None  # By arrival, since a wrong mapping may have put the readings' times anywhere.
    )
    until: datetime | None = None
    device: str | None = None
    only_waiting: bool = False  # Unmapped, or refused by the contract.
    only_dead_letters: bool = False
    reason: str | None = None

    @property
    def needs_raw_rows(self) -> bool:
        """Kafka does not know a message's fate."""
        return self.only_waiting or self.only_dead_letters

    def condition(self) -> sql.Composable:
        """On `store.messages m`."""
        has_dead_letter = sql.SQL(SQL["has_dead_letter"])
        parts: list[sql.Composable] = [sql.SQL("true")]
        if self.since:
            parts.append(sql.SQL("m.received_at >= {}").format(self.since))
        if self.until:
            parts.append(sql.SQL("m.received_at < {}").format(self.until))
        if self.device:
            parts.append(sql.SQL("m.device_id = (SELECT id FROM store.devices WHERE name = %(device)s)"))
        if self.only_waiting:
            by_contract = has_dead_letter.format(sql.SQL("x.mapping IS NULL"))
            parts.append(sql.SQL("m.fates & 12 <> 0 AND (m.fates & 4 <> 0 OR {})").format(by_contract))
        if self.only_dead_letters:
            parts.append(has_dead_letter.format(sql.SQL("x.reason = %(reason)s" if self.reason else "true")))
        return sql.SQL(" AND ").join(parts)

    def block_condition(self) -> sql.Composable:
        """True of every packed block that may hold such a message."""
        parts: list[sql.Composable] = [sql.SQL("true")]
        if self.since:
            parts.append(sql.SQL("ends_at >= {}").format(self.since))
        if self.until:
            parts.append(sql.SQL("starts_at < {}").format(self.until))
        if self.device:
            parts.append(sql.SQL("device_id = (SELECT id FROM store.devices WHERE name = %(device)s)"))
        if self.needs_raw_rows:
            parts.append(sql.SQL("any_fates & 12 <> 0"))
        return sql.SQL(" AND ").join(parts)

    def derived_before(self, stored: Mapping[int, StoredMessage], rules: Rules) -> set[int]:
        """The messages that these mappings gave rows or dead letters, or may have."""
        if self.only_waiting:
            return set()
        table_ids = {SEVERAL_TABLES, *(rules.tables[name].id for name in self.mappings)}
        return {message_id for message_id, message in stored.items() if message.table_id in table_ids}

    def may_take(self, topic: str, rules: Rules) -> bool:
        """Spares deriving the messages that are clearly another mapping's."""
        return not self.mappings or any(
            name not in rules.mappings or rules.mappings[name].might_match(topic) for name in self.mappings
        )

    def takes(self, entry: Entry, stored: StoredMessage | None) -> bool:
        return (
            not self.mappings
            or any(row.table in self.mappings for row in entry.outcome.rows)
            or any(problem.mapping in self.mappings for problem in entry.outcome.problems)
            # The mapping finds nothing in it, so it no longer waits.
            or (self.only_waiting and stored is not None and stored.fates != entry.outcome.fates)
        )
