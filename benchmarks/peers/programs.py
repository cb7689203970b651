"""The peers that run under Python: python -m benchmarks.peers.programs NAME FOLDER [MQTT port]."""

import json
import sys
from pathlib import Path

import paho.mqtt.client as paho
from kafka import KafkaConsumer, KafkaProducer

from core.kafka.clients import kafka_python_settings
from core.postgres import connect
from core.settings import load_settings


def command(rig, kafka, name):
    _, environment = rig.dropless(kafka)
    return [sys.executable, "-m", __spec__.name, name, rig.settings.folder, str(rig.mqtt_port)], environment


def mq_bridge(settings, port):
    from mq_bridge import Route

    kafka = settings.kafka
    options = {
        "security.protocol": "sasl_plaintext",
        "sasl.mechanism": "PLAIN",
        "sasl.username": kafka.username,
        "sasl.password": kafka.password,
        "acks": "all",
        "compression.type": "none",
        "linger.ms": "10",
    }
    source = {
        "url": f"mqtt://127.0.0.1:{port}",
        "topic": "#",
        "qos": 1,
        "protocol": "v5",
        "client_id": "mq-bridge",
        "clean_session": False,
        "keep_alive_seconds": 600,
        "max_inflight": 20_000,
        "queue_capacity": 40_000,
        "delayed_ack": True,  # Acknowledge after Kafka has it, as the others do.
    }
    sink = {
        "url": kafka.bootstrap,
        "topic": kafka.telemetry_topic,
        "producer_options": [list(pair) for pair in options.items()],
    }
    Route.from_config(
        {"input": {"mqtt": source}, "output": {"kafka": sink}, "batch_size": 4096, "concurrency": 4}
    ).run()


def plain_bridge(settings, port):
    """The obvious loop. It acknowledges before Kafka has the message, and so does less than ours."""
    producer = KafkaProducer(
        **kafka_python_settings(settings.kafka), acks="all", linger_ms=10, batch_size=1 << 19
    )
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "plain", clean_session=False)
    client.on_connect = lambda *_: client.subscribe("#", qos=1)
    client.on_message = lambda _client, _data, message: producer.send(
        settings.kafka.telemetry_topic,
        message.payload,
        message.topic.split("/")[1].encode(),
        [("mqtt_topic", message.topic.encode())],
    )
    client.connect("127.0.0.1", port, keepalive=600)
    client.loop_forever()


def plain_writer(settings, _port):
    """Typed rows only, a row at a time through executemany."""
    consumer = KafkaConsumer(
        settings.kafka.telemetry_topic, **kafka_python_settings(settings.kafka), auto_offset_reset="earliest"
    )
    with connect(settings) as connection:
        connection.execute("CREATE INDEX ON peer.readings (device, sensor, type, time)")
        while True:
            rows = [
                (
                    reading["timestamp"],
                    record.key.decode(),
                    reading["sensor_id"],
                    reading["type"],
                    reading["value"],
                )
                for records in consumer.poll(500, max_records=100).values()
                for record in records
                for reading in json.loads(record.value)
            ]
            if rows:
                with connection.transaction():
                    connection.cursor().executemany(
                        "INSERT INTO peer.readings VALUES (%s, %s, %s, %s, %s)", rows
                    )


if __name__ == "__main__":
    globals()[sys.argv[1]](load_settings(Path(sys.argv[2])), int(sys.argv[3]))
