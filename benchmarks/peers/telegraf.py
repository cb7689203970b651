"""Telegraf, with the fastest settings that we found for each job."""

import tomli_w

from benchmarks import comparing
from core.postgres import conninfo

TABLE = "peer.readings"
_BATCH = 10_000


def _kafka(kafka):
    return {
        "brokers": [kafka.bootstrap],
        "sasl_username": kafka.username,
        "sasl_password": kafka.password,
        "sasl_mechanism": "PLAIN",
    }


_READINGS = {
    "data_format": "json",
    "name_override": "readings",
    "tag_keys": ["type", "sensor_id"],
    "json_time_key": "timestamp",
    "json_time_format": "2006-01-02T15:04:05Z07:00",
}


def bridge(rig, kafka, *, parsing, batch=_BATCH):
    """With `parsing`, Kafka gets one line of Influx's protocol a reading. Without, it gets the payload."""
    source = {
        "servers": [f"tcp://127.0.0.1:{rig.mqtt_port}"],
        "topics": ["#"],
        "qos": 1,
        "persistent_session": True,
        "client_id": "telegraf",
        "keepalive": "600s",
        "max_undelivered_messages": 4 * batch,
    } | (_READINGS if parsing else {"data_format": "value", "data_type": "string"})
    sink = _kafka(kafka) | {
        "topic": kafka.telemetry_topic,
        "version": "3.6.0",
        "routing_tag": "topic",
        "required_acks": -1,
    }
    if not parsing:
        sink |= {
            "data_format": "template",
            "template": '{{ .Field "value" }}',
            "headers": {"mqtt_topic": '{{ .Tag "topic" }}'},
        }
    return _command(rig, {"mqtt_consumer": [source]}, {"kafka": [sink]}, batch)


def writer(rig, kafka, *, per_message=1, parsed=False, batch=_BATCH):
    """Typed rows only, with an integer for each series and an index on (series, time), as ours have."""
    source = _kafka(kafka) | {
        "kafka_version": "3.6.0",
        "topics": [kafka.telemetry_topic],
        "consumer_group": f"telegraf-{next(rig.serial)}",
        "max_undelivered_messages": 4 * batch // per_message,
    }
    source |= {"data_format": "influx"} if parsed else _READINGS | {"msg_headers_as_tags": ["mqtt_topic"]}
    login = " ".join(
        part
        for part in conninfo(rig.settings).split()
        if part.startswith(("host", "port", "user", "password", "dbname"))
    )
    sink = {
        "connection": f"{login} sslmode=disable",
        "schema": "peer",
        "tags_as_foreign_keys": True,
        "timestamp_column_type": "timestamp with time zone",
        "create_templates": [
            "CREATE TABLE {{ .table }} ({{ .columns }})",
            "CREATE INDEX ON {{ .table }} (tag_id, time)",
        ],
    }
    rig.database.execute(f"DROP TABLE IF EXISTS {TABLE}")
    return _command(rig, {"kafka_consumer": [source]}, {"postgresql": [sink]}, batch)


def _command(rig, inputs, outputs, batch):
    agent = {
        "omit_hostname": True,
        "flush_interval": "100ms",
        "metric_batch_size": batch,
        "metric_buffer_limit": 5_000_000,  # Past it, Telegraf drops readings.
        "skip_processors_after_aggregators": True,
    }
    path = rig.settings.folder / f"telegraf-{next(rig.serial)}.conf"
    path.write_text(_as_toml({"agent": agent}) + _plugins("inputs", inputs) + _plugins("outputs", outputs))
    return [comparing.TELEGRAF, "--config", path], {"GOGC": "400"}


def _plugins(kind, plugins):
    """Telegraf reads only the [[table]] spelling of an array of tables."""
    return "".join(
        _as_toml({kind: {name: table}}).replace(f"[{kind}.{name}]", f"[[{kind}.{name}]]", 1)
        for name, tables in plugins.items()
        for table in tables
    )


def _as_toml(document):
    return tomli_w.dumps(document) + "\n"
