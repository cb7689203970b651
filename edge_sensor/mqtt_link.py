"""One MQTT connection, with paho's socket driven by the Network."""

from __future__ import annotations

import socket
import ssl
from concurrent.futures import Future
from typing import Any, cast

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edge_sensor import protocol, tls
from edge_sensor.link import CONNECT_SECONDS, LinkEvents
from edge_sensor.login import Login
from edge_sensor.network import Network
from edge_sensor.sending import Message

KEEPALIVE_SECONDS = 60
ANSWER_SECONDS = 20  # To accept the login and the subscriptions.
SILENT_SECONDS_MAX = 20  # The kernel ends a connection whose peer acknowledges no byte for this long.


class MqttLink:
    def __init__(self, network: Network, login: Login, address: tuple[str, int], events: LinkEvents) -> None:
        self._network, self._login, self._address, self._events = network, login, address, events
        self._client: Client | None = None
        self._closed = self._subscribed = self._writing = False
        self._problem = ""
        self._receipts: list[str] = []
        self._commands: list[bytes] = []
        network.blocking(self._connect, self._adopt)

    def _connect(self) -> Client:
        return tls.connect(self._login.ca_pem, self._attempt) if self._login.tls else self._attempt(None)

    def _attempt(self, context: ssl.SSLContext | None) -> Client:
        username = self._login.username
        client = Client(
            CallbackAPIVersion.VERSION2, username, clean_session=False, reconnect_on_failure=False
        )
        client.username_pw_set(username, self._login.password)
        client.max_inflight_messages = 0  # The Sender has the window.
        client.connect_timeout = CONNECT_SECONDS
        if context is not None:
            client.tls_set_context(context)
        client.connect(*self._address, keepalive=KEEPALIVE_SECONDS)
        connection = cast(socket.socket, client.socket())
        if connection is None:
            raise ConnectionResetError("the connection was closed")
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if hasattr(socket, "TCP_USER_TIMEOUT"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, SILENT_SECONDS_MAX * 1000)
        return client

    def _adopt(self, outcome: Future[Client]) -> None:
        if outcome.exception() is not None:
            self._fail(str(outcome.exception()))
            return
        client = outcome.result()
        self._socket = cast(socket.socket, client.socket())
        if self._closed:
            self._socket.close()
            return
        self._client, self._descriptor = client, self._socket.fileno()
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_message, client.on_socket_close = self._on_message, self._on_socket_close
        self._network.watch(self._descriptor, self._exchange)
        self._network.later(ANSWER_SECONDS, self._check_answered)
        self._settle(client)

    def _check_answered(self) -> None:
        if not self._subscribed:
            self._fail("the broker does not answer")

    def _on_connect(self, client: Client, _data: Any, _flags: Any, reason: ReasonCode, _more: Any) -> None:
        device = self._login.device
        if reason.is_failure:
            self._problem = f"the broker refused the login ({reason}); see: dropless device check {device}"
        else:
            # At QoS 1, the broker would queue receipts for a device that is away.
            client.subscribe([(protocol.receipts_topic(device), 0), (protocol.commands_topic(device), 1)])

    def _on_subscribe(
        self, _client: Client, _data: Any, _id: int, reasons: list[ReasonCode], _more: Any
    ) -> None:
        if reasons[0].is_failure:
            self._problem = f"the broker does not let this login read to/{self._login.device}/receipts"
        else:
            self._subscribed = True

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        if message.topic == protocol.receipts_topic(self._login.device):
            self._receipts.append(message.payload.decode(errors="replace"))
        elif message.topic == protocol.commands_topic(self._login.device):
            self._commands.append(bytes(message.payload))

    def _on_socket_close(self, *_: Any) -> None:
        self._network.unwatch(self._descriptor)

    def _exchange(self) -> None:
        client, was_subscribed, was_writing = self._client, self._subscribed, self._writing
        if client is None:
            return
        try:
            if was_writing:
                client.loop_write()
            client.loop_read()
            # TLS may hold decrypted bytes that the selector cannot see.
            while isinstance(self._socket, ssl.SSLSocket) and client.socket() and self._socket.pending():
                client.loop_read()
        except Exception as error:  # paho lets some malformed packets raise.
            self._problem = f"the answer is not MQTT ({error!r})"
        self._settle(client)
        if self._subscribed and not was_subscribed:
            self._events.link_up()
        if self._receipts or self._commands or was_writing:
            receipts, commands, self._receipts, self._commands = self._receipts, self._commands, [], []
            self._events.link_heard(receipts, commands)

    def _settle(self, client: Client) -> None:
        if self._problem or client.socket() is None:
            self._subscribed = False
            self._network.soon(lambda: self._fail(self._problem or "the connection was closed"))
        elif client.want_write() != self._writing:
            self._writing = not self._writing
            self._network.watch(self._descriptor, self._exchange, writable=self._writing)

    def _fail(self, problem: str) -> None:
        if not self._closed:
            self._events.link_down(f"{self._address[0]}:{self._address[1]}: {problem}")

    @property
    def has_room(self) -> bool:
        return self._subscribed and not self._writing

    def send(self, message: Message) -> None:
        self.publish(f"outbox/{self._login.device}/{message.name}", message.payload)

    def acknowledge(self, command_id: str) -> None:
        self.publish(protocol.acks_topic(self._login.device), command_id.encode())

    def publish(self, topic: str, payload: bytes) -> None:
        if self._client is not None:
            self._client.publish(topic, payload, qos=1)
            self._settle(self._client)

    def keep_alive(self) -> None:
        if self._client is not None:
            self._client.loop_misc()
            self._settle(self._client)

    def close(self) -> None:
        client, self._client, self._closed, self._subscribed = self._client, None, True, False
        if client is not None and client.socket() is not None:
            self._on_socket_close()
            client.on_socket_close = None
            client.disconnect()
            self._socket.close()
