"""Kafka and PostgreSQL as a user would run them, on loopback, with TLS. dropless manages neither."""

import shutil
import signal
from contextlib import ExitStack, contextmanager, suppress

import psycopg
from kafka import KafkaAdminClient
from kafka.errors import KafkaError

from broker.certificates import server_pem
from core.kafka.clients import kafka_python_settings
from core.settings import Settings
from core.settings.files import write_private
from core.settings.pipeline import Kafka
from stack.child import program, spawn
from stack.ports import answers, free_blocks
from stack.servers.kafka import JAVA_OPTIONS, PROPERTIES_FILE, SERVER_ARGUMENTS, format_arguments
from stack.servers.kafka_jars import fetch_jars, jars_folder
from stack.servers.postgres import INITDB_OPTIONS, Postgres, postgres_program, reachable
from tests.support.stack import wait_until

SECRET = "hunter2"  # Every password holds it, so that a leak of any is noticed.
PASSWORD = f"{SECRET}/@#:x"
QUOTED_PASSWORD = f"{SECRET}%2F%40%23%3Ax"


class Certificates:
    def __init__(self, folder):
        server_pem(Settings(folder=folder, network={"host": "127.0.0.1"}))
        self.folder = folder / "tls"
        self.ca, self.server = self.folder / "ca.pem", self.folder / "server.pem"


class KafkaCluster:
    """With `certificates`: TLS, SCRAM and ACLs, and the users `admin` and `app`."""

    def __init__(self, folder, nodes, certificates=None):
        self._folder, self._certificates = folder, certificates
        self.ports = dict(enumerate(free_blocks(nodes), start=1))
        self.servers = ",".join(f"127.0.0.1:{port}" for port in self.ports.values())
        self._processes = {}

    def __enter__(self):
        """They start in the background. `admin` waits for them."""
        fetch_jars(print)
        formatting = format_arguments()
        if self._certificates:
            formatting += [f"-SSCRAM-SHA-512=[name={user},password={PASSWORD}]" for user in ("admin", "app")]
        for node in self.ports:
            lines = (f"{key}={value}\n" for key, value in self._properties(node).items())
            write_private(self._folder / str(node) / PROPERTIES_FILE, "".join(lines))
        formatters = [self._java(node, formatting) for node in self.ports]
        assert not any(formatter.wait() for formatter in formatters), f"see the logs in {self._folder}"
        for node in self.ports:
            self.start(node)
        return self

    def __exit__(self, *_):
        for node in self._processes:
            self.kill(node)

    def start(self, node):
        self._processes[node] = self._java(node, SERVER_ARGUMENTS)

    def kill(self, node):
        self._processes[node].kill()
        self._processes[node].wait()

    def login(self, user="app"):
        """The [kafka] settings, with no more in them than a user must give."""
        if not self._certificates:
            return {"servers": self.servers}
        secure = {"sasl_mechanism": "SCRAM-SHA-512", "ca_file": str(self._certificates.ca)}
        return {"servers": self.servers, "username": user, "password": PASSWORD, **secure}

    @contextmanager
    def admin(self):
        def connect():
            with suppress(KafkaError):
                return KafkaAdminClient(**kafka_python_settings(Kafka(**self.login("admin"))))

        client = wait_until(connect, what="Kafka")
        try:
            yield client
        finally:
            client.close()

    def _java(self, node, arguments):
        java = [
            program("java", "default-jre-headless"),
            *JAVA_OPTIONS,
            "-Xmx256m",
            "-cp",
            f"{jars_folder()}/*",
        ]
        with (self._folder / f"{node}.log").open("ab") as log:
            return spawn([*java, *arguments], log, cwd=self._folder / str(node))

    def _properties(self, node):
        port, count = self.ports[node], len(self.ports)
        brokers = f"CLIENT://127.0.0.1:{port},PEER://127.0.0.1:{port + 1}"
        protocol = "SASL_SSL" if self._certificates else "PLAINTEXT"
        properties = {
            "process.roles": "broker,controller",
            "node.id": node,
            "log.dirs": "log",
            "listeners": f"{brokers},CONTROLLER://127.0.0.1:{port + 2}",
            "advertised.listeners": brokers,
            "listener.security.protocol.map": f"CLIENT:{protocol},PEER:PLAINTEXT,CONTROLLER:PLAINTEXT",
            "inter.broker.listener.name": "PEER",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{at + 2}" for n, at in self.ports.items()),
            "offsets.topic.replication.factor": count,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "log.cleaner.dedupe.buffer.size": 4 << 20,
        }
        if not self._certificates:
            return properties
        return properties | {
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.client.scram-sha-512.sasl.jaas.config": (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._certificates.server,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:admin;User:ANONYMOUS",  # The second is the node itself.
        }


class PostgresServer:
    """It takes only TLS. Its roles `app`, `viewer` and `rest` are ordinary, and `app` owns `iot`."""

    def __init__(self, folder, certificates, *, settings=(), standby_of=None):
        self._settings = Settings(folder=folder)
        self._certificates, self._primary, self._options = certificates, standby_of, settings
        (self.port,) = free_blocks(1)
        self._cleanup = ExitStack()

    def __enter__(self):
        self._home = Postgres(self._settings).own_folder("postgres")
        if self._primary:
            self._run("pg_basebackup", "-R", "--no-sync", "--checkpoint=fast", "-d", self._primary._superuser)
        else:
            self._run("initdb", "--no-sync", "--username=postgres", *INITDB_OPTIONS[1:])
            rules = ["all postgres 127.0.0.1/32 trust", "replication postgres 127.0.0.1/32 trust"]
            rules.append("all all 127.0.0.1/32 scram-sha-256")
            (self._home / "cluster/pg_hba.conf").write_text("".join(f"hostssl {rule}\n" for rule in rules))
            write_private(self._home / "cluster/server.pem", self._certificates.server.read_text())
        with self._cleanup as cleanup:
            cleanup.callback(shutil.rmtree, self._home, ignore_errors=True)
            self.start()
            cleanup.callback(self.crash)
            if not self._primary:
                for role in ("app", "viewer", "rest"):
                    self.run(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
                self.run("CREATE DATABASE iot OWNER app")
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def start(self):
        options = [f"port={self.port}", "listen_addresses=127.0.0.1", "unix_socket_directories=", "ssl=on"]
        options += ["ssl_cert_file=server.pem", "ssl_key_file=server.pem", *self._options]
        self._process = self._spawn("postgres", *(f"--{option}" for option in options))
        wait_until(lambda: answers(self.port) and psycopg.pq.PGconn.ping(self._superuser.encode()) == 0)

    def crash(self):
        """With no checkpoint, and nothing more sent to a standby."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def run(self, statement, database="postgres"):
        with psycopg.connect(self._superuser, dbname=database, autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def url(self, role="app", *, before=(), database="iot"):
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in (*before, self))
        tls = f"sslmode=verify-full&sslrootcert={self._certificates.ca}"
        return f"postgresql://{role}:{QUOTED_PASSWORD}@{hosts}/{database}?{tls}"

    @property
    def _superuser(self):
        return f"host=127.0.0.1 port={self.port} user=postgres"

    def _run(self, name, *arguments):
        assert self._spawn(name, *arguments).wait() == 0, f"see the log in {self._settings.folder}"

    def _spawn(self, name, *arguments):
        log = self._settings.folder / "postgres.log"
        with reachable(self._home) as (home, options), log.open("ab") as output:
            options["env"]["HOME"] = home  # libpq looks there for a client certificate.
            return spawn(
                [postgres_program(self._settings, name), "-D", f"{home}/cluster", *arguments],
                output,
                **options,
            )
