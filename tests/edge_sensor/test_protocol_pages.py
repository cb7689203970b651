"""Clients written from the docs alone. Nothing here may import edge_sensor."""

import asyncio
import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from amqtt.client import MQTTClient

from tests.support.stack import wait_until

PAGES = Path(__file__).parents[2] / "docs/reference"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)\n```", (PAGES / page).read_text(), re.DOTALL)


def stored(stack, device):
    query = "SELECT value FROM readings.measurements WHERE device = %s ORDER BY value"
    return [value for (value,) in stack.sql(query, [device])]


@asynccontextmanager
async def connected(login):
    client = MQTTClient(login["username"], {"auto_reconnect": False})
    address = "mqtt://{username}:{password}@{host}:{port}".format(**login)
    await client.connect(address, cleansession=False)
    try:
        await client.subscribe([(f"to/{login['device']}/receipts", 0)])
        yield client
    finally:
        await client.disconnect()


async def next_receipt(client):
    try:
        return (await client.deliver_message(timeout_duration=5)).data.decode()
    except TimeoutError:
        return None


class Firmware:
    """One start of a device. `flash` is what survives it: {(channel, stream, number): line}."""

    def __init__(self, login, flash):
        self.login, self.flash, self.streams, self.last = login, flash, {}, {}

    def record(self, document, channel="telemetry"):
        stream = self.streams.setdefault(channel, secrets.token_hex(8))
        self.last[stream] = self.last.get(stream, 0) + 1
        self.flash[channel, stream, self.last[stream]] = json.dumps(document)

    async def send(self, lines_max, dies_before_receipt=False):
        async with connected(self.login) as client:
            while self.flash:
                channel, stream, first = last = next(iter(self.flash))
                while last[2] - first + 1 < lines_max and (channel, stream, last[2] + 1) in self.flash:
                    last = (channel, stream, last[2] + 1)
                payload = "\n".join(
                    self.flash[channel, stream, number] for number in range(first, last[2] + 1)
                )
                topic = f"outbox/{self.login['device']}/{channel}/{stream}/{first}-{last[2]}"
                await client.publish(topic, payload.encode(), qos=1)
                if dies_before_receipt:
                    return
                if receipt := await next_receipt(client):
                    channel, stream, low, high = re.fullmatch(r"(.+)/(.+)/(\d+)-(\d+)", receipt).groups()
                    for number in range(int(low), int(high) + 1):
                        self.flash.pop((channel, stream, number), None)


def test_firmware_written_from_the_protocol_page_stores_each_reading_once(stack):
    login, flash, starts = stack.add_device("firmware"), {}, []
    for values, dies in [(range(10), True), (range(10, 25), False)]:
        starts.append(firmware := Firmware(login, flash))
        for value in values:
            firmware.record({"type": "t", "value": value})
        asyncio.run(firmware.send(lines_max=7 if dies else 4, dies_before_receipt=dies))
    streams = [
        {"channel": "telemetry", "stream": stream, "last": last, "held": [], "discarded": []}
        for start in starts
        for stream, last in start.last.items()
    ]
    firmware.record({"backlog": 0, "streams": streams}, "_audit")
    asyncio.run(firmware.send(lines_max=1))
    found = stack.json("audit", "firmware", "--wait", 60, check=False)["devices"][0]
    assert (found["verdict"], found["recorded"]) == ("complete", 25)
    assert stored(stack, "firmware") == list(range(25))


def test_the_protocol_pages_example_goes_as_told(stack):
    login = stack.add_device("example")
    examples = [
        block.replace("pump-1", "example").split("\n", 1) for block in blocks("outbox-protocol.md", "text")
    ]

    async def play():
        async with connected(login) as client:
            heard = []
            for topic, payload in examples:
                if topic.startswith("to/"):
                    assert heard[-1] == payload
                else:
                    await client.publish(topic, payload.encode(), qos=1)
                    heard.append((await client.deliver_message(timeout_duration=90)).data.decode())

    asyncio.run(play())
    found = stack.json("audit", "example", "--wait", 60, check=False)["devices"][0]
    assert (found["verdict"], stored(stack, "example")) == ("complete", [21.5, 21.6, 21.7])


def test_mosquitto_pub_works_as_the_contract_page_says(stack, tmp_path):
    [script] = blocks("device-contract.md", "sh")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"DROPLESS_DIR": str(stack.folder), "PATH": path}
    subprocess.run(
        ["sh", "-ec", script.replace("pump-1", "stock-pump")], cwd=tmp_path, env=environment, check=True
    )
    wait_until(lambda: stored(stack, "stock-pump") == [21.5])
