"""Readings put through a real stack, and a client that reads them back."""

import json
import secrets
from contextlib import contextmanager

import httpx
from paho.mqtt import publish

from read_api.keys import add_key


def unique(prefix):
    return f"{prefix}-{secrets.token_hex(3)}"


@contextmanager
def api_client(stack):
    with stack.connect() as connection:
        headers = {"Authorization": f"Bearer {add_key(connection, unique('test'))}"}
    base_url = f"{stack.settings.api.url}/v1/"
    with httpx.Client(base_url=base_url, headers=headers, timeout=60, trust_env=False) as client:
        yield client


def ask(client, path, **parameters):
    response = client.get(
        path, params={name.rstrip("_"): v for name, v in parameters.items() if v is not None}
    )
    assert response.status_code == 200, response.text
    return response.json()


def ask_all(client, path, **parameters):
    page = ask(client, path, **parameters)
    items = page["items"]
    while page["next"]:
        page = ask(client, path, **parameters, cursor=page["next"])
        items += page["items"]
    return items


def send(stack, login, *payloads, topic=None, wait=True):
    """Publishes as a stock device would, and waits until the messages are stored."""
    device = login["device"]
    count = (
        "SELECT count(*) FROM ingest.messages WHERE device = %s AND received_at > now() - interval '1 hour'"
    )
    expected = stack.value(count, [device]) + len(payloads)
    encoded = [payload if isinstance(payload, bytes) else json.dumps(payload) for payload in payloads]
    publish.multiple(
        [(topic or f"devices/{device}/telemetry", payload, 1, False) for payload in encoded],
        port=stack.settings.mqtt.port,
        hostname="127.0.0.1",
        auth={"username": login["username"], "password": login["password"]},
    )
    if wait:
        stack.wait_until(lambda: stack.value(count, [device]) >= expected, what=f"messages of {device}")


def apply_mapping(stack, name, text):
    path = stack.folder / "mappings" / f"{name}.toml"
    path.write_text(text)
    stack.cli("mapping", "apply", path)
