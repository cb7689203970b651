"""From a broker's backlog to rows, through the same Kafka, with everything sharing the cores."""

import time
from functools import partial

from benchmarks import comparing, workload
from benchmarks.comparing import alternate, figures, ratio
from benchmarks.peers import telegraf
from benchmarks.rig import Contestant, rig
from benchmarks.writing import all_stored

BATCHED_READINGS, SINGLE_READINGS = 2_000_000, 400_000


def run(scale):
    with rig() as servers:
        return [
            *compare(
                servers, "End to end, a backlog in batches of 100", int(BATCHED_READINGS * scale), 100, 2
            ),
            *compare(servers, "End to end, stock devices", int(SINGLE_READINGS * scale), 1, 1),
        ]


def compare(servers, work, count, per_message, mark):
    contestants = {"dropless": partial(ours, servers, count, per_message)}
    if comparing.TELEGRAF:
        contestants["Telegraf"] = partial(theirs, servers, count, per_message, parsing=False)
        if per_message == 1:
            contestants["Telegraf, parsing first"] = partial(
                theirs, servers, count, per_message, parsing=True
            )
    standings = alternate(contestants)
    return [*figures(work, standings), ratio(work, standings, "Telegraf", mark)]


def ours(servers, count, per_message):
    servers.empty_database()
    kafka = servers.new_topic()
    commands = [servers.dropless(kafka, "run", service) for service in ("bridge", "writer")]
    messages = workload.messages(count, per_message, outbox=per_message > 1)
    return timed(
        servers, commands, messages, "store.typed_1", count, all_stored(servers, count // per_message)
    )


def theirs(servers, count, per_message, *, parsing):
    servers.empty_database()
    kafka = servers.new_topic()
    commands = [
        telegraf.bridge(servers, kafka, parsing=parsing, batch=10_000 if per_message == 1 else 200),
        telegraf.writer(servers, kafka, per_message=per_message, parsed=parsing),
    ]
    return timed(servers, commands, workload.messages(count, per_message), telegraf.TABLE, count, None)


def timed(servers, commands, messages, table, count, finished):
    with servers.mosquitto(), servers.running(*commands) as both:
        time.sleep(3)  # For the consumer to join its group.
        servers.build_backlog(Contestant(both.processes[:1]), messages)
        return both.timing(count, servers.table_rate(table, count, finished, since=time.time()))
