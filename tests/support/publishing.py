"""Publishing as stock firmware would, and a Mosquitto that dropless does not manage."""

import json
import socket
import subprocess
import threading
from contextlib import contextmanager

import mqtt5

from stack.child import program
from tests.support.stack import wait_until


def publish(login, messages, *, qos=1, retain=False):
    """Returns once the broker has taken them all. `login` has a port, and perhaps credentials."""
    password = login.get("password", "").encode() or None
    packets = [
        mqtt5.ConnectPacket("", username=login.get("username"), password=password, clean_start=True).write()
    ]
    for index, (topic, payload) in enumerate(messages):
        body = (
            payload
            if isinstance(payload, bytes)
            else (payload if isinstance(payload, str) else json.dumps(payload)).encode()
        )
        packet_id = index % 65535 + 1 if qos else None
        packets.append(
            mqtt5.PublishPacket(topic, body, qos=mqtt5.QoS(qos), packet_id=packet_id, retain=retain).write()
        )
    packets.append(mqtt5.PingReqPacket().write())
    with socket.create_connection(("127.0.0.1", login["port"]), timeout=120) as link:
        sender = threading.Thread(target=link.sendall, args=[b"".join(packets)])
        sender.start()
        answers = bytearray()
        while len(answers) < 4 * (len(packets) - 2) * qos or not answers.endswith(
            mqtt5.PingRespPacket().write()
        ):
            answers += (chunk := link.recv(1 << 20))
            assert chunk, "the broker closed the connection"
        sender.join()
        link.sendall(mqtt5.DisconnectPacket().write())


def reading(value, kind="t", **more):
    return {"type": kind, "value": value, **more}


def outbox_message(device, stream, first, readings, channel="telemetry"):
    lines = [each if isinstance(each, str) else json.dumps(each) for each in readings]
    return f"outbox/{device}/{channel}/{stream}/{first}-{first + len(lines) - 1}", "\n".join(lines)


def wait_for_messages(stack, device, count):
    query = "SELECT count(*) FROM ingest.messages WHERE device = %s"
    wait_until(lambda: stack.value(query, [device]) >= count, what=f"{count} messages of {device}")


def deliver(stack, login, messages):
    """Publish, and wait until each has its raw row."""
    messages = list(messages)
    before = stack.value("SELECT count(*) FROM ingest.messages WHERE device = %s", [login["device"]])
    publish(login, messages)
    wait_for_messages(stack, login["device"], before + len(messages))


class OwnBroker:
    """With no logins. It keeps its sessions over a restart."""

    def __init__(self, folder, settings=""):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.login, self.url = {"port": self.port}, f"mqtt://127.0.0.1:{self.port}"
        self.log, self._folder = folder / "own.log", folder
        (folder / "own.conf").write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\nuser root\npersistence true\n"
            f"sys_interval 1\nlog_type notice\n{settings}"
        )

    def start(self):
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [program("mosquitto", "mosquitto"), "-c", "own.conf"], cwd=self._folder, stderr=log
            )
        wait_until(self._listens)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    @contextmanager
    def running(self):
        self.start()
        try:
            yield self
        finally:
            self.stop()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
