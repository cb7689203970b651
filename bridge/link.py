"""One MQTT 5 connection to the broker. Every way in which it can fail is an OSError."""

import contextlib
import select
import socket
import ssl
import struct
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

import mqtt5

from core import DroplessError
from core.kafka import Message
from core.settings import Settings

DROPPED_TOPIC = "$SYS/broker/publish/messages/dropped"

_KEEPALIVE_SECONDS = 30
_SILENCE_SECONDS_MAX = 15  # Three pings with no answer.
_READ_BYTES = 256 << 10
_BACKLOG_BYTES = 16 << 10  # The most that one read brings over TLS.
_WINDOW = 20_000  # Messages that the broker may have unacknowledged. Mosquitto's own default is 20.
_PUBACK = struct.Struct("!HH")  # Cheaper than building a packet object for each.
_FOR_EVER = 0xFFFFFFFF
_WRONG_LOGIN = (mqtt5.ConnAckReasonCode.BAD_USER_NAME_OR_PASSWORD, mqtt5.ConnAckReasonCode.NOT_AUTHORIZED)


class Refused(ConnectionError):
    """The broker answers, so waiting will not help until someone changes a setting."""


@dataclass
class Address:
    host: str
    port: int
    username: str | None
    password: str | None = field(repr=False)
    tls: ssl.SSLContext | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Address":
        mqtt = settings.mqtt
        if mqtt.url is None:
            return cls(mqtt.host, mqtt.port, settings.broker.bridge_login, mqtt.bridge_password)
        url = urlsplit(mqtt.url)
        tls = _tls_context(settings) if url.scheme == "mqtts" else None
        port = url.port or (8883 if tls else 1883)
        username, password = (part and unquote(part) for part in (url.username, url.password))
        return cls(url.hostname or "localhost", port, username, password, tls)


def _tls_context(settings: Settings) -> ssl.SSLContext:
    ca_file = settings.folder / settings.mqtt.ca_file if settings.mqtt.ca_file else None
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise DroplessError(
            f"no certificate can be read from {ca_file}", hint="correct mqtt.ca_file"
        ) from None


