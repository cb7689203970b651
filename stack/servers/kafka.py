"""One Kafka node, as both broker and controller, on loopback, with SASL."""

import os
import re
import secrets
import subprocess
from pathlib import Path
from typing import BinaryIO

from core import DroplessError
from core.settings import Settings
from core.settings.files import write_private
from stack.child import LOOPBACK, Child, Say, program, spawn
from stack.servers.kafka_jars import fetch_jars, jars_folder

JAVA_VERSION_MIN = 17
PROPERTIES_FILE = "server.properties"
FORMATTED_FILE = "log/meta.properties"
SERVER_ARGUMENTS = ["kafka.Kafka", PROPERTIES_FILE]
JAVA_OPTIONS = [
    # Kafka's time goes to the kernel, so the quick compiler and the simple collector cost it little.
    *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms128m", "-Xmx512m"),
    "-XX:+AlwaysPreTouch",  # Or its memory creeps up for 20 minutes, until it has used all of its first heap.
    *("-XX:-UsePerfData", "-XX:+ExitOnOutOfMemoryError", "-Djava.awt.headless=true"),
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd HH:mm:ss",
]


class Kafka(Child):
    name = "kafka"

    @property
    def ports(self) -> dict[str, int]:
        kafka = self.settings.kafka
        return {"kafka.port": kafka.port, "kafka.controller_port": kafka.controller_port}

    def install(self, say: Say) -> None:
        java = _java()
        banner = subprocess.run([java, "-fullversion"], capture_output=True, text=True).stderr
        if (version := re.search(r'version "(\d+)', banner)) and int(version[1]) < JAVA_VERSION_MIN:
            raise DroplessError(
                f"{java} is older than Java {JAVA_VERSION_MIN}, which Kafka needs",
                hint="run: sudo apt-get install openjdk-17-jre-headless, or set JAVA_HOME",
            )
        fetch_jars(say)

    def start(self, output: BinaryIO | None) -> subprocess.Popen[bytes]:
        folder = self.own_folder()
        write_properties(self.settings, LOOPBACK)
        java = [_java(), *JAVA_OPTIONS, "-cp", f"{jars_folder()}/*"]
        formatted = (folder / FORMATTED_FILE).exists()
        if not formatted and spawn([*java, *format_arguments()], output, cwd=folder).wait() != 0:
            raise DroplessError(f"Kafka could not format {folder}", hint="see: dropless logs kafka")
        return spawn([*java, *SERVER_ARGUMENTS], output, cwd=folder)


def format_arguments() -> list[str]:
    cluster_id = secrets.token_hex(11)[:21] + "A"  # 16 bytes in base64, and never led by a dash.
    return ["kafka.tools.StorageTool", "format", "-c", PROPERTIES_FILE, "-t", cluster_id]


def write_properties(settings: Settings, bind: str) -> None:
    lines = (f"{key}={value}\n" for key, value in _properties(settings, bind).items())
    write_private(settings.data_folder("kafka") / PROPERTIES_FILE, "".join(lines))


def _properties(settings: Settings, bind: str) -> dict[str, object]:
    kafka = settings.kafka
    if not re.fullmatch(r"\w+ [^\s\"\\]+", f"{kafka.username} {kafka.password}", re.ASCII):
        raise DroplessError(
            "kafka.username or kafka.password is empty, or has a space, quote or backslash",
            hint="correct it in secrets.toml",
        )
    login = (
        "org.apache.kafka.common.security.plain.PlainLoginModule required "
        f'username="{kafka.username}" password="{kafka.password}" user_{kafka.username}="{kafka.password}";'
    )
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "log.dirs": "log",
        "listeners": f"BROKER://{bind}:{kafka.port},CONTROLLER://{LOOPBACK}:{kafka.controller_port}",
        "advertised.listeners": f"BROKER://{kafka.bootstrap}",
        "controller.quorum.voters": f"1@{LOOPBACK}:{kafka.controller_port}",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "BROKER",
        "listener.security.protocol.map": "BROKER:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "sasl.mechanism.controller.protocol": "PLAIN",
        "listener.name.broker.plain.sasl.jaas.config": login,
        "listener.name.controller.plain.sasl.jaas.config": login,
        "auto.create.topics.enable": "false",  # It would make one partition, with Kafka's own retention.
        "offsets.topic.replication.factor": 1,
        "offsets.topic.num.partitions": 1,
        "offsets.retention.minutes": 366 * 24 * 60,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "share.coordinator.state.topic.replication.factor": 1,
        "share.coordinator.state.topic.min.isr": 1,
        "group.initial.rebalance.delay.ms": 0,
        # After a crash the node cannot register again until its old session has run out.
        "broker.session.timeout.ms": 2000,
        "broker.heartbeat.interval.ms": 500,
        "metadata.max.idle.interval.ms": 0,  # Or an idle node syncs an empty record twice a second.
        "log.cleaner.dedupe.buffer.size": 4 * 1024 * 1024,  # The default takes 128 MB of the heap.
        "num.network.threads": 2,
        "num.io.threads": 4,
        "background.threads": 4,
    }


def _java() -> str:
    home = [Path(os.environ["JAVA_HOME"], "bin")] if os.environ.get("JAVA_HOME") else []
    return program("java", "default-jre-headless", *home)
