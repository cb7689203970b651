"""The mappings and grants in force. Every transaction checks that its rows were derived under them."""

from dataclasses import dataclass
from functools import lru_cache

from core.postgres import Connection, load_queries
from core.settings import Settings
from writer.mapping.compiling import Mapping, compile_mapping
from writer.mapping.deriver import Deriver
from writer.mapping.outcome import MEASUREMENTS
from writer.senders import Senders
from writer.storage.tables import Table, read_columns
from writer.storage.values import DAY_US

SQL = load_queries(__package__, "rules.sql")


class RulesChanged(Exception):
    """The batch must be derived again."""


@dataclass(frozen=True)
class Rules:
    versions: tuple[int, int]  # Of the mappings, and of the registry.
    mappings: dict[str, Mapping]
    tables: dict[str, Table]
    deriver: Deriver
    senders: Senders

    def hold(self, connection: Connection) -> None:
        """Keep `mapping apply` waiting for this transaction, so that it finds every row that it outdates."""
        connection.execute(SQL["share"])
        if connection.execute(SQL["versions"]).fetchone() != self.versions:
            raise RulesChanged


def load_rules(connection: Connection, settings: Settings) -> Rules:
    with connection.transaction():
        connection.execute(SQL["share"])
        mapping_version, registry_version = connection.execute(SQL["versions"]).fetchall()[0]
        stored = connection.execute(SQL["tables"]).fetchall()
        senders = Senders(connection.execute(SQL["grants"]).fetchall())
    mappings = {name: _compiled(source, name) for _, name, _, source in stored if source}
    tables = {}
    for table_id, name, document, _ in stored:
        columns = read_columns(document)
        written = mappings[name].columns if name in mappings else columns if name == MEASUREMENTS else ()
        tables[name] = Table(table_id, name, columns, written)
    deriver = Deriver(
        list(mappings.values()),
        past_us=int(settings.writer.time_past_days * DAY_US),
        future_us=int(settings.writer.time_future_minutes * 60e6),
        managed_broker=settings.mqtt.url is None,
    )
    return Rules((mapping_version, registry_version), mappings, tables, deriver, senders)


@lru_cache(maxsize=2_000)
def _compiled(source: str, name: str) -> Mapping:
    return compile_mapping(source, name)
