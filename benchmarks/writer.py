"""From a full Kafka topic into PostgreSQL. Ours writes raw and typed rows; the peers, typed only."""

from functools import partial

from benchmarks import comparing, workload
from benchmarks.comparing import alternate, figures, memory, ratio
from benchmarks.peers import programs, telegraf
from benchmarks.rig import rig
from benchmarks.writing import filled, ours, peer

BATCHED_READINGS, SINGLE_READINGS = 2_000_000, 1_000_000
PLAIN_COLUMNS = "time timestamptz, device text, sensor text, type text, value float8"


def run(scale):
    with rig() as servers:
        return [
            *batched(servers, int(BATCHED_READINGS * scale)),
            *single(servers, int(SINGLE_READINGS * scale)),
        ]


def batched(servers, count):
    work = "Writer, 100 readings a message"
    from_outboxes = filled(servers, workload.messages(count, 100, outbox=True))
    contestants = {"dropless": partial(ours, servers, from_outboxes, count, count // 100)}
    if comparing.TELEGRAF:  # Its JSON parser takes an array, and not lines.
        as_arrays = filled(servers, workload.messages(count, 100))
        contestants["Telegraf"] = partial(
            peer, servers, partial(telegraf.writer, servers, as_arrays, per_message=100), count
        )
    few = count // 1000 * 100
    plain = partial(programs.command, servers, filled(servers, workload.messages(few, 100)), "plain_writer")
    contestants["executemany"] = partial(peer, servers, plain, few, create=PLAIN_COLUMNS)
    standings = alternate(contestants)
    return [
        *figures(work, standings),
        ratio(work, standings, "Telegraf", 2),
        ratio(work, standings, "executemany", 4),
        memory(work, standings["dropless"], 250),
    ]


def single(servers, count):
    work = "Writer, 1 reading a message"
    kafka = filled(servers, workload.messages(count))
    contestants = {"dropless": partial(ours, servers, kafka, count, count)}
    if comparing.TELEGRAF:
        contestants["Telegraf"] = partial(peer, servers, partial(telegraf.writer, servers, kafka), count)
    standings = alternate(contestants)
    return [
        *figures(work, standings),
        ratio(work, standings, "Telegraf", 1.2),
        memory(work, standings["dropless"], 250),
    ]