class Link:
    def __init__(self, address: Address, client_id: str, keeps: Callable[[str], bool]) -> None:
        self._keeps = keeps
        self._socket = socket.create_connection((address.host, address.port), timeout=5)
        self._partial = b""
        self._answers: list[mqtt5.Packet] = []
        self._messages: list[Message] = []
        self._packet_ids: list[int] = []
        self._subscribing: dict[int, str] = {}
        self._heard_at = self._pinged_at = time.monotonic()
        self.has_backlog = False  # Whether the last read suggests that more is waiting.
        self.broker_dropped: int | None = None  # Since the broker started, if it says.
        try:
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if address.tls:
                self._socket = address.tls.wrap_socket(self._socket, server_hostname=address.host)
            self._poller = select.poll()
            self._poller.register(self._socket, select.POLLIN)
            answer = self._log_in(address, client_id)
        except OSError as error:
            self._socket.close()
            if isinstance(error, ssl.SSLCertVerificationError):
                raise Refused(f"its certificate is not trusted ({error.verify_message})") from None
            raise
        self._socket.settimeout(_SILENCE_SECONDS_MAX)
        self.session_present = answer.session_present
        self.risks = []
        if (seconds := answer.session_expiry_interval) not in (None, _FOR_EVER):
            self.risks.append(
                f"MQTT broker: it discards the queue of a bridge that is away for {seconds} s; "
                "raise its limit on session expiry"
            )
        self._ping_seconds = min(_SILENCE_SECONDS_MAX, answer.server_keep_alive or _KEEPALIVE_SECONDS) / 3

    @property
    def subscribed(self) -> bool:
        return not self._subscribing

    def subscribe(self, filters: Sequence[str], *, instead_of: Iterable[str]) -> None:
        """The answers come behind the session's backlog, so `receive` checks them."""
        self._subscribing = dict(enumerate(filters, start=3))
        packets: list[mqtt5.Packet] = [
            mqtt5.SubscribePacket(
                packet_id, [_filter(pattern, mqtt5.QoS.AT_LEAST_ONCE, mqtt5.RetainHandling.SEND_NEVER)]
            )
            for packet_id, pattern in self._subscribing.items()
        ]
        if stale := [pattern for pattern in instead_of if pattern not in filters]:
            packets.append(mqtt5.UnsubscribePacket(1, stale))
        dropped = _filter(DROPPED_TOPIC, mqtt5.QoS.AT_MOST_ONCE, mqtt5.RetainHandling.SEND_ALWAYS)
        packets.append(mqtt5.SubscribePacket(2, [dropped]))
        self._socket.sendall(b"".join(packet.write() for packet in packets))

    def receive(self, wait: float) -> tuple[list[Message], list[int]]:
        """The messages to keep, and the id of every packet that needs a PUBACK."""
        buffered = isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()
        if buffered or self._poller.poll(wait * 1000):
            self._read()
        elif time.monotonic() - self._heard_at > _SILENCE_SECONDS_MAX:
            raise TimeoutError("the broker has gone silent")
        while self._answers:
            self._check(self._answers.pop(0))
        received = self._messages, self._packet_ids
        self._messages, self._packet_ids = [], []
        return received

    def send(self, packet_ids: Sequence[int], receipts: Sequence[Message]) -> None:
        """Call it often, also when not receiving: it keeps the connection alive."""
        packets = [_PUBACK.pack(0x4002, packet_id) for packet_id in packet_ids]
        packets += [mqtt5.PublishPacket(topic, payload).write() for topic, payload in receipts]
        if time.monotonic() - self._pinged_at > self._ping_seconds:
            self._pinged_at = time.monotonic()
            packets.append(mqtt5.PingReqPacket().write())
        if packets:
            self._socket.sendall(b"".join(packets))

    def disconnect(self) -> None:
        """Closing with unread data would reset the connection, and lose the last PUBACKs."""
        with contextlib.suppress(OSError):
            self._socket.settimeout(2)
            self._socket.sendall(mqtt5.DisconnectPacket().write())
            while self._socket.recv(_READ_BYTES):
                pass
        self.close()

    def close(self) -> None:
        self._socket.close()

    def _log_in(self, address: Address, client_id: str) -> mqtt5.ConnAckPacket:
        self._socket.sendall(
            mqtt5.ConnectPacket(
                client_id,
                username=address.username,
                password=address.password.encode() if address.password else None,
                clean_start=False,  # With both of these, the broker queues for us, and saves the queue.
                session_expiry_interval=_FOR_EVER,
                keep_alive=_KEEPALIVE_SECONDS,
                receive_max=_WINDOW,
            ).write()
        )
        while not self._answers:
            self._read()
        answer = self._answers.pop(0)
        if not isinstance(answer, mqtt5.ConnAckPacket):
            raise ConnectionError("the broker did not answer the login")
        if answer.reason_code in _WRONG_LOGIN:
            raise Refused("it refused the user or the password")
        if answer.reason_code != mqtt5.ConnAckReasonCode.SUCCESS:
            raise ConnectionError(f"the broker refused the connection ({answer.reason_code!r})")
        return answer

    def _read(self) -> None:
        chunk = self._socket.recv(_READ_BYTES)
        if not chunk:
            raise ConnectionError("the broker closed the connection")
        self._heard_at, self.has_backlog = time.monotonic(), len(chunk) >= _BACKLOG_BYTES
        unread = memoryview(self._partial + chunk)
        read, keeps, publish = mqtt5.read, self._keeps, mqtt5.PublishPacket
        messages, packet_ids = self._messages, self._packet_ids
        try:
            while unread:
                packet, size = read(unread)
                unread = unread[size:]
                if not isinstance(packet, publish):
                    self._answers.append(packet)
                    continue
                if (packet_id := packet.packet_id) is not None:
                    packet_ids.append(packet_id)
                topic = packet.topic
                if topic == DROPPED_TOPIC:
                    self.broker_dropped = int(packet.payload) if packet.payload.isdigit() else None
                elif keeps(topic) and not packet.retain:  # A retained copy is not a new reading.
                    messages.append((topic, packet.payload))
        except IndexError:
            pass  # The rest of this packet has not come yet.
        except BaseException as error:
            if not isinstance(error, ValueError) and type(error).__name__ != "PanicException":
                raise
            raise ConnectionError(
                f"the broker must speak MQTT 5, but sent something else ({error})"
            ) from None
        self._partial = bytes(unread)

    def _check(self, packet: mqtt5.Packet) -> None:
        if isinstance(packet, mqtt5.DisconnectPacket):
            raise ConnectionError(f"the broker ended the connection ({packet.reason_code!r})")
        if isinstance(packet, mqtt5.SubAckPacket):
            pattern = self._subscribing.pop(packet.packet_id, None)
            if pattern and packet.reason_codes[0] != mqtt5.SubAckReasonCode.GRANTED_QOS_AT_LEAST_ONCE:
                raise ConnectionError(
                    f"the broker refused {pattern} at QoS 1 ({packet.reason_codes[0]!r}); "
                    "let this user subscribe to it"
                )


def _filter(pattern: str, qos: mqtt5.QoS, retained: mqtt5.RetainHandling) -> mqtt5.TopicFilter:
    return mqtt5.TopicFilter(
        pattern, max_qos=qos, no_local=True, retain_as_published=False, retain_handling=retained
    )
