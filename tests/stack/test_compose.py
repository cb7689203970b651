"""compose.yaml without Docker: its own commands, environment and health checks, as local processes.

Only names change: /stack becomes a temporary folder, each host loopback, and each port a free one.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import ExitStack
from graphlib import TopologicalSorter
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from core.settings import Settings
from stack.child import unprivileged
from stack.folder import KEYS
from stack.ports import free_blocks
from stack.servers.kafka import Kafka
from stack.servers.kafka_jars import jars_folder
from stack.servers.postgres import INITDB_OPTIONS, postgres_program, reachable
from tests.support.stack import wait_until

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "compose.yaml").read_text())["services"]
ONE_OFF = ("setup", "migrate")


def test_every_service_is_pinned_unprivileged_checked_and_published_on_loopback():
    for name, service in SERVICES.items():
        assert re.search(r":v?\d+\.\d+", service["image"]), name
        assert not service["user"].startswith("0"), name
        assert "healthcheck" in service or name in (*ONE_OFF, "simulator"), name
        assert all(re.match(r"(\$\{\w+:-)?127\.0\.0\.1", port) for port in service.get("ports", [])), name
        assert not [key for key in service.get("environment", {}) if key.endswith("PASSWORD")], name
    assert SERVICES["writer"]["image"] == f"dropless:{version('dropless')}"
    assert SERVICES["kafka"]["image"].endswith(jars_folder().name.removeprefix("kafka-"))
    assert SERVICES["postgres"]["environment"]["POSTGRES_INITDB_ARGS"].split() == list(INITDB_OPTIONS)
    assert not {"ports", "container_name"} & SERVICES["writer"].keys()  # Either would stop it scaling.


class Containers(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.settings = folder, Settings(folder=folder)
        keys = [key for key in KEYS if key.endswith("port")]
        moved = dict(zip(keys, map(str, free_blocks(len(keys))), strict=True))
        usual = self.settings.model_dump()
        self.ports = {str(usual[key.split(".")[0]][key.split(".")[1]]): new for key, new in moved.items()}
        self.variables = {f"DROPLESS_{key.replace('.', '_').upper()}": new for key, new in moved.items()}

    def local(self, text):
        text = re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", text)
        text = re.sub(r"\b\d{4}\b", lambda port: self.ports.get(port[0], port[0]), text)
        return text.replace("/stack", str(self.folder)).replace("/opt/kafka/libs", str(jars_folder()))

    def environment(self, name):
        own = {key: self.local(value) for key, value in SERVICES[name].get("environment", {}).items()}
        anywhere = re.compile(rf"\b({'|'.join(SERVICES)}|0\.0\.0\.0)\b")
        hosts = {key: anywhere.sub("127.0.0.1", own[key]) for key in own if re.search("_(HOSTS?|BIND)$", key)}
        folders = [Path(sys.executable).parent, Path(postgres_program(self.settings, "postgres")).parent]
        path = os.pathsep.join([*map(str, folders), *os.get_exec_path()])
        by_address = {"DROPLESS_MONITOR_SERVICES_BY_NAME": "false", "no_proxy": "*"}
        return os.environ | own | hosts | self.variables | by_address | {"PATH": path}

    def run(self, name, command):
        return subprocess.run(
            command, env=self.environment(name), capture_output=True, text=True, timeout=120
        )

    def start(self, name):
        service = SERVICES[name]
        command = [self.local(word) for word in service.get("entrypoint") or service["command"]]
        if name in ONE_OFF:
            done = self.run(name, command)
            assert done.returncode == 0, done.stderr
            return
        options = {"env": self.environment(name)}
        if name == "postgres":
            command, options = self.as_the_postgres_image_would(command, options["env"])
        process = self.enter_context(subprocess.Popen(command, **options))
        self.callback(process.send_signal, signal.SIGINT if name == "postgres" else signal.SIGTERM)
        if "healthcheck" in service:
            check = [self.local(word) for word in service["healthcheck"]["test"][1:]]
            wait_until(lambda: process.poll() is not None or self.run(name, check).returncode == 0, what=name)
        assert process.poll() is None, name

    def as_the_postgres_image_would(self, command, environment):
        own = self.settings.data_folder("postgres")
        if identity := unprivileged("postgres"):
            for path in (own, *own.iterdir()):
                os.chown(path, identity["user"], identity["group"])
        path, options = self.enter_context(reachable(own))
        given = {key: value.replace(str(own), path) for key, value in environment.items()}
        options["env"] = given
        initdb = ["initdb", "--username=postgres", f"--pwfile={given['POSTGRES_PASSWORD_FILE']}"]
        subprocess.run([*initdb, *shlex.split(given["POSTGRES_INITDB_ARGS"])], check=True, **options)
        return [*(word.replace(str(own), path) for word in command), "-k", ""], options


@pytest.fixture
def containers(tmp_path):
    with Containers(tmp_path) as made:
        Kafka(made.settings).install(print)
        yield made


def test_the_services_start_in_the_files_order_and_store_the_simulators_readings(containers):
    needs = {name: service.get("depends_on", {}) for name, service in SERVICES.items() if name != "grafana"}
    for name in TopologicalSorter(needs).static_order():
        containers.start(name)
    query = ["dropless", "sql", "SELECT count(DISTINCT device) FROM readings.measurements"]
    wait_until(lambda: containers.run("api", query).stdout.split() == ["count", "20"])
