"""All three servers are the user's own, with TLS, passwords and as few rights as will do."""

import subprocess

import pytest
from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType

from core import DroplessError
from core.kafka import Admin
from core.kafka.clients import KafkaRefused, KafkaUnavailable, connection_failure
from core.postgres import connect, migrate
from core.settings import Settings
from core.settings.pipeline import Kafka
from stack.child import program
from stack.ports import free_blocks
from tests.support.own_servers import (
    PASSWORD,
    QUOTED_PASSWORD,
    SECRET,
    Certificates,
    KafkaCluster,
    PostgresServer,
)
from tests.support.publishing import OwnBroker, publish, reading
from tests.support.stack import wait_until

SAFE = {"flush.messages": "1", "message.timestamp.type": "LogAppendTime"}
TOPICS = {
    "telemetry": SAFE,
    "alarms": {"retention.ms": "3600000"},
    "hub": {},
    "hub-alarms": {},
    "write-only": SAFE,
}
RIGHTS = {
    **dict.fromkeys(("telemetry", "alarms"), ("READ", "WRITE", "DESCRIBE_CONFIGS")),
    **dict.fromkeys(("hub", "hub-alarms"), ("READ", "WRITE")),
    "write-only": ("WRITE",),
}


def allow(kind, name, operation):
    return ACL("User:app", "*", ACLOperation[operation], ACLPermissionType.ALLOW, ResourcePattern(kind, name))


@pytest.fixture(scope="module")
def kafka(tmp_path_factory, certificates):
    with KafkaCluster(tmp_path_factory.mktemp("kafka"), 1, certificates) as cluster:
        with cluster.admin() as admin:
            options = {"num_partitions": 2, "replication_factor": 1}
            admin.create_topics({name: options | {"configs": configs} for name, configs in TOPICS.items()})
            rights = [allow(ResourceType.TOPIC, name, each) for name in RIGHTS for each in RIGHTS[name]]
            groups = [allow(ResourceType.GROUP, name, "READ") for name in ("dropless-writer", "hub")]
            assert not admin.create_acls(rights + groups)["failed"]
        yield cluster


@pytest.fixture(scope="module")
def postgres(tmp_path_factory, certificates):
    unusual = ["fsync=off", "synchronous_commit=off", "default_transaction_isolation=serializable"]
    unusual += ["datestyle=German", "timezone=Asia/Kolkata"]
    with PostgresServer(tmp_path_factory.mktemp("postgres"), certificates, settings=unusual) as server:
        yield server


@pytest.fixture(scope="module")
def broker(tmp_path_factory, certificates):
    folder, (port,) = tmp_path_factory.mktemp("broker"), free_blocks(1)
    passwords = [program("mosquitto_passwd", "mosquitto"), "-c", "-b", folder / "passwords", "app", PASSWORD]
    subprocess.run(passwords, check=True)
    tls = f"listener {port} 127.0.0.1\ncertfile {certificates.server}\nkeyfile {certificates.server}\n"
    with OwnBroker(folder, f"password_file passwords\n{tls}").running() as made:
        made.url = f"mqtts://app:{QUOTED_PASSWORD}@127.0.0.1:{port}"
        yield made


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    """A CA that signed nothing here."""
    return str(Certificates(tmp_path_factory.mktemp("stranger")).ca)


@pytest.fixture
def init(make_stack, kafka, postgres, broker, certificates):
    def make(settings):
        login = {f"kafka.{key}": value for key, value in kafka.login().items() if key != "servers"}
        flags = ["--kafka", kafka.servers, "--postgres", postgres.url(), "--mqtt", broker.url]
        return make_stack(login | {"mqtt.ca_file": certificates.ca} | settings, flags=flags, start=False)

    return make


def store_three_readings(stack, broker, device):
    publish(broker.login, [(f"devices/{device}/telemetry", reading(value)) for value in (1, 2)])
    publish(broker.login, [(f"devices/{device}/alarms", reading(3))])
    query = f"SELECT value FROM readings.measurements WHERE device = '{device}' ORDER BY 1"
    wait_until(lambda: stack.json("sql", query) == [{"value": value} for value in (1, 2, 3)])


def written_by(stack):
    return "".join(
        path.read_text() for path in (stack.folder / "dropless.toml", *stack.folder.glob("logs/*"))
    )


def test_init_and_up_are_enough_and_each_unsafe_setting_is_named_with_its_fix(init, postgres, broker):
    readers = {"postgres.reader_url": postgres.url("viewer"), "postgres.api_url": postgres.url("rest")}
    stack = init(readers | {"kafka.retention_hours": 2})
    started = stack.cli("up", "--detach")
    store_three_readings(stack, broker, "own")
    stack.cli("replay", "--from", "kafka")
    stack.cli("audit", "--deep")

    status = stack.healthy_status()
    fixes = ["fsync = on", "retention.ms=7200000", "flush.messages=1", "message.timestamp.type=LogAppendTime"]
    for said in (started.stderr, status.stdout):
        warnings = [line for line in said.splitlines() if line.startswith("warning:")]
        assert len(warnings) == len(fixes), warnings
        assert all(f"set {fix}" in warning for fix, warning in zip(fixes, warnings, strict=True))
        assert "topic telemetry" not in said
    assert "max_queued_messages" in started.stderr
    assert SECRET not in started.stdout + started.stderr + status.stdout + written_by(stack)

    writes = "SELECT has_table_privilege('ingest.messages', 'DELETE'), current_user"
    assert stack.sql(writes, role="reader") + stack.sql(writes, role="api") == [
        (False, "viewer"),
        (False, "rest"),
    ]
    session = "SELECT current_setting('synchronous_commit'), current_setting('transaction_isolation')"
    assert stack.sql(session) == [("on", "read committed")]


