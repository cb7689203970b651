"""Devices as stock firmware would be: a bare MQTT client, and a bare HTTP one."""

import json
import queue
import ssl
import threading
from contextlib import contextmanager

import httpx
from paho.mqtt.client import Client, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from broker.devices import add_devices
from core.kafka import Admin

WAIT = 60
READING = {"type": "temperature", "value": 21.5}


def add(stack, *devices, again=False):
    with stack.connect() as connection:
        return add_devices(stack.settings, connection, devices, again=again)


def trust(login):
    return ssl.create_default_context(cadata=login["ca_pem"]) if login["tls"] else None


def http_client(login):
    return httpx.Client(
        base_url=login["ingest_url"],
        auth=(login["username"], login["password"]),
        verify=trust(login) or False,
        limits=httpx.Limits(max_connections=None),
        timeout=WAIT,
        trust_env=False,
    )


def post(login, readings):
    with http_client(login) as client:
        return client.post("/v1/readings", json=readings)


def values(stack, device):
    """Its stored values, sorted, once the writer has caught up with everything in Kafka."""
    wait_for_no_lag(stack)
    query = "SELECT value FROM readings.measurements WHERE device = %s ORDER BY 1"
    return [value for (value,) in stack.sql(query, [device])]


def wait_for_no_lag(stack):
    with Admin(stack.settings.kafka, timeout=WAIT) as admin:
        ends = admin.end_offsets()

    def caught_up():
        rows = stack.sql("SELECT kafka_topic, kafka_partition, next_offset FROM ingest.offsets")
        stored = {(topic, partition): offset for topic, partition, offset in rows}
        return all(stored.get(partition, 0) >= end for partition, end in ends.items())

    stack.wait_until(caught_up)


class Refused(Exception):
    pass


class MqttDevice:
    def __init__(self, login, client_id, persistent):
        self.messages = queue.Queue()
        self.cut = threading.Event()
        self._answers = answers = queue.Queue()
        self.client = client = Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5, reconnect_on_failure=False
        )
        client.username_pw_set(login["username"], login["password"])
        if login["tls"]:
            client.tls_set_context(trust(login))
        client.on_connect = client.on_publish = client.on_subscribe = lambda *event: answers.put(event[3])
        client.on_disconnect = lambda *_: self.cut.set()
        client.on_message = lambda _client, _data, one: self.messages.put((one.topic, one.payload))
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval = 3600 if persistent else 0
        client.connect(login["host"], login["port"], clean_start=not persistent, properties=properties)
        client.loop_start()

    def answer(self):
        return self._answers.get(timeout=WAIT)

    def publish(self, topic, payload=b""):
        """Whether Mosquitto allowed it."""
        self.client.publish(topic, payload, qos=1)
        return not self.answer().is_failure

    def subscribe(self, topic_filter):
        self.client.subscribe(topic_filter, qos=1)
        self.answer()

    def next_json(self):
        return json.loads(self.messages.get(timeout=WAIT)[1])


@contextmanager
def connected(login, *, client_id="firmware", persistent=False):
    device = MqttDevice(login, client_id, persistent)
    try:
        if (reason := device.answer()).is_failure:
            raise Refused(reason)
        yield device
    finally:
        device.client.disconnect()
        device.client.loop_stop()


def can_connect(login):
    try:
        with connected(login):
            return True
    except Refused:
        return False
