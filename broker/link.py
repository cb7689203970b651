"""A connection to the managed Mosquitto, on the port that the bridge uses."""

import socket
import threading
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from broker.sessions import NEVER_EXPIRES
from core.settings import Settings


class Link:
    """Reconnects by itself. With `listen`, a filter and a handler, its session outlives the connection."""

    def __init__(
        self, settings: Settings, login: str, listen: tuple[str, Callable[[str, bytes], None]] | None = None
    ) -> None:
        self.connected = threading.Event()
        self.connections = 0
        self.refusal: str | None = None
        self._listen = listen
        self._address = (settings.mqtt.host, settings.mqtt.port)
        self._answered = threading.Condition()
        self._answers: dict[int, ReasonCode] | None = None
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, login, protocol=MQTTProtocolVersion.MQTTv5
        )
        client.username_pw_set(login, settings.broker.password)
        client.reconnect_delay_set(0.25, 0.25)  # type: ignore[arg-type]
        client.on_connect = self._on_connect
        client.on_disconnect = lambda *_: self.connected.clear()
        client.on_connect_fail = lambda *_: setattr(self, "refusal", None)
        client.on_publish = self._on_publish
        client.on_message = self._on_message

    def __enter__(self) -> "Link":
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = NEVER_EXPIRES if self._listen else 0
        self._client.connect_async(*self._address, clean_start=not self._listen, properties=properties)
        self._client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def send(self, topic: str, payload: bytes, expiry_seconds: int | None) -> None:
        """At QoS 0, so that no stale copy waits here. Mosquitto delivers it at the subscriber's QoS."""
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        if expiry_seconds is not None:
            properties.MessageExpiryInterval = expiry_seconds
        self._client.publish(topic, payload, qos=0, properties=properties)

    def ask(self, topic: str, timeout: float) -> ReasonCode | None:
        """Mosquitto's answer to an empty publish, or None if it gave none. For one thread at a time."""
        answers = self._answers = dict[int, ReasonCode]()
        number = self._client.publish(topic, b"", qos=1).mid
        with self._answered:
            self._answered.wait_for(lambda: number in answers, timeout)
        self._answers = None
        return answers.get(number)

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _more: Any) -> None:
        self.refusal = str(reason) if reason.is_failure else None
        if reason.is_failure:
            return
        connection = client.socket()
        if isinstance(connection, socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._listen:
            client.subscribe(self._listen[0], qos=1)
        self.connections += 1
        self.connected.set()

    def _on_publish(self, _client: Client, _data: Any, number: int, reason: ReasonCode, _more: Any) -> None:
        with self._answered:
            if (answers := self._answers) is not None:
                answers[number] = reason
                self._answered.notify()

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        if self._listen:
            self._listen[1](message.topic, bytes(message.payload))