def test_the_event_hubs_profile_works_on_kafka_with_one_database_role(init, postgres, broker):
    postgres.run("CREATE DATABASE hubs OWNER app")
    hubs = {"kafka.telemetry_topic": "hub", "kafka.alarms_topic": "hub-alarms", "kafka.group": "hub"}
    stack = init(hubs | {"kafka.profile": "event-hubs", "postgres.url": postgres.url(database="hubs")})
    assert "each hub's retention" in stack.cli("up", "--detach").stderr
    store_three_readings(stack, broker, "hub")
    stack.healthy_status()


@pytest.mark.parametrize("server", ["kafka", "postgres", "api"])
def test_up_names_a_wrong_password_in_one_line_and_prints_no_secret(init, postgres, server):
    key, value, words = {
        "kafka": ("kafka.password", PASSWORD, "refused the login of app"),
        "postgres": ("postgres.url", postgres.url(), 'password authentication failed for user "app"'),
        "api": ("postgres.api_url", postgres.url("rest"), 'password authentication failed for user "rest"'),
    }[server]
    stack = init({key: value.replace(SECRET, f"{SECRET}-wrong")})
    failed = stack.cli("up", "--detach", check=False)
    (line,) = failed.stderr.splitlines()
    assert failed.returncode == 1
    assert words in line
    assert SECRET not in line + written_by(stack)


def test_the_bridge_ends_with_one_line_on_a_wrong_password_or_an_untrusted_certificate(
    init, broker, stranger
):
    for wrong, words in [
        ({"mqtt.url": broker.url.replace(SECRET, f"{SECRET}-wrong")}, "refused the user or the password"),
        ({"mqtt.ca_file": stranger}, "its certificate is not trusted"),
    ]:
        said = init(wrong).cli("run", "bridge", check=False).stderr
        assert words in said.splitlines()[-1]
        assert "Traceback" not in said
        assert SECRET not in said


def test_a_command_names_an_untrusted_postgres_in_one_line(init, postgres, certificates, stranger):
    stack = init({"postgres.url": postgres.url().replace(str(certificates.ca), stranger)})
    (line,) = stack.cli("mapping", "list", check=False).stderr.splitlines()
    assert "certificate verify failed" in line


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"ca_file": None}, "its certificate is not trusted"),
        ({"ca_file": "/no/such.pem"}, "no certificate can be read"),
        ({"security": "sasl_plaintext"}, "check kafka.security"),
        ({"sasl_mechanism": "PLAIN"}, "refused the login of app by PLAIN"),
        ({"alarms_topic": "absent"}, "no topic absent, and would not make it"),
        ({"alarms_topic": "absent", "profile": "event-hubs"}, "no event hub absent"),
        ({"alarms_topic": "write-only"}, "app may not read the topic write-only"),
        ({"group": "other"}, "app may not read as the group other"),
    ],
)
def test_what_kafka_refuses_is_told_from_an_outage(kafka, change, words):
    def check():
        with Admin(Kafka(**kafka.login() | change), timeout=2) as admin:
            admin.ensure_topics()
            admin.require_access()

    def refusal():
        with pytest.raises(KafkaUnavailable) as raised:
            check()
        return (
            raised.value if raised.type is KafkaRefused else None
        )  # A slow answer looks like none, at first.

    assert words in str(wait_until(refusal))


def test_a_closed_port_is_an_outage_but_tls_to_a_plain_one_is_not(kafka):
    def failure(port):
        return type(connection_failure(Kafka(**kafka.login() | {"servers": f"127.0.0.1:{port}"})))

    assert failure(*free_blocks(1)) is KafkaUnavailable
    # A diagnosis gives up after a second, which a busy Kafka can miss. The writer, too, asks again.
    wait_until(lambda: failure(kafka.ports[1] + 1) is KafkaRefused, timeout=30)


def test_settings_that_cannot_be_read_are_not_taken_for_safe(kafka):
    with Admin(Kafka(**kafka.login(), alarms_topic="hub")) as admin:
        assert admin.risks() == [
            "Kafka topic hub: its settings cannot be checked; allow app to DescribeConfigs"
        ]


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("foreign_owner", "", "a database of its own"),
        ("latin", "OWNER app ENCODING 'LATIN1' TEMPLATE template0", "encoding is LATIN1"),
    ],
)
def test_an_unsuitable_database_is_refused_with_the_fix(postgres, tmp_path, name, options, words):
    postgres.run(f"CREATE DATABASE {name} {options}")
    settings = Settings(folder=tmp_path, postgres={"url": postgres.url(database=name)})
    with connect(settings) as connection, pytest.raises(DroplessError, match=words):
        migrate(connection, settings)
