import pytest

from core import DroplessError
from core.kafka.clients import confluent_settings
from core.kafka.risks import topic_risks
from core.settings import load_settings
from core.settings.pipeline import Kafka
from stack.folder import init_folder

SAFE = {"cleanup.policy": "delete", "retention.ms": "604800000", "min.insync.replicas": "2"}


@pytest.mark.parametrize(
    ("key", "url"),
    [
        ("postgres.url", "postgres:/me:hunter2@127.0.0.1/iot"),
        ("postgres.url", "postgresql://me:a@hunter2@127.0.0.1/iot"),
        ("postgres.url", "postgresql://me:hunter2/a@127.0.0.1/iot"),
        ("postgres.api_url", "postgresql://me:hunter2%@127.0.0.1/iot"),
        ("mqtt.url", "mqtt://me:hunter2/a@127.0.0.1"),
        ("mqtt.url", "mqtt://me:12#hunter2@127.0.0.1"),
        ("mqtt.url", "me:hunter2@127.0.0.1"),
        ("kafka.servers", "kafka://me:hunter2@127.0.0.1:1"),
    ],
)
def test_a_malformed_url_is_refused_without_being_quoted(tmp_path, key, url):
    (tmp_path / "secrets.toml").write_text(f'{key} = "{url}"')
    for read in (lambda: load_settings(tmp_path), lambda: init_folder(tmp_path / "new", {key: url})):
        with pytest.raises(DroplessError, match=f"{key}: .*write it as") as refusal:
            read()
        assert "hunter2" not in str(refusal.value)


def test_a_password_for_the_users_kafka_goes_over_tls_unless_they_say_otherwise(tmp_path):
    assert init_folder(tmp_path, {"kafka.servers": "127.0.0.1:1"}).kafka.security == "plaintext"
    added_later = {"DROPLESS_KAFKA_PASSWORD": "x"}
    assert load_settings(tmp_path, added_later).kafka.security == "sasl_ssl"
    assert Kafka(servers="127.0.0.1:1", password="x", security="SASL_PLAINTEXT").security == "sasl_plaintext"


def test_event_hubs_needs_only_its_connection_string():
    settings = confluent_settings(Kafka(servers="127.0.0.1:1", password="Endpoint=x", profile="event-hubs"))
    login = [settings[key] for key in ("security.protocol", "sasl.mechanism", "sasl.username")]
    assert login == ["sasl_ssl", "PLAIN", "$ConnectionString"]
    assert max(settings["connections.max.idle.ms"], settings["metadata.max.age.ms"]) < 240_000


def test_two_stacks_on_one_registry_never_share_a_brokers_name(tmp_path):
    shared = {"postgres.url": "postgresql://127.0.0.1:1/iot"}
    assert len({init_folder(tmp_path / name, shared).broker.name for name in "aab"}) == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cleanup.policy", "compact,delete"),
        ("retention.ms", "86400000"),
        ("retention.bytes", "1000000000"),
        ("unclean.leader.election.enable", "true"),
        ("min.insync.replicas", "1"),
        ("message.timestamp.type", "CreateTime"),
        ("max.message.bytes", "500000"),
    ],
)
def test_each_unsafe_topic_setting_is_named_alone(name, value):
    (risk,) = topic_risks(SAFE | {name: value}, replicas=3, retention_hours=72)
    assert f"; set {name}=" in risk


def test_an_empty_address_means_the_managed_server(tmp_path):
    (tmp_path / "dropless.toml").write_text('mqtt.url = ""\npostgres.url = ""\nkafka.servers = ""\n')
    settings = load_settings(tmp_path)
    assert (settings.mqtt.url, settings.postgres.url, settings.kafka.servers) == (None, None, None)
