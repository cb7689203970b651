"""Draining a broker's backlog of QoS 1 messages into Kafka."""

from functools import partial
from importlib.util import find_spec

from benchmarks import comparing, workload
from benchmarks.comparing import alternate, figures, memory, ratio
from benchmarks.peers import programs, telegraf
from benchmarks.rig import rig

MESSAGES = 400_000
WORK = "Bridge"


def drain(servers, command_for, count):
    kafka = servers.new_topic()
    with servers.mosquitto(), servers.running(command_for(kafka)) as contestant:
        servers.build_backlog(contestant, workload.messages(count))
        return contestant.timing(count, servers.kafka_rate(kafka, count))


def run(scale):
    count = int(MESSAGES * scale)
    with rig() as servers:
        commands = {"dropless": lambda kafka: servers.dropless(kafka, "run", "bridge")}
        if comparing.TELEGRAF:
            commands["Telegraf"] = partial(telegraf.bridge, servers, parsing=False)
        if find_spec("mq_bridge"):
            commands["mq-bridge"] = partial(programs.command, servers, name="mq_bridge")
        contestants = {name: partial(drain, servers, command, count) for name, command in commands.items()}
        plain = partial(programs.command, servers, name="plain_bridge")
        contestants["paho-mqtt + kafka-python"] = partial(drain, servers, plain, count // 5)
        standings = alternate(contestants)
    return [
        *figures(WORK, standings),
        ratio(WORK, standings, "Telegraf", 2),
        ratio(WORK, standings, "mq-bridge", 1),
        ratio(WORK, standings, "paho-mqtt + kafka-python", 10),
        memory(WORK, standings["dropless"], 150),
    ]
