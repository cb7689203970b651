"""Times a writer on a Kafka topic that is already full."""

from benchmarks.peers import telegraf
from writer.applying import apply_mappings
from writer.mapping.compiling import compile_mapping


def filled(servers, messages):
    kafka = servers.new_topic()
    servers.fill_kafka(kafka, messages)
    return kafka


def all_stored(servers, messages):
    return lambda: servers.value("SELECT coalesce(sum(next_offset), 0) FROM ingest.offsets") >= messages


def ours(servers, kafka, rows, messages, *, table="store.typed_1", empty=True):
    """The rate is that of `rows` in `table`."""
    if empty:
        servers.empty_database()
    with servers.running(servers.dropless(kafka, "run", "writer")) as contestant:
        return contestant.timing(rows, servers.table_rate(table, rows, all_stored(servers, messages)))


def peer(servers, command_for, rows, *, create=None):
    servers.empty_database()
    if create:
        servers.database.execute(f"CREATE TABLE {telegraf.TABLE} ({create})")
    with servers.running(command_for()) as contestant:
        return contestant.timing(rows, servers.table_rate(telegraf.TABLE, rows))


def apply_mapping(servers, name, source):
    """Returns its base table."""
    apply_mappings(servers.database, servers.settings, [compile_mapping(source, name)])
    return servers.value(f"SELECT 'store.typed_' || id FROM store.tables WHERE name = '{name}'")
